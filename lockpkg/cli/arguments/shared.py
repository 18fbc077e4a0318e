"""The flags and kinds of value that commands share."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn

from lockpkg.base.layout import for_stderr
from lockpkg.base.places import DEFAULT_ENVIRONMENT


class Parser(argparse.ArgumentParser):
    """Arguments go into groups. Python 3.14 imports its colours for any other, which takes a sixth of a short run."""

    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, add_help=False, allow_abbrev=False, **settings)
        self.positionals, self.options = map(self.add_argument_group, ("positional arguments", "options"))
        self.add_argument("-h", "--help", action="help", help="show this help message and exit")

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        return (self.options if names[0].startswith("-") else self.positionals).add_argument(*names, **settings)

    def error(self, message: str) -> NoReturn:
        hint = "" if "\nhint: " in message else f"\nhint: `{self.prog} --help` has more"
        self.exit(2, self.format_usage() + for_stderr(f"error: {message}{hint}\n"))


AddCommand = Callable[..., Parser]


def package_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name: use lower-case letters, digits, `-` and `_`")
    return text


def package_request(text: str) -> tuple[str, str]:
    name, at, pin = text.partition("@")
    if other := re.fullmatch(r"([\w-]+)(?:==?|/|:)(\d[\w.]*)", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name\nhint: write `{other[1]}@{other[2]}`")
    if at and not pin:
        raise argparse.ArgumentTypeError(f"{text!r} has no version or revision after the `@`")
    return package_name(name), pin


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def amount(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of zero or more")
    return float(text)


_SHARED: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "environment": (
        ("-e", "--environment"),
        {
            "metavar": "ENV",
            "type": package_name,
            "default": DEFAULT_ENVIRONMENT,
            "help": "a named environment",
        },
    ),
    "global": (
        ("--global",),
        {"dest": "is_global", "action": "store_true", "help": "for this user, not this project"},
    ),
    "json": (("--json",), {"action": "store_true", "help": "print the result as JSON"}),
    "offline": (("--offline",), {"action": "store_true", "help": "use no network"}),
    "pure": (("--pure",), {"action": "store_true", "help": "drop your own variables and PATH"}),
}


def adder(parser: Parser, *, listed: bool = True) -> AddCommand:
    commands = parser.add_subparsers(metavar="COMMAND", required=True, prog=parser.prog)
    commands.help = None if listed else "one of those below; `lockpkg COMMAND --help` has its flags"

    def add(name: str, summary: str, handler: str = "", shared: str = "") -> Parser:
        in_help: dict[str, Any] = {"help": summary} if listed else {}
        command = commands.add_parser(name, description=summary, **in_help)
        command.set_defaults(handler=handler)
        for each in shared.split():
            command.add_argument(*_SHARED[each][0], **_SHARED[each][1])
        return command

    return add
