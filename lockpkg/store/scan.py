"""Making the listing of a finished tree: one pass hashes each file and finds its placeholders."""

import mmap
import os
import stat
from collections.abc import Collection, Sequence
from pathlib import Path

from blake3 import blake3

from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.hashing import CHUNK
from lockpkg.base.platforms import usable_cores
from lockpkg.base.threads import map_in_threads
from lockpkg.base.trees import walk_tree
from lockpkg.store.listing import FORMAT, File, Listing, Reference
from lockpkg.store.placeholders import MARKER, ROOT, find_placeholders, units_of


def scan_tree(
    root: Path,
    name: str,
    version: str,
    own: str,
    references: Sequence[Reference],
    harmless_units: Collection[bytes] = (),
    early: EarlyHashes | None = None,
) -> Listing:
    """`own` is the tree's placeholder. Links to it or to a reference are listed as relative ones."""
    placeholders = [own, *(reference.placeholder for reference in references)]
    indexes = {text.encode(): index for index, text in enumerate(placeholders)}
    folders, links, paths = [], {}, []
    for path, item in sorted(walk_tree(str(root)), key=lambda found: found[0]):
        target = os.readlink(item.path) if item.is_symlink() else ""
        if not _is_utf8(path + target):
            raise LockpkgError(f"{name}: the name or target of {os.fsencode(path)!r} is not UTF-8", "rename the file")
        if target:
            links[path] = _relative_target(path, target, own, references)
            if units_of(links[path]).difference(harmless_units):
                raise _not_relocatable(f"{name}: the link {path} holds a piece of a prefix")
        elif item.is_dir():
            folders.append(path)
        elif item.is_file():
            paths.append(path)
        else:
            raise LockpkgError(f"{name}: {path} is not a file, a folder or a link", "remove it at the end of the build")

    def describe(path: str, data: bytes | mmap.mmap, mode: int) -> File:
        mentions = []
        for offset, text in find_placeholders(data):
            if text in indexes:
                mentions.append((offset, indexes[text]))
            elif text.startswith(MARKER) and text not in harmless_units:
                raise _not_relocatable(f"{name}: {path} holds a piece of a prefix at byte {offset}")
        binary = bool(mentions) and data.find(b"\0", 0) >= 0
        return File(path, len(data), blake3(data).hexdigest(), bool(mode & stat.S_IXUSR), tuple(mentions), binary)

    def scan(path: str) -> File:
        with open(f"{root}/{path}", "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if status.st_size < CHUNK:
                return describe(path, file.readall(), status.st_mode)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return describe(path, data, status.st_mode)

    known = {
        path: File(path, status.st_size, digest, bool(status.st_mode & stat.S_IXUSR))
        for path in paths
        if early and early.found and (digest := early.get(status := os.stat(f"{root}/{path}")))
    }
    scanned = map_in_threads(scan, (path for path in paths if path not in known), min(usable_cores(), 2))
    known.update((file.path, file) for file in scanned)
    files = map(known.__getitem__, paths)
    return Listing(FORMAT, name, version, own, tuple(references), tuple(folders), links, tuple(files))


def relative_to_store(folder: str, target: str, own: str, references: Sequence[Reference]) -> str | None:
    """The way from `folder` in the tree to the absolute `target`, if that is in the tree or a reference."""
    places = {own: ROOT, **{reference.placeholder: f"/{reference.entry}" for reference in references}}
    for text, place in places.items():
        if f"{target}/".startswith(f"{text}/"):
            return os.path.relpath(place + target[len(text) :], f"{ROOT}/{folder}")
    return None


def _relative_target(path: str, target: str, own: str, references: Sequence[Reference]) -> str:
    folder = os.path.dirname(path)
    if MARKER.decode() not in target:
        return target
    # `ln -sr` climbs out of one placeholder and into another.
    return relative_to_store(folder, os.path.normpath(os.path.join(own, folder, target)), own, references) or target


def _not_relocatable(cause: str) -> LockpkgError:
    return LockpkgError(
        f"{cause}, so it cannot be relocated",
        "have the build keep the path whole, or find it at run time from the program's own location",
    )


def _is_utf8(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
