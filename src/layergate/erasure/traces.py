"""Which columns downstream of a source tell its rows apart. Rows are removed only by what is proven to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from sqlglot import exp

from layergate.lineage.facts import Origin
from layergate.lineage.models import Lineage, ParsedModel, declared_type
from layergate.project.data_tests import OF_DBT
from layergate.project.nodes import Node
from layergate.rules.rule import Suite


@dataclass(frozen=True)
class Copy:
    """A column that holds, in each row, the value of one of the source's."""

    of: str
    is_respelled: bool = False
    is_joined: bool = False
    """It belongs to another table, which a join has equated with the source's column."""


class Traces:
    def __init__(self, lineage: Lineage, source: Node) -> None:
        self._lineage, project = lineage, lineage.project
        reached = {source.id, *(node.id for node in project.descendants(source))}
        self.nodes = [node for node in project.in_order() if node.id in reached]
        """The source, and all that is downstream of it, in order."""
        self._source, self._reached = source, reached
        self.copy, self._is_taken = cache(self._copy), cache(self._taken)
        self.made_of_rows, self.detailed, self.reading_once = {source.id}, {source.id}, {source.id}
        """The nodes whose rows go when the source's do, that are no summary, and in which no row mixes two of its."""
        for model in (lineage[node] for node in self.nodes[1:]):
            parents, node_id = [parent for parent in model.node.parents if parent in reached], model.node.id
            if self.made_of_rows & model.shape.rows_from:
                self.made_of_rows.add(node_id)
            if self.detailed.intersection(parents) and not _is_summary(model):
                self.detailed.add(node_id)
            if self.reading_once.issuperset(parents) and self._reads_once(model):
                self.reading_once.add(node_id)

    def is_readable(self, node: Node) -> bool:
        return self._lineage[node].query is not None

    def is_text(self, name: str) -> bool:
        return any(each.name.lower() == name and declared_type(each.type) == "TEXT" for each in self._source.columns)

    def copies(self, node: Node, names: Iterable[str]) -> dict[str, Copy]:
        return {name: copy for name in names if (copy := self.copy((node.id, name.lower())))}

    def to_blank(self, node: Node, names: Iterable[str]) -> list[str]:
        """The columns that a row takes from the source alone. There are none if a NULL there could fail a check."""
        taken = [name for name in names if self._is_taken((node.id, name.lower()))]
        rules = (r for r in self._lineage.suites.get(node.id, Suite()).rules if r.severity == "critical")
        tests = (test for test in self._lineage.project.gating.tests.get(node.id, ()) if not test.is_warning)
        checked = [
            *([] if getattr(r.expectation, "row_condition", None) else r.columns for r in rules if r.judges != "count"),
            *([t.column] if t.kind in OF_DBT and t.column and not t.has_where else [] for t in tests),
        ]
        others = {name.lower() for name in names} - {name.lower() for name in taken}
        return taken if all(each and {n.strip('"').lower() for n in each} <= others for each in checked) else []

    def _copy(self, column: Origin) -> Copy | None:
        node_id, name = column
        if node_id == self._source.id:
            return Copy(name)
        if node_id not in self._reached:
            return None
        model = self._lineage[self._lineage.project.nodes[node_id]]
        if not (value := model.shape.get(name)) or not (origin := value.cast_of or value.same or value.respelled):
            return None
        if not (found := self.copy(origin)):
            equal = (self.copy(other) for pair in _equated(model) if origin in pair for other in pair - {origin})
            found = next((replace(each, is_joined=True) for each in equal if each), None)
        return replace(found, is_respelled=True) if found and value.respelled else found

    def _taken(self, column: Origin) -> bool:
        node_id, name = column
        if node_id == self._source.id or node_id not in self._reached:
            return node_id == self._source.id
        shape = self._lineage[self._lineage.project.nodes[node_id]].shape
        if not (value := shape.get(name)):
            return False
        origins = {value.cast_of} if value.cast_of else value.origins - (shape.joined_on - value.copies)
        return bool(origins) and all(map(self._is_taken, origins))

    def _reads_once(self, model: ParsedModel) -> bool:
        if not model.query:
            return False
        names = Counter(table.name.lower() for table in model.query.find_all(exp.Table) if not table.db)
        is_reused = any(names[cte.alias.lower()] > 1 for cte in model.query.find_all(exp.CTE))
        return not is_reused and sum(parent.id in self._reached for _, parent in model.tables) == 1


def _is_summary(model: ParsedModel) -> bool:
    outputs = model.query.expressions if isinstance(model.query, exp.Select) else []
    found = (each for output in outputs for each in output.find_all(exp.AggFunc))
    is_total = any(each.find_ancestor(exp.Window, exp.Select) is model.query for each in found)
    collects = model.query and model.query.find(exp.ArrayAgg, exp.GroupConcat, exp.List)
    return (model.shape.is_grouped or is_total) and not collects


def _equated(model: ParsedModel) -> Iterator[frozenset[Origin]]:
    """The input columns that are equal in every row which a join has matched."""
    for join in model.query.find_all(exp.Join) if model.query else ():
        yield from (model.value(name).copies for name in join.args.get("using") or ())
        on = join.args.get("on") and join.args["on"].unnest()
        for term in on.flatten() if isinstance(on, exp.And) else [on]:
            if isinstance(term, exp.EQ):
                yield frozenset(filter(None, (model.value(side).cast_of for side in (term.left, term.right))))
