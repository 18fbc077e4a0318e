"""Keeping a Mach-O file's ad-hoc signature true. On Apple silicon the kernel kills a program whose signature is not.

Such a signature is a hash of each page, and no key, so it can be renewed in place and on any machine. The result
depends on the file's bytes alone: patching a file and patching it back gives the very same file.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

_THIN = b"\xcf\xfa\xed\xfe"
# A fat file goes on with its small count of images. A Java class starts the same, and goes on with 45 or more.
_FAT = b"\xca\xfe\xba\xbe\0\0\0"
_MOST_IMAGES = 20
_LC_CODE_SIGNATURE = 0x1D
_CODE_DIRECTORY = 0xFADE0C02
_HASHES = {1: ("sha1", 20), 2: ("sha256", 32), 3: ("sha256", 20), 4: ("sha384", 48)}


class _Page(NamedTuple):
    start: int
    length: int
    algorithm: str
    hash_offset: int
    hash_length: int

    def digest(self, descriptor: int) -> bytes:
        import hashlib

        return hashlib.new(self.algorithm, os.pread(descriptor, self.length, self.start)).digest()[: self.hash_length]


def is_macho(head: bytes) -> bool:
    """`head` is a file's first 8 bytes."""
    return head.startswith(_THIN) or (head[:-1] == _FAT and head[-1] < _MOST_IMAGES)


def read_images(path: str) -> list[Any]:
    """macholib's header for each architecture in the file. There are none in a file of another kind."""
    with open(path, "rb") as file:
        if not is_macho(file.read(8)):
            return []
    from macholib.MachO import MachO

    try:
        return list(MachO(path, allow_unknown_load_commands=True).headers)
    except ValueError, OSError, struct.error:
        return []


@contextmanager
def signature_kept(path: str, descriptor: int, spans: Sequence[tuple[int, int]]) -> Iterator[None]:
    """Renew the hashes of the pages that the block writes to. A span is an offset and a length."""
    try:
        pages = {page for image in read_images(path) for page in _pages(descriptor, image, spans)}
    except struct.error, KeyError:
        pages = set()
    before = {page: page.digest(descriptor) for page in pages}
    yield
    for page, old in before.items():
        # A swap, so that a hash that was wrong stays wrong. Or else patching back would not give the same file.
        new, stated = page.digest(descriptor), os.pread(descriptor, page.hash_length, page.hash_offset)
        if stated in (old, new):
            os.pwrite(descriptor, new if stated == old else old, page.hash_offset)


def _pages(descriptor: int, image: Any, spans: Sequence[tuple[int, int]]) -> Iterator[_Page]:
    """The layouts are CS_SuperBlob and CS_CodeDirectory, of XNU's cs_blobs.h."""
    for command in [command for head, command, _ in image.commands if head.cmd == _LC_CODE_SIGNATURE]:
        base = image.offset + command.dataoff
        blobs = os.pread(descriptor, min(command.datasize, image.size), base)
        for index in range(struct.unpack_from(">8xI", blobs)[0]):
            (offset,) = struct.unpack_from(">4xI", blobs, 12 + 8 * index)
            if struct.unpack_from(">I", blobs, offset) != (_CODE_DIRECTORY,):
                continue
            hashes, limit, kind, shift = struct.unpack_from(">16xI12xIxBxB", blobs, offset)
            algorithm, hash_length = _HASHES[kind]
            size = 1 << shift if shift else max(limit, 1)
            for start, length in spans:
                first, end = max(start - image.offset, 0), min(start + length - image.offset, limit)
                for number in range(first // size, -(-end // size)) if first < end else ():
                    slot = base + offset + hashes + number * hash_length
                    covered = min(size, limit - number * size)
                    yield _Page(image.offset + number * size, covered, algorithm, slot, hash_length)
