"""Starting `rattler_child.py` and putting requests to it."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from lockpkg.base.errors import LockpkgError
from lockpkg.base.urls import without_credentials


class Rattler:
    """One child serves many requests, so that it reads a channel's index once. It ends with the block."""

    def __init__(self) -> None:
        command = [sys.executable, "-I", str(Path(__file__).with_name("rattler_child.py"))]
        self._child: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        with suppress(BrokenPipeError), self._child:
            pass

    def ask(self, request: Mapping[str, object], failure: str) -> Any:
        with suppress(BrokenPipeError):
            self._child.stdin.write(msgspec.json.encode(request) + b"\n")
            self._child.stdin.flush()
        line = self._child.stdout.readline()
        answer = msgspec.json.decode(line) if line else {"error": self._child.stderr.read().decode(errors="replace")}
        if "error" in answer:
            raise LockpkgError(
                f"{failure}: {without_credentials(answer['error']).strip()}",
                "check the names and versions; if the channel cannot be reached, set `conda-mirror` in your settings",
            )
        return answer["result"]
