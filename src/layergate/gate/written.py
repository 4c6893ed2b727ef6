"""Finds the rows of a table that a build wrote, whatever SQL it wrote them with."""

from collections.abc import Sequence

from layergate.engine.columns import Column, Columns
from layergate.engine.sql import all_of, any_of, quote, quote_all, table
from layergate.engine.warehouse import Warehouse
from layergate.gate.job import Job
from layergate.gate.stage import Candidate


class _RowHashes:
    """A table's rows before the build changes it, as a count for each row hash."""

    def __init__(self, warehouse: Warehouse, table: str, columns: Sequence[Column]) -> None:
        self._warehouse = warehouse
        self._table = table
        self._columns = columns
        self._hash = f"hash({quote_all(column.name for column in columns) or 0})"
        self._tally = f"select {self._hash} as h, count(*) as n from {table} group by 1"
        self._before = warehouse.keep(self._tally)

    def written(self, batch: str) -> str:
        """The condition for a row of the table to be new, changed, or sent again in `batch`."""
        now = self._warehouse.columns(self._table)
        if not self._columns or any(now.get(column.name) != column for column in self._columns):
            return "true"
        grown = (
            f"select h from ({self._tally}) now left join {self._before} was using (h) where now.n > coalesce(was.n, 0)"
        )
        brought = self._warehouse.columns(batch)
        as_stored = (f"try_cast({quote(c.name) if c.name in brought else 'null'} as {c.type})" for c in self._columns)
        resent = f"select hash({', '.join(as_stored)}) from {batch}"
        filled = [f"{quote(column.name)} is not null" for column in now if column not in self._columns]
        return any_of(f"{self._hash} in ({grown} union all {resent})", *filled)


class OtherWrites:
    """Follows what is written to a table in one transaction, besides a plain copy of the audited candidate."""

    def __init__(self, warehouse: Warehouse, job: Job) -> None:
        self.may_differ = False
        """The table's new rows may not be the candidate's."""
        self.are_unaudited = True
        self._warehouse, self._job, self._target = warehouse, job, table(job.target)
        self._before: _RowHashes | None = None
        self._is_replaced = False

    def will_change(self, staying: Columns | None = None) -> None:
        """Something that the first audit cannot vouch for is about to write. `staying` has the columns that stay."""
        self.may_differ = self.are_unaudited = True
        keeps_old_rows = self._job.node.materialized in ("incremental", "snapshot") and not self._is_replaced
        if keeps_old_rows and not self._before and self._warehouse.exists(self._job.target):
            columns = [c for c in self._warehouse.columns(self._target) if not staying or staying.get(c.name) == c]
            self._before = _RowHashes(self._warehouse, self._target, columns)

    def by_candidate(self, candidate: Candidate) -> None:
        """The candidate is about to be written, by SQL that is not ours."""
        job, brought = self._job, self._warehouse.columns(candidate.table)
        if candidate.replaces:
            self._is_replaced, self.may_differ, self._before = True, bool(job.snapshot), None
        elif not (job.copies_batch and brought.types == self._warehouse.columns(self._target).types):
            self.will_change(brought if job.syncs_columns else None)

    def written(self, candidate: Candidate | None) -> str | None:
        """The rows that were added to the table or changed in it, if they may not be the candidate's."""
        snapshot = self._job.snapshot
        if not (self.may_differ and candidate and (snapshot or not candidate.replaces)):
            return None
        is_new = self._before.written(candidate.table) if self._before else "true"
        return self._warehouse.keep(
            f"select * from {self._target} where {all_of(snapshot.current if snapshot else 'true', is_new)}"
        )

    def audited(self) -> None:
        self.may_differ = self.are_unaudited = False


def sharing_a_key(whole: str, written: str, keys: Sequence[str]) -> str:
    """The rows whose key this build wrote: far cheaper to judge than all of them, and old faults pass."""
    named = {f'"layergate key {i}"': key for i, key in enumerate(keys)}
    same = "=" if len(named) == 1 else "is not distinct from"
    selected = ", ".join(f"{key} as {alias}" for alias, key in named.items())
    matched = all_of(*(f"{key} {same} {alias}" for alias, key in named.items()))
    same_key = f"select 1 from (select distinct {selected} from {written}) where {matched}"
    return f"(select * from {whole} where exists ({same_key}))"
