"""What the commands share: finding the project, and printing results."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lockpkg.base import places
from lockpkg.base.context import Context
from lockpkg.base.errors import LockpkgError
from lockpkg.base.layout import wrapped
from lockpkg.env.shells import quote

if TYPE_CHECKING:
    from lockpkg.install.project import Project


def open_project(arguments: Namespace, *, may_be_new: bool = False) -> Project:
    from lockpkg.install.project import Project

    manifest = manifest_of(arguments, may_be_new=may_be_new)
    return Project(Context(offline=arguments.offline), Path(manifest))


def manifest_of(arguments: Namespace, *, may_be_new: bool = False) -> str:
    folder = places.global_project() if arguments.is_global else os.getcwd()
    own = os.path.join(folder, places.MANIFEST)
    found = (own if os.path.exists(own) else None) if arguments.is_global else places.find_manifest(folder)
    if not (found or may_be_new) and arguments.is_global:
        raise LockpkgError("nothing is installed for this user", "run `lockpkg install --global NAME`")
    if not (found or may_be_new):
        raise LockpkgError(
            f"there is no {places.MANIFEST} in {folder} or above it",
            "run `lockpkg init`, or `lockpkg install NAME`",
        )
    return found or own


def report(arguments: Namespace, value: object, lines: Iterable[str]) -> None:
    """Print `value` for --json, and otherwise `lines`."""
    if arguments.json:
        print_json(value)
    else:
        sys.stdout.buffer.write(encode_lines(lines))


def encode_lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """On a terminal, the last column wraps within itself."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return [part for line in lines for part in wrapped(line, sys.stdout, sum(width + 2 for width in widths[:-1]))]


def advise_on_path(project: Project) -> None:
    """After a global install: say how to reach its programs, unless PATH does already."""
    folder = places.global_tools()
    if folder not in map(os.path.realpath, os.get_exec_path()):
        shell = os.path.basename(os.environ.get("SHELL", ""))
        word = quote(folder, shell)
        step = (
            f"run: fish_add_path {word}"
            if shell == "fish"
            else f"add this to ~/.{'zsh' if shell == 'zsh' else 'bash'}rc:\n  export PATH={word}:$PATH"
        )
        project.context.reporter.say(f"note: to have its programs on PATH, {step}")
