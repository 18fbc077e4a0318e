"""The part of installing conda packages that runs in `rattler_child.py`: extracting them, then linking them."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from operator import call
from pathlib import Path
from queue import PriorityQueue
from typing import Any, NamedTuple

import rattler

from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.forked import Child, forked
from lockpkg.base.threads import map_in_threads
from lockpkg.sources.expansion import Expansion
from lockpkg.sources.extract import extract_conda


class _Package(NamedTuple):
    """`file` is its name in the lock."""

    file: str
    archive: str
    name: str
    version: str
    build: str


class _Extracted(NamedTuple):
    """A link is a path and a target."""

    hashes: dict[str, str]
    links: list[tuple[str, str]]


async def install(request: dict[str, Any], fetched: Iterator[int]) -> dict[str, str]:
    """`fetched` numbers the packages as their archives arrive. Returns the files' early hashes."""
    packages = [_Package(*each) for each in request["packages"]]
    extract = partial(_extract, Path(request["cache"]).resolve(), request["prefix"], request["marker"].encode())
    extracted = _extract_all(packages, fetched, extract, min(request["cores"], len(packages)))
    _check_links([link for each in extracted for link in each.links])
    records = []
    for each in packages:
        file = Path(request["cache"], each.file)
        package = rattler.PackageRecord(each.name, each.version, rattler.BuildString(each.build), 0, file.parent.name)
        records.append(rattler.RepoDataRecord(package, file.name, file.as_uri(), file.parents[1].as_uri()))
    await rattler.install(
        records,
        request["destination"],
        cache_dir=request["cache"],
        platform=rattler.Subdir(request["platform"]),
        alternative_target_prefix=request["prefix"],
        execute_link_scripts=False,
        show_progress=False,
    )
    return {file: digest for each in extracted for file, digest in each.hashes.items()}


def _extract_all(
    packages: Sequence[_Package], fetched: Iterator[int], extract: Callable[[_Package], _Extracted], cores: int
) -> list[_Extracted]:
    """In processes, since tarfile holds the GIL. The largest at hand goes first, so that none is left for last."""
    waiting: PriorityQueue[tuple[int, int]] = PriorityQueue()
    extracted: list[_Extracted] = []
    end = (1, -1)

    def receive() -> None:
        try:
            for _ in packages:
                number = next(fetched)
                waiting.put((-os.path.getsize(packages[number].archive), number))
        finally:
            for _ in range(cores):
                waiting.put(end)

    def feed(worker: Child) -> None:
        for _, number in iter(waiting.get, end):
            extracted.append(worker.call(number))

    def work(number: int) -> _Extracted:
        return extract(packages[number])

    with ExitStack() as stack:
        feeders: list[Callable[[], None]] = [partial(feed, stack.enter_context(forked(work))) for _ in range(cores)]
        map_in_threads(call, [receive, *feeders], cores + 1)
    return extracted


def _extract(rattler_cache: Path, prefix: str, marker: bytes, package: _Package) -> _Extracted:
    archive, folder = Path(package.archive), rattler_cache / f"{package.name}-{package.version}-{package.build}"
    extract_conda(archive, folder, package.file, early := EarlyHashes(marker))
    try:
        return _Extracted(early.found, _check_paths(folder, prefix, Expansion(archive.stat().st_size)))
    except Exception as error:
        # rattler's errors have no common base.
        raise LockpkgError(f"{package.file}: {error}", "pin another build of the package") from None


def _check_paths(folder: Path, prefix: str, copies: Expansion) -> list[tuple[str, str]]:
    """rattler goes wherever a package's list of paths leads, through `..` and through links. Returns the links."""
    links = []
    for entry in rattler.PathsJson.from_package_directory_with_deprecated_fallback(folder).paths:
        path = os.fspath(entry.relative_path)
        source, parent = f"{folder}/{path}", os.path.dirname(f"{folder}/{path}")
        if {"", ".", ".."} & {*path.split("/")} or not _is_within(parent, str(folder)):
            raise ValueError(f"`{path}` would land outside the tree")
        growth = _growth(entry, prefix)
        if os.path.islink(source):
            is_followed = growth or not entry.path_type.softlink
            if is_followed and not Path(source).resolve().is_relative_to(folder):
                raise ValueError(f"`{path}` would be read from outside the tree")
            links.append((path, os.readlink(source)))
        copies.add(growth and growth * os.path.getsize(source))
    return links


def _growth(entry: rattler.PathsEntry, prefix: str) -> int:
    """At most how many times its size rattler writes for a file. It is 0 for one that is linked and not copied."""
    if (relocation := entry.prefix_placeholder) is None:
        return int(entry.no_link)
    if relocation.file_mode.binary:
        return 1
    return math.ceil(len(os.fsencode(prefix)) / max(1, len(relocation.placeholder)))


def _check_links(links: Sequence[tuple[str, str]]) -> None:
    places = {path for path, _ in links}
    for path, target in links:
        # While no link lies behind another, one that first climbs and then descends ends where it seems to.
        steps = [step for step in target.split("/") if step not in ("", ".")]
        climbs = steps.count("..")
        leaves = os.path.isdir(target) if os.path.isabs(target) else climbs > path.count("/") or ".." in steps[climbs:]
        if leaves or places.intersection(map(str, Path(path).parents)):
            raise ValueError(f"the link `{path}` could lead outside the tree")


@cache
def _is_within(path: str, folder: str) -> bool:
    return Path(path).resolve().is_relative_to(folder)
