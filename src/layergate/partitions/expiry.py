"""Works out and drops what is past its model's lifecycle."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial

from layergate.errors import UserError
from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.fingerprints import tables_needed_whole
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import lost_history
from layergate.partitions.rules import ProjectRules
from layergate.partitions.state import Partition, StateStore
from layergate.partitions.state_tables import create_state_tables
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.text import count, some
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import literal, table

AUDIT_SUFFIXES = ("__rejected", "__quarantine")


@dataclass
class Expiry:
    node: Node
    before: date | None = None
    """The first day that is kept."""
    history_before: date = date.min
    dropped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    deletes: list[Callable[[], None]] = field(default_factory=list)


@dataclass(frozen=True)
class Expirer:
    warehouse: Warehouse
    project: Project
    audit_table: Callable[[Node, str], Relation]
    rules: ProjectRules
    outlooks: Mapping[str, Outlook | UserError]
    """For each model that layergate loads, what it would do in the next build."""
    published_on: Mapping[str, date]
    """For each node, the business day of its last successful build."""
    blocked_on: Mapping[str, date]
    """For each node, the business day of its last blocked build."""

    def plan(self, node: Node) -> Expiry:
        expiry = Expiry(node)
        if node.materialized not in ("table", "incremental") or not self.warehouse.exists(node.relation):
            return expiry
        day = _day(Checksums(self.warehouse, self.project), self.project, node)
        if node.loads == "keys":
            expiry.notes.append("keeps every row: its rows are a state, and an old one can still be current")
        elif through := StateStore(self.warehouse, node).read().decisions.closed_through:
            expiry.notes.append(f"keeps every day: those through {through} are closed")
            return expiry
        elif day:
            self._partitions(expiry, day)
        else:
            self._whole_table(expiry)
        self._audit_rows(expiry)
        expiry.history_before = expiry.before or self._first_kept(node, self._newest_business_day)
        return expiry

    def apply(self, expiry: Expiry) -> None:
        store = StateStore(self.warehouse, expiry.node)
        if expiry.deletes:
            create_state_tables(self.warehouse, expiry.node.relation.database)
            with self.warehouse.transaction():
                if expiry.before and expiry.before > store.read().cutoff:
                    # Record the cutoff first, or models downstream could empty the days that are deleted here.
                    store.expire(expiry.before)
                for delete in expiry.deletes:
                    delete()
        if expiry.node.materialized in ("table", "incremental"):
            self._free_storage(expiry)

    def _free_storage(self, expiry: Expiry) -> None:
        """An engine that keeps a table's old snapshots still stores the rows that were deleted."""
        tables = [expiry.node.relation, *(self.audit_table(expiry.node, suffix) for suffix in AUDIT_SUFFIXES)]
        if freed := sum(self.warehouse.free_storage(each) for each in tables if self.warehouse.exists(each)):
            expiry.dropped.append(count(freed, "old snapshot"))

    def _partitions(self, expiry: Expiry, day: str) -> None:
        node = expiry.node
        tomorrow = self.project.config.yesterday() + timedelta(2)  # one row dated 2099 must not expire all the others
        newest = self.warehouse.value(f"select max({day}) from {node.in_sql} where {day} < {literal(tomorrow)}")
        if newest is None:
            return
        expiry.before = self._first_kept(node, newest)
        for needed, why in sorted(self._needs(node, newest), reverse=True):
            if needed < expiry.before:
                expiry.before = needed
                expiry.notes.append(why)
        if self._delete(expiry, node.relation, day):
            follow = [n.name for n in self.project.children(node) if n.materialized in ("table", "view")]
            expiry.notes += [f"{some(follow)} will lose those days too, being rebuilt from it"] if follow else []

    def _whole_table(self, expiry: Expiry) -> None:
        node, layer = expiry.node, self.project.config.layers.get(expiry.node.layer)
        if not (layer and layer.temporary):
            expiry.notes.append("keeps every row: it has no partition column")
        elif self._is_old(node, self.published_on):
            expiry.deletes.append(partial(self.warehouse.drop, node.relation))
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
                expiry.deletes.append(partial(self.warehouse.drop, relation))
                expiry.dropped.append(str(relation))

    def _delete(self, expiry: Expiry, relation: Relation, day: str) -> bool:
        before = expiry.before or self._first_kept(expiry.node, self._newest_business_day)
        past = f"{day} < {literal(before)}"
        [(rows, days)] = self.warehouse.rows(
            f"select count(*), count(distinct {day}) from {table(relation)} where {past}"
        )
        if rows:
            place = "" if relation == expiry.node.relation else f" in {relation}"
            expiry.deletes.append(partial(self.warehouse.delete, table(relation), past))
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

    def _needs(self, node: Node, newest: date) -> Iterator[tuple[date, str]]:
        """Yields the first day that each loaded model downstream still needs, with the reason.

        It follows models that are rebuilt in full, since they lose whatever their input loses.
        """
        through = [node]
        for parent in through:  # grows as it is walked
            rebuilt = (child for child in self.project.children(parent) if child.materialized != "incremental")
            through += [child for child in rebuilt if child not in through]
        for reader in (other for other in self.project.descendants(node) if other.loads):
            if any(table in through for table in self.rules.lookups(self.project, reader)):
                yield date.min, f"keeps every day: a rule that sets rows of {reader.name} aside reads it"
            if any(table in through for table in self.project.inputs(reader)):
                yield self._first_needed(reader, {table.name for table in through}, newest)

    def _first_needed(self, reader: Node, tables: Set[str], newest: date) -> tuple[date, str]:
        outlook, unread = self.outlooks.get(reader.id), f"keeps the days that {reader.name} has still to read"
        if not isinstance(outlook, Outlook):
            return date.min, unread
        if any(table.name in tables for table in tables_needed_whole(outlook.model)):
            return date.min, f"keeps every day: {reader.name} reads all of them, unless it has `restate: none`"
        days, due = outlook.current.days, {*outlook.plan.redo, *outlook.plan.withheld}
        pending = [days[day].oldest for day in due if day in days]
        pending += [outlook.state.partitions.get(day, Partition()).oldest for day in due]
        pending += [outlook.model.oldest_used(newest + timedelta(1))]
        used = [day for oldest in pending for name, day in oldest.items() if name in tables]
        unknown = [each for each in outlook.inputs if each.read.table.name in tables and not each.is_partitioned_by_day]
        if unknown:
            return date.min, f"keeps every day: {reader.name} reads {unknown[0].read.table.name}, which has no `dt`"
        return min(used, default=date.max), unread


def refuse_lossy_refresh(warehouse: Warehouse, project: Project, node: Node) -> None:
    """Refuses a full refresh of a plain incremental model if it holds days that have expired from its inputs."""
    if not any(ancestor.lifecycle_days for ancestor in project.ancestors(node)) or not warehouse.exists(node.relation):
        return
    checksums = Checksums(warehouse, project)
    day = _day(checksums, project, node)
    oldest = warehouse.value(f"select min({day}) from {node.in_sql}") if day else date.min
    for parent in project.inputs(node):
        if oldest and oldest < (cutoff := checksums.cutoff(parent)):
            raise UserError(lost_history(node.name, f"the days of {parent.name} before {cutoff} have expired"))


def _day(checksums: Checksums, project: Project, node: Node) -> str | None:
    partition = checksums.partition(table_of(node))
    return partition.day(project.config.timezone) if partition else None
