"""One build of a model that layergate loads, as a frozen plan. Each step takes a connection and returns plain data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date

from layergate.landing.problems import Problem
from layergate.partitions.buffer import SourceRows
from layergate.partitions.handover import LoadQuery, ReplacedRows, Upserts
from layergate.partitions.model import Table
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Plan
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import Warehouse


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
        return [*self.outlook.problems, *(self.source_rows.problems if self.source_rows else ())]

    @property
    def notes(self) -> list[str]:
        return [*self.outlook.notes, *(self.source_rows.notes if self.source_rows else ())]

    @property
    def unloaded(self) -> Sequence[str]:
        """The source's columns that are not declared, and so are not loaded."""
        return list(self.source_rows.undeclared) if self.source_rows else ()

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
        model, landed = self.outlook.model, self.outlook.landed
        tables = {*model.whole, *(read.table for read in model.daily)}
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
        """The days in `batch` that were rebuilt and have the same rows as before."""
        return set()

    @abstractmethod
    def make_room(self, warehouse: Warehouse, query: LoadQuery, batch: str, unchanged: Set[date]) -> ReplacedRows:
        """Says which published rows `batch` replaces, and refuses a change of columns that would lose values.

        Call it in the transaction, before dbt alters the table.
        """

    @abstractmethod
    def checksums(self, warehouse: Warehouse, table: str) -> Mapping[date, str]:
        """The checksum of each day that has just been written to `table` and has rows."""

    def notes_on_empty(self, days: Sequence[date]) -> list[str]:
        """What to tell the user about the written days that got no rows."""
        return []
