"""Moves a candidate's failing rows to `<model>__quarantine`, which is the model's dead-letter table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.written import has_key_in
from layergate.partitions.handover import BAD_ROWS, LoadQuery
from layergate.rules.metrics.domain import Rows, key_sql
from layergate.rules.verdict import Verdict
from layergate.warehouse.base import ROW, Warehouse
from layergate.warehouse.columns import MOMENTS, NUMBERS, Columns, Kind
from layergate.warehouse.sql import literal, quote, quote_all, table

QUARANTINE = "__quarantine"
_NEW, _UNSEEN = quote("layergate new"), quote("layergate unseen")
_HASH, _FIRST = quote("layergate hash"), quote("layergate first")
OWN_COLUMNS = ("_rule", "_run", "_quarantined_at", "_day")
_OF_BAD_ROWS = ("_line", "_cause")


@dataclass(frozen=True)
class QuarantinedRows:
    by_day: Mapping[date, int]
    """For each day, the number of rows that this build quarantines."""
    afterwards: Callable[[], str]
    """Returns a query for all the rows that will be in the model's quarantine once this build is published."""


class Quarantine:
    def __init__(
        self, warehouse: Warehouse, job: Job, query: LoadQuery | None, candidate: Rows, day: str | None
    ) -> None:
        assert job.audit_table
        self._warehouse, self._job, self._candidate = warehouse, job, candidate
        self._query = query
        self._relation = job.audit_table(QUARANTINE)
        self._day = f"coalesce({day}, {literal(job.business_day)})" if day else literal(job.business_day)
        self._names = quote_all(candidate.columns.names)
        if taken := [name for name in ("rowid", *OWN_COLUMNS) if name in candidate.columns]:
            raise UserError(f"A model that quarantines cannot have a column `{taken[0]}`. Rename it.")

    def move_failing_rows(self, verdicts: Sequence[Verdict], copy: str | None, *, replaces: bool) -> QuarantinedRows:
        """Moves the rows that failed the `verdicts` from the candidate to the quarantine.

        `copy` is the numbered copy of the candidate that the rules judged, or None if no row failed.
        """
        if copy is None:
            return self.add_rows(None, replaces=replaces)
        warehouse = self._warehouse
        failing = [f"select {ROW}, {literal(v.rule.id)} as id {v.offending}" for v in verdicts if v.unexpected]
        rules = "array_to_string(list_sort(list(id)), ', ') as _rule"
        marked = warehouse.create_temp_table(f"select {ROW}, {rules} from ({' union all '.join(failing)}) group by 1")
        held = self.add_rows(f"{copy} as batch join {marked} using ({ROW})", replaces=replaces, batch=copy)
        warehouse.remove(self._candidate.source, copy, f"select {ROW} from {marked}")
        return held

    def add_rows(self, failing: str | None, *, replaces: bool, batch: str | None = None) -> QuarantinedRows:
        """Stores the `failing` rows in the quarantine, unless the build is blocked.

        `failing` has the candidate's columns and `_rule`. `batch` is the candidate with those rows still in it.
        """
        warehouse, source = self._warehouse, self._candidate.source
        run = literal(self._job.command.run)
        own = f"{run}::varchar as _run, now()::timestamptz as _quarantined_at, {self._day} as _day"
        bad_rows = self._query and self._query.bad_rows
        if failing:
            rows = warehouse.create_temp_table(f"select {self._names}, _rule, {own} from {failing}")
        else:  # This empty table must stay readable after the candidate is renamed.
            rows = warehouse.cache(f"select {self._names}, null::varchar as _rule, {own} from {source} where false")
        rows, by_day = self._with_bad_rows(rows, bad_rows) if bad_rows else rows, {}
        if failing or bad_rows:
            rows = self._with_original_timestamps(rows)
            by_day = dict(warehouse.rows(f"select _day, count(*) from {rows} group by 1"))
        batch = batch or source
        warehouse.unless_blocked(lambda: self._store(rows, batch, replaces))
        return QuarantinedRows(by_day, lambda: self._afterwards(rows, batch, replaces))

    def _with_bad_rows(self, rows: str, bad_rows: str) -> str:
        """Adds the lines that a buffer cannot read. They have no value but their day and their file."""
        columns, day = self._warehouse.columns(rows), self._job.node.partition or "dt"
        if taken := [name for name in _OF_BAD_ROWS if name in columns]:
            raise UserError(f"A buffer with `bad_rows` cannot have a column `{taken[0]}`. Rename it.")
        added = [*_OF_BAD_ROWS, *["_file"] * ("_file" not in columns)]
        known = {"_rule": literal(BAD_ROWS), "_run": literal(self._job.command.run), "_quarantined_at": "now()"}
        known |= {"_day": "bad._day", "_file": "bad._file"} | (
            {day: "bad._day"} if day in columns and columns[day].kind is Kind.DATE else {}
        )
        cells = (f"{known.get(name, f'other.{quote(name)}')} as {quote(name)}" for name in columns.names)
        bad = f"select {', '.join(cells)}, {', '.join(f'bad.{name}' for name in added)} from {bad_rows} as bad"
        others = f"select *, {', '.join('null' for _ in added)} from {rows}"
        return self._warehouse.create_temp_table(f"{bad} left join {rows} as other on false union all {others}")

    def _with_original_timestamps(self, rows: str) -> str:
        """Keeps the first `_quarantined_at` of a row that is quarantined again, so that a rebuild does not reset it."""
        warehouse, held, columns = self._warehouse, table(self._relation), self._candidate.columns
        if not (warehouse.exists(self._relation) and columns.types.items() <= warehouse.columns(held).types.items()):
            return rows
        hashed = warehouse.row_hash(columns)
        earlier = f"select {hashed} as {_HASH}, min(_quarantined_at) as {_FIRST} from {held} group by 1"
        first = f"coalesce({_FIRST}, _quarantined_at) as _quarantined_at"
        cells = (first if name == "_quarantined_at" else quote(name) for name in warehouse.columns(rows).names)
        joined = (
            f"(select *, {hashed} as {_HASH} from {rows}) as again left join ({earlier}) as earlier using ({_HASH})"
        )
        return warehouse.create_temp_table(f"select {', '.join(cells)} from {joined}")

    def _afterwards(self, rows: str, batch: str, replaces: bool) -> str:
        """Returns a query for the quarantine after this build, whether or not the new rows are stored yet."""
        warehouse, held = self._warehouse, table(self._relation)
        if replaces or not warehouse.exists(self._relation):
            return f"(select {self._names} from {rows})"
        columns = warehouse.columns(rows), warehouse.columns(held)
        cells, old = _union_select_lists(self._candidate.columns.names, *columns)
        stays = f"_run <> {literal(self._job.command.run)} and not coalesce({self._replaced(batch) or 'false'}, false)"
        return f"(select {cells} from {rows} union all select {old} from {held} where {stays})"

    def _store(self, rows: str, batch: str, replaces: bool) -> None:
        """When rows are loaded again, their quarantined rows are replaced too, so a rerun creates no duplicates."""
        warehouse, held = self._warehouse, table(self._relation)
        if replaces or not warehouse.exists(self._relation):
            warehouse.replace_table(self._relation, rows)
            return
        new, old = warehouse.columns(rows), warehouse.columns(held)
        if not new.types.items() <= old.types.items():
            every = [*old.names, *(name for name in new.names if name not in old)]
            before, after = _union_select_lists(every, old, new)
            widened = f"select {before} from {held} union all select {after} from {rows} where false"
            warehouse.replace_table(self._relation, f"({widened})")
            rows = f"(select {_union_select_lists(new.names, new, old)[0]} from {rows})"
        names = quote_all(new.names)
        if replaced := self._replaced(batch):
            warehouse.replace_rows(held, replaced, rows)
            return
        # An append has no key, so a row that comes again is recognised by its values.
        values = ", ".join(column.comparable for column in self._candidate.columns)
        numbered = f"select *, row_number() over (partition by {values} order by _run) as {ROW}"
        both = " union all ".join(
            f"select {names}, {ROW}, {is_new} as {_NEW} from ({numbered} from {side})"
            for side, is_new in ((rows, 1), (held, 0))
        )
        unseen = f"select *, min({_NEW}) over (partition by {values}, {ROW}) as {_UNSEEN} from ({both})"
        warehouse.run(f"insert into {held} ({names}) select {names} from ({unseen}) where {_UNSEEN} = 1")

    def _replaced(self, batch: str) -> str | None:
        job = self._job
        if self._query:
            return self._query.days
        if job.write.microbatch:
            return self._warehouse.raw_sql(job.write.microbatch)
        keys = [key_sql(self._warehouse, self._candidate.columns, key) for key in job.node.unique_key]
        return has_key_in(batch, keys) if keys else None


def _union_select_lists(names: Sequence[str], one: Columns, other: Columns) -> tuple[str, str]:
    """Returns two select lists for a union. A column whose types conflict becomes text, and a missing one NULL."""

    def cell(name: str, own: Columns) -> str:
        if name not in own:
            return f"null as {quote(name)}"
        both = [side[name] for side in (one, other) if name in side]
        kinds = {column.kind for column in both}
        are_alike = len({column.type for column in both}) == 1 or kinds <= NUMBERS or kinds <= MOMENTS
        return quote(name) if are_alike else f"{quote(name)}::varchar as {quote(name)}"

    return ", ".join(cell(name, one) for name in names), ", ".join(cell(name, other) for name in names)
