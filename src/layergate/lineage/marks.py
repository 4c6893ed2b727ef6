"""Follows `pii` marks along the column lineage: up to where the values come from, then down to all that use them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

from sqlglot import exp

from layergate.lineage.facts import ELSEWHERE, GUESSED, UNNAMED, UNTRACED, Origin, Shape, Value, origins_of
from layergate.lineage.models import UNREADABLE, Lineage, is_table_of, parsed_query, with_named_sources
from layergate.lineage.tracing import Tracer
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.pii import Withheld

PII: Origin = ("pii", "pii")
_UNSAFE = frozenset({PII, UNTRACED})
_UNKNOWN_TABLE = Shape(rest=frozenset({UNTRACED}))
_SNAPSHOT_COLUMNS = ("dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")


def marked_names(lineage: Lineage) -> dict[str, frozenset[str]]:
    """By node id, the names that are marked `pii` on the node or downstream of it.

    A downstream mark applies both under its own name and under the name of the column that it was copied from.
    """
    project = lineage.project
    marks: dict[str, set[str]] = defaultdict(set)
    for node in reversed(project.in_order()):
        names = marks[node.id]
        names |= {column.name.lower() for column in node.columns if column.pii}
        for name in list(names):
            for node_id, earlier in (lineage[node].shape.get(name) or Value()).copies:
                marks[node.id if node_id == ELSEWHERE else node_id].add(earlier)
            for parent in node.parents:
                marks[parent].add(name)
    return {node_id: frozenset(names) for node_id, names in marks.items()}


@dataclass(frozen=True)
class Traced:
    """A table or a query, with `PII` among the origins of each column that comes from a marked one."""

    shape: Shape = field(default_factory=lambda: _UNKNOWN_TABLE)
    marks: frozenset[str] = frozenset()
    """The names that are marked here or upstream. A column of such a name is pii, wherever it comes from."""
    is_opaque: bool = False

    def withheld(self) -> Withheld:
        shape = self.shape
        if not self.marks and not self.is_opaque:
            return Withheld()
        known = {name for name, value in shape.columns if name and value.origins & {PII, GUESSED} == {PII}}
        names = self.marks | known
        safe = frozenset(name for name, value in shape.columns if name and not value.origins & _UNSAFE) - names
        unsafe_engine_named = {family for family, origins in shape.engine_named.items() if origins & _UNSAFE}
        is_fully_known = (
            all(name in names | safe or not value.origins & _UNSAFE for name, value in shape.columns)
            and not (shape.rest or frozenset()) & _UNSAFE
            and unsafe_engine_named <= names - {UNNAMED}
        )
        if self.is_opaque or (is_fully_known and shape.is_open):
            return Withheld(names, self.is_opaque)
        return Withheld(names, safe=safe, is_complete=is_fully_known)


class MarkTracer:
    def __init__(
        self,
        project: Project,
        sql_of: Callable[[Node], str | None],
        marks: Mapping[str, frozenset[str]],
        private: Set[str],
    ) -> None:
        """Only the `private` nodes are traced, since no other node has a pii column."""
        self._project, self._sql_of, self._marks, self._private = project, sql_of, marks, private
        self._traced: dict[str, Traced] = {}

    def of_node(self, node: Node) -> Withheld:
        return self._node(node, frozenset()).withheld()

    def of_query(self, sql: str, reads: Sequence[Node]) -> Withheld:
        return self._query(sql, reads, None, frozenset()).withheld()

    def _node(self, node: Node, waiting: frozenset[str]) -> Traced:
        """`waiting` are the nodes whose SQL has led here. Tables that are read by name can form a circle."""
        if node.id not in self._private:
            return Traced(_as_stored(node, frozenset()))
        if node.id not in self._traced:
            unread = {
                other.id: other.parents
                for other in [node, *self._project.ancestors(node)]
                if other.id in self._private and other.id not in self._traced
            }
            if waiting & unread.keys():
                return Traced(marks=self._marks.get(node.id, frozenset()))
            for node_id in TopologicalSorter(unread).static_order():  # without recursion, as a chain can be long
                if node_id in unread and node_id not in self._traced:
                    self._traced[node_id] = self._read(self._project.nodes[node_id], waiting | {node_id})
        return self._traced[node.id]

    def _read(self, node: Node, waiting: frozenset[str]) -> Traced:
        own = self._marks.get(node.id, frozenset())
        if node.kind in ("source", "seed"):
            return Traced(_as_stored(node, own), own)
        traced = self._query(self._sql_of(node), self._project.parents(node), node, waiting)
        if traced.is_opaque and own and not self._project.parents(node):  # its marks start here, and say all
            return Traced(_as_stored(node, own), own)
        shape = traced.shape
        if node.kind == "snapshot":
            keys = [shape.listed(name.lower()) or Value(shape.everything()) for name in node.unique_key]
            added = [("dbt_scd_id", Value(origins_of(keys))), *((name, Value()) for name in _SNAPSHOT_COLUMNS)]
            shape = replace(shape, columns=shape.columns + added)
        keeps_order = node.materialized in ("table", "view", "ephemeral") and node.all_columns is None
        passes = frozenset([node.id] if shape.is_open else [])
        return replace(traced, shape=replace(shape, passes=passes, is_ordered=shape.is_ordered and keeps_order))

    def _query(self, sql: str | None, reads: Sequence[Node], own: Node | None, waiting: frozenset[str]) -> Traced:
        project = self._project
        inputs = [*reads, *(other for node in reads if not node.holds_rows for other in project.inputs(node))]
        arriving = {node.id: self._node(project.nodes[node.id], waiting) for node in inputs}
        own_marks = self._marks.get(own.id, frozenset()) if own else frozenset()
        published = _open_with(own_marks)

        def marks() -> frozenset[str]:
            return own_marks.union(*(traced.marks for traced in arriving.values()))

        def table(written: exp.Table) -> Shape:
            found = self._nodes_named(written, inputs)
            if own and found == [own]:
                return published
            arriving.update({node.id: self._node(project.nodes[node.id], waiting) for node in found if node != own})
            if len(found) == 1:
                return arriving[found[0].id].shape
            return _UNKNOWN_TABLE if any(t.marks for t in arriving.values()) else _open_with(own_marks)

        try:
            query = parsed_query(with_named_sources(sql or "", inputs), project.dialect)
            while True:  # a model that reads its own table, or another by name, can learn more from each pass
                before = (marks(), published)
                tracer = Tracer(table, labels=dict.fromkeys(marks(), PII))
                shape = tracer.query(query)
                if own and any(self._nodes_named(t, inputs) == [own] for t in query.find_all(exp.Table)):
                    published = _with_unsafe_columns(published, shape)
                if before == (marks(), published):
                    break
        except UNREADABLE:
            return Traced(marks=marks(), is_opaque=True)
        is_opaque = bool(tracer.pivoted & _UNSAFE) or any(traced.is_opaque for traced in arriving.values())
        if not marks() and not is_opaque:
            return Traced(_open_with(frozenset()))
        return Traced(_UNKNOWN_TABLE if is_opaque else shape, marks(), is_opaque)

    def _nodes_named(self, table: exp.Table, inputs: Sequence[Node]) -> list[Node]:
        """An input can stand in another schema, under `--defer`."""
        named = [node for node in inputs if is_table_of(table, node)]
        named = named or [node for node in self._project.nodes.values() if node.holds_rows and is_table_of(table, node)]
        named = named or [node for node in inputs if node.relation.name.lower() == table.name.lower()]
        in_database = [node for node in named if (node.relation.database or "").lower() == table.catalog.lower()]
        return list({node.id: node for node in in_database or named}.values())


def _as_stored(node: Node, marks: frozenset[str]) -> Shape:
    """A table of which only the marked columns are pii."""
    if node.kind == "seed" and node.all_columns:
        names = [name.lower() for name in node.all_columns]
        return Shape([(name, Value(frozenset([PII] if name in marks else []))) for name in names])
    return replace(_open_with(marks), passes=frozenset({node.id}))


def _open_with(marks: frozenset[str]) -> Shape:
    return Shape([(name, Value(frozenset({PII}))) for name in sorted(marks)], passes=frozenset({ELSEWHERE}))


def _with_unsafe_columns(published: Shape, written: Shape) -> Shape:
    """A model's own table, once rows of this shape have been written to it."""
    origins: dict[str, frozenset[Origin]] = defaultdict(frozenset)
    for name, value in [*published.columns, *written.columns]:
        origins[name] |= value.origins & {*_UNSAFE, GUESSED}
    columns = [(name, Value(found)) for name, found in sorted(origins.items()) if name and found & _UNSAFE]
    possible_origins = (published.rest or frozenset()).union(
        written.rest or (), *written.engine_named.values()
    ) & _UNSAFE
    return replace(published, columns=columns, rest=possible_origins or None)
