"""One build of a model that layergate loads, as a frozen plan. Each step takes a connection and returns plain data."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from layergate.landing.feed import Problem
from layergate.partitions.buffer import SourceRows
from layergate.partitions.checksums import Checksums
from layergate.partitions.columns import refuse_any_change
from layergate.partitions.fingerprints import days_of
from layergate.partitions.handover import LoadQuery, MovedInputs, ReplacedRows, Upserts
from layergate.partitions.model import Table
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Plan
from layergate.partitions.state import NO_ROWS, RowCounts
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns


@dataclass(frozen=True)
class Written:
    checksums: Mapping[date, str]
    """The checksum of each day that was written and has rows, and of each other day whose rows are not as recorded."""
    rows: RowCounts | None
    restamped: Mapping[date, str] = field(default_factory=dict)
    """New checksums for days whose rows are the same, though the table has other columns."""


@dataclass(frozen=True)
class Load(ABC):
    project: Project
    outlook: Outlook
    is_trial: bool = False
    source_rows: SourceRows | None = None
    """For a buffer that has days to write, what was read of its source."""

    @property
    def plan(self) -> Plan:
        return self.outlook.plan

    @property
    def node(self) -> Node:
        return self.outlook.model.node

    @property
    def problems(self) -> list[Problem]:
        return [*self.outlook.problems, *(self.source_rows.loaded.problems if self.source_rows else ())]

    @property
    def notes(self) -> list[str]:
        return [*self.outlook.notes, *(self.source_rows.notes if self.source_rows else ())]

    @property
    def unloaded(self) -> Sequence[str]:
        """The source's columns that are not declared, and so are not loaded."""
        return list(self.source_rows.loaded.undeclared) if self.source_rows else ()

    @property
    def is_no_op(self) -> bool:
        return self.outlook.is_no_op and not self.problems

    @property
    def expected_days(self) -> set[date]:
        """The days to write that are judged even if they get no rows."""
        days = self.outlook.current.days
        return {day for day in self.plan.redo if day in days and days[day].exists}

    @property
    def restated(self) -> set[date]:
        """The days to write whose own input rows have not changed."""
        return {day for day, reason in self.plan.redo.items() if reason.is_restatement}

    @property
    def foreign_tables(self) -> list[Table]:
        """The inputs that can change during a build, because dbt does not store their rows."""
        tables, landed = self.outlook.model.tables, self.outlook.landed
        stored = ("table", "incremental", "seed", "snapshot")
        return [t for t in tables if not (t.node and (t.node.materialized in stored or (landed and t.node.files)))]

    @property
    def rebuilds_quarantined_days(self) -> bool:
        recorded = self.outlook.state.partitions
        return self.plan.starts_empty or any(recorded[day].held for day in self.plan.redo if day in recorded)

    def upserts(self, warehouse: Warehouse) -> Upserts | None:
        """The changes that must be judged before `query` applies them. Only current rows and zippers have any."""
        return None

    def query(
        self, warehouse: Warehouse, quarantine: Relation | None, upserts: Upserts | None, refused: str | None
    ) -> LoadQuery:
        """`refused` is a table with the key and the `_lg_day` of each of the `upserts` that is not to be applied."""
        if not self.plan.writes:
            return LoadQuery(f"select * from {self.node.in_sql} where false")
        return self._query(warehouse, quarantine, upserts, refused)

    @abstractmethod
    def _query(
        self, warehouse: Warehouse, quarantine: Relation | None, upserts: Upserts | None, refused: str | None
    ) -> LoadQuery: ...

    def unchanged_days(self, warehouse: Warehouse, batch: str) -> set[date]:
        """The days in `batch` that were rebuilt and have exactly the rows that are published."""
        return set()

    def make_room(self, warehouse: Warehouse, query: LoadQuery, batch: str, *, replaces: bool) -> ReplacedRows:
        """Says which published rows `batch` replaces, and refuses a change of columns that is not allowed.

        Call it in the transaction, before dbt alters the table. `replaces` says that dbt replaces the table itself.
        """
        if self.node.fails_on_schema_change and not self.plan.starts_empty:
            refuse_any_change(warehouse, self.node, warehouse.columns(batch))
        if not self.plan.replaces_table:
            return self._replaced(warehouse, query, warehouse.columns(batch))
        if not replaces:
            warehouse.free_columns(self.node.relation, warehouse.columns(batch))
        return ReplacedRows("true")

    @abstractmethod
    def _replaced(self, warehouse: Warehouse, query: LoadQuery, batch: Columns) -> ReplacedRows:
        """The rows that give way where some stay. It refuses a change of columns that loses values of the others."""

    def moved_inputs(self, warehouse: Warehouse) -> MovedInputs:
        """What has changed in the inputs since the plan was made. Call it just after the SELECT, in its snapshot."""
        outlook, foreign, again = self.outlook, self.foreign_tables, Checksums(warehouse, self.project)
        planned = {**outlook.current.basis.tables, **outlook.current.basis.untraced}
        days: dict[date, set[str]] = defaultdict(set)
        for was in (each for each in outlook.inputs if each.read.table in foreign and self.plan.writes):
            needed = None if outlook.model.keyed else outlook.needed_days(was.read.call)
            now = days_of(outlook.model, was.read, again, None, needed)
            for day in {*was.days, *now.days, *self.plan.redo} if needed is None else needed:
                if (was.checksum(day) or NO_ROWS) != (now.checksum(day) or NO_ROWS):
                    for later in range(min(was.read.binding.before, (date.max - day).days) + 1):
                        days[day + timedelta(later)].add(was.read.table.name)
        whole = (table for table in outlook.model.whole if table in foreign and self.plan.writes)
        return MovedInputs(days, {table.name for table in whole if again.whole(table) != planned[table.name]})

    @abstractmethod
    def written(self, warehouse: Warehouse, table: str) -> Written:
        """What `table` holds, now that the build has written to it."""

    def notes_on_empty(self, days: Sequence[date]) -> list[str]:
        """What to tell the user about the written days that got no rows."""
        return []
