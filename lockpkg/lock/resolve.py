"""From a manifest to a lock.

An environment has one node for each name that it lists or needs at run time. A package's build-only
dependencies are resolved in a scope of its own, unless the manifest lists them or it runs with them too.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from lockpkg.base import places
from lockpkg.base.context import Context
from lockpkg.base.errors import LockpkgError
from lockpkg.base.hashing import hash_value
from lockpkg.base.platforms import PLATFORMS, Platform, this_platform
from lockpkg.lock.codec import parse_lock
from lockpkg.lock.digest import request_digest
from lockpkg.lock.model import BUILDER, FORMAT, MANIFEST_WHEELS, PYTHON, Edge, Lock, Node, Requires, closure
from lockpkg.lock.order import dependents_first
from lockpkg.lock.prebuilt import PrebuiltSolver
from lockpkg.lock.requests import Request, plain_rev, plain_version
from lockpkg.lock.team_specs import TeamSpecs
from lockpkg.sources.pins import PathPin
from lockpkg.spec.catalogue import Catalogue, shipped_folder
from lockpkg.spec.manifest import Entry, Environment, Manifest

if TYPE_CHECKING:
    from lockpkg.lock.nodes import NodeMaker
    from lockpkg.sources.trees import SourceTrees


@cache
def shipped_lock() -> Lock:
    file = shipped_folder() / places.LOCK
    return parse_lock(file.read_bytes(), file)


class _Seeds:
    """The shipped lock's nodes, read only when a solver would otherwise be asked."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform

    def __iter__(self) -> Iterator[Node]:
        return iter(shipped_lock().graph(self._platform).values())


class _NotLocked(Exception):
    """A package must be made from its spec, so an order that came from the lock alone will not do."""


class _Slot(NamedTuple):
    """`scope` is empty for the environment, and otherwise names the package being built."""

    scope: str
    name: str

    def __str__(self) -> str:
        return f"{self.scope}/{self.name}" if self.scope else self.name


class _Made:
    """One platform's nodes by name and request, and all that the nodes of each name depend on."""

    def __init__(self, kept: Sequence[Node]) -> None:
        self.nodes: dict[tuple[str, str], Node] = {}
        self.needs: dict[str, set[str]] = {}
        for node in reversed(kept):
            self.add(node)

    def add(self, node: Node) -> None:
        self.nodes[node.name, node.request] = node
        self.needs.setdefault(node.name, set()).update(node.dependencies)


class Resolver:
    def __init__(
        self,
        context: Context,
        manifest_file: Path,
        manifest: Manifest,
        trees: Callable[[], SourceTrees],
        earlier: Sequence[Lock],
        updated: Collection[str] = (),
    ) -> None:
        """Nodes and pins of `earlier` locks are kept, except those whose name is in `updated`."""
        self._context = context
        self._file = manifest_file
        self._earlier = earlier
        self._updated = updated
        self._manifest = manifest
        self._team = TeamSpecs(context, manifest.catalogues, trees, earlier, updated)
        self._catalogue = Catalogue(context, manifest_file.parent, self._team)
        self._trees = trees
        self._reads_specs = not self._team.are_locked()

    @cached_property
    def _maker(self) -> NodeMaker:
        from lockpkg.lock.nodes import NodeMaker

        nodes = [node for lock in self._earlier for nodes in lock.package.values() for node in nodes.values()]
        kept = [node for node in nodes if node.name not in self._updated]
        return NodeMaker(self._context, self._file.parent, self._catalogue, self._trees(), kept)

    def resolve(self) -> Lock:
        """While the earlier locks answer every request, no spec of the catalogue is read."""
        try:
            return self._resolve_platforms()
        except _NotLocked:
            self._reads_specs = True
        return self._resolve_platforms()

    def _resolve_platforms(self) -> Lock:
        manifest = self._manifest
        platforms = manifest.platforms or next((lock.platforms for lock in self._earlier if lock.platforms), ())
        platforms = tuple(sorted(set(platforms or (this_platform(),))))
        package: dict[str, dict[Platform, Node]] = {}
        environments = manifest.all_environments()
        for platform in PLATFORMS:
            covered = {name: each for name, each in environments.items() if platform in (each.platforms or platforms)}
            for node_id, node in self._resolve_platform(covered, platform).items():
                package.setdefault(node_id, {})[platform] = node
        names = {node.name for nodes in package.values() for node in nodes.values()} - {MANIFEST_WHEELS}
        not_own = {name for name in names if manifest.catalogues and not self._catalogue.own(name)}
        return Lock(FORMAT, platforms, package, self._team.locked(not_own, from_lock=not self._reads_specs))

    def _resolve_platform(self, environments: dict[str, Environment], platform: Platform) -> dict[str, Node]:
        earlier = [node for lock in self._earlier for node in lock.graph(platform).values()]
        kept = [node for node in earlier if node.name not in self._updated]
        updated = [node for node in earlier if node.name in self._updated]
        made = _Made(kept)
        graph: dict[str, Node] = {}
        ids: dict[str, str] = {}
        with closing(PrebuiltSolver(self._context, platform, kept, updated, _Seeds(platform))) as solver:
            for name, environment in environments.items():
                slots = self._resolve_environment(name, environment, platform, made)
                self._solve_prebuilt(slots, solver)
                listed = [*environment.packages, *([MANIFEST_WHEELS] if environment.pypi else [])]
                _merge_into(graph, ids, slots, name, listed)
        return graph

    def _resolve_environment(
        self, name: str, environment: Environment, platform: Platform, made: _Made
    ) -> dict[str, Node]:
        """The environment's nodes by slot. Dependents come first, so each package is asked for in full."""
        entries = environment.entries()
        asker = self._file.name + ("" if name == places.DEFAULT_ENVIRONMENT else f" (environment `{name}`)")
        slots: dict[str, Node] = {}
        waiting: dict[str, list[tuple[_Slot, Request]]] = {}
        if environment.pypi:
            if MANIFEST_WHEELS in entries:
                raise LockpkgError(f"{asker}: `{MANIFEST_WHEELS}` is a list, and cannot be a package too")
            edge = Edge(node=PYTHON)
            requires = Requires(pypi=tuple(sorted(set(environment.pypi))))
            slots[MANIFEST_WHEELS] = Node(
                MANIFEST_WHEELS, "0", BUILDER, "", requires=requires, dependencies={PYTHON: edge}
            )
            waiting[PYTHON] = [(_Slot("", MANIFEST_WHEELS), Request(asker, edge))]
        catalogue = self._catalogue if self._reads_specs else None
        for package in dependents_first([*entries, *waiting], made.needs, catalogue):
            entry = entries.get(package)
            scopes: dict[str, list[Request]] = {"": [self._entry_request(asker, entry)]} if entry else {}
            for owner, request in waiting.pop(package, []):
                scope = "" if entry else _scope_of(slots, owner, package, request.edge)
                scopes.setdefault(scope, []).append(request)
                edges = slots[str(owner)].dependencies | {
                    package: replace(request.edge, node=str(_Slot(scope, package)))
                }
                slots[str(owner)] = replace(slots[str(owner)], dependencies=edges)
            for scope, requests in scopes.items():
                slot = _Slot(scope, package)
                node = slots[str(slot)] = self._node(package, requests, entry or Entry(), platform, made)
                for dependency, edge in node.dependencies.items():
                    waiting.setdefault(dependency, []).append((slot, Request(node.label, edge)))
        return slots

    def _node(self, name: str, requests: list[Request], entry: Entry, platform: Platform, made: _Made) -> Node:
        spec = self._catalogue.own(name) or self._team.digest(name, from_lock=not self._reads_specs)
        digest = request_digest(self._context, self._file.parent, spec, requests, entry)
        node = made.nodes.get((name, digest))
        if node is None:
            if not self._reads_specs:
                raise _NotLocked
            try:
                made.add(node := self._maker.make(name, requests, entry, platform, digest))
            except ValueError as error:
                # The types check their own values, and a template may yield one that its text did not show.
                raise LockpkgError(f"{self._catalogue.get(name).file}: {error}") from None
        elif isinstance(node.source, PathPin) and any(edge.pin_from for edge in node.dependencies.values()):
            node = self._maker.refreshed(node, node.source)
        edges = {dependency: replace(edge, node="") for dependency, edge in node.dependencies.items()}
        return replace(node, environments=(), dependencies=edges)

    def _entry_request(self, asker: str, entry: Entry) -> Request:
        url, rev = "", plain_rev(entry.rev)
        if entry.pin_from:
            from lockpkg.lock.derive import derive_pin

            url, rev = derive_pin(self._trees(), PathPin("."), entry.pin_from, "the project")
            asker = "the project"
        edge = Edge(
            version=plain_version(entry.version), rev=rev, git=url, options=entry.options, pin_from=entry.pin_from
        )
        return Request(asker, edge, entry.force)

    def _solve_prebuilt(self, slots: dict[str, Node], solver: PrebuiltSolver) -> None:
        def interpreter(node: Node) -> str:
            return node.dependencies[PYTHON].node if PYTHON in node.dependencies else ""

        wanted: dict[str, set[str]] = {}
        for node in slots.values():
            wanted.setdefault(interpreter(node), set()).update(node.requires.pypi if node.requires else ())
        # Twice, since one package's joint solve may overrule the wheels that were kept for an earlier one.
        for slot, node in [*slots.items()] * 2:
            if node.requires:
                python = ".".join(slots[interpreter(node)].version.split(".")[:2]) if interpreter(node) else ""
                all_pypi = tuple(sorted(wanted[interpreter(node)]))
                pin = solver.solve(node.name, node.requires, python, all_pypi, anew=node.name in self._updated)
                slots[slot] = replace(node, source=pin)


def _scope_of(slots: dict[str, Node], owner: _Slot, name: str, edge: Edge) -> str:
    if not edge.build_only:
        return owner.scope
    reached = [str(owner)]
    for slot in reached:
        edges = slots[slot].run_time_edges()
        if name in edges:
            return owner.scope
        reached += [each.node for each in edges.values() if each.node in slots and each.node not in reached]
    return str(owner)


def _merge_into(
    graph: dict[str, Node], ids: dict[str, str], slots: dict[str, Node], environment: str, listed: list[str]
) -> None:
    """Add an environment's nodes to `graph`. Equal nodes become one; `ids` knows them by their content."""
    renamed: dict[str, str] = {}
    # A node that the environment runs with gets the plain name before a build-only one can.
    for slot in closure(slots, sorted(slots, key=lambda slot: ("/" in slot, slot))):
        node = slots[slot]
        edges = {name: replace(edge, node=renamed[edge.node]) for name, edge in node.dependencies.items()}
        node = replace(node, dependencies=edges)
        content = hash_value(node)
        if content not in ids:
            shadowed = slot != node.name and node.name in slots and slots[node.name].request != node.request
            choices = [] if shadowed else [node.name]
            choices += [f"{node.name}@{environment}"] if slot == node.name else [slot, f"{slot}@{environment}"]
            ids[content] = next((each for each in choices if each not in graph), f"{node.name}@{content[:8]}")
            graph[ids[content]] = node
        renamed[slot] = ids[content]
    for name in listed:
        node = graph[renamed[name]]
        graph[renamed[name]] = replace(node, environments=(*node.environments, environment))
