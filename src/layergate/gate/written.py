"""Finds the rows of a table that a build wrote, whatever SQL it wrote them with."""

from collections.abc import Sequence

from layergate.gate.job import Job
from layergate.gate.stage import Candidate
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.sql import all_of, any_of, quote, table


class _EarlierRows:
    """A copy of a table's rows from before the build changes it, in an encoding that compares exactly."""

    def __init__(self, warehouse: Warehouse, table: str, columns: Sequence[Column]) -> None:
        self._warehouse, self._columns = warehouse, columns
        self._before = warehouse.create_temp_table(_encoded(warehouse, columns, table)) if columns else None

    def written(self, table: str, batch: str | None) -> str:
        """The condition for a row of the table to be new, changed, or sent again in `batch`."""
        warehouse, columns, now = self._warehouse, self._columns, self._warehouse.columns(table)
        if not self._before or any(now.get(column.name) != column for column in columns):
            return "true"
        new = f"select * from ({_encoded(warehouse, columns, table)} except all select * from {self._before})"
        if batch:
            brought = warehouse.columns(batch)
            as_stored = ", ".join(f"{_in_type_of(column, brought)} as {quote(column.name)}" for column in columns)
            new += " union all " + _encoded(warehouse, columns, f"(select {as_stored} from {batch})")
        same = (f"{warehouse.encoded(column)} is not distinct from {_cell(i)}" for i, column in enumerate(columns))
        is_new = f"exists (select 1 from {warehouse.create_temp_table(new)} where {all_of(*same)})"
        return any_of(is_new, *(f"{quote(column.name)} is not null" for column in now if column not in columns))


def have_same_rows(warehouse: Warehouse, one: str, other: str) -> bool:
    """Whether two tables with the same columns hold exactly the same rows, each as often."""
    these, those = (_encoded(warehouse, list(warehouse.columns(one)), each) for each in (one, other))
    differences = (f"select 1 from ({a} except all {b}) limit 1" for a, b in ((these, those), (those, these)))
    return not any(map(warehouse.rows, differences))


def _encoded(warehouse: Warehouse, columns: Sequence[Column], source: str) -> str:
    cells = (f"{warehouse.encoded(column)} as {_cell(i)}" for i, column in enumerate(columns))
    return f"select {', '.join(cells)} from {source}"


def _cell(position: int) -> str:
    return quote(f"layergate cell {position}")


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
        self._before: _EarlierRows | None = None
        self._counts_every_row = job.node.materialized not in ("incremental", "snapshot")
        """Whether no row can be told to be an old one that the build has left alone."""
        self._batch_has_passed = False

    def before_write(self, staying: Columns | None = None) -> None:
        """Call this before a write that the first audit has not judged. `staying` lists the columns that remain."""
        self.may_differ = self.are_unaudited = True
        if not (self._counts_every_row or self._before) and self._warehouse.exists(self._job.target):
            columns = [c for c in self._warehouse.columns(self._target) if not staying or staying.get(c.name) == c]
            self._before = _EarlierRows(self._warehouse, self._target, columns)

    def has_changed(self) -> None:
        """Call this after a write that was not announced, such as one by a function that a hook calls."""
        self.may_differ = self.are_unaudited = True
        self._counts_every_row |= not self._before  # a later copy would take the change for an old row

    def before_candidate_write(self, candidate: Candidate) -> None:
        """Call this just before dbt's SQL writes the candidate to the table."""
        job, brought = self._job, self._warehouse.columns(candidate.table)
        if candidate.replaces:
            self._counts_every_row, self.may_differ, self._before = True, bool(job.write.snapshot), None
        elif not (job.write.copies_batch and brought.types == self._warehouse.columns(self._target).types):
            self.before_write(brought if job.write.syncs_columns else None)

    def written(self, candidate: Candidate | None, outcome: str) -> str | None:
        """The rows that were added to the outcome or changed in it, if they may not be the candidate's."""
        snapshot = self._job.write.snapshot
        if not (self.may_differ and candidate and (snapshot or not candidate.replaces)):
            return None
        batch = None if self._batch_has_passed else candidate.table  # dbt may have dropped it since
        is_new = self._before.written(outcome, batch) if self._before else "true"
        is_current = self._warehouse.raw_sql(snapshot.current) if snapshot else "true"
        return self._warehouse.create_temp_table(f"select * from {outcome} where {all_of(is_current, is_new)}")

    def passed(self) -> None:
        """Call this when the table as it now is has passed its audit."""
        self.may_differ = self.are_unaudited = False
        self._batch_has_passed = True


def sharing_a_key(whole: str, written: str, keys: Sequence[str]) -> str:
    """Selects the rows of `whole` that share a key with a `written` row.

    They are far cheaper to judge than the whole table, and old duplicates of other keys do not fail the check.
    """
    if len(keys) == 1:
        return f"(select * from {whole} where {keys[0]} in (select {keys[0]} from {written}))"
    return f"(select * from {whole} where {has_key_in(written, keys)})"


def has_key_in(rows: str, keys: Sequence[str]) -> str:
    """The condition for a row to have the key of one of `rows`. A NULL matches a NULL."""
    named = {quote(f"layergate key {i}"): key for i, key in enumerate(keys)}
    selected = ", ".join(f"{key} as {alias}" for alias, key in named.items())
    matched = all_of(*(f"{key} is not distinct from {alias}" for alias, key in named.items()))
    return f"exists (select 1 from (select distinct {selected} from {rows}) where {matched})"
