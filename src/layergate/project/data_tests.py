"""dbt's data tests, and the model that each of them gates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from layergate.project.nodes import Node

OF_WRITTEN_ROWS = ("not_null", "unique", "accepted_values")
"""On an incremental build, these tests need to check only the rows that the build writes."""
OF_DBT = (*OF_WRITTEN_ROWS, "relationships")
_OF_SINGLE_ROWS = (
    *OF_DBT,
    *("dbt_utils.accepted_range", "dbt_utils.expression_is_true", "dbt_utils.not_accepted_values"),
    *("dbt_utils.not_empty_string", "dbt_utils.relationships_where"),
)


@dataclass(frozen=True)
class DataTest:
    id: str
    name: str
    kind: str
    """`singular`, or a generic test's name, after its package if that is not dbt. Empty if the project overrides it."""
    path: str
    parents: tuple[str, ...]
    declared_on: str | None = None
    column: str | None = None
    """The tested column as dbt takes it. It is usually a name, but can be any SQL expression."""
    sentence: str = ""
    fingerprint: str = ""
    is_warning: bool = False
    is_left_out: bool = False
    """The test has `meta: {gate: false}`."""
    is_strict: bool = True
    """A single failing row fails the test."""
    has_where: bool = False
    error_if: str = "!= 0"
    arguments: tuple[str, ...] = ()
    """The texts among a generic test's arguments, of which some may name columns."""

    @property
    def judges_single_rows(self) -> bool:
        """Whether the test's verdict on some rows holds whatever other rows come later."""
        return self.is_strict and self.kind in _OF_SINGLE_ROWS


@dataclass(frozen=True)
class Gating:
    tests: Mapping[str, Sequence[DataTest]] = field(default_factory=dict)
    """By node id, the tests that gate it."""
    why_not: Mapping[str, str] = field(default_factory=dict)
    """By test id, why a test runs only after its models are published."""
    edges: Sequence[tuple[str, str]] = ()
    """Pairs of a node that a test reads and the node that the test gates, which must be built after it."""

    @cached_property
    def gated(self) -> dict[str, str]:
        """By test id, the node that it gates."""
        return {test.id: node_id for node_id, tests in self.tests.items() for test in tests}


def assign_tests(nodes: Mapping[str, Node], tests: Iterable[DataTest]) -> Gating:
    """A test gates the model that it is declared on, unless its other models are built from that one."""
    order = _BuildOrder(nodes)
    gated, why_not = defaultdict(list), {}
    for test in sorted(tests, key=lambda test: (len(test.parents), test.id)):
        parents = [parent for parent in test.parents if parent in nodes]
        last = [parent for parent in parents if nodes[parent].holds_rows and order.can_follow(parent, parents)]
        chosen = test.declared_on if test.declared_on in last else max(last, key=order.depth, default=None)
        if (own := nodes.get(test.declared_on or "")) and (own.is_exempt or not own.holds_rows):
            chosen = own.id
        if reason := _obstacle(test, nodes.get(chosen or "")):
            why_not[test.id] = reason
        elif chosen:
            gated[chosen].append(test)
            order.place_after(chosen, parents)
    return Gating(dict(gated), why_not, order.added)


def _obstacle(test: DataTest, node: Node | None) -> str | None:
    if test.is_warning:
        return "the severity only warns"
    if test.is_left_out:
        return "of `meta: {gate: false}`"
    if test.kind.startswith("elementary."):
        return "Elementary keeps tables of its own, from the published rows"
    if node is None:
        return "the test reads no model that stores rows"
    if node.is_exempt:
        return "the model has `meta: {gate: false}`, and is tested after it is published"
    if not node.holds_rows:
        return f"a model that is {node.materialized} stores no rows"
    if node.is_microbatch and not test.judges_single_rows:
        return "the test needs the whole table, and microbatches are published one by one"
    return None


class _BuildOrder:
    """The project's lineage, with the edges that tests add to it."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._parents = {node.id: [parent for parent in node.parents if parent in nodes] for node in nodes.values()}
        self.added: list[tuple[str, str]] = []

    def can_follow(self, node: str, others: Sequence[str]) -> bool:
        return node not in self._upstream(other for other in self._stored(others) if other != node)

    def depth(self, node: str) -> tuple[bool, bool, int, str]:
        """A sort key that puts the node furthest downstream last.

        Exempt nodes come first, as they hold nothing back. Models come after seeds and sources, as they are likelier
        subjects of a test.
        """
        found = self._nodes[node]
        return not found.is_exempt, found.kind in ("model", "snapshot"), len(self._upstream([node])), node

    def place_after(self, node: str, others: Sequence[str]) -> None:
        """Orders `node` after `others`. A view shows what its parents hold, so its parents come first too."""
        before = [other for other in self._stored(others) if other != node]
        for other in before:  # grows as it is walked
            if self._nodes[other].materialized == "view":
                before += [p for p in self._stored(self._nodes[other].parents) if p not in before]
        new = [other for other in before if other not in self._parents[node]]
        self._parents[node] += new
        self.added += [(other, node) for other in new]

    def _stored(self, ids: Iterable[str]) -> list[str]:
        """The same nodes, with each ephemeral model replaced by what it reads."""
        found = [node for node in ids if node in self._nodes]
        for node in found:  # grows as it is walked
            if not self._nodes[node].holds_rows:
                found += [p for p in self._nodes[node].parents if p in self._nodes and p not in found]
        return [node for node in found if self._nodes[node].holds_rows]

    def _upstream(self, ids: Iterable[str]) -> set[str]:
        found, unvisited = set(), [parent for node in ids for parent in self._parents[node]]
        while unvisited:
            if (node := unvisited.pop()) not in found:
                found.add(node)
                unvisited += self._parents[node]
        return found
