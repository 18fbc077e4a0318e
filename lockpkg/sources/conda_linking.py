"""The part of installing conda packages that runs in `rattler_child.py`: extracting them, then linking them."""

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
from lockpkg.base.forked import Child, forked
from lockpkg.base.threads import map_in_threads
from lockpkg.sources.extract import extract_conda


class _Package(NamedTuple):
    """`file` is its name in the lock, and `folder` its place in rattler's cache."""

    file: str
    archive: str
    folder: str


async def install(request: dict[str, Any], fetched: Iterator[int]) -> dict[str, str]:
    """`fetched` numbers the packages as their archives arrive. Returns the files' early hashes."""
    packages = [_Package(*each) for each in request["packages"]]
    hashes = _extract_all(packages, fetched, request["marker"].encode(), min(request["cores"], len(packages)))
    _check_paths([Path(each.folder).resolve() for each in packages])
    records = []
    for each in packages:
        file = Path(request["cache"], each.file)
        name, version, build = os.path.basename(each.folder).rsplit("-", 2)
        package = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, file.parent.name)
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
    return hashes


def _extract_all(packages: Sequence[_Package], fetched: Iterator[int], marker: bytes, cores: int) -> dict[str, str]:
    """In processes, since tarfile holds the GIL. The largest at hand goes first, so that none is left for last."""
    waiting: PriorityQueue[tuple[int, int]] = PriorityQueue()
    hashes: dict[str, str] = {}
    end = (1, -1)

    def extract(number: int) -> dict[str, str]:
        file, archive, folder = packages[number]
        extract_conda(Path(archive), Path(folder), file, early := EarlyHashes(marker))
        return early.found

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
            hashes.update(worker.call(number))

    with ExitStack() as stack:
        feeders: list[Callable[[], None]] = [partial(feed, stack.enter_context(forked(extract))) for _ in range(cores)]
        map_in_threads(call, [receive, *feeders], cores + 1)
    return hashes


def _check_paths(folders: list[Path]) -> None:
    """rattler reads and writes wherever a package's list of paths leads, through `..` and through links."""
    links: list[tuple[str, str]] = []
    for folder in folders:
        for entry in rattler.PathsJson.from_package_directory_with_deprecated_fallback(folder).paths:
            path = os.fspath(entry.relative_path)
            source, parent = f"{folder}/{path}", os.path.dirname(f"{folder}/{path}")
            if {"", ".", ".."} & {*path.split("/")} or not _is_within(parent, str(folder)):
                raise ValueError(f"{folder.name}: `{path}` would land outside the tree")
            if os.path.islink(source):
                if not (entry.path_type.softlink or Path(source).resolve().is_relative_to(folder)):
                    raise ValueError(f"{folder.name}: `{path}` would be read from outside the tree")
                links.append((path, os.readlink(source)))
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
