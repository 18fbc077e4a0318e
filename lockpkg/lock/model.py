"""The types of a lock. A node holds all that its build needs, so the lock alone decides what is built."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta

from lockpkg.base.platforms import Platform
from lockpkg.base.toml import Table
from lockpkg.sources.pins import Pin
from lockpkg.spec.manifest import CatalogueEntry
from lockpkg.spec.model import (
    NO_COST,
    Cost,
    Name,
    OptionValue,
    PinFrom,
    SuiteNeeds,
    Text,
    Value,
    Variable,
    Version,
    check_relative,
)

FORMAT = 1
# Raised whenever lockpkg would make another output from the same recipe.
BUILDER = 1
TOOLCHAIN = "toolchain"
BUILD_TOOLS = "build-tools"
RUNTIME = "gcc-runtime"
PYTHON = "python"
MANIFEST_WHEELS = "pypi"


class Patch(Table, frozen=True):
    name: str
    text: str


class Recipe(Table, frozen=True):
    """`arguments` reach the script as "$@"."""

    script: Text
    host: bool = False
    arguments: tuple[Text, ...] = ()
    host_libraries: tuple[str, ...] = ()
    leave_as_is: tuple[str, ...] = ()


class Edge(Table, frozen=True):
    """What a package asks of a dependency, and the node that answers."""

    node: str = ""
    build_only: bool = False
    version: str = ""
    rev: str = ""
    git: str = ""
    options: dict[Name, Value] = {}
    pin_from: PinFrom | None = None


class Node(Table, frozen=True):
    """`request` is a digest of all that was asked of the package. While it stays the same, so does the node."""

    name: Name
    version: Version
    builder: Annotated[int, Meta(ge=1)]
    request: str
    environments: tuple[Name, ...] = ()
    license: str = ""
    terms: str = ""
    redistributable: bool = True
    check: Text = ""
    suite: Text = ""
    suite_needs: SuiteNeeds = "prefix"
    forced: bool = False
    patches: tuple[Patch, ...] = ()
    requires: Requires | None = None
    source: Pin | None = None
    options: dict[Name, OptionValue] = {}
    dependencies: dict[Name, Edge] = {}
    recipe: Recipe | None = None
    files: dict[str, Text] = {}
    links: dict[str, Text] = {}
    env: dict[Variable, Text] = {}
    cost: Cost = NO_COST

    def __post_init__(self) -> None:
        check_relative(*self.files, *self.links)

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def runs_scripts(self) -> bool:
        return bool(self.recipe or self.check)

    def run_time_edges(self) -> dict[str, Edge]:
        return {name: edge for name, edge in self.dependencies.items() if not edge.build_only}


class Requires(Table, frozen=True):
    """What the solvers are asked for."""

    conda: tuple[str, ...] = ()
    conda_without: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    glibc: str = ""
    exclude: tuple[str, ...] = ()


Graph = Mapping[str, Node]


class LockedCatalogue(CatalogueEntry, frozen=True, kw_only=True):
    """`specs` has a digest of each of its specs that the lock uses."""

    commit: Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
    specs: dict[Name, str] = {}


class Lock(Table, frozen=True):
    """`platforms` are those of the environments that name none of their own."""

    version: int
    platforms: tuple[Platform, ...] = ()
    package: dict[str, Annotated[dict[Platform, Node], Meta(min_length=1)]] = {}
    catalogues: dict[Name, LockedCatalogue] = {}

    def graph(self, platform: Platform) -> dict[str, Node]:
        return {node_id: nodes[platform] for node_id, nodes in self.package.items() if platform in nodes}


EMPTY_LOCK = Lock(FORMAT)


def listed(graph: Graph, environment: str) -> list[str]:
    """The ids of the nodes that an environment activates."""
    ids = (node_id for node_id, node in graph.items() if environment in node.environments)
    return sorted(ids, key=lambda node_id: graph[node_id].name)


def closure(graph: Graph, roots: Iterable[str], *, run_time: bool = False) -> list[str]:
    """`roots` and all that they need, dependencies first. Raises ValueError for a cycle."""
    finished: dict[str, None] = {}
    open_ids: set[str] = set()
    stack = [(node_id, False) for node_id in reversed(list(roots))]
    while stack:
        node_id, expanded = stack.pop()
        if expanded:
            open_ids.remove(node_id)
            finished[node_id] = None
        elif node_id in open_ids:
            raise ValueError(f"`{node_id}` depends on itself")
        elif node_id not in finished:
            open_ids.add(node_id)
            edges = graph[node_id].run_time_edges() if run_time else graph[node_id].dependencies
            stack += [(node_id, True), *((edges[name].node, False) for name in sorted(edges, reverse=True))]
    return list(finished)
