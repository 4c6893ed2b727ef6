"""One model's plan, with everything that it was made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from layergate.landing.feed import Feed, Problem
from layergate.ledger.records import Decision
from layergate.partitions.checksums import Scans
from layergate.partitions.completion import Completion
from layergate.partitions.fingerprints import InputDays, input_rows
from layergate.partitions.model import Model
from layergate.partitions.planner import Fingerprints, Plan, expired_inputs
from layergate.partitions.rule_changes import RuleChanges
from layergate.partitions.sql.obstacles import explained
from layergate.partitions.state import Partition, State
from layergate.text import day_list
from layergate.warehouse.columns import Columns


@dataclass(frozen=True)
class Outlook:
    """What the next build of one model would do, with the state and fingerprints that the plan was made from."""

    model: Model
    stored: State
    """The partition state exactly as it is stored in the warehouse."""
    state: State
    """The stored state, migrated if an earlier version wrote it, or completed if nothing was recorded."""
    inputs: Sequence[InputDays]
    current: Fingerprints
    plan: Plan
    rules: RuleChanges
    completion: Completion
    landed: Feed | None
    emptied: Sequence[date]
    """The days of the empty snapshots among its changes."""
    scans: Scans
    is_windowed: bool
    """Whether the user asked for a range of days."""
    awaited: Sequence[str]
    """In a dry run, the inputs that are about to change, where the affected days cannot be known yet."""
    change_tables: Sequence[str]
    """For a buffer of Debezium files, the tables in which to look up the values that an update leaves out."""
    is_no_op: bool
    """Whether there is no row to write or to audit, and nothing else for dbt to do to the table."""
    checksum_version: str
    accepts_loss: bool
    forget_state: Callable[[], object]
    """Call it before writing the model's record, which the build remembers."""
    columns: Mapping[int, Columns | None]
    """Those of each macro call's input table, by the call's position."""

    @property
    def rewritten(self) -> set[date]:
        """The days to redo that hold rows now."""
        recorded = self.state.partitions if self.state.has_table else {}
        return {day for day in self.plan.redo if day in recorded and recorded[day].has_rows}

    @property
    def decisions(self) -> list[Decision]:
        own = self.state.decisions
        return (replace(own, erasures=self.landed.erasures) if self.landed else own).history

    @property
    def rows_gone(self) -> dict[date, int]:
        """How many input rows have left each closed day, to be deleted or to count on another day too."""
        return self.state.decisions.rows_gone(input_rows(self.inputs), self.current.cutoffs)

    def needed_days(self, position: int) -> set[date] | None:
        """The days for which a macro call must produce rows, or None if it must produce them all."""
        read = self.model.filters.get(position)
        if read is None or self.plan.discovery_window:
            return None
        return {
            day - timedelta(n) for day in self.plan.redo for n in range(min(read.binding.before + 1, day.toordinal()))
        }

    @property
    def problems(self) -> list[Problem]:
        if not self.landed:
            return []
        redone = [delivery for day, delivery in self.landed.deliveries.items() if day in self.plan.redo]
        return [*self.landed.problems, *(problem for delivery in redone for problem in delivery.problems)]

    @property
    def notes(self) -> list[str]:
        plan, current, deliveries = self.plan, self.current, self.landed.deliveries if self.landed else {}
        notes = list(self.landed.notes if self.landed else ())
        notes += [note for day, delivery in deliveries.items() if day in plan.redo for note in delivery.notes]
        causes = {name for day in self.rewritten for name in plan.redo[day].tables}
        notes += [explained(table.name, why) for table, why in self.model.unproven.items() if table.name in causes]
        differing = [
            day
            for day, why in plan.frozen.items()
            if why == "expired" and day in current.days and current.days[day].has_rows
            if current.days[day].checksums != self.state.partitions.get(day, Partition()).inputs
        ]
        if differing and plan.writes:
            expired = expired_inputs(current.cutoffs)
            notes.append(
                f"Cannot build {day_list(differing)}, or load late rows into them: the days of {expired} have expired."
            )
        if self.is_windowed and (through := self.state.decisions.closed_through):
            notes.append(f"Its days through {through} are closed, and stay as they are.")
        return notes
