"""Loads files into a temporary relation of the declared types, and gathers everything that is wrong with them."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from operator import attrgetter, itemgetter

import pyarrow as pa

from layergate.errors import Location, UserError, did_you_mean
from layergate.landing.arrays import joined
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile
from layergate.landing.problems import LINE, PROBLEM, BadFile, Loaded, Problem
from layergate.landing.reading import read_file
from layergate.landing.rows import own_database
from layergate.landing.values import Spelling, advice, conversion
from layergate.project.files import (
    CHANGE_FIELDS,
    CHANGE_TYPE,
    DELETE_FLAGS,
    GRIDS,
    LOGS,
    NO_BAD_ROWS,
    ROWS_PER_FILE,
    SNAPSHOT,
)
from layergate.project.nodes import Node
from layergate.text import count
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.columns import NUMBERS, Column, Kind
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal, quote, quote_all, table

STILL_WRITTEN = "The file is still being written. Land it under a name that ends in .tmp, then rename it."
CHANGE_COLUMNS = [f"_change.{name}" for name in CHANGE_FIELDS]
"""The columns in which a reader gives the fields of `_change`."""
_NUL = r"(^|[^\\])(\\\\)*\\u0000"
RESERVED = ("_file", "_change", "_row")


@dataclass(frozen=True)
class Arrival:
    file: LandedFile
    day: date
    rank: int
    """Its place among the files of its day."""
    version: str


def layout_of(warehouse: Warehouse, source: Node, day_column: str) -> Layout:
    spec, where = source.files, Location(source.path)
    assert spec
    fields = []
    for column in source.columns:
        kind = warehouse.type_name(column.type or "")
        if kind is None:
            raise UserError(
                f"The column `{column.name}` of {source.name} needs a DuckDB type as its `data_type`.", where
            )
        if column.name.lower() in (*RESERVED, day_column.lower()):
            fix = "Declare it under another name, with this one in its `meta.aliases`."
            raise UserError(f"The buffer adds a column `{column.name}` of its own to {source.name}. {fix}", where)
        if column.reading.json_path and spec.format != "jsonl":
            raise UserError(
                f"The column `{column.name}` of {source.name} has a `json_path`, which is for jsonl.", where
            )
        fields.append(Field(column.name, kind, column.reading))
    layout = Layout(spec, fields)
    if not fields:
        raise UserError(f"{source.name} declares no columns. `layergate new` can write them from the files.", where)
    if spec.format in LOGS and not (spec.key and spec.tables):
        raise UserError(f"{source.name} is a change log, so its `files` need `tables` and a `key`.", where)
    for name in (name for name in spec.key if not layout.field(name)):
        raise UserError(
            f"The key `{name}` is no column of {source.name}.{did_you_mean(name, (f.name for f in fields))}", where
        )
    if spec.bad_rows and ((source.ingest and source.ingest.table) or any(map(layout.field, DELETE_FLAGS))):
        raise UserError(f"Remove `bad_rows` from {source.name}. It is not {NO_BAD_ROWS}.", where)
    check_date_formats(warehouse, layout, where)
    return layout


def check_date_formats(warehouse: Warehouse, layout: Layout, where: Location | None = None) -> None:
    for date_format in filter(None, {layout.spec.date_format, *(f.reading.date_format for f in layout.fields)}):
        try:
            warehouse.run(f"select try_strptime('', {literal(date_format)})")
            is_valid = ("%Y" in date_format or "%y" in date_format) and "%z" not in date_format.lower()
        except QueryError:
            is_valid = False
        if not is_valid:
            raise UserError(f"`{date_format}` is no date format. Write it like %d/%m/%Y, without a zone.", where)


def read_differently(source: Node, files: Sequence[tuple[date, LandedFile]]) -> set[date]:
    """The days on which a file has a line that 0.5.0 and earlier loaded wrongly."""
    with own_database() as database:
        layout, days = layout_of(database, source, "_change"), set()
    for day, file in (pair for pair in files if pair[0] not in days):
        try:
            deque(read_file(file, layout), 0)
        except BadFile:
            days.add(day)
        days |= {day} if layout.uses_formatting else set()
    return days


class Loader:
    """The readers only split files into text, outside this DuckDB, and its SQL gives NULL for a value that does not
    fit. So a bad file fails no statement here, which would end the model's transaction.
    """

    def __init__(
        self, warehouse: DuckDB, layout: Layout, day_column: str, timezone: str, *, stores_nul: bool = True
    ) -> None:
        self._warehouse, self._layout, self._spec = warehouse, layout, layout.spec
        self._day_column, self._timezone, self._stores_nul = day_column, timezone, stores_nul
        values = ", ".join(f"null::{f.type} as v{i}" for i, f in enumerate(layout.fields))
        self._read = warehouse.create_temp_table(
            f"select {values}, 0 as _file, 0::bigint as _row, false as has_misfit where false"
        )
        """Holds only what differs from row to row, which is less than half of what a buffer stores."""
        self._loaded, self._lines = Loaded(), Counter[int]()
        self._bad = warehouse.create_temp_table(
            "select 0 as _file, 0::bigint as line, '' as cause, '' as name, '' as value where false"
        )
        """The lines that cannot be read, with any column and value at fault."""

    def load(self, arrivals: Sequence[Arrival], progress: Callable[[str], None]) -> Loaded:
        self._arrivals, rows = arrivals, 0
        for batch in joined(self._batches()):
            self._insert(batch)
            rows += len(batch)
            progress(f"read {count(rows, 'row')}, in file {batch['_file'][-1].as_py() + 1:,} of {len(arrivals):,}")
        self._loaded.table = table(self._warehouse.view_of(f"({self._buffer_rows()})"))
        self._judge_bad_lines()
        self._loaded.problems.sort(key=lambda problem: problem.day)
        return self._loaded

    def _buffer_rows(self) -> str:
        """Selects the declared columns, with the day, the file and the change of each row."""
        held = self._warehouse.columns(self._read).names
        change = [quote(name) if name in held else "null" for name in CHANGE_COLUMNS]
        change[0] = f"coalesce({change[0]}, 'upsert')"
        change[-1] = literal(SNAPSHOT) if self._spec.snapshot else change[-1]
        seq = f"{self._of_file('bigint', 'rank')} * {ROWS_PER_FILE} + _row"
        cells = [f"v{i}" for i in range(len(self._layout.fields))]
        cells += [self._of_file("date", "day"), self._of_file("varchar", "file.name")]
        cells.append(f"row({seq}, {', '.join(change)})::{CHANGE_TYPE}")
        names = [*(f.name for f in self._layout.fields), self._day_column, "_file", "_change"]
        return f"select * from (select {', '.join(cells)} from {self._read}) as landed({quote_all(names)})"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        layout = self._layout
        for number, arrival in enumerate(self._arrivals):
            fault = None
            try:
                for part in read_file(arrival.file, layout):
                    self._lines[number] += len(part)
                    yield part.append_column("_file", pa.repeat(pa.scalar(number, pa.int32()), len(part)))
            except BadFile as error:
                fault = error
            if arrival.file.has_changed(arrival.version):
                fault = BadFile(STILL_WRITTEN)
            if fault:
                self._loaded.problems.append(Problem(arrival.day, self._where(arrival, fault.line), str(fault)))
            self._loaded.notes += [f"{arrival.file.name} {note}" for note in layout.notes]
            for name in sorted(layout.undeclared):
                self._loaded.undeclared.setdefault(name, arrival.file.name)

    def _insert(self, batch: pa.Table) -> None:
        warehouse = self._warehouse
        change = [name for name in batch.column_names if name in CHANGE_COLUMNS]
        for name in change:
            warehouse.run(f"alter table {self._read} add column if not exists {quote(name)} varchar")
        with warehouse.scratch():
            typed = self._typed(batch)
            misfits = dict(self._misfits(batch))
            warehouse.run(
                f"insert into {self._read} by name select columns('^v[0-9]+$'), _file, {quote_all(['_row', *change])}, "
                f"coalesce({' or '.join(misfits)}, false) as has_misfit from {typed}"
            )
            if warehouse.rows(f"select 1 from {self._read} where has_misfit limit 1"):
                which = " ".join(f"when {test} then {misfit}" for test, misfit in misfits.items())
                line = quote(LINE) if LINE in batch.column_names else "_row + 1"
                found = f"select _file, {line} as line, case {which} end as m from {typed} where m is not null"
                warehouse.run(f"insert into {self._bad} select _file, line, m[1], m[2], m[3] from ({found})")
                warehouse.run(f"delete from {self._read} where has_misfit")

    def _misfits(self, batch: pa.Table) -> Iterator[tuple[str, str]]:
        """Each way in which a line can fail: the condition, and a row of the cause, the column and the value."""
        if self._spec.bad_rows and PROBLEM in batch.column_names:
            yield f"{quote(PROBLEM)} is not null", f"({quote(PROBLEM)}, null::varchar, null::varchar)"
        for i, column in enumerate(field.column for field in self._layout.fields):
            cause = f"does not fit {column.type} exactly."
            yield f"t{i} is not null and v{i} is null", f"({literal(cause)}, {literal(column.name)}, t{i}::varchar)"
            is_json = column.type == "JSON" or column.is_nested
            if not self._stores_nul and (is_json or column.kind is Kind.TEXT):
                in_json = f"regexp_matches(to_json(v{i})::varchar, '{_NUL}')"
                has_nul = in_json if is_json else f"contains(v{i}::varchar, chr(0))"
                cause = f"`{column.name}` holds the character NUL, which this warehouse cannot store. Remove it."
                yield has_nul, f"({literal(cause)}, null::varchar, null::varchar)"

    def _typed(self, batch: pa.Table) -> str:
        """A query that has the batch's own columns, and for each declared one its `t<i>` and `v<i>`."""
        places = {f.name: f"c{i}" for i, f in enumerate(self._layout.fields)}
        query = self._warehouse.register(**{places.get(name, name): batch[name] for name in batch.column_names})
        found = self._warehouse.columns(query)
        steps = (self._conversion(i, f, found.get(f"c{i}")) for i, f in enumerate(self._layout.fields))
        for step in zip(*steps, strict=True):
            query = f"(select *, {', '.join(step)} from {query})"
        return query

    def _conversion(self, i: int, declared: Field, found: Column | None) -> tuple[str, str, str]:
        column, spec, own = declared.column, self._spec, declared.reading
        if found is None or (found.type == column.type and spec.format == "parquet"):
            return f"{found.name if found else 'null'}::{column.type} as q{i}", f"null as t{i}", f"q{i} as v{i}"
        spelling = Spelling(timezone=self._timezone)
        if found.type == "VARCHAR":
            spelling = Spelling(
                spec.decimal_mark,
                spec.thousands_mark,
                own.date_format or spec.date_format,
                self._timezone,
                self._layout.nulls(declared),
                own.zero_padded or spec.format == "canal",  # as MySQL's ZEROFILL writes them
            )
        return conversion(f"{found.name}::varchar", column, spelling, i)

    def _judge_bad_lines(self) -> None:
        """A file's bad lines are set aside if `bad_rows` allows that many. Otherwise each kind is a problem."""
        kinds = f"select _file, min(line), cause, name, arg_min(value, line), count(*) from {self._bad} group by all"
        for number, found in groupby(self._warehouse.rows(f"{kinds} order by all"), itemgetter(0)):
            arrival, lines = self._arrivals[number], self._lines[number]
            problems = [self._problem(arrival, *kind) for _, *kind in found]
            if self._spec.allows(bad := sum(problem.rows for problem in problems), lines):
                self._loaded.bad_row_problems += problems
                continue
            if self._spec.bad_rows:
                text = f"{bad:,} of {count(lines, 'line')} cannot be read. `bad_rows` allows {self._spec.bad_rows}."
                self._loaded.problems.append(Problem(arrival.day, self._where(arrival, None), text, rows=0))
            self._loaded.problems += problems
        if self._spec.bad_rows:
            self._loaded.bad_rows = self._warehouse.create_temp_table(
                f"select {self._of_file('date', 'day')} as _day, {self._of_file('varchar', 'file.name')} as _file, "
                f"line as _line, coalesce('`' || name || '` ', '') || cause as _cause from {self._bad}"
            )

    def _of_file(self, kind: str, attribute: str) -> str:
        """SQL for something that each row's file has."""
        cells = [literal(attrgetter(attribute)(arrival)) for arrival in self._arrivals] or ["null"]
        chosen = cells[0] if len(set(cells)) == 1 else f"[{', '.join(cells)}][_file + 1]"
        return f"({chosen})::{kind}"

    def _problem(
        self, arrival: Arrival, line: int, text: str, name: str | None, value: str | None, rows: int
    ) -> Problem:
        if name and value is not None and (declared := self._layout.field(name)):
            column, mark = declared.column, self._spec.decimal_mark
            if mark == "," and column.kind in NUMBERS:
                value = value.translate(str.maketrans(",.", ".,"))  # back to the file's spelling
            text += f" {advice(column, value, mark)}"
            if self._spec.format in GRIDS and not any(map(str.isdigit, value)):
                text += " If the line is no row of the table, leave it out with `skip_rows`, `range` or `skip_footer`."
        where = self._where(arrival, None if self._spec.format == "parquet" else line)
        return Problem(arrival.day, where, text, name, value, rows)

    def _where(self, arrival: Arrival, line: int | None) -> Location:
        return Location(f"{self._spec.folder.rstrip('/')}/{arrival.file.name}", line)
