"""Writes that appear whole or not at all, scratch folders and file locks."""

import errno
import fcntl
import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from lockpkg.base import holds
from lockpkg.base.threads import map_in_threads

# What a process that was killed can leave beside the file that it was writing.
PARTIAL = re.compile(r"\.[0-9a-f]{16}\.partial")
SCRATCH = re.compile(r"\.?[0-9a-f]{16}")
# A larger write takes huge pages for the page cache, which a virtual machine may have to get back from its host.
WRITE_SIZE = 256 << 10
_REMOVALS_AT_ONCE = 16
# Room for one more name, of 255 bytes, below macOS's limit on a path.
_LONGEST_FOLDER = 760


def unique_name() -> str:
    return os.urandom(8).hex()


def partial_beside(path: Path) -> Path:
    return path.with_name(f".{unique_name()}.partial")


@contextmanager
def atomic_file(path: Path, *, flush: bool = True) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends without an error. It keeps the old mode and links."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_beside(path)
    holds.hold(partial)
    try:
        with open(partial, "xb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            yield file
            if flush:
                _flush(file)
        partial.replace(path)
        if flush:
            flush_path(path.parent)
    except OSError as error:
        # A failed write names no file, and nobody knows the partial one.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or error.filename == str(partial):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()
        holds.release(partial)


def write_atomically(path: Path, data: bytes, *, flush: bool = True) -> None:
    with atomic_file(path, flush=flush) as file:
        file.write(data)


def write_together(files: Mapping[Path, bytes]) -> None:
    """None is replaced before all are on the disk, so a full disk changes none. Then they are, in order."""
    with ExitStack() as stack:
        for path, data in reversed(list(files.items())):
            file = stack.enter_context(atomic_file(path))
            file.write(data)
            _flush(file)


def create_secret(path: Path, data: bytes) -> None:
    """A file for its owner's eyes that appears whole, and replaces none. Raises FileExistsError."""
    partial = partial_beside(path)
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            _flush(file)
        try:
            os.link(partial, path)
        except OSError:
            # A memory stick may have no hard links.
            if os.path.lexists(path):
                raise FileExistsError from None
            partial.rename(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            partial.unlink()
    flush_path(path.parent)


def reserve(descriptor: int, size: int) -> None:
    """Reserving the space of the next writes in one step spares the file system a reservation for each page."""
    if size > WRITE_SIZE and hasattr(os, "posix_fallocate"):
        with suppress(OSError):
            os.posix_fallocate(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR), size)


def write_all(descriptor: int, data: memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data[:WRITE_SIZE]) :]


def link_atomically(link: Path, target: str) -> None:
    with holds.held(partial := partial_beside(link)):
        partial.symlink_to(target)
        partial.replace(link)


def names_in(folder: Path) -> list[str]:
    """Empty for a folder that is not there."""
    try:
        return os.listdir(folder)
    except FileNotFoundError, NotADirectoryError:
        return []


def ignores_case(folder: Path) -> bool:
    with scratch_folder(folder) as scratch:
        (scratch / "name").touch()
        return (scratch / "NAME").exists()


def flush_path(path: Path) -> None:
    """Put a file, or a folder's names, on the disk. Some file systems refuse, and have nothing to flush."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def flush_file_system(folder: Path) -> None:
    """Where there is a choice, not all of them: another may be slow, or a mount that hangs."""
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        syncfs = getattr(ctypes.CDLL(None), "syncfs", None)
        if syncfs is None or syncfs(descriptor):
            os.sync()
    finally:
        os.close(descriptor)


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def remove_tree(root: str | Path) -> None:
    """Delete a tree of any depth, read-only folders included, following no link. Others may be deleting it too."""
    if os.path.islink(root) or not os.path.isdir(root):
        if os.path.lexists(root):
            _unlink(os.fspath(root))
        return
    levels: list[list[str]] = [[os.fspath(root)]]
    files: list[str] = []
    while folders := levels[-1]:
        levels.append([])
        for position, folder in enumerate(folders):
            with suppress(FileNotFoundError):
                os.chmod(folder, 0o700)
                if len(levels) > 3 and len(os.fsencode(folder)) > _LONGEST_FOLDER:
                    os.rename(folder, folder := f"{root}/{unique_name()}")
                    folders[position] = folder
                with os.scandir(folder) as children:
                    for child in children:
                        (levels[-1] if child.is_dir(follow_symlinks=False) else files).append(child.path)
    _remove_each(_unlink, files)
    for folders in reversed(levels):
        _remove_each(_rmdir, folders)


def _remove_each(remove: Callable[[str], None], paths: list[str]) -> None:
    """On NFS, or a disk that is told of each freed block, a removal is mostly waiting. Only then do threads help."""
    started, cpu_at_start = time.monotonic(), time.thread_time()
    for first in range(0, len(paths), 8):
        if time.monotonic() - started > 2 * (time.thread_time() - cpu_at_start) + 0.001:
            map_in_threads(remove, paths[first:], min((len(paths) - first) // 8, _REMOVALS_AT_ONCE))
            return
        for path in paths[first : first + 8]:
            remove(path)


def discard(path: Path) -> Path:
    """Free the name in one step, so that no half-deleted tree ever has it. Returns what is left to delete."""
    trash = path.with_name(f".{unique_name()}")
    try:
        path.rename(trash)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        remove_tree(path)
    return trash


def _unlink(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def _rmdir(path: str) -> None:
    with suppress(FileNotFoundError):
        os.rmdir(path)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder under `parent`, removed when the block ends, or by `gc` if the process is killed."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / unique_name()
    with holds.held(folder):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            remove_tree(folder)


@contextmanager
def file_lock(path: Path, on_wait: Callable[[], None], *, shared: bool = False) -> Iterator[None]:
    """Hold an advisory lock, which the kernel frees when the process dies. Its holder may delete the file."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a+b") as file:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(file, mode)
            except OSError as error:
                raise holds.cannot_lock(path, error) from None
            if _is_still(file, path):
                yield
                return


@contextmanager
def last_lock(path: Path) -> Iterator[bool]:
    """Yields whether nobody held this lock of `file_lock`. If so, nobody can until the block ends and deletes it."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "a+b"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = _is_still(file, path)
        except BlockingIOError:
            is_ours = False
        except OSError as error:
            # Where we cannot make the file, nobody else can.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            yield True
            return
        yield is_ours
        if is_ours:
            path.unlink()


def is_locked(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _is_still(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False
