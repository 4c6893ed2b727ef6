"""Loads files into a temporary table of the declared types, and gathers everything that is wrong with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import pyarrow as pa

from layergate.engine.columns import NUMBERS, Column
from layergate.engine.sql import literal, quote
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import Location, UserError, did_you_mean
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile, Problem
from layergate.landing.reading import line_in, read_file
from layergate.landing.values import Spelling, advice, exact, tidied
from layergate.project.files import CHANGE_FIELDS, CHANGE_TYPE, LOGS, ROWS_PER_FILE, SNAPSHOT
from layergate.project.nodes import Node

ROWS_AT_ONCE = 500_000
"""Small files are converted together, as planning the query costs more than running it on one."""
LINES_FOUND = 20
"""Finding a CSV row's line reads the file again, so it is done only for the problems that may be shown."""
STILL_WRITTEN = "The file is still being written. Land it under a name that ends in .tmp, then rename it."
RESERVED = ("_file", "_change", "_row")


@dataclass(frozen=True)
class Arrival:
    file: LandedFile
    day: date
    rank: int
    """Its place among the files of its day."""
    version: str


@dataclass
class Loaded:
    table: str
    problems: list[Problem] = field(default_factory=list)
    undeclared: dict[str, str] = field(default_factory=dict)
    """Columns that were not loaded, each with the first file that holds it."""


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
    for date_format in {spec.date_format, *(f.reading.date_format for f in fields)} - {None}:
        check_date_format(warehouse, str(date_format), where)
    return layout


def check_date_format(warehouse: Warehouse, date_format: str, where: Location | None = None) -> None:
    try:
        warehouse.run(f"select try_strptime('', {literal(date_format)})")
        is_valid = ("%Y" in date_format or "%y" in date_format) and "%z" not in date_format.lower()
    except QueryError:
        is_valid = False
    if not is_valid:
        raise UserError(f"`{date_format}` is no date format. Write it like %d/%m/%Y, without a zone.", where)


class Loader:
    def __init__(self, warehouse: Warehouse, layout: Layout, day_column: str, timezone: str) -> None:
        self._warehouse = warehouse
        self._layout = layout
        self._timezone = timezone
        columns = [f"null::{f.type} as {quote(f.name)}" for f in layout.fields]
        columns += [f"null::date as {quote(day_column)}", "null::varchar as _file", f"null::{CHANGE_TYPE} as _change"]
        self._loaded = Loaded(warehouse.keep(f"select {', '.join(columns)} where false"))
        self._waiting: list[pa.Table] = []
        self._misfits: dict[tuple[int, str], Problem] = {}

    def load(self, arrivals: Sequence[Arrival], progress: Callable[[int], None]) -> Loaded:
        self._arrivals = arrivals
        for number, arrival in enumerate(arrivals):
            fault = None
            try:
                self._read(number, arrival)
            except BadFile as error:
                fault = error
            if not arrival.file.path.exists() or arrival.file.version() != arrival.version:
                fault = BadFile(STILL_WRITTEN)
            if fault:
                self._loaded.problems.append(Problem(arrival.day, self._where(arrival, fault.line), str(fault)))
            for name in sorted(self._layout.undeclared):
                self._loaded.undeclared.setdefault(name, arrival.file.name)
            progress(number + 1)
        self._convert()
        self._loaded.problems += self._misfits.values()
        self._loaded.problems.sort(key=lambda problem: problem.day)
        return self._loaded

    def _read(self, number: int, arrival: Arrival) -> None:
        for table in read_file(arrival.file, self._layout):
            table = table.append_column("_file", pa.repeat(pa.scalar(number, pa.int32()), len(table)))
            if self._waiting and (
                self._waiting[0].schema != table.schema or sum(map(len, self._waiting)) > ROWS_AT_ONCE
            ):
                self._convert()
            self._waiting.append(table)

    def _convert(self) -> None:
        if not self._waiting:
            return
        warehouse, arrivals, fields = self._warehouse, self._arrivals, self._layout.fields
        arrived, self._waiting = pa.concat_tables(self._waiting), []
        with warehouse.scratch():
            raw = warehouse.hold(**dict(zip(arrived.column_names, arrived.columns, strict=True)))
            found = warehouse.columns(raw)
            texts, values = zip(*(self._conversion(i, f, found.get(f.name)) for i, f in enumerate(fields)), strict=True)
            change = [f'"_change.{name}"' if f"_change.{name}" in found else "null" for name in CHANGE_FIELDS]
            change[0] = f"coalesce({change[0]}, 'upsert')"
            change[-1] = literal(SNAPSHOT) if self._layout.spec.snapshot else change[-1]
            kept = f"_file, _row, row(_row, {', '.join(change)})::{CHANGE_TYPE} as _change"
            misfits = [
                f"case when t{i} is not null and v{i} is null then t{i}::varchar end" for i in range(len(fields))
            ]
            first = " ".join(f"when {misfit} is not null then {i}" for i, misfit in enumerate(misfits))
            typed = warehouse.keep(
                f"select columns('^(v[0-9]+|_.*)$'), case {first} end as misfit, "
                f"coalesce({', '.join(misfits)}) as spelled "
                f"from (select *, {', '.join(values)} from (select {', '.join(texts)}, {kept} from {raw}))"
            )
            tally = "select _file, misfit, min(_row), arg_min(spelled, _row), count(*)"
            for row in warehouse.rows(f"{tally} from {typed} where misfit is not null group by all order by all"):
                self._note_misfit(*row)
            files = warehouse.hold(
                _file=range(len(arrivals)),
                name=[arrival.file.name for arrival in arrivals],
                day=[arrival.day for arrival in arrivals],
                rank=[arrival.rank for arrival in arrivals],
            )
            in_order = f"struct_update(_change, seq := rank * {ROWS_PER_FILE} + _row)"
            warehouse.run(
                f"insert into {self._loaded.table} select columns('^v[0-9]+$'), day, name, {in_order} "
                f"from {typed} join {files} using (_file) order by _file, _row"
            )

    def _conversion(self, i: int, declared: Field, found: Column | None) -> tuple[str, str]:
        """SQL for a column's tidied text as `t<i>`, and for its value, read from that, as `v<i>`."""
        column, spec = Column(declared.name, declared.type), self._layout.spec
        if found is None or (found.type == column.type and spec.format == "parquet"):
            return f"{quote(column.name) if found else 'null'} as t{i}", f"t{i}::{column.type} as v{i}"
        spelling, nulls = Spelling(timezone=self._timezone), []
        if found.type == "VARCHAR":
            date_format = declared.reading.date_format or spec.date_format
            spelling = Spelling(spec.decimal_mark, spec.thousands_mark, date_format, self._timezone)
            nulls = spec.nulls if declared.reading.nulls is None else declared.reading.nulls
        text = tidied(f"{quote(column.name)}::varchar", column, spelling, nulls)
        return f"{text} as t{i}", f"{exact(f't{i}', column, spelling)} as v{i}"

    def _note_misfit(self, number: int, position: int, row: int, value: str, rows: int) -> None:
        arrival, declared = self._arrivals[number], self._layout.fields[position]
        column = Column(declared.name, declared.type)
        if earlier := self._misfits.get((number, column.name)):
            self._misfits[number, column.name] = replace(earlier, rows=earlier.rows + rows)
            return
        if self._layout.spec.decimal_mark == "," and column.kind in NUMBERS:
            value = value.translate(str.maketrans(",.", ".,"))  # back to the file's spelling
        line = line_in(arrival.file, self._layout, row) if len(self._misfits) < LINES_FOUND else None
        text = f"does not fit {column.type} exactly. {advice(column, value, self._layout.spec.decimal_mark)}"
        self._misfits[number, column.name] = Problem(
            arrival.day, self._where(arrival, line), text, column.name, value, rows
        )

    def _where(self, arrival: Arrival, line: int | None) -> Location:
        return Location(f"{self._layout.spec.folder.rstrip('/')}/{arrival.file.name}", line)
