"""A node's key: a digest of all that can change its build, and of nothing that cannot."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from lockpkg.base.hashing import canonical_json, hash_value
from lockpkg.lock.model import Graph, Node, closure
from lockpkg.sources.pins import ArchivePin, GitPin, PathPin, PrebuiltPin


class Keys:
    def __init__(
        self, graph: Graph, roots: Iterable[str], platform: str, hash_folder: Callable[[PathPin], str]
    ) -> None:
        self._graph = graph
        self._inputs: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        self.folder_hashes: dict[PathPin, str] = {}
        for node_id in closure(graph, roots):
            node = graph[node_id]
            if isinstance(node.source, PathPin) and node.source not in self.folder_hashes:
                self.folder_hashes[node.source] = hash_folder(node.source)
            self._inputs[node_id] = hash_value(self._own_inputs(node) | {"platform": platform})
            self._keys[node_id] = self._combined("keys", node_id, self._keys)

    def __getitem__(self, node_id: str) -> str:
        return self._keys[node_id]

    def inputs(self, node_id: str) -> dict[str, Any]:
        """All that the key is made from, as JSON would hold it."""
        node = self._graph[node_id]
        dependencies = {name: self._keys[edge.node] for name, edge in node.dependencies.items()}
        return dict(msgspec.json.decode(canonical_json(self._own_inputs(node) | {"dependencies": dependencies})))

    def by_addresses(self, node_id: str, addresses: Mapping[str, str]) -> str:
        """A second key, from what the dependencies were built to. It stays when one is rebuilt to the same output."""
        return self._combined("addresses", node_id, addresses)

    def _combined(self, kind: str, node_id: str, identities: Mapping[str, str]) -> str:
        edges = self._graph[node_id].dependencies
        return hash_value([kind, self._inputs[node_id], {name: identities[edge.node] for name, edge in edges.items()}])

    def _own_inputs(self, node: Node) -> dict[str, object]:
        inputs = {
            "name": node.name,
            "version": node.version,
            "builder": node.builder,
            "source": self._source_identity(node),
            "patches": [patch.text for patch in node.patches],
            "recipe": node.recipe,
            "options": node.runs_scripts and node.options,
            "files": node.files,
            "links": node.links,
            "check": node.check,
            "env": node.check and node.env,
            "run-time": sorted(node.run_time_edges()),
            "dependency-env": node.runs_scripts
            and {name: self._graph[edge.node].env for name, edge in node.dependencies.items()},
        }
        # Without the empty ones, a later release can add an input and leave today's keys as they are.
        return {name: value for name, value in inputs.items() if value}

    def _source_identity(self, node: Node) -> object:
        match pin := node.source:
            case GitPin():
                return ["git", pin.commit, pin.skipped_submodules]
            case ArchivePin():
                return ["archive", pin.sha256]
            case PathPin():
                return ["path", self.folder_hashes[pin]]
            case PrebuiltPin():
                return ["prebuilt", pin.conda, pin.wheels, pin.python, pin.exclude]
        return None
