"""Making one package: unpack or build it, finish it, check it, and add it to the store."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from lockpkg.base import holds
from lockpkg.base.context import Context
from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.files import remove_tree
from lockpkg.base.hashing import hash_value
from lockpkg.base.trees import is_safe_path
from lockpkg.build import output
from lockpkg.build.budget import Share
from lockpkg.build.elf import Elf
from lockpkg.build.failures import BuildFailed, FailedBuild
from lockpkg.build.launcher import STAND_INS, Aids, Launcher
from lockpkg.build.macho import MachO
from lockpkg.build.run_paths import BinaryFormat, RunPaths
from lockpkg.build.running import Transcript
from lockpkg.build.sandbox import SANDBOX_EXEC, Bubblewrap, Sandbox, confined, sandbox_at
from lockpkg.build.scripts import Scripts
from lockpkg.build.workspace import Layout, Workspace, discard, start_removing
from lockpkg.env.installed import Installed, with_closure
from lockpkg.lock.model import BUILD_TOOLS, Node, Recipe
from lockpkg.sources import conda, wheels
from lockpkg.sources.git_checkout import KeptCheckout
from lockpkg.sources.pins import GitPin, PathPin, PrebuiltPin
from lockpkg.sources.trees import PatchFailed, SourceTrees
from lockpkg.store.entries import Store
from lockpkg.store.placeholders import MARKER
from lockpkg.store.scan import scan_tree


class Order(NamedTuple):
    """One build. A `fresh` one takes nothing from an earlier one, not even its source tree."""

    node: Node
    dependencies: Mapping[str, Installed]
    log: Path
    share: Share
    aids: Aids
    fresh: bool = False


class _Bench(NamedTuple):
    workspace: Workspace
    transcript: Transcript
    scripts: Scripts
    launcher: Launcher


class Made(NamedTuple):
    address: str
    glibc: str
    summary: str


class Tools(NamedTuple):
    """`sandbox` is bubblewrap or sandbox-exec, or None for neither. `helper` finds or installs a program by name."""

    sandbox: str | None
    helper: Callable[[str], str]


class Builder:
    def __init__(
        self,
        context: Context,
        store: Store,
        trees: SourceTrees,
        project_root: Path,
        platform: str,
        tools: Tools,
        folder_hashes: Mapping[PathPin, str],
    ) -> None:
        self._context = context
        self._store = store
        self._trees = trees
        self._project_root = project_root
        self._platform = platform
        self._tools = tools
        self._folder_hashes = folder_hashes

    def make(self, order: Order) -> Made:
        if made := self._attempt(order):
            return made
        self._context.reporter.say(f"{order.node.label} records its compiler's path; building it again without a cache")
        made = self._attempt(order._replace(aids=Aids()))
        assert made
        return made

    def run_suite(self, order: Order, package: Installed, show: Callable[[str], None]) -> None:
        """Nothing that the suite writes is kept, so the store stays as it is."""
        node = order.node
        with self._opened(order) as (workspace, _, scripts, _):
            workspace.lay_out_closure()
            if node.recipe and node.suite_needs == "build-tree":
                scripts.in_build_folder("build", node.recipe.script)
                scripts.in_build_folder("suite", node.suite, show)
            else:
                workspace.copy_from_store(package.record.entry, workspace.layout.own)
                scripts.against_prefix("suite", node.suite, show)

    def _attempt(self, order: Order) -> Made | None:
        """None if the cache has left a trace in the output."""
        node = order.node
        with self._opened(order) as (workspace, transcript, scripts, launcher), ExitStack() as meanwhile:
            layout = workspace.layout
            early = EarlyHashes(MARKER)
            glibc = node.source.glibc if isinstance(node.source, PrebuiltPin) else ""
            with transcript.timed("preparing"):
                workspace.output.mkdir()
                if isinstance(node.source, PrebuiltPin):
                    self._unpack(node, node.source, workspace, early)
                if node.runs_scripts:
                    remove_tree(workspace.conda_cache)
                    # A script could change a file and put its time back.
                    early.found.clear()
                    workspace.lay_out_closure()
                elif workspace.conda_cache.exists():
                    meanwhile.enter_context(start_removing(workspace.conda_cache))
            if node.recipe:
                scripts.in_build_folder("build", node.recipe.script)
            with transcript.timed("finishing"):
                output.make_accessible(workspace.output)
                if order.aids.host_ccache and output.mentions(workspace.output, STAND_INS):
                    return None
                output.write_generated(node, workspace.own.fields(), workspace.output)
                workspace.to_fixed_paths()
                if node.recipe:
                    glibc = self._set_run_paths(node.recipe, workspace, min(order.share.jobs, order.share.links))
            if node.check:
                with workspace.runnable_output():
                    scripts.against_prefix("check", node.check)
            with transcript.timed("hashing and storing"):
                listing = scan_tree(
                    workspace.output, node.name, node.version, layout.own, layout.references, layout.dead_units(), early
                )
                address = self._store.add_tree(listing, workspace.output, links_are_ours=not node.runs_scripts)
                return Made(address, glibc, launcher.summary)

    @contextmanager
    def _opened(self, order: Order) -> Iterator[_Bench]:
        """A workspace with the source in it. After a failure it is kept for a shell."""
        node, context = order.node, self._context
        failed = FailedBuild(context.home, self._store, self._project_root, node.name)
        with ExitStack() as stack:
            work, sandbox = stack.enter_context(self._sandbox(order))
            workspace = Workspace(self._store, sandbox, Layout(self._store, node, order.dependencies))
            transcript = Transcript(context.reporter, node, order.log, workspace.names())
            launcher = Launcher(context, workspace, order.aids)
            scripts = Scripts(workspace, transcript, order.share, launcher)
            stack.callback(discard, self._store, sandbox.outside(workspace.base))
            stack.callback(context.reporter.clear)
            try:
                with transcript.timed("writing the source"):
                    if kept := self._write_source(order, workspace.source_folder, failed.work / workspace.source[1:]):
                        stack.callback(kept.give_back, workspace.source_folder)
                failed.forget()
                yield _Bench(workspace, transcript, scripts, launcher)
            except PatchFailed as error:
                raise BuildFailed(node.name, error) from None
            except LockpkgError as error:
                if not (scripts.latest and scripts.has_run):
                    raise
                is_kept = failed.keep(work, self._tools.sandbox, scripts.latest)
                hint = f"`lockpkg develop {node.name} --failed` opens a shell there" * is_kept
                raise BuildFailed(node.name, error, hint) from None

    @contextmanager
    def _sandbox(self, order: Order) -> Iterator[tuple[Path, Sandbox]]:
        node, program, partition = order.node, self._tools.sandbox, order.aids.partition
        if not node.runs_scripts or program not in (None, SANDBOX_EXEC):
            with self._store.scratch() as work:
                yield work, Bubblewrap(program or "", work)
            return
        # The compiler sees this path, so its cache hits only if the path stays the same from build to build.
        work = plain_folder(self._store, hash_value([node.name, partition and partition.toolchain])[:16])
        with self._store.lock(f"work-{work.name}", f"building {node.name}"), holds.held(work):
            remove_tree(work)
            work.mkdir(mode=0o700, parents=True)
            try:
                yield work, sandbox_at(work, program)
            finally:
                remove_tree(work)

    def _write_source(self, order: Order, folder: Path, failed_source: Path) -> KeptCheckout | None:
        node, pin = order.node, order.node.source
        if pin is None or isinstance(pin, PrebuiltPin):
            return None
        self._context.reporter.status(f"Unpacking the source of {node.label}")
        patches = [(patch.name, patch.text) for patch in node.patches]
        if order.fresh or not isinstance(pin, GitPin):
            self._trees.export(pin, patches, folder, self._folder_hashes[pin] if isinstance(pin, PathPin) else "")
            return None
        kept = KeptCheckout(self._context, node.name)
        kept.take(folder, [failed_source])
        try:
            self._trees.update(kept, pin, patches, folder)
        except BaseException:
            kept.give_back(folder)
            raise
        return kept

    def _unpack(self, node: Node, pin: PrebuiltPin, workspace: Workspace, early: EarlyHashes) -> None:
        tree = workspace.output
        if pin.conda:
            with self._context.reporter.transfer(f"Downloading {node.label}", pin.size) as transfer:
                target = conda.Target(self._platform, workspace.own.prefix, tree, workspace.conda_cache)
                conda.unpack(self._context, pin.conda, target, transfer, early)
        if pin.wheels:
            wheels.unpack(self._context, pin.wheels, self._platform, pin.python, tree)
        for pattern in filter(is_safe_path, pin.exclude):
            for path in list(tree.glob(pattern)):
                if path.parent.resolve().is_relative_to(tree):
                    remove_tree(path)

    def _set_run_paths(self, recipe: Recipe, workspace: Workspace, links: int) -> str:
        layout = workspace.layout
        if not any(workspace.output.iterdir()):
            raise LockpkgError(
                f"the build of {layout.node.label} left its prefix empty", 'have the script install into "$PREFIX"'
            )

        def patchelf(file: Path) -> list[str]:
            if not (tools := layout.dependencies.get(BUILD_TOOLS)):
                return [self._tools.helper("patchelf")]
            # The project chose this one, so it is no more trusted than the build.
            prefixes = [f"{self._store.folder}/{each.record.entry}" for each in with_closure([tools])]
            program = f"{self._store.folder}/{tools.record.entry}/bin/patchelf"
            return [*confined(self._tools.sandbox, prefixes, file), program] if self._tools.sandbox else [program]

        binaries: BinaryFormat = MachO() if self._platform.startswith("osx") else Elf(self._platform, patchelf)
        listings = {each: self._store.listing(each.entry) for each in layout.references}
        # Like a link, an edit holds the whole file in memory.
        return RunPaths(binaries, workspace.output, layout.own, listings, recipe, layout.node.label).rewrite(links)


def plain_folder(store: Store, owner: str = "0" * 16) -> Path:
    """Where a build runs when bubblewrap is not used."""
    return store.folder / ".work" / owner
