"""The one extractor for source archives. It writes each member itself, and one bad member fails them all."""

import bz2
import errno
import gzip
import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

import zstandard

from lockpkg.base.errors import LockpkgError
from lockpkg.base.files import ignores_case, scratch_folder
from lockpkg.base.hashing import CHUNK
from lockpkg.base.trees import is_safe_path
from lockpkg.sources.expansion import Expansion

_MAX_HEADER = 1 << 20
_MAX_GLOBAL_FIELDS = 100
_MAX_DEPTH = 200
_BYTES_PER_LEVEL = 256
_MAX_NAME = 255
_MAX_PATH = 4096
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
_DAMAGE = (
    *(ValueError, EOFError, OSError, RuntimeError, OverflowError, IndexError, zlib.error, lzma.LZMAError),
    *(tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError),
)


class _Member(NamedTuple):
    name: str
    kind: Literal["file", "folder", "link", "hard link", "other"]
    executable: bool = False
    target: str = ""
    content: IO[bytes] | None = None


def extract(archive: Path, destination: Path, label: str, only: str = "") -> None:
    """Unpack into the empty folder `destination`, stripping a single top folder. `only` names the one file needed."""
    with scratch_folder(destination.parent) as scratch:
        root = scratch / "tree"
        root.mkdir()
        expansion = Expansion(archive.stat().st_size)
        members = (each for each in _members(archive, expansion) if not only or _bears_on(each, only))
        try:
            _write(members, root, expansion)
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            name = os.path.relpath(error.filename2 or error.filename, root)
            hint = "names that differ only in case need LOCKPKG_HOME on a case-sensitive file system"
            raise LockpkgError(
                f"{label}: `{name}` clashes with another member of the archive", hint * ignores_case(scratch)
            ) from None
        except _DAMAGE as error:
            # gzip and bz2 report damage as an OSError without a number. A bad offset or name gives these two.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG):
                raise
            cause = str(error).partition("\n")[0].rstrip(":")
            raise LockpkgError(
                f"{label}: cannot unpack: {cause}", "a source must be a sound tar or zip archive"
            ) from None
        top = list(root.iterdir())
        if not top:
            raise LockpkgError(f"{label}: the archive holds no files")
        single = len(top) == 1 and top[0].is_dir() and not top[0].is_symlink()
        (top[0] if single else root).replace(destination)


def _bears_on(member: _Member, path: str) -> bool:
    """Whether a member may be the file at `path`, or decides if there is a single top folder."""
    name = _normalised(member.name)
    return f"/{name}".endswith(f"/{path}") or (member.kind != "hard link" and name.count("/") <= 1)


def _write(members: Iterator[_Member], root: Path, expansion: Expansion) -> None:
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
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if member.executable else 0o644)
            with open(descriptor, "wb") as file:
                shutil.copyfileobj(member.content, file, CHUNK)
            files.add(name)
        elif member.kind == "link":
            if not member.target:
                raise ValueError(f"`{name}` is a link without a target")
            expansion.add(len(member.target), 0)
            links.append((member.target, path))
        elif member.kind == "hard link" and (target := _normalised(member.target)) in files:
            os.link(f"{root}/{target}", path)
        elif member.kind != "folder":
            raise ValueError(f"`{name}` is a device, a pipe or a hard link to no earlier file")
    # Links come last, so that nothing is written through one.
    for target, path in links:
        os.symlink(target, path)


def _normalised(name: str) -> str:
    path = "/".join(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or (path and not is_safe_path(path)):
        raise ValueError(f"the member `{name[:200]}` would land outside the tree")
    parts = os.fsencode(path).split(b"/")
    if len(parts) > _MAX_DEPTH or len(path) > _MAX_PATH or max(map(len, parts)) > _MAX_NAME:
        raise ValueError(f"the name `{name[:200]}` is too long or too deep")
    return path


class _Rationed:
    """tarfile reads a header of any length into memory, and goes wherever one points."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.ration = _MAX_HEADER
        self.tell = stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.ration:
            raise ValueError(f"a member's header is over {_MAX_HEADER >> 20} MiB")
        self.ration -= size
        return self._stream.read(size)

    def seek(self, offset: int) -> int:
        if not 0 <= offset - self.tell() <= self.ration:
            raise ValueError("a member's size does not fit its data")
        return self._stream.seek(offset)

    def seekable(self) -> bool:
        return True


class _StrictHeader(tarfile.TarInfo):
    """tarfile would take a damaged header for the end of the archive, and drop the rest."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.InvalidHeaderError as error:  # type: ignore[attr-defined]
            raise ValueError(error) from None


def _members(archive: Path, expansion: Expansion) -> Iterator[_Member]:
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(archive, "rb"))
        magic = file.read(10)
        file.seek(0)
        if magic.startswith(_ZIP_MAGICS):
            yield from _zip_members(stack.enter_context(zipfile.ZipFile(file)), expansion)
            return
        for decompressor in [each for start, each in _DECOMPRESSORS.items() if magic.startswith(start)]:
            file = stack.enter_context(decompressor(file))
        yield from _tar_members(_Rationed(file), expansion)


def _tar_members(stream: _Rationed, expansion: Expansion) -> Iterator[_Member]:
    archive: Any = tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader)  # type: ignore[arg-type]
    while info := archive.next():
        # tarfile would keep them all, and copy all global headers into each.
        archive.members.clear()
        if len(archive.pax_headers) > _MAX_GLOBAL_FIELDS:
            raise ValueError("it has too many global headers")
        expansion.add(info.size)
        expansion.add(info.offset_data - info.offset, 0)
        stream.ration = info.size + _MAX_HEADER
        if info.isreg():
            yield _Member(info.name, "file", bool(info.mode & 0o100), content=archive.extractfile(info))
        elif info.issym() or info.islnk():
            yield _Member(info.name, "link" if info.issym() else "hard link", target=info.linkname)
        else:
            yield _Member(info.name, "folder" if info.isdir() else "other")
        stream.seek(max(archive.offset - 1, stream.tell()))
        stream.ration = _MAX_HEADER


def _zip_members(archive: zipfile.ZipFile, expansion: Expansion) -> Iterator[_Member]:
    # zipfile refuses other overlaps, and only warns of this one.
    if len({info.header_offset for info in archive.infolist()}) < len(archive.infolist()):
        raise ValueError("two of its members overlap")
    for info in archive.infolist():
        expansion.add(info.file_size)
        # For the other methods, zipfile puts no bound on what one read yields.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"`{info.filename[:200]}` is compressed with another method than deflate")
    for info in archive.infolist():
        mode = info.external_attr >> 16
        with archive.open(info) as content:
            if info.is_dir():
                yield _Member(info.filename, "folder")
            elif stat.S_ISLNK(mode):
                yield _Member(info.filename, "link", target=os.fsdecode(content.read(_MAX_PATH)))
            elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                yield _Member(info.filename, "file", bool(mode & 0o100), content=content)
            else:
                yield _Member(info.filename, "other")
