"""Which columns downstream of a source tell its rows apart. Rows are removed only by what is proven to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from sqlglot import exp

from layergate.lineage.facts import Origin, Value
from layergate.lineage.models import Lineage, ParsedModel, declared_type
from layergate.project.data_tests import OF_DBT
from layergate.project.nodes import Node
from layergate.rules.rule import Suite
from layergate.warehouse.columns import Columns, Kind

_WORDS = (Kind.TEXT, Kind.OTHER)


Lookup = frozenset[tuple[str, Origin]]
"""The outer joins through which a value came: each model, with the input columns in the join's condition."""


@dataclass(frozen=True)
class Copy:
    """A column that holds, in each row, the value of one of the source's."""

    of: str
    is_respelled: bool = False
    is_joined: bool = False
    """It belongs to another table, which a join has equated with the source's column."""
    lookup: Lookup = frozenset()


@dataclass(frozen=True)
class Taken:
    """What a column has from the source."""

    columns: frozenset[str] = frozenset()
    is_mixed: bool = False
    """It has something of another table too."""
    lookup: Lookup = frozenset()


class Traces:
    def __init__(self, lineage: Lineage, source: Node) -> None:
        self._lineage, project = lineage, lineage.project
        reached = {source.id, *(node.id for node in project.descendants(source))}
        self.nodes = [node for node in project.in_order() if node.id in reached]
        """The source, and all that is downstream of it, in order."""
        self._source, self._reached = source, reached
        self._copies_of, self._taken_by = cache(self._copies), cache(self._taken)
        self.made_of_rows, self.detailed, self.reading_once = {source.id}, {source.id}, {source.id}
        """The nodes whose rows go when the source's do, that are no summary, and in which no row mixes two of its."""
        for model in (lineage[node] for node in self.nodes[1:]):
            parents, node_id = [parent for parent in model.node.parents if parent in reached], model.node.id
            if self.made_of_rows & _owners(model):
                self.made_of_rows.add(node_id)
            if self.detailed.intersection(parents) and not _is_summary(model):
                self.detailed.add(node_id)
            if self.reading_once.issuperset(parents) and self._reads_once(model):
                self.reading_once.add(node_id)

    def is_readable(self, node: Node) -> bool:
        return self._lineage[node].query is not None

    def is_text(self, name: str) -> bool:
        return any(each.name.lower() == name and declared_type(each.type) == "TEXT" for each in self._source.columns)

    def copies(self, node: Node, names: Iterable[str]) -> list[tuple[str, Copy]]:
        return [(name, copy) for name in names for copy in self._copies_of((node.id, name.lower()))]

    def owns(self, node: Node, copy: Copy) -> bool:
        """Whether a row with an erased value there is itself an erased row, and has not just looked one up."""
        is_direct = node.id in self.reading_once or not copy.lookup
        return node.id in self.made_of_rows and is_direct and not copy.is_joined

    def to_blank(self, node: Node, columns: Columns, lookup: Lookup) -> list[str]:
        """What a row takes from the source in that lookup. A number that is partly its own, such as a price, stays."""
        return [
            column.name
            for column in columns
            if (taken := self._taken_by((node.id, column.name.lower()))).columns and taken.lookup >= lookup
            if not taken.is_mixed or column.kind in _WORDS
        ]

    def is_checked(self, node: Node, blanked: Iterable[str], names: Iterable[str]) -> bool:
        """Whether a NULL in those of its columns could fail a check that blocks."""
        rules = (r for r in self._lineage.suites.get(node.id, Suite()).rules if r.severity == "critical")
        tests = (test for test in self._lineage.project.gating.tests.get(node.id, ()) if not test.is_warning)
        checked = [
            *([] if getattr(r.expectation, "row_condition", None) else r.columns for r in rules if r.judges != "count"),
            *([t.column] if t.kind in OF_DBT and t.column and not t.has_where else [] for t in tests),
        ]
        others = {name.lower() for name in names} - {name.lower() for name in blanked}
        return not all(each and {name.strip('"').lower() for name in each} <= others for each in checked)

    def quoting(self, node: Node, columns: Columns) -> dict[str, bool]:
        """The columns of text that are made from the source's, and for each whether from one that is pii."""
        pii = {column.name.lower() for column in self._source.columns if column.pii}
        taken = {each.name: self._taken_by((node.id, each.name.lower())) for each in columns if each.kind in _WORDS}
        return {name: bool(each.columns & pii) for name, each in taken.items() if each.columns}

    def _copies(self, column: Origin) -> list[Copy]:
        node_id, name = column
        if node_id == self._source.id or node_id not in self._reached:
            return [Copy(name)] * (node_id == self._source.id)
        model = self._lineage[self._lineage.project.nodes[node_id]]
        if not (value := model.shape.get(name)) or not (origin := value.cast_of or value.same or value.respelled):
            return []
        lookup = _lookup(model, value)
        found = [replace(each, lookup=each.lookup | lookup) for each in self._copies_of(origin)]
        joining = lookup | {(node_id, each) for each in model.shape.joined_on & {origin}}
        for other in (other for pair in _equated(model) if origin in pair for other in pair - {origin}):
            found += [replace(each, is_joined=True, lookup=each.lookup | joining) for each in self._copies_of(other)]
        return list(dict.fromkeys(replace(each, is_respelled=True) if value.respelled else each for each in found))

    def _taken(self, column: Origin) -> Taken:
        node_id, name = column
        if node_id == self._source.id or node_id not in self._reached:
            return Taken(frozenset({name})) if node_id == self._source.id else Taken(is_mixed=True)
        model = self._lineage[self._lineage.project.nodes[node_id]]
        if not (value := model.shape.get(name)):
            return Taken(is_mixed=True)
        origins = {value.cast_of} if value.cast_of else value.origins - (model.shape.joined_on - value.copies)
        parts = [self._taken_by(origin) for origin in origins]
        return Taken(
            frozenset(name for each in parts for name in each.columns),
            any(each.is_mixed for each in parts),
            _lookup(model, value).union(*(each.lookup for each in parts)),
        )

    def _reads_once(self, model: ParsedModel) -> bool:
        if not model.query:
            return False
        names = Counter(table.name.lower() for table in model.query.find_all(exp.Table) if not table.db)
        is_reused = any(names[cte.alias.lower()] > 1 for cte in model.query.find_all(exp.CTE))
        return not is_reused and sum(parent.id in self._reached for _, parent in model.tables) == 1


def _owners(model: ParsedModel) -> frozenset[str]:
    """The inputs whose rows it has. One that is loaded by day has those that give it the day, and looks up the rest."""
    day = model.shape.get((model.node.partition or "dt").lower()) if model.node.loads == "days" else None
    dating = model.shape.rows_from & {node for node, _ in day.origins | day.basis} if day else None
    return dating or model.shape.rows_from


def _lookup(model: ParsedModel, value: Value) -> Lookup:
    joined_on = value.origins & model.shape.joined_on
    return frozenset((model.node.id, each) for each in joined_on if joined_on - value.copies)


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
