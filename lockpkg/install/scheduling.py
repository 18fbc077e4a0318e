"""Making independent packages at the same time, within one budget of jobs and memory."""

import threading
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Sequence

from lockpkg.base.platforms import usable_cores, usable_memory, version_numbers
from lockpkg.build.budget import Share
from lockpkg.env.installed import with_closure
from lockpkg.install.forecast import LONG_CPU_MINUTES
from lockpkg.install.plan import Plan
from lockpkg.lock.model import TOOLCHAIN, closure
from lockpkg.sources.pins import PrebuiltPin
from lockpkg.spec.model import Cost

_UNPACKING = Cost(compile_gib=0.5, link_gib=0.5)
_SECONDS_TO_CLEAN_UP = 5
# Not a node's id, so it can stand beside those.
_DOWNLOAD = ""


class Scheduler:
    def __init__(self, plan: Plan, node_ids: Sequence[str], make: Callable[[str, Share], None], limit: int) -> None:
        self._plan = plan
        self._make = make
        self._jobs, self._memory = limit or usable_cores(), usable_memory() / 2**30
        self._changed = threading.Condition()
        self._running: dict[str, Share] = {}
        self._errors: list[BaseException] = []
        # Nodes with one key have one build.
        makers = {plan.keys[node_id]: node_id for node_id in reversed(node_ids)}
        missing = {each.record.entry for each in plan.missing()}
        self._waiting: dict[str, set[str]] = {}
        self._awaited_by: dict[str, list[str]] = defaultdict(list)
        # Unpacking is short and others wait for it, so it goes before builds.
        in_order = sorted(node_ids, key=lambda each: bool(plan.graph[each].recipe))
        self._turn = {node_id: turn for turn, node_id in enumerate(in_order)}
        for node_id in filter(lambda each: makers[plan.keys[each]] == each, in_order):
            needed = [edge.node for edge in plan.graph[node_id].dependencies.values()]
            chosen = with_closure(plan[each] for each in needed if plan.keys[each] not in makers)
            self._waiting[node_id] = {makers[plan.keys[each]] for each in needed if plan.keys[each] in makers}
            self._waiting[node_id] |= {_DOWNLOAD for each in chosen if each.record.entry in missing}
            for need in self._waiting[node_id]:
                self._awaited_by[need].append(node_id)
        self._ready = [node_id for node_id, needs in self._waiting.items() if not needs]

    def run(self, download: Callable[[], None] | None) -> None:
        """The first failure stops the other builds. What they had compiled stays in the compiler cache."""
        try:
            if download:
                with self._changed:
                    self._start_threads(self._allot())
                download()
            with self._changed:
                self._finished(_DOWNLOAD)
                self._changed.wait_for(lambda: self._errors or not self._running)
                if self._errors:
                    raise self._errors[0]
        except BaseException as error:
            with self._changed:
                self._errors.append(error)
                for share in self._running.values():
                    share.stop()
                # One that waits for the network or another process cannot be stopped, and is left as by a kill.
                self._changed.wait_for(lambda: not self._running, _SECONDS_TO_CLEAN_UP)
            raise

    def _work(self, node_id: str) -> None:
        try:
            self._make(node_id, self._running[node_id])
        except BaseException as error:
            self._errors.append(error)
        with self._changed:
            del self._running[node_id]
            self._finished(node_id)

    def _finished(self, node_id: str) -> None:
        for each in self._awaited_by[node_id]:
            self._waiting[each].remove(node_id)
            if not self._waiting[each]:
                insort(self._ready, each, key=self._turn.__getitem__)
        if not self._errors:
            self._start_threads(self._allot())
        self._changed.notify_all()

    def _start_threads(self, node_ids: list[str]) -> None:
        for node_id in node_ids:
            threading.Thread(target=self._work, args=(node_id,), daemon=True).start()

    def _allot(self) -> list[str]:
        """Give one job to each package that can start, then the rest in turn to those that can use more."""
        started = []
        for node_id in self._ready:
            if self._running and not self._has_room(1, 0):
                break
            node = self._plan.graph[node_id]
            share = Share(node.cost if node.recipe else _UNPACKING, self._jobs if node.runs_scripts else 1)
            share.can_grow = self._takes_job_server(node_id)
            # A script is told its jobs once, so a long one waits until it can have them all.
            share.jobs = share.most if node.cost.cpu_minutes >= LONG_CPU_MINUTES and not share.can_grow else 1
            if not self._running or self._has_room(share.jobs, share.memory(share.jobs)):
                self._running[node_id] = share
                started.append(node_id)
        for node_id in started:
            self._ready.remove(node_id)
        growing = [share for node_id, share in self._running.items() if share.can_grow or node_id in started]
        while growing := [share for share in growing if self._has_room_to_grow(share)]:
            min(growing, key=lambda share: share.jobs).grow()
        return started

    def _has_room_to_grow(self, share: Share) -> bool:
        return share.jobs < share.most and self._has_room(1, share.memory(share.jobs + 1) - share.memory(share.jobs))

    def _has_room(self, jobs: int, memory: float) -> bool:
        shares = self._running.values()
        return (
            jobs + sum(share.jobs for share in shares) <= self._jobs
            and memory + sum(share.memory(share.jobs) for share in shares) <= self._memory
        )

    def _takes_job_server(self, node_id: str) -> bool:
        """Ninja does from 1.13."""
        graph = self._plan.graph
        node = graph[node_id]
        if not (node.recipe and "JOB_SERVER" in node.recipe.script and TOOLCHAIN in node.dependencies):
            return False
        pins = [graph[each].source for each in closure(graph, [node.dependencies[TOOLCHAIN].node])]
        files = [file.rpartition("/")[2] for pin in pins if isinstance(pin, PrebuiltPin) for file in pin.conda]
        return any(
            version_numbers(file.removeprefix("ninja-")) >= (1, 13) for file in files if file.startswith("ninja-")
        )
