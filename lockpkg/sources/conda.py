"""conda-forge packages: solving for them and unpacking them into one tree."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec

from lockpkg.base.context import Context
from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.files import remove_tree
from lockpkg.base.platforms import usable_cores, version_numbers
from lockpkg.base.progress import Transfer
from lockpkg.base.threads import map_in_threads
from lockpkg.base.urls import is_local, local_path
from lockpkg.sources.archives import archive_path, fetch_archive
from lockpkg.sources.bytecode import freeze_bytecode
from lockpkg.sources.rattler_process import Rattler

CHANNEL = "conda-forge"
DEFAULT_GLIBC = "2.17"
_DOWNLOADS_AT_ONCE = 6
_INDEX_FOLDER = "sources/conda-index"


class _Solved(msgspec.Struct, frozen=True):
    name: str
    file: str
    sha256: str
    size: int
    depends: list[str]


class Target(NamedTuple):
    """Packages go into `tree`, as if it were `prefix`. Their files keep a second name in `cache`."""

    platform: str
    prefix: str
    tree: Path
    cache: Path


class Solution(NamedTuple):
    files: dict[str, str]
    size: int
    glibc: str


def package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0].lower()


def solve(
    context: Context,
    rattler: Rattler,
    specs: Sequence[str],
    without: Sequence[str],
    platform: str,
    glibc: str,
    python: str,
) -> Solution:
    """The packages that `specs` need, less those named by `without` and what only they need."""
    for spec in specs:
        if not re.fullmatch(r"_?[A-Za-z0-9][\w.-]*([ =<>!~][\w .*+=<>!~,|]*)?", spec.strip()):
            raise LockpkgError(
                f"`conda`: {spec!r} is not a package of {CHANNEL}",
                "write it like `zlib`, `zlib=1.3` or `zlib >=1.2,<2`",
            )
    channel = _index_url(context, f"solve for {', '.join(specs)}")
    linux = platform.startswith("linux")
    request = {
        "task": "solve",
        "channel": channel,
        "specs": specs,
        "constraints": [f"python={python}"] if python else [],
        "platform": platform,
        "virtual": {"__unix": "0", **({"__linux": "4.18", "__glibc": glibc} if linux else {"__osx": "13.0"})},
        "cache": str(context.home / _INDEX_FOLDER),
    }
    rattler.send(request)
    answer = rattler.answer(f"cannot solve for {', '.join(specs)} on {platform}")
    solved = {each.name: each for each in msgspec.convert(answer, list[_Solved])}
    needed = list(dict.fromkeys(map(package_name, specs)))
    for name in needed:
        names = dict.fromkeys(map(package_name, solved[name].depends))
        wanted = [each for each in names if each in solved and not any(fnmatchcase(each, glob) for glob in without)]
        needed += [each for each in wanted if each not in needed]
    kept = [solved[name] for name in sorted(needed)]
    floors = re.findall(r"__glibc\s*>=\s*(\d+\.\d+)", " ".join(need for each in kept for need in each.depends))
    return Solution(
        {f"{CHANNEL}/{each.file}": each.sha256 for each in kept},
        sum(each.size for each in kept),
        max(floors, key=version_numbers, default=""),
    )


def split_file(file: str) -> tuple[str, str, str]:
    """The name, version and build of `CHANNEL/SUBDIR/FILE`."""
    name, version, build = file.rpartition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    return name, version, build


def indexed_licenses(context: Context, files: Collection[str]) -> dict[str, str]:
    """The licence that the channel's index gives for each build of these packages, by sha256."""
    request = {
        "task": "licenses",
        "channel": _index_url(context, f"read {CHANNEL}'s index"),
        "subdirs": sorted({file.split("/")[1] for file in files}),
        "names": sorted({"{} =={}".format(*split_file(file)) for file in files}),
        "cache": str(context.home / _INDEX_FOLDER),
    }
    with Rattler() as rattler:
        rattler.send(request)
        return dict(rattler.answer(f"cannot read {CHANNEL}'s index"))


def unpack(context: Context, files: Mapping[str, str], target: Target, transfer: Transfer, early: EarlyHashes) -> None:
    """Some packages are extracted while others download."""
    # rattler links out of its cache and never checks it again, so this one serves a single install.
    target.cache.mkdir()
    with Rattler() as rattler:

        def fetch(numbered: tuple[int, str]) -> None:
            number, file = numbered
            channel, _, rest = file.partition("/")
            fetch_archive(context, f"{_channel_url(context, channel)}/{rest}", files[file], transfer)
            rattler.send(number)

        request = {
            "task": "install",
            "packages": [(file, str(archive_path(context, pin)), *split_file(file)) for file, pin in files.items()],
            "destination": str(target.tree),
            "prefix": target.prefix,
            "platform": target.platform,
            "cores": usable_cores(),
            "marker": early.marker.decode(),
            "cache": str(target.cache),
        }
        rattler.send(request)
        map_in_threads(fetch, enumerate(files), _DOWNLOADS_AT_ONCE)
        early.found |= rattler.answer("cannot unpack conda packages", "if the disk is full, `lockpkg gc` makes room")
    for bookkeeping in ("conda-meta", "CACHEDIR.TAG"):
        remove_tree(target.tree / bookkeeping)
    freeze_bytecode(target.tree)


def _index_url(context: Context, purpose: str) -> str:
    if not is_local(channel := _channel_url(context, CHANNEL)):
        context.require_network(purpose)
    return channel


def _channel_url(context: Context, name: str) -> str:
    if mirror := context.settings.conda_mirror.rstrip("/"):
        return f"{Path(local_path(mirror)).absolute().as_uri() if is_local(mirror) else mirror}/{name}"
    from rattler import Channel

    return Channel(name).base_url.rstrip("/")
