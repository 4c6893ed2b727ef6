"""One build of a model that layergate loads: the SELECT to run, the rows that it replaces, and the record of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING
from uuid import uuid4

from sqlglot import exp

from layergate.partitions.fingerprints import oldest_days_of_whole_tables
from layergate.partitions.handover import ReplacedRows, SetAside, Upserts
from layergate.partitions.planner import DayInputs
from layergate.partitions.state import NO_DAY, NO_ROWS, Partition, StateStore, Summary
from layergate.project.graph import Project
from layergate.project.nodes import Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.tree import column

if TYPE_CHECKING:
    from layergate.partitions.outlook import Outlook


class Load(ABC):
    landed: str | None = None
    """The rows read from the source of a buffer."""
    unloaded: Sequence[str] = ()
    """The source's columns that are not declared, and so are not loaded."""

    def __init__(self, warehouse: Warehouse, project: Project, outlook: Outlook, *, is_trial: bool) -> None:
        self.outlook, self.plan, self.node = outlook, outlook.plan, outlook.model.node
        self.notes, self.problems = outlook.notes, outlook.problems
        self._warehouse, self._project, self._is_trial = warehouse, project, is_trial
        self._store = StateStore(warehouse, self.node)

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

    def upserts(self) -> Upserts | None:
        """The changes that must be judged before `select` applies them. Only current rows and zippers have any."""
        return None

    @abstractmethod
    def select(self, quarantine: Relation | None, refused: str | None) -> str:
        """The SELECT for this build, in the engine's own dialect.

        `refused` is a table with the key and the `_lg_day` of each of the upserts that is not to be applied.
        """

    def unchanged_days(self, batch: str) -> set[date]:
        """Returns the days in `batch` that were rebuilt and have the same rows as before."""
        return set()

    @abstractmethod
    def written(self, day: exp.Expr) -> exp.Expr:
        """The condition for a day to be one that this build writes."""

    def condition_on(self, name: str) -> str:
        """Returns the condition of `written` as SQL, for the date column `name`."""
        return self._warehouse.sql(self.written(column(name)))

    @property
    def rebuilds_quarantined_days(self) -> bool:
        recorded = self.outlook.state.partitions
        return self.plan.starts_empty or any(recorded[day].held for day in self.plan.redo if day in recorded)

    @abstractmethod
    def replaced(self) -> ReplacedRows: ...

    @abstractmethod
    def check_columns(self, batch: Columns) -> None:
        """Refuses a change of columns that loses values. Call it in the transaction, before dbt alters the table."""

    @abstractmethod
    def _checksums(self, source: str) -> Mapping[date, str]:
        """Returns the checksum of each day that has just been written and has rows."""

    @property
    def no_rows(self) -> str:
        return f"select * from {self.node.in_sql} where false"

    def mark_dirty(self) -> None:
        """Without a transaction, call this before writing rows, so that a killed build leaves the days dirty."""
        state = self.outlook.state
        if self.plan.writes:
            days = {*self.plan.redo, *(state.partitions.keys() - self._staying().keys())}
            dirty = {day: replace(state.partitions.get(day, Partition()), is_dirty=True) for day in days}
            summary = replace(state.summary or Summary(self.outlook.model.kind), basis=None, revision="")
            self._store.write(self._changed(state.partitions) | dirty, summary)

    def record(self, source: str, set_aside: SetAside) -> None:
        """Records the partition state. Call it in the model's transaction, after the rows are written to `source`."""
        outlook, plan = self.outlook, self.plan
        checksums = self._checksums(source)
        kept = {day: self._refreshed(day, was, checksums) for day, was in self._staying().items()}
        days = {*plan.redo, *checksums, *set_aside.quarantined} - kept.keys() - plan.kept
        written = {day: self._partition(day, checksums, set_aside) for day in days}
        written = {day: p for day, p in written.items() if p.inputs or p.has_rows or p.checksum != NO_DAY}
        changed, dropped = self._changed(kept), outlook.stored.partitions.keys() - kept.keys()
        summary = self._summary()
        if plan.writes or changed or dropped or summary != outlook.stored.summary:
            self._store.write(changed | written, summary, dropping={*dropped, *plan.redo})
        if plan.new_cutoff:
            self._store.expire(plan.new_cutoff)

    def _staying(self) -> dict[date, Partition]:
        """Returns the records of the days that are not written. Records of expired days stay even in a full refresh."""
        plan, state = self.plan, self.outlook.state
        cutoff = plan.new_cutoff or state.cutoff
        stays = (day for day in state.partitions if day < cutoff or not (plan.starts_empty or day in plan.redo))
        return {day: state.partitions[day] for day in stays}

    def _changed(self, partitions: Mapping[date, Partition]) -> dict[date, Partition]:
        return {day: now for day, now in partitions.items() if self.outlook.stored.partitions.get(day) != now}

    def _refreshed(self, day: date, was: Partition, checksums: Mapping[date, str]) -> Partition:
        """Updates the record of a kept day, whose files may have new dates and whose rows a hook may have changed."""
        landed, now = self.outlook.landed, self.outlook.current.days.get(day)
        if landed and now and now.checksums == was.inputs and day in landed.deliveries:
            was = replace(was, files=landed.deliveries[day].records)
        return replace(was, checksum=checksums[day]) if day in checksums else was

    def _partition(self, day: date, checksums: Mapping[date, str], set_aside: SetAside) -> Partition:
        outlook = self.outlook
        now = outlook.current.days.get(day) or DayInputs(
            oldest=oldest_days_of_whole_tables(outlook.model, outlook.current.cutoffs)
        )
        delivery = outlook.landed and outlook.landed.deliveries.get(day)
        return Partition(
            outlook.current.basis,
            now.checksums,
            now.oldest,
            checksums.get(day, NO_ROWS if now.exists else NO_DAY),
            set_aside.quarantined.get(day, 0),
            tuple(set_aside.refused.get(day, ())),
            delivery.records if delivery else {},
            is_dirty=self._is_trial,
        )

    def _summary(self) -> Summary:
        outlook, plan, rules = self.outlook, self.plan, self.outlook.rules
        was = (outlook.state.summary if not plan.starts_empty else None) or Summary(outlook.model.kind)
        if self._is_trial:
            return replace(was, revision=uuid4().hex)
        is_whole = not plan.missing and not (plan.discovery_window and outlook.is_windowed)
        summary = replace(
            was,
            undated=outlook.current.undated,
            rules=rules.fingerprints,
            settings=outlook.model.template.settings,
            revision=uuid4().hex if not self.is_no_op or not was.revision else was.revision,
            scans=outlook.scans,
        )
        if not is_whole:  # The old fingerprints stay, so that the next build still sees the work that is left.
            return summary
        return replace(summary, basis=outlook.current.basis, set_aside=rules.set_aside, lookups=rules.lookups)
