"""Turning blocks into files on every core: fetch, check, decompress, check against the listing, write."""

import mmap
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import zstandard
from blake3 import blake3

from lockpkg.base.files import reserve, write_all
from lockpkg.base.platforms import usable_cores
from lockpkg.base.progress import Transfer
from lockpkg.base.threads import map_in_threads
from lockpkg.cache import objects
from lockpkg.cache.format import Block
from lockpkg.cache.selection import Selection
from lockpkg.cache.transport import CacheError, Transport
from lockpkg.store.entries import Stage
from lockpkg.store.listing import File, Listing

MEMORY_BUDGET = 300 << 20
_MOST_THREADS = 32
# More requests than cores are kept open, to fill a link that has latency.
_EXTRA_THREADS = 2
_MANY_FILES = 2000
_SMALL_FILE = 100_000
_EMPTY = blake3().hexdigest()
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Job(NamedTuple):
    """One tree to fill. `base_path` finds the local file that a delta's range names."""

    transport: Transport
    listing: Listing
    stage: Stage
    selection: Selection
    base_path: Callable[[str], str]


class _Parts:
    """A file that spans blocks. They are decompressed at once, and take turns to be hashed and written."""

    def __init__(self) -> None:
        self.hasher = blake3()
        self._written = 0
        self._abandoned = False
        self._changed = threading.Condition()

    @contextmanager
    def turn(self, offset: int, length: int) -> Iterator[bool]:
        """Yields False if an earlier part failed."""
        with self._changed:
            self._changed.wait_for(lambda: self._written == offset or self._abandoned)
            yield not self._abandoned
            self._written += length
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()


class _Task(NamedTuple):
    position: float
    job: Job
    block: Block
    taken: Collection[str]
    targets: dict[str, list[File]]
    parts: _Parts | None


def unpack(jobs: Sequence[Job], transfer: Transfer) -> None:
    tasks = sorted((task for job in jobs for task in _tasks(job)), key=lambda task: task.position)
    if not tasks:
        return
    longest = max(task.block.blob.length for task in tasks)
    # A frame and a base are each held twice for a moment.
    inputs = max(2 * (task.block.blob.size + sum(each.length for each in task.block.against)) for task in tasks)
    threads = min(usable_cores() + _EXTRA_THREADS, _MOST_THREADS, len(tasks), MEMORY_BUDGET // (longest + inputs))
    files = sum(len(job.stage.wanted) for job in jobs)
    mostly_small = files > _MANY_FILES and sum(task.block.blob.length for task in tasks) < files * _SMALL_FILE
    # A fork is safe only while no other thread could be holding a lock.
    forks = mostly_small and threading.active_count() == 1
    with ExitStack() as stack:
        idle = [_Worker(tasks, longest, stack if forks else None) for _ in range(max(1, threads))]

        def run(number: int) -> None:
            worker = idle.pop()
            worker.run(number, transfer)
            idle.append(worker)

        map_in_threads(run, range(len(tasks)), len(idle))


class _Worker:
    def __init__(self, tasks: Sequence[_Task], size: int, children: ExitStack | None) -> None:
        """With `children`, whole files are written by a process of the worker's own, from a shared buffer."""
        self._tasks = tasks
        self._decompressor = zstandard.ZstdDecompressor()
        memory = mmap.mmap(-1, size, mmap.MAP_SHARED if children else mmap.MAP_PRIVATE)
        # Huge pages make zstd's reads of earlier output cheaper.
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        self._buffer = memoryview(memory)
        self._write_files: Callable[[int], None] = lambda number: _write_whole_files(tasks[number], self._buffer)
        if children:
            from lockpkg.base.forked import forked

            self._write_files = children.enter_context(forked(self._write_files)).call

    def run(self, number: int, transfer: Transfer) -> None:
        task = self._tasks[number]
        blob, transport = task.block.blob, task.job.transport
        try:
            frame = objects.fetch(transport, blob)
            transfer.advance(blob.size)
            content = self._buffer[: blob.length]
            objects.decompress_into(transport, blob, frame, content, _delta_decompressor(task) or self._decompressor)
            if task.parts:
                _write_part(task, task.parts, content)
            else:
                self._write_files(number)
        except BaseException:
            if task.parts:
                task.parts.abandon()
            raise


def _tasks(job: Job) -> Iterator[_Task]:
    """Each file's parts are spread over the whole run, so that threads seldom wait on one file."""
    targets: dict[str, list[File]] = {}
    for file in job.stage.wanted:
        if file.size:
            targets.setdefault(file.hash, []).append(file)
        elif file.hash == _EMPTY:
            os.close(os.open(f"{job.stage.root}/{file.path}", _NEW_FILE, Stage.mode(file)))
        else:
            raise _mismatch(job, file)
    parts: dict[str, _Parts] = {}
    for number, (block, taken) in enumerate(job.selection):
        file = job.listing.files[block.files[0]]
        if block.blob.length < file.size:
            # The golden ratio staggers files of like size.
            phase = block.files[0] * 0.618034 % 1
            position = (block.offset + phase * block.blob.length) / file.size
            yield _Task(position, job, block, taken, targets, parts.setdefault(file.hash, _Parts()))
        else:
            yield _Task(number * 0.618034 % 1, job, block, taken, targets, None)


def _write_whole_files(task: _Task, content: memoryview) -> None:
    files, root, end = task.job.listing.files, task.job.stage.root, 0
    for index in task.block.files:
        file = files[index]
        start, end = end, end + file.size
        if file.hash in task.taken:
            data = content[start:end]
            if blake3(data).hexdigest() != file.hash:
                raise _mismatch(task.job, file)
            for target in task.targets[file.hash]:
                _write(os.open(f"{root}/{target.path}", _NEW_FILE, Stage.mode(target)), data)


def _write_part(task: _Task, parts: _Parts, content: memoryview) -> None:
    file, offset = task.job.listing.files[task.block.files[0]], task.block.offset
    is_last = offset + len(content) == file.size
    with parts.turn(offset, len(content)) as proceed:
        if not proceed:
            return
        parts.hasher.update(content)
        if is_last and parts.hasher.hexdigest() != file.hash:
            raise _mismatch(task.job, file)
        for target in task.targets[file.hash]:
            path = f"{task.job.stage.root}/{target.path}"
            descriptor = os.open(path, os.O_WRONLY if offset else _NEW_FILE, 0o600)
            os.lseek(descriptor, offset, os.SEEK_SET)
            _write(descriptor, content)
            if is_last:
                os.chmod(path, Stage.mode(target))


def _write(descriptor: int, data: memoryview) -> None:
    try:
        reserve(descriptor, len(data))
        write_all(descriptor, data)
    finally:
        os.close(descriptor)


def _delta_decompressor(task: _Task) -> zstandard.ZstdDecompressor | None:
    if not task.block.against:
        return None
    base = read_ranges([(task.job.base_path(each.hash), each.offset, each.length) for each in task.block.against])
    return zstandard.ZstdDecompressor(zstandard.ZstdCompressionDict(base, zstandard.DICT_TYPE_RAWCONTENT))


def read_ranges(ranges: Sequence[tuple[str, int, int]]) -> bytes:
    """Each range is a path, an offset and a length."""
    pieces = []
    for path, offset, length in ranges:
        with open(path, "rb") as file:
            file.seek(offset)
            pieces.append(file.read(length))
    return b"".join(pieces)


def _mismatch(job: Job, file: File) -> CacheError:
    return CacheError(job.transport.url, f"{file.path} of {job.listing.name} does not match its hash", objects.REPAIR)
