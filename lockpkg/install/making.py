"""Making the packages that neither the store nor a cache has."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from lockpkg.base.errors import LockpkgError
from lockpkg.base.platforms import this_platform, version_numbers
from lockpkg.base.progress import format_bytes, format_duration
from lockpkg.base.threads import map_in_threads
from lockpkg.build.budget import Share
from lockpkg.build.builder import Builder, Order, Tools, plain_folder
from lockpkg.build.compiler_cache import CompilerCache
from lockpkg.build.launcher import Aids
from lockpkg.build.sandbox import SANDBOX_EXEC, PlainFolders, check_bubblewrap
from lockpkg.env.installed import Installed, with_closure
from lockpkg.install.aids import AidChooser, marks
from lockpkg.install.helpers import Helper
from lockpkg.install.logs import start_log
from lockpkg.install.plan import Plan
from lockpkg.install.project import Project
from lockpkg.install.scheduling import Scheduler
from lockpkg.lock.derive import derive_pin
from lockpkg.lock.model import TOOLCHAIN, Node, closure
from lockpkg.lock.requests import names_commit
from lockpkg.sources.pins import ArchivePin, GitPin, PrebuiltPin
from lockpkg.spec.model import is_commit_prefix
from lockpkg.store import records
from lockpkg.store.host import host_facts, why_unfit
from lockpkg.store.records import Record

HOST_TOOLCHAIN = "host-toolchain"
HOST_SDK = "host-sdk"
NO_SANDBOX = "no-sandbox"
_SOURCES_AT_ONCE = 4


class Maker:
    def __init__(self, project: Project, plan: Plan, *, sandbox: bool) -> None:
        self._project = project
        self._plan = plan
        self._sandbox = sandbox
        self._sandbox_program: str | None = None
        self._helpers: dict[str, str] = {}
        # Packages are made in threads.
        self._planning, self._finding_helper = threading.Lock(), threading.Lock()
        self.aids = AidChooser(project, plan.graph, self._install_helper, sandbox=sandbox)

    def prepare(self, node_ids: list[str]) -> None:
        """Find out all that could stop these builds, before the first download of a toolchain or compile."""
        nodes = [self._plan.graph[node_id] for node_id in node_ids]
        for node in nodes:
            self._check_glibc(node)
        pins = dict.fromkeys(node.source for node in nodes if isinstance(node.source, GitPin | ArchivePin))
        map_in_threads(self._project.trees.fetch, pins, min(len(pins), _SOURCES_AT_ONCE))
        for node in nodes:
            self._check_derived_pins(node)
        if any(node.runs_scripts for node in nodes):
            self._sandbox_program = self.sandbox_program()
        self.aids.prepare(nodes)

    def sandbox_program(self) -> str | None:
        if self._sandbox and this_platform().startswith("linux"):
            check_bubblewrap(program := self._helper("bwrap"))
            return program
        PlainFolders.check_usable(plain_folder(self._project.store))
        return SANDBOX_EXEC if self._sandbox else None

    def make_all(self, node_ids: list[str], download: Callable[[], None] | None = None) -> None:
        """`download` brings the plan's packages that come from caches."""
        context = self._project.context
        try:
            Scheduler(self._plan, node_ids, self._make_once, context.settings.jobs).run(download)
        finally:
            if context.settings.compiler_cache_gib and any(self._plan.graph[each].recipe for each in node_ids):
                CompilerCache(context.home).trim(context.settings.compiler_cache_gib * 2**30)

    def run_suite(self, node_id: str, show: Callable[[str], None]) -> None:
        """The plan must hold the package and all that it is built with."""
        package = self._plan[node_id]
        self.prepare([node_id])
        dependencies = self._made_with(package)
        log = start_log(self._project, package.node.name, f"{package.record.key}-suite")
        order = Order(package.node, dependencies, log, self._whole(package), self.aids.choose(node_id, dependencies))
        self._builder().run_suite(order, package, show)

    def rebuild(self, node_id: str) -> Record:
        """As `run_suite` needs. The output enters the store, but no record leads to it."""
        package = self._plan[node_id]
        self.prepare([node_id])
        key, share = package.record.key, self._whole(package)
        return self._make(package.node, key, self._made_with(package), share, Aids(), fresh=True)

    def _made_with(self, package: Installed) -> dict[str, Installed]:
        edges = package.node.dependencies
        return {name: package.dependencies.get(name) or self._plan[edge.node] for name, edge in edges.items()}

    def _whole(self, package: Installed) -> Share:
        return Share(package.node.cost, self._project.context.settings.jobs)

    def _make_once(self, node_id: str, share: Share) -> None:
        plan, project = self._plan, self._project
        node, key = plan.graph[node_id], plan.keys[node_id]
        with project.store.lock(key, f"making {node.label}"):
            with self._planning:
                # Another process may have made it while we waited.
                if found := plan.in_store(node_id):
                    plan.choose(found)
                    return
                dependencies = {name: plan[edge.node] for name, edge in node.dependencies.items()}
            addresses = {edge.node: dependencies[name].record.address for name, edge in node.dependencies.items()}
            by_addresses = plan.keys.by_addresses(node_id, addresses)
            earlier = [each for each in project.records.find(by_addresses) if project.store.has(each.entry)]
            record = next((each for each in earlier if not why_unfit(each.glibc, each.host)), None)
            inputs = [each.record for each in with_closure(dependencies.values())]
            if record is None:
                with self._planning:
                    aids = self.aids.choose(node_id, dependencies)
                record = self._make(node, key, dependencies, share, aids)
                project.records.add(record, by_addresses)
            elif node.recipe:
                project.context.reporter.say(f"Keeping {node.label}: its dependencies came out as before")
            run_time = {name: dependencies[name] for name in node.run_time_edges()}
            record = replace(
                record,
                key=key,
                dependencies={name: each.record.output for name, each in run_time.items()},
                impurities=tuple(sorted({each for source in (record, *inputs) for each in source.impurities})),
                signers=tuple(sorted({signer for each in inputs for signer in each.signers})),
            )
            project.records.add(record)
            with self._planning:
                plan.choose(Installed(node, record, run_time))

    def _make(
        self, node: Node, key: str, dependencies: dict[str, Installed], share: Share, aids: Aids, *, fresh: bool = False
    ) -> Record:
        project, say = self._project, self._project.context.reporter.say
        if node.recipe:
            say(f"Building {node.label}" + " without any cache" * fresh + " without a sandbox" * (not self._sandbox))
        elif isinstance(node.source, PrebuiltPin):
            say(f"Installing {node.label} ({format_bytes(node.source.size)})")
        started = time.monotonic()
        log = start_log(project, node.name, key + "-again" * fresh) if node.runs_scripts else Path(os.devnull)
        try:
            made = self._builder().make(Order(node, dependencies, log, share, aids, fresh))
        except LockpkgError as error:
            with open(log, "a") as file:
                print(f"lockpkg: {error.message.splitlines()[0]}", file=file)
            raise
        if node.recipe:
            seconds = time.monotonic() - started
            with open(log, "a") as file:
                print(f"lockpkg: all of it, with cleaning up, took {seconds:.2f} s", file=file)
            say(f"Built {node.label} in {format_duration(seconds)}" + f" ({made.summary})" * bool(made.summary))
        host = bool(node.recipe and node.recipe.host)
        impurities = (HOST_TOOLCHAIN,) * host + (NO_SANDBOX,) * (node.runs_scripts and not self._sandbox) + marks(aids)
        impurities += (HOST_SDK,) * bool(node.recipe and this_platform().startswith("osx"))
        return Record(
            *(records.FORMAT, key, made.address, node.name, node.version, this_platform()),
            glibc=made.glibc,
            impurities=impurities,
            host=host_facts() if host else {},
        )

    def _builder(self) -> Builder:
        project, tools = self._project, Tools(self._sandbox_program, self._helper)
        hashes = self._plan.keys.folder_hashes
        return Builder(project.context, project.store, project.trees, project.root, this_platform(), tools, hashes)

    def _check_derived_pins(self, node: Node) -> None:
        """The lock or the catalogue recorded these; now that the tree is here, it has the last word."""
        for name, edge in node.dependencies.items():
            dependency = self._plan.graph[edge.node]
            if edge.pin_from and node.source and not isinstance(node.source, PrebuiltPin) and not dependency.forced:
                _, rev = derive_pin(self._project.trees, node.source, edge.pin_from, node.label)
                commit = dependency.source.commit if isinstance(dependency.source, GitPin) else "another source"
                if not (names_commit(rev, commit) or (rev == edge.rev and not is_commit_prefix(rev))):
                    raise LockpkgError(
                        f"{node.label} names {name} {rev} in its file {edge.pin_from.place}, but the lock has {commit}",
                        f"correct the `rev` that its spec records, if any, and run `lockpkg update {node.name}`",
                    )

    def _check_glibc(self, node: Node) -> None:
        graph = self._plan.graph
        if isinstance(node.source, PrebuiltPin) and (cause := why_unfit(node.source.glibc, {})):
            raise LockpkgError(f"cannot install {node.label}: {cause}", "choose an older version, or build from source")
        if TOOLCHAIN not in node.dependencies or (node.recipe and node.recipe.host):
            return
        sysroot = str(graph[node.dependencies[TOOLCHAIN].node].options.get("glibc", ""))
        for node_id in closure(graph, [edge.node for edge in node.dependencies.values()], run_time=True):
            pin = graph[node_id].source
            if sysroot and isinstance(pin, PrebuiltPin) and version_numbers(pin.glibc) > version_numbers(sysroot):
                raise LockpkgError(
                    f"{node.label} is built on glibc {sysroot}, but {graph[node_id].label} needs {pin.glibc}",
                    'ask for `toolchain = { options = { glibc = "2.28" } }`, in the spec or the manifest',
                )

    def _helper(self, program: str) -> str:
        """The machine's copy of a program that no key covers, or else the shipped lock's."""
        with self._finding_helper:
            if program not in self._helpers:
                self._helpers[program] = shutil.which(program) or self._install_helper(program)
        return self._helpers[program]

    def _install_helper(self, program: str) -> str:
        helper = Helper(self._project.context, program)
        Maker(helper.project, helper.plan, sandbox=False).make_all(helper.plan.to_make)
        return helper.path()
