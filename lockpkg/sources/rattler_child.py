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

from lockpkg.base.errors import LockpkgError


@cache
def gateway(folder: str) -> rattler.Gateway:
    return rattler.Gateway(cache_dir=Path(folder))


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


async def install(request: dict[str, Any]) -> dict[str, str]:
    """A line follows the request for each package, once it is downloaded."""
    from lockpkg.sources import conda_linking

    return await conda_linking.install(request, map(json.loads, sys.stdin.buffer))


def main() -> None:
    tasks: dict[str, Any] = {"solve": solve, "licenses": licenses, "install": install}
    answer: dict[str, object]
    for request in map(json.loads, sys.stdin.buffer):
        try:
            answer = {"result": asyncio.run(tasks[request["task"]](request))}
        except LockpkgError as error:
            answer = {"error": error.message, "hint": error.hint}
        except OSError as error:
            answer = {"error": str(error), "os": error.errno and (error.errno, error.strerror, error.filename)}
        except Exception as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
