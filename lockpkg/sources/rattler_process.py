"""Starting `rattler_child.py` and putting requests to it."""

import subprocess
import sys
from contextlib import suppress
from typing import Any, Self

import msgspec

from lockpkg.base.errors import LockpkgError
from lockpkg.base.urls import without_credentials

_INDEX_HINT = "check the names and versions; if the channel cannot be reached, set `conda-mirror` in your settings"


class Rattler:
    """One child serves many requests, so that it reads a channel's index once. It ends with the block."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-Xutf8", "-m", "lockpkg.sources.rattler_child"]
        self._child: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        # Its own children hold its pipes, so this awaits the last write of theirs too.
        self._child.communicate()

    def send(self, value: object) -> None:
        """From any thread. If the child has died, `answer` says why."""
        with suppress(BrokenPipeError):
            self._child.stdin.write(msgspec.json.encode(value) + b"\n")
            self._child.stdin.flush()

    def answer(self, failure: str, hint: str = _INDEX_HINT) -> Any:
        line = self._child.stdout.readline()
        answer = msgspec.json.decode(line) if line else {"error": self._child.stderr.read().decode(errors="replace")}
        if answer.get("os"):
            raise OSError(*answer["os"])
        if "error" in answer:
            raise LockpkgError(f"{failure}: {without_credentials(answer['error']).strip()}", answer.get("hint", hint))
        return answer["result"]
