"""Finds the rows of a table that a build wrote, whatever SQL it wrote them with."""

from collections.abc import Sequence

from layergate.gate.job import Job
from layergate.gate.stage import Candidate
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.sql import all_of, any_of, quote, table


class _RowHashes:
    """Records how often each row hash occurs in a table, before the build changes the table."""

    def __init__(self, warehouse: Warehouse, table: str, columns: Sequence[Column]) -> None:
        self._warehouse = warehouse
        self._columns = columns
        self._hash = warehouse.row_hash(Columns(columns)) if columns else "0"
        self._before = warehouse.create_temp_table(self._tally(table))

    def _tally(self, table: str) -> str:
        return f"select {self._hash} as h, count(*) as n from {table} group by 1"

    def written(self, table: str, batch: str) -> str:
        """The condition for a row of the table to be new, changed, or sent again in `batch`."""
        now = self._warehouse.columns(table)
        if not self._columns or any(now.get(column.name) != column for column in self._columns):
            return "true"
        both = f"({self._tally(table)}) as now left join {self._before} as was using (h)"
        grown = f"select h from {both} where now.n > coalesce(was.n, 0)"
        brought = self._warehouse.columns(batch)
        as_stored = (f"{_in_type_of(column, brought)} as {quote(column.name)}" for column in self._columns)
        resent = f"select {self._hash} from (select {', '.join(as_stored)} from {batch})"
        filled = [f"{quote(column.name)} is not null" for column in now if column not in self._columns]
        return any_of(f"{self._hash} in ({grown} union all {resent})", *filled)


def _in_type_of(stored: Column, batch: Columns) -> str:
    found = batch.get(stored.name)
    value = quote(found.name) if found else "null"
    return value if found and found.type == stored.type else f"try_cast({value} as {stored.type})"


class WriteTracker:
    """Tracks the writes to a table in one transaction, other than a plain copy of the audited candidate."""

    def __init__(self, warehouse: Warehouse, job: Job) -> None:
        self.may_differ = False
        """Whether the table's new rows may differ from the candidate's."""
        self.are_unaudited = True
        self._warehouse, self._job, self._target = warehouse, job, table(job.target)
        self._before: _RowHashes | None = None
        self._is_replaced = False

    def before_write(self, staying: Columns | None = None) -> None:
        """Call this before a write that the first audit has not judged. `staying` lists the columns that remain."""
        self.may_differ = self.are_unaudited = True
        keeps_old_rows = self._job.node.materialized in ("incremental", "snapshot") and not self._is_replaced
        if keeps_old_rows and not self._before and self._warehouse.exists(self._job.target):
            columns = [c for c in self._warehouse.columns(self._target) if not staying or staying.get(c.name) == c]
            self._before = _RowHashes(self._warehouse, self._target, columns)

    def has_changed(self) -> None:
        """Call this after a write that was not announced, such as one by a function that a hook calls."""
        self.may_differ = self.are_unaudited = True

    def before_candidate_write(self, candidate: Candidate) -> None:
        """Call this just before dbt's SQL writes the candidate to the table."""
        job, brought = self._job, self._warehouse.columns(candidate.table)
        if candidate.replaces:
            self._is_replaced, self.may_differ, self._before = True, bool(job.write.snapshot), None
        elif not (job.write.copies_batch and brought.types == self._warehouse.columns(self._target).types):
            self.before_write(brought if job.write.syncs_columns else None)

    def written(self, candidate: Candidate | None, outcome: str) -> str | None:
        """The rows that were added to the outcome or changed in it, if they may not be the candidate's."""
        snapshot = self._job.write.snapshot
        if not (self.may_differ and candidate and (snapshot or not candidate.replaces)):
            return None
        is_new = self._before.written(outcome, candidate.table) if self._before else "true"
        is_current = self._warehouse.raw_sql(snapshot.current) if snapshot else "true"
        return self._warehouse.create_temp_table(f"select * from {outcome} where {all_of(is_current, is_new)}")

    def audited(self) -> None:
        self.may_differ = self.are_unaudited = False


def sharing_a_key(whole: str, written: str, keys: Sequence[str]) -> str:
    """Selects the rows of `whole` that share a key with a `written` row.

    They are far cheaper to judge than the whole table, and old duplicates of other keys do not fail the check.
    """
    named = {f'"layergate key {i}"': key for i, key in enumerate(keys)}
    same = "=" if len(named) == 1 else "is not distinct from"
    selected = ", ".join(f"{key} as {alias}" for alias, key in named.items())
    matched = all_of(*(f"{key} {same} {alias}" for alias, key in named.items()))
    same_key = f"select 1 from (select distinct {selected} from {written}) where {matched}"
    return f"(select * from {whole} where exists ({same_key}))"
