"""Hashing files while they are written, so that the store need not read them again."""

import os
from collections.abc import Iterator

import stringzilla
from blake3 import blake3


class EarlyHashes:
    """Files that hold `marker` are left out, since they must be read anyway."""

    def __init__(self, marker: bytes) -> None:
        self.marker = marker
        self.found: dict[str, str] = {}

    def watch(self, descriptor: int, pieces: Iterator[memoryview]) -> Iterator[memoryview]:
        """The caller writes each piece to the file before it draws the next."""
        marker, hasher, tail, is_plain = self.marker, blake3(), b"", True
        for piece in pieces:
            hasher.update(piece)
            is_plain = is_plain and marker not in tail + piece[: len(marker)] and stringzilla.find(piece, marker) < 0
            tail = (tail + piece[-len(marker) :])[-len(marker) :]
            yield piece
        if is_plain:
            self.found[_identity(os.fstat(descriptor))] = hasher.hexdigest()

    def get(self, status: os.stat_result) -> str | None:
        return self.found.get(_identity(status))


def _identity(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
