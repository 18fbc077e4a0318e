"""Child processes for work that makes many short system calls, where threads mostly wait for the GIL."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NoReturn

from lockpkg.base.errors import LockpkgError


class Child:
    """Runs `work(number)` on request. It sees the parent's memory as it was at the fork, and shared mappings."""

    def __init__(self, work: Callable[[int], object]) -> None:
        (requests, ask), (hear, answers) = os.pipe(), os.pipe()
        self._pid = os.fork()
        if not self._pid:
            os.close(ask)
            os.close(hear)
            _serve(work, open(requests, "rb"), open(answers, "wb"))  # noqa: SIM115
        os.close(requests)
        os.close(answers)
        self._ask, self._hear = open(ask, "wb", buffering=0), open(hear, "rb")  # noqa: SIM115

    def call(self, number: int) -> Any:
        """Returns what `work` returned, or raises what it raised."""
        try:
            pickle.dump(number, self._ask)
            error, result = pickle.load(self._hear)
        except EOFError, BrokenPipeError:
            raise LockpkgError("a process that was writing files was killed", "run the command again") from None
        if error:
            raise error
        return result

    def stop(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        self._ask.close()
        self._hear.close()


@contextmanager
def forked(work: Callable[[int], object]) -> Iterator[Child]:
    """Start it before any thread. It ends with the block, or when the parent dies."""
    child = Child(work)
    try:
        yield child
    finally:
        child.stop()


def _serve(work: Callable[[int], object], requests: BinaryIO, answers: BinaryIO) -> NoReturn:
    # Whatever ends the loop, the child must not return into its parent's clean-up.
    with suppress(BaseException):
        while True:
            number = pickle.load(requests)
            try:
                pickle.dump((None, work(number)), answers)
            except (OSError, LockpkgError) as error:
                pickle.dump((error, None), answers)
            answers.flush()
    os._exit(0)
