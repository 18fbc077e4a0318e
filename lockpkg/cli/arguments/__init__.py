"""The command line. A handler is named `module.function`, and imported only when its command runs."""

import argparse
import os
from typing import Any

from lockpkg.base.errors import suggest
from lockpkg.cli.arguments import activation, building, caches, project, reporting, upkeep
from lockpkg.cli.arguments.shared import Parser, adder, package_name, package_request

_GROUPS = {
    "change a project": project,
    "use an environment": activation,
    "look": reporting,
    "work on a package": building,
    "share builds": caches,
    "keep the store": upkeep,
}
# What other package managers call ours.
_OTHER_NAMES = {
    "add": "install",
    "sync": "install",
    "uninstall": "remove",
    "upgrade": "update",
    "activate": "shell",
    "info": "show",
    "clean": "gc",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"lockpkg {version('lockpkg')}")
        parser.exit()


class _Unused:
    """Stands for the parser of a command that was not asked for. Making them all takes a tenth of a short run."""

    def __getattr__(self, _: str) -> Any:
        return self

    def __call__(self, *_: object, **__: object) -> Any:
        return self


def _parser(command: str | None) -> tuple[Parser, list[str]]:
    """A parser for one command or for all, and the names of all. argparse has no groups of them, so the epilog does."""
    parser = Parser(
        "lockpkg",
        description="A lockfile package manager for compiler stacks.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print lockpkg's version")
    parser.set_defaults(is_global=False, offline=False, json=False)
    add = adder(parser, listed=False)
    names, lines = [], []

    def add_and_list(name: str, summary: str, *more: str) -> Any:
        names.append(name)
        lines.append(f"    {name:13}{summary}")
        return add(name, summary, *more) if command in (name, None) else _Unused()

    for title, group in _GROUPS.items():
        lines.append(f"\n{title}:")
        group.add_commands(add_and_list)
    parser.epilog = "\n".join(lines).lstrip()
    return parser, names


def parse_arguments(words: list[str]) -> argparse.Namespace:
    if "_ARGCOMPLETE" in os.environ:
        from lockpkg.cli.completing import complete

        complete(_parser(None)[0])
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    parser, names = _parser(next((word for word in words if not word.startswith("-")), ""))
    if not words:
        parser.exit(2, parser.format_help())
    if words[0] not in names and not words[0].startswith("-"):
        parser.error(f"there is no command `{words[0]}`\nhint: {suggest(_OTHER_NAMES.get(words[0], words[0]), names)}")
    words, given = building.split_command(words)
    arguments, rest = parser.parse_known_args(words)
    vars(arguments).update(given)
    # argparse takes a list of names only where it first can, and users put options in between.
    for field, convert in (("names", package_name), ("packages", package_request)):
        if rest and hasattr(arguments, field) and not any(word.startswith("-") for word in rest):
            try:
                setattr(arguments, field, [*getattr(arguments, field), *map(convert, rest)])
            except argparse.ArgumentTypeError as error:
                parser.error(str(error))
            rest = []
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments
