"""The columns that each node has, and the links between them.

SQL alone cannot name the columns of `select *` from a source, and cannot tell which of two such tables a name belongs
to. The tables as they were last built settle that, so that no link leads to a column that does not exist.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from layergate.lineage.facts import ANY, ELSEWHERE, FILES, ROWS, UNNAMED, UNTRACED, Origin, Value, either
from layergate.lineage.models import Lineage
from layergate.project.nodes import Node

OTHER = "OTHER"
"""This stands in for the columns of a node whose names are not known."""


@dataclass(frozen=True)
class Links:
    """What one column is made from."""

    inputs: frozenset[Origin]
    join_keys: frozenset[Origin] = frozenset()
    """The keys of the outer join that brings the column in."""
    is_untraced: bool = False
    """The column also reads something that is not a known column."""


class Columns:
    def __init__(self, lineage: Lineage, built: Mapping[str, Collection[str]]) -> None:
        """`built` has the columns, in lower case, of each table that was built from its present SQL."""
        self._lineage, self._built = lineage, built
        self._names: dict[str, dict[str, None]] = {node_id: {} for node_id in lineage.project.nodes}
        self._complete: set[str] = set()
        nodes = lineage.project.in_order()
        for node in nodes:
            self._add_own_names(node)
        for node in reversed(nodes):
            self._add_names_read_by(node)
        for node in nodes:  # so that `select *` passes on what other readers have named
            self._add_own_names(node)

    def is_complete(self, node: Node) -> bool:
        return node.id in self._complete

    def of(self, node: Node) -> dict[str, Links]:
        shape = self._lineage[node].shape
        found = {name: self._links(self._value(node, name), shape.joined_on) for name in self._names[node.id]}
        if not self.is_complete(node):
            passed = [(parent, OTHER) for parent in shape.passes if parent not in self._complete]
            found[OTHER] = self._links(Value(frozenset(passed).union(shape.rest or (), *shape.engine_named.values())))
        elif node.id not in self._built and UNNAMED in shape.engine_named:
            found[OTHER] = self._links(self._named_by_engine(node))
        return found

    def existing(self, origins: Iterable[Origin]) -> frozenset[Origin]:
        """Drops the origins whose node lacks that column. A column that its node may or may not have becomes OTHER."""
        return frozenset(
            (node_id, name if name in self._names[node_id] or name in (ANY, ROWS, FILES) else OTHER)
            for node_id, name in origins
            if self._may_have(node_id, name)
        )

    def _may_have(self, node_id: str, name: str) -> bool:
        if node_id not in self._names:
            return False
        return node_id not in self._complete or name in self._names[node_id] or name in (ANY, ROWS, FILES)

    def _add_own_names(self, node: Node) -> None:
        shape, built = self._lineage[node].shape, self._built.get(node.id)
        listed = [name for name, _ in shape.columns if name]
        is_complete = True
        if built or not shape.is_open:
            names = list(built or listed)
        else:
            passed = {name for name, value in shape.columns if any((p, name) in value.copies for p in shape.passes)}
            is_complete = shape.rest is None and shape.passes <= self._complete
            parents = [parent for parent in node.parents if parent in shape.passes]
            names = [name for parent in parents for name in self._names[parent] if parent in shape.passing(name)]
            names += [name for name in listed if name not in passed or not is_complete]
            names += [column.name.lower() for column in node.columns if not is_complete]
        self._names[node.id] |= dict.fromkeys(names)
        if is_complete:
            self._complete.add(node.id)

    def _add_names_read_by(self, node: Node) -> None:
        """Infers columns from a reader: if only one input can supply a name, that input has such a column."""
        own = [self._value(node, name) for name in self._names[node.id]]
        for value in [*own, *self._lineage[node].values.values()]:
            candidates = [origin for origin in value.copies if origin[0] == ELSEWHERE or self._may_have(*origin)]
            if len(candidates) == 1 and candidates[0][0] != ELSEWHERE:
                [(node_id, name)] = candidates
                self._names[node_id][name] = None

    def _value(self, node: Node, name: str) -> Value:
        shape = self._lineage[node].shape
        if value := shape.listed(name):
            return value
        return (
            replace(shape, passes=shape.passing(name)).unlisted(name) if shape.is_open else self._named_by_engine(node)
        )

    def _named_by_engine(self, node: Node) -> Value:
        """A value that covers all the columns whose names the SQL does not give, such as `count(*)` with no alias."""
        values = [value for name, value in self._lineage[node].shape.columns if name not in self._names[node.id]]
        return either(values) if values else Value(frozenset({UNTRACED}))

    def _links(self, value: Value, joined_on: frozenset[Origin] = frozenset()) -> Links:
        keys = (value.origins & joined_on) - value.copies if value.copies else frozenset()
        inputs = self.existing((value.origins - keys) | value.basis)
        is_lost = not inputs and value.reads_a_column
        reads_elsewhere = UNTRACED in value.origins or any(node_id == ELSEWHERE for node_id, _ in value.origins)
        return Links(inputs, self.existing(keys), is_lost or reads_elsewhere)
