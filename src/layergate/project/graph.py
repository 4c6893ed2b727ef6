"""A project as a graph: lineage between nodes, and the asset levels that follow from it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path

from layergate.errors import UserError
from layergate.project.config import INPUTS, Config
from layergate.project.data_tests import DataTest, Gating, assign_tests
from layergate.project.names import known_ids
from layergate.project.nodes import NO_LEVEL, Node, Product, by_level

OUR_DIALECT = "duckdb"
"""sqlglot's name for the dialect in which layergate writes its own SQL, and names types."""


@dataclass(frozen=True)
class Project:
    name: str
    root: Path
    config: Config
    nodes: Mapping[str, Node]
    products: Sequence[Product] = ()
    disabled: frozenset[str] = frozenset()
    """Names of nodes that are switched off for this target. Their suites are not a mistake."""
    dialect: str = OUR_DIALECT
    """sqlglot's name for the dialect of the models' SQL."""
    reads_files: bool = True
    """Whether the engine can read landed files. Where it cannot, a source with `files` is read from its table."""
    runs_rules: bool = True
    """Whether our own SQL runs on the engine. Where it does not, only dbt's tests hold rows back."""
    loads_models: bool = True
    """Whether the layer macros work on the engine."""
    tests: Sequence[DataTest] = ()
    packages: Mapping[str, Path] = field(default_factory=dict)
    latest_versions: frozenset[str] = frozenset()
    """The id of each versioned model's `latest_version`."""

    @cached_property
    def gating(self) -> Gating:
        return assign_tests(self.nodes, self.tests)

    def relative(self, file: Path) -> str:
        """The path relative to the project, which may start with `..` as a package can be installed outside it."""
        return Path(os.path.relpath(file, self.root)).as_posix()

    @cached_property
    def names(self) -> dict[str, str]:
        """By node id."""
        return {node.id: node.name for node in self.nodes.values()}

    def all_named(self, name: str) -> list[Node]:
        """A versioned model's own name stands for all its versions."""
        return [self.nodes[node_id] for node_id in known_ids(name, self.names)]

    def named(self, name: str) -> Node:
        """A versioned model's own name stands for its latest version, as it does in `ref`."""
        return max(self.all_named(name), key=lambda node: node.id in self.latest_versions)

    def parents(self, node: Node | Product) -> list[Node]:
        return [self.nodes[parent] for parent in node.parents if parent in self.nodes]

    def children(self, node: Node) -> list[Node]:
        return self._children.get(node.id, [])

    def ancestors(self, node: Node | Product) -> list[Node]:
        """Nearest first."""
        return _reach(self.parents(node), self.parents)

    def descendants(self, node: Node) -> list[Node]:
        """Nearest first."""
        return _reach(self.children(node), self.children)

    def downstream(self, nodes: Iterable[Node]) -> list[Node]:
        return _reach((child for node in nodes for child in self.children(node)), self.children)

    def in_order(self) -> list[Node]:
        """All the nodes in dependency order, each after those that it reads."""
        order = TopologicalSorter({node.id: node.parents for node in self.nodes.values()}).static_order()
        return [self.nodes[node_id] for node_id in order if node_id in self.nodes]

    def by_layer(self, nodes: Iterable[Node]) -> list[Node]:
        """Sorts the nodes by layer, from the inputs to the products, and by name within a layer."""
        order = {layer: position for position, layer in enumerate(self.layers())}
        return sorted(nodes, key=lambda node: (order[node.layer], node.name))

    def is_raw(self, node: Node) -> bool:
        """Whether the node holds data as received, before anything is renamed, cast or checked."""
        return node.kind in ("source", "seed") or node.layer == "buffer" or any(p.files for p in self.parents(node))

    def inputs(self, node: Node | Product) -> list[Node]:
        """The stored tables, views and sources that a node's SQL reads, seen through ephemeral models."""
        reached = _reach(self.parents(node), lambda parent: [] if parent.holds_rows else self.parents(parent))
        return [parent for parent in reached if parent.holds_rows]

    def file_source(self, node: Node) -> Node | None:
        """The source whose landed files a buffer reads."""
        sources = [parent for parent in self.inputs(node) if parent.files]
        if sources and (len(sources) > 1 or node.loads != "days"):
            macro = "{{ layergate_files(source(...)) }}"
            raise UserError(f"{node.name} must read landed files as `from {macro}`, one source a model.")
        return sources[0] if sources else None

    def readers_by_key(self, node: Node) -> list[Node]:
        """The keyed models that apply this node's rows as changes."""
        return [other for other in self.descendants(node) if other.loads == "keys" and node in self.inputs(other)]

    def current_rows_beside(self, zipper: Node) -> list[Node]:
        """The current-rows models that are made from the same changes as a zipper. Their rules hold for it too."""
        changes = [parent for parent in self.parents(zipper) if zipper.is_zipper and parent.loads != "keys"]
        beside = {child.id: child for parent in changes for child in self.children(parent) if child.loads == "keys"}
        key = {name.lower() for name in zipper.unique_key[:-1]}
        return [n for n in beside.values() if not n.is_zipper and {name.lower() for name in n.unique_key} == key]

    def products_of(self, node: Node) -> list[Product]:
        """The products that a node reaches, highest level first."""
        return self._products.get(node.id, [])

    def level(self, node: Node) -> str:
        return self._levels.get(node.id, NO_LEVEL)

    def tags(self, node: Node) -> list[str]:
        return [self.level(node), *(f"{p.level}-{p.name}" for p in self.products_of(node) if p.level != NO_LEVEL)]

    def layers(self) -> list[str]:
        """The layers that hold a node, from the inputs to the products."""
        used = {node.layer for node in self.nodes.values()}
        return [layer for layer in dict.fromkeys([*INPUTS, *self.config.layers, *sorted(used)]) if layer in used]

    @cached_property
    def _children(self) -> dict[str, list[Node]]:
        children = defaultdict(list)
        for node in self.nodes.values():
            for parent in node.parents:
                children[parent].append(node)
        return children

    @cached_property
    def _products(self) -> dict[str, list[Product]]:
        reached = defaultdict(list)
        for product in by_level(self.products):
            for node in self.ancestors(product):
                reached[node.id].append(product)
        return reached

    @cached_property
    def _levels(self) -> dict[str, str]:
        claims = [(node.own_level, [node]) for node in self.nodes.values() if node.own_level != NO_LEVEL]
        claims += [(product.level, self.parents(product)) for product in self.products]
        levels: dict[str, str] = {}
        for level, nodes in sorted(claims, key=lambda claim: claim[0]):
            for node in _reach(nodes, lambda child: [] if child.id in levels else self.parents(child)):
                levels.setdefault(node.id, level)
        return levels


def _reach(start: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    found = list({node.id: node for node in start}.values())
    seen = {node.id for node in found}
    for node in found:  # grows as it is walked
        for other in step(node):
            if other.id not in seen:
                seen.add(other.id)
                found.append(other)
    return found
