"""py-rattler, in a process of its own: it sometimes aborts while the interpreter shuts down.

For each line of JSON on stdin, it writes one to stdout.
"""

import asyncio
import json
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import rattler


@cache
def gateway(folder: str) -> rattler.Gateway:
    return rattler.Gateway(cache_dir=folder)


async def solve(request: dict[str, Any]) -> list[dict[str, Any]]:
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in request["virtual"].items()
    ]
    records = await rattler.solve(
        [request["channel"]],
        request["specs"],
        constraints=request["constraints"],
        gateway=gateway(request["cache"]),
        platforms=[request["platform"], "noarch"],
        virtual_packages=virtual,
    )
    return [
        {
            "name": record.name.normalized,
            "file": f"{record.subdir}/{record.file_name}",
            "sha256": (record.sha256 or b"").hex(),
            "size": record.size or 0,
            "depends": record.depends,
        }
        for record in records
    ]


async def licenses(request: dict[str, Any]) -> dict[str, str]:
    query = gateway(request["cache"]).query
    found = await query([request["channel"]], request["subdirs"], request["names"], recursive=False)
    return {(record.sha256 or b"").hex(): record.license or "" for records in found for record in records}


def check_paths(folders: list[Path]) -> None:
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


async def install(request: dict[str, Any]) -> None:
    folders = {Path(request["cache"], file): Path(folder).resolve() for file, folder in request["folders"].items()}
    check_paths(list(folders.values()))
    records = []
    for file, folder in folders.items():
        name, version, build = folder.name.rsplit("-", 2)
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


def main() -> None:
    tasks: dict[str, Any] = {"solve": solve, "licenses": licenses, "install": install}
    answer: dict[str, object]
    for request in map(json.loads, sys.stdin.buffer):
        try:
            answer = {"result": asyncio.run(tasks[request["task"]](request))}
        except Exception as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
