"""Works out and drops what is past its model's lifecycle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta

from layergate.days.book import Book
from layergate.days.plan import DayPlan
from layergate.days.stamps import Stamps
from layergate.engine.sql import literal, table
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.text import count, some

AUDIT_SUFFIXES = ("__rejected", "__quarantine")


@dataclass
class Expiry:
    node: Node
    before: date | None = None
    """The first day that is kept."""
    history_before: date = date.min
    dropped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Expirer:
    warehouse: Warehouse
    project: Project
    audit_table: Callable[[Node, str], Relation]
    owed: Mapping[str, DayPlan | UserError]
    """What each model that is loaded by day has still to read."""
    published_on: Mapping[str, date]
    blocked_on: Mapping[str, date]
    """The business day on which each node last was so."""

    def plan(self, node: Node) -> Expiry:
        expiry = Expiry(node)
        if node.materialized not in ("table", "incremental") or not self.warehouse.exists(node.relation):
            return expiry
        day = Stamps(self.warehouse, self.project).day(node)
        if node.loads == "keys":
            expiry.notes.append("keeps every row: its rows are a state, and an old one can still be current")
        elif day:
            self._partitions(expiry, day)
        else:
            self._whole_table(expiry)
        self._audit_rows(expiry)
        expiry.history_before = expiry.before or self._first_kept(node, self._newest_business_day)
        return expiry

    def apply(self, expiry: Expiry) -> None:
        book = Book(self.warehouse, expiry.node)
        if expiry.statements:
            book.create()
            with self.warehouse.transaction():
                if expiry.before and expiry.before > book.horizon():
                    book.expire(expiry.before)  # first: days that are gone and not marked would empty their readers
                for statement in expiry.statements:
                    self.warehouse.run(statement)

    def _partitions(self, expiry: Expiry, day: str) -> None:
        node = expiry.node
        tomorrow = self.project.config.yesterday() + timedelta(2)  # one row dated 2099 must not expire all the others
        newest = self.warehouse.value(f"select max({day}) from {node.in_sql} where {day} < {literal(tomorrow)}")
        if newest is None:
            return
        expiry.before = self._first_kept(node, newest)
        for reader in self._readers(node):
            needed = self._first_needed(reader, newest)
            if needed < expiry.before:
                expiry.before = needed
                expiry.notes.append(f"keeps the days that {reader.name} has still to read")
        if self._delete(expiry, node.relation, day):
            follow = [n.name for n in self.project.children(node) if n.materialized in ("table", "view")]
            expiry.notes += [f"{some(follow)} will lose those days too, being rebuilt from it"] if follow else []

    def _whole_table(self, expiry: Expiry) -> None:
        node, layer = expiry.node, self.project.config.layers.get(expiry.node.layer)
        if not (layer and layer.temporary):
            expiry.notes.append("keeps every row: it has no partition column")
        elif self._is_old(node, self.published_on):
            expiry.statements.append(f"drop table {table(node.relation)}")
            expiry.dropped.append(f"the whole table, last built for {self.published_on[node.id]}")

    def _audit_rows(self, expiry: Expiry) -> None:
        node = expiry.node
        for relation in (self.audit_table(node, suffix) for suffix in AUDIT_SUFFIXES):
            if not self.warehouse.exists(relation):
                continue
            columns = self.warehouse.columns(table(relation))
            if relation.name.endswith("__quarantine"):
                column = columns.get("_day")
            else:
                column = columns.get(node.partition or "dt") if expiry.before else None
            if column and (day := column.day(self.project.config.timezone)):
                self._delete(expiry, relation, day)
            elif self._is_old(node, self.blocked_on):
                expiry.statements.append(f"drop table {table(relation)}")
                expiry.dropped.append(str(relation))

    def _delete(self, expiry: Expiry, relation: Relation, day: str) -> bool:
        before = expiry.before or self._first_kept(expiry.node, self._newest_business_day)
        past = f"from {table(relation)} where {day} < {literal(before)}"
        [(rows, days)] = self.warehouse.rows(f"select count(*), count(distinct {day}) {past}")
        if rows:
            place = "" if relation == expiry.node.relation else f" in {relation}"
            expiry.statements.append(f"delete {past}")
            expiry.dropped.append(f"{count(days, 'day')} before {before} ({count(rows, 'row')}){place}")
        return bool(rows)

    def _is_old(self, node: Node, last: Mapping[str, date]) -> bool:
        return node.id in last and last[node.id] < self._first_kept(node, self._newest_business_day)

    @property
    def _newest_business_day(self) -> date:
        return max(self.published_on.values(), default=date.min)

    def _first_kept(self, node: Node, newest: date) -> date:
        assert node.lifecycle_days
        return date.fromordinal(max(newest.toordinal() - node.lifecycle_days + 1, 1))

    def _readers(self, node: Node) -> list[Node]:
        """The models that are loaded by day from this one, directly or through models that are rebuilt whole."""
        readers, through = [], [node]
        for parent in through:  # grows as it is walked
            for child in self.project.children(parent):
                if child.loads:
                    readers.append(child)
                elif child.materialized != "incremental" and child not in through:
                    through.append(child)
        return readers

    def _first_needed(self, reader: Node, newest: date) -> date:
        plan = self.owed.get(reader.id)
        if not isinstance(plan, DayPlan):
            return date.min
        return min([*plan.owed, newest + timedelta(1)]) - timedelta(reader.days_before)
