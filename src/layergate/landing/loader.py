"""Loads files into a temporary relation of the declared types, and gathers everything that is wrong with them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import pyarrow as pa

from layergate.errors import Location, UserError, did_you_mean
from layergate.landing.change_log import CHANGE_COLUMNS
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile, Problem
from layergate.landing.reading import in_batches, line_in, read_file
from layergate.landing.values import Spelling, advice, conversion
from layergate.project.files import CHANGE_TYPE, GRIDS, LOGS, ROWS_PER_FILE, SNAPSHOT
from layergate.project.nodes import Node
from layergate.text import count
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.columns import NUMBERS, Column
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal, quote, quote_all, table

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
    table: str = ""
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
    """The readers only split files into text, outside this DuckDB, and its SQL gives NULL for a value that does not
    fit. So a bad file fails no statement here, which would end the model's transaction.
    """

    def __init__(self, warehouse: DuckDB, layout: Layout, day_column: str, timezone: str) -> None:
        self._warehouse = warehouse
        self._layout = layout
        self._timezone = timezone
        self._day_column = day_column
        values = ", ".join(f"null::{f.type} as v{i}" for i, f in enumerate(layout.fields))
        self._read = warehouse.create_temp_table(
            f"select {values}, 0 as _file, 0::bigint as _row, false as has_misfit where false"
        )
        """Holds only what differs from row to row, which is less than half of what a buffer stores."""
        self._loaded = Loaded()
        self._misfits: dict[tuple[int, str], Problem] = {}

    def load(self, arrivals: Sequence[Arrival], progress: Callable[[str], None]) -> Loaded:
        self._arrivals, rows = arrivals, 0
        for batch in in_batches(self._tables()):
            self._insert(batch)
            rows += len(batch)
            progress(f"read {count(rows, 'row')}, in file {batch['_file'][-1].as_py() + 1:,} of {len(arrivals):,}")
        self._loaded.table = table(self._warehouse.view_of(f"({self._buffer_rows()})"))
        self._loaded.problems += self._misfits.values()
        self._loaded.problems.sort(key=lambda problem: problem.day)
        return self._loaded

    def _buffer_rows(self) -> str:
        """Selects the declared columns, with the day, the file and the change of each row."""

        def of_file(kind: str, values: Iterable[object]) -> str:
            cells = list(map(literal, values)) or ["null"]
            chosen = cells[0] if len(set(cells)) == 1 else f"[{', '.join(cells)}][_file + 1]"
            return f"({chosen})::{kind}"

        held = self._warehouse.columns(self._read).names
        change = [quote(name) if name in held else "null" for name in CHANGE_COLUMNS]
        change[0] = f"coalesce({change[0]}, 'upsert')"
        change[-1] = literal(SNAPSHOT) if self._layout.spec.snapshot else change[-1]
        seq = f"{of_file('bigint', (a.rank for a in self._arrivals))} * {ROWS_PER_FILE} + _row"
        cells = [f"v{i}" for i in range(len(self._layout.fields))]
        cells += [
            of_file("date", (a.day for a in self._arrivals)),
            of_file("varchar", (a.file.name for a in self._arrivals)),
        ]
        cells.append(f"row({seq}, {', '.join(change)})::{CHANGE_TYPE}")
        names = [*(f.name for f in self._layout.fields), self._day_column, "_file", "_change"]
        return f"select * from (select {', '.join(cells)} from {self._read}) as landed({quote_all(names)})"

    def _tables(self) -> Iterator[pa.Table]:
        for number, arrival in enumerate(self._arrivals):
            fault = None
            try:
                for part in read_file(arrival.file, self._layout):
                    yield part.append_column("_file", pa.repeat(pa.scalar(number, pa.int32()), len(part)))
            except BadFile as error:
                fault = error
            if not arrival.file.path.exists() or arrival.file.version() != arrival.version:
                fault = BadFile(STILL_WRITTEN)
            if fault:
                self._loaded.problems.append(Problem(arrival.day, self._where(arrival, fault.line), str(fault)))
            for name in sorted(self._layout.undeclared):
                self._loaded.undeclared.setdefault(name, arrival.file.name)

    def _insert(self, batch: pa.Table) -> None:
        warehouse, fields = self._warehouse, self._layout.fields
        change = [name for name in batch.column_names if name in CHANGE_COLUMNS]
        for name in change:
            warehouse.run(f"alter table {self._read} add column if not exists {quote(name)} varchar")
        with warehouse.scratch():
            typed = self._typed(batch)
            misfits = [f"t{i} is not null and v{i} is null" for i in range(len(fields))]
            warehouse.run(
                f"insert into {self._read} by name select columns('^v[0-9]+$'), "
                f"{quote_all(['_file', '_row', *change])}, {' or '.join(misfits)} as has_misfit from {typed}"
            )
            if warehouse.rows(f"select 1 from {self._read} where has_misfit limit 1"):
                which = " ".join(f"when {misfit} then ({i}, t{i}::varchar)" for i, misfit in enumerate(misfits))
                for row in warehouse.rows(
                    f"select _file, misfit[1], min(_row), arg_min(misfit[2], _row), count(*) "
                    f"from (select _file, _row, case {which} end as misfit from {typed}) "
                    f"where misfit is not null group by all order by all"
                ):
                    self._note_misfit(*row)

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
        column, spec, own = Column(declared.name, declared.type), self._layout.spec, declared.reading
        if found is None or (found.type == column.type and spec.format == "parquet"):
            return f"{found.name if found else 'null'}::{column.type} as q{i}", f"null as t{i}", f"q{i} as v{i}"
        spelling = Spelling(timezone=self._timezone)
        if found.type == "VARCHAR":
            spelling = Spelling(
                spec.decimal_mark,
                spec.thousands_mark,
                own.date_format or spec.date_format,
                self._timezone,
                spec.nulls if own.nulls is None else own.nulls,
                own.zero_padded or spec.format == "canal",  # as MySQL's ZEROFILL writes them
            )
        return conversion(f"{found.name}::varchar", column, spelling, i)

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
        if self._layout.spec.format in GRIDS and not any(map(str.isdigit, value)):
            text += " If the line is a caption or a footer, set the source's `skip` or `skip_footer`."
        self._misfits[number, column.name] = Problem(
            arrival.day, self._where(arrival, line), text, column.name, value, rows
        )

    def _where(self, arrival: Arrival, line: int | None) -> Location:
        return Location(f"{self._layout.spec.folder.rstrip('/')}/{arrival.file.name}", line)
