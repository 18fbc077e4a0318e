"""Reading the members of a tar, zip or conda archive, within limits."""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

import zstandard

from lockpkg.base.files import WRITE_SIZE
from lockpkg.sources.expansion import Expansion

MAX_PATH = 4096
_MAX_HEADER = 1 << 20
_MAX_GLOBAL_FIELDS = 100
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: _open_zstd(file),
}
DAMAGE = (
    *(ValueError, EOFError, OSError, RuntimeError, OverflowError, IndexError, zlib.error, lzma.LZMAError),
    *(tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError),
)


class Member(NamedTuple):
    """A file's `content` comes in pieces, and each is valid until the next is drawn."""

    name: str
    kind: Literal["file", "folder", "link", "hard link", "other"]
    executable: bool = False
    target: str = ""
    size: int = 0
    content: Iterator[memoryview] | None = None


def members_of(archive: Path, expansion: Expansion, *, conda: bool = False) -> Iterator[Member]:
    """With `conda`, a zip stands for the two tar archives in it."""
    buffer = memoryview(bytearray(WRITE_SIZE))
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(archive, "rb"))
        magic = file.read(10)
        file.seek(0)
        if magic.startswith(_ZIP_MAGICS):
            read = _conda_members if conda else _zip_members
            yield from read(stack.enter_context(_open_zip(file, expansion)), expansion, buffer)
            return
        for decompressor in [each for start, each in _DECOMPRESSORS.items() if magic.startswith(start)]:
            file = stack.enter_context(decompressor(file))
        yield from _tar_members(_Rationed(file), expansion, buffer)


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    # Each read of zstd's own lets go of the GIL, which costs more than a tar header does.
    reader: Any = zstandard.ZstdDecompressor().stream_reader(file, WRITE_SIZE, read_across_frames=True)
    return io.BufferedReader(reader, 32 << 10)


def _pieces(stream: Any, size: int, buffer: memoryview) -> Iterator[memoryview]:
    while size:
        if not (count := stream.readinto(buffer[:size])):
            raise EOFError("unexpected end of data")
        yield buffer[:count]
        size -= count


class _Rationed:
    """tarfile reads a header of any length into memory, and goes wherever one points."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._position = 0
        self.ration = _MAX_HEADER

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.ration:
            raise ValueError(f"a member's header is over {_MAX_HEADER >> 20} MiB")
        self.ration -= size
        data: bytes = self._stream.read(size)
        self._position += len(data)
        return data

    def readinto(self, buffer: memoryview) -> int:
        count: int = self._stream.readinto(buffer)
        self._position += count
        return count

    def seek(self, offset: int) -> int:
        if not 0 <= offset - self._position <= self.ration:
            raise ValueError("a member's size does not fit its data")
        while self._position < offset and self.read(min(offset - self._position, WRITE_SIZE)):
            pass
        return self._position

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


def _tar_members(stream: _Rationed, expansion: Expansion, buffer: memoryview) -> Iterator[Member]:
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
            # tarfile's reader copies each byte twice, and only a sparse file needs it.
            content = _pieces(archive.extractfile(info) if info.issparse() else stream, info.size, buffer)
            yield Member(info.name, "file", bool(info.mode & 0o100), size=info.size, content=content)
        elif info.issym() or info.islnk():
            yield Member(info.name, "link" if info.issym() else "hard link", target=info.linkname)
        else:
            yield Member(info.name, "folder" if info.isdir() else "other")
        stream.seek(max(archive.offset - 1, stream.tell()))
        stream.ration = _MAX_HEADER


def _open_zip(file: IO[bytes], expansion: Expansion) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    # zipfile refuses other overlaps, and only warns of this one.
    if len({info.header_offset for info in archive.infolist()}) < len(archive.infolist()):
        raise ValueError("two of its members overlap")
    for info in archive.infolist():
        expansion.add(info.file_size)
        # For the other methods, zipfile puts no bound on what one read yields.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"`{info.filename[:200]}` is compressed with another method than deflate")
    return archive


def _conda_members(archive: zipfile.ZipFile, expansion: Expansion, buffer: memoryview) -> Iterator[Member]:
    for info in archive.infolist():
        if info.filename.endswith(".tar.zst"):
            # The package's sha256 has been checked, and without this zipfile computes no checksum.
            del info.CRC
            with archive.open(info) as packed:
                yield from _tar_members(_Rationed(_open_zstd(packed)), expansion, buffer)


def _zip_members(archive: zipfile.ZipFile, _: Expansion, buffer: memoryview) -> Iterator[Member]:
    for info in archive.infolist():
        mode = info.external_attr >> 16
        with archive.open(info) as content:
            if info.is_dir():
                yield Member(info.filename, "folder")
            elif stat.S_ISLNK(mode):
                yield Member(info.filename, "link", target=os.fsdecode(content.read(MAX_PATH)))
            elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
                pieces = _pieces(content, info.file_size, buffer)
                yield Member(info.filename, "file", bool(mode & 0o100), size=info.file_size, content=pieces)
            else:
                yield Member(info.filename, "other")
