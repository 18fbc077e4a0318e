"""The one extractor for source archives and conda packages. One bad member fails them all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.files import ignores_case, reserve, scratch_folder, write_all
from lockpkg.base.trees import is_safe_path
from lockpkg.sources.expansion import Expansion
from lockpkg.sources.members import DAMAGE, MAX_PATH, Member, members_of

_MAX_DEPTH = 200
_BYTES_PER_LEVEL = 256
_MAX_NAME = 255


def extract(archive: Path, destination: Path, label: str, only: str = "") -> None:
    """Unpack into the empty folder `destination`, stripping a single top folder. `only` names the one file needed."""
    with scratch_folder(destination.parent) as scratch:
        with _filling(root := scratch / "tree", archive, label) as expansion:
            members = (each for each in members_of(archive, expansion) if not only or _bears_on(each, only))
            _write(members, root, expansion)
        top = list(root.iterdir())
        if not top:
            raise LockpkgError(f"{label}: the archive holds no files")
        single = len(top) == 1 and top[0].is_dir() and not top[0].is_symlink()
        (top[0] if single else root).replace(destination)


def extract_conda(archive: Path, root: Path, label: str, early: EarlyHashes) -> None:
    """Unpack into the new folder `root`. As in conda, a file or a link that comes twice is the later one."""
    with _filling(root, archive, label) as expansion:
        _write(members_of(archive, expansion, conda=True), root, expansion, early, later_wins=True)


@contextmanager
def _filling(root: Path, archive: Path, label: str) -> Iterator[Expansion]:
    root.mkdir()
    try:
        yield Expansion(archive.stat().st_size)
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        name = os.path.relpath(error.filename2 or error.filename, root)
        hint = "names that differ only in case need LOCKPKG_HOME on a case-sensitive file system"
        raise LockpkgError(
            f"{label}: `{name}` clashes with another member of the archive", hint * ignores_case(root.parent)
        ) from None
    except DAMAGE as error:
        # gzip and bz2 report damage as an OSError without a number. A bad offset or name gives these two.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG):
            raise
        cause = str(error).partition("\n")[0].rstrip(":")
        raise LockpkgError(f"{label}: cannot unpack: {cause}", "it must be a sound tar or zip archive") from None


def _bears_on(member: Member, path: str) -> bool:
    """Whether a member may be the file at `path`, or decides if there is a single top folder."""
    name = _normalised(member.name)
    return f"/{name}".endswith(f"/{path}") or (member.kind != "hard link" and name.count("/") <= 1)


def _write(
    members: Iterator[Member],
    root: Path,
    expansion: Expansion,
    early: EarlyHashes | None = None,
    *,
    later_wins: bool = False,
) -> None:
    links: list[tuple[str, str]] = []
    files: set[str] = set()
    folders = {""}

    def make_folder(name: str) -> None:
        if name not in folders:
            make_folder(os.path.dirname(name))
            # Each level makes every later call on the folder slower.
            expansion.add(_BYTES_PER_LEVEL * name.count("/"))
            os.mkdir(f"{root}/{name}", 0o755)
            folders.add(name)

    for member in members:
        name = _normalised(member.name)
        path = f"{root}/{name}"
        make_folder(name if member.kind == "folder" else os.path.dirname(name))
        if member.content is not None:
            if later_wins and name in files:
                os.unlink(path)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if member.executable else 0o644)
            try:
                reserve(descriptor, member.size)
                for piece in early.watch(descriptor, member.content) if early else member.content:
                    write_all(descriptor, piece)
            finally:
                os.close(descriptor)
            files.add(name)
        elif member.kind == "link":
            if not member.target:
                raise ValueError(f"`{name}` is a link without a target")
            expansion.add(len(member.target), 0)
            links.append((path, member.target))
        elif member.kind == "hard link" and (target := _normalised(member.target)) in files:
            os.link(f"{root}/{target}", path)
        elif member.kind != "folder":
            raise ValueError(f"`{name}` is a device, a pipe or a hard link to no earlier file")
    # Links come last, so that nothing is written through one.
    for path, target in dict(links).items() if later_wins else links:
        os.symlink(target, path)


def _normalised(name: str) -> str:
    path = "/".join(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or (path and not is_safe_path(path)):
        raise ValueError(f"the member `{name[:200]}` would land outside the tree")
    parts = os.fsencode(path).split(b"/")
    if len(parts) > _MAX_DEPTH or len(path) > MAX_PATH or max(map(len, parts)) > _MAX_NAME:
        raise ValueError(f"the name `{name[:200]}` is too long or too deep")
    return path
