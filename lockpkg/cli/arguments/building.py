"""The commands for work on a package."""

import argparse

from lockpkg.cli.arguments.shared import AddCommand, package_name


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of one or more")
    return int(text)


def split_command(words: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Take off the `-- CMD...` of `develop` and `bisect`, from which argparse would drop a later `--`."""
    if words[:1] not in (["develop"], ["bisect"]) or "--" not in words:
        return words, {}
    return words[: words.index("--")], {"command": words[words.index("--") + 1 :]}


def add_commands(add: AddCommand) -> None:
    check = add("check", "run a package's own long test suite", "checking.check", "environment global offline")
    develop = add(
        "develop", "work on a package in its build sandbox", "developing.develop", "environment global offline"
    )
    bisect = add(
        "bisect", "find the commit that broke the project", "bisecting.bisect", "environment global offline json"
    )
    why = add(
        "why", "say what needs a package, and why it rebuilds", "explaining.why", "environment global offline json"
    )
    for command in (check, develop, bisect, why):
        command.add_argument("name", type=package_name, metavar="NAME")
    for command in (check, develop, bisect):
        command.add_argument("--no-sandbox", action="store_true", help="build and run without isolation")

    develop.add_argument("--source", metavar="DIR", help="the checkout; the default is develop/NAME")
    mode = develop.options.add_mutually_exclusive_group()
    mode.add_argument("--failed", action="store_true", help="enter the latest failed build instead")
    mode.add_argument(
        "--try", dest="is_trial", action="store_true", help="build the environment on the checkout, and enter that"
    )
    develop.epilog = "End with `-- CMD...` to run a command in place of a shell."

    bisect.add_argument("--good", required=True, metavar="REV", help="a commit, tag or branch where CMD passes")
    bisect.add_argument("--bad", required=True, metavar="REV", help="a later one where it fails")
    bisect.add_argument("--must-build", action="store_true", help="a commit that does not build is bad, not skipped")
    bisect.epilog = "End with `-- CMD...`, which exits with 0 for a good commit and 125 for one to skip."
    for command in (develop, bisect):
        command.set_defaults(command=[])

    diff = add("diff", "compare two locks, and say what that rebuilds", "explaining.diff", "global json")
    diff.add_argument("old", nargs="?", metavar="OLD", help="a file or a git revision; the default is HEAD")
    diff.add_argument("new", nargs="?", metavar="NEW", help="the default is what `lock` would write")

    worker = add("worker", "compile for other machines", "working.worker", "offline")
    worker.add_argument("--jobs", type=_count, metavar="N", help="the default follows cores and memory")
    worker.add_argument("--folder", metavar="DIR", help="for its sockets; the default is ~/.lockpkg-worker")
