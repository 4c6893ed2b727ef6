"""Lands a PostgreSQL or MySQL table as Parquet, from one snapshot, a batch of rows at a time."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from layergate.engine.columns import schema_changes
from layergate.engine.servers import connected
from layergate.errors import UserError, did_you_mean
from layergate.ingest.cursor import Cursor
from layergate.ingest.dock import Dock
from layergate.ingest.haul import Haul
from layergate.ingest.types import Reading, reading
from layergate.landing.fields import Layout
from layergate.project.files import FULL_LOAD, Ingest
from layergate.text import digest

ROWS_AT_ONCE = 10_000
_SESSION = {
    "postgresql": "set transaction read only; set local timezone = 'UTC'; set local extra_float_digits = 3",
    "mysql": "set time_zone = '+00:00', net_write_timeout = 600",
}


def pull_table(
    url: sa.URL, spec: Ingest, layout: Layout, dock: Dock, tell: Callable[[Sequence[str]], None], *, full: bool
) -> Haul:
    """Reads the columns that `layout` declares, or all if it declares none. `tell` gets the changes to the DDL."""
    with connected(url, isolation_level="REPEATABLE READ") as connection:
        connection.exec_driver_sql(_SESSION[url.drivername])
        table = _reflected(connection, str(spec.table))
        types = {c.name: _type_name(connection, c) for c in table.columns}
        if changes := schema_changes(dock.position.get("columns", types), types):
            tell(changes)  # before they are recorded, so that a kill repeats the news and loses none
        columns = [column for column in table.columns if not layout.fields or layout.field(column.name)]
        if not columns:
            raise UserError(f"{spec.table} has none of the columns that the source declares.")
        is_full, shape = (
            full or not spec.cursor,
            digest(spec.table, spec.cursor, [(c.name, types[c.name]) for c in columns]),
        )
        goes_on = not is_full and dock.position.get("shape") == shape
        cursor = None
        if spec.cursor:
            cursor = Cursor(
                connection, _column(table, spec.cursor), spec.lookback, dock.position["floor"] if goes_on else None
            )
        readings = [reading(connection, column, cursor.wanted if cursor else sa.true()) for column in columns]
        last = dock.position.get("full")
        # A second full load of one day takes the place of the first.
        name = last if is_full and last and last.startswith(str(dock.day)) else dock.next_name("parquet")
        marks = {"file": name} | ({FULL_LOAD: "true"} if is_full else {})  # the name keeps equal files apart
        draft, schema = dock.draft(), pa.schema([(one.name, one.arrow) for one in readings], marks)
        with pq.ParquetWriter(draft, schema, compression="zstd") as file:
            rows = _copy(connection, readings, cursor, dock, file, skips_landed=goes_on)
    is_news = rows > 0 or not goes_on
    if not is_news:
        draft.unlink()
    floor = None if not cursor or cursor.floor is None else str(cursor.floor)
    full_file = name if is_full else None if is_news else last
    dock.land({draft: name} if is_news else {}, columns=types, shape=shape, floor=floor, full=full_file)
    return Haul(rows, [name] if is_news else [], key=[column.name for column in table.primary_key])


def _copy(
    connection: sa.Connection,
    readings: Sequence[Reading],
    cursor: Cursor | None,
    dock: Dock,
    file: pq.ParquetWriter,
    *,
    skips_landed: bool,
) -> int:
    def is_new(row: Sequence[Any]) -> bool:
        if not (skips_landed or row[-1]):
            return True
        digest = hashlib.blake2b(repr(tuple(row[:-1])).encode(), digest_size=16).digest()
        if row[-1]:
            dock.remember(digest)
        return not (skips_landed and dock.is_landed(digest))

    values = [one.value.label(f"c{i}") for i, one in enumerate(readings)]
    query = sa.select(*values, (cursor.comes_again if cursor else sa.false()).label("again"))
    written = 0
    for batch in connection.execute(
        query.where(cursor.wanted) if cursor else query, execution_options={"yield_per": ROWS_AT_ONCE}
    ).partitions():
        if rows := list(filter(is_new, batch)):
            arrays = [_array(one, cells) for one, cells in zip(readings, zip(*rows, strict=True), strict=False)]
            file.write_table(pa.Table.from_arrays(arrays, schema=file.schema))
            written += len(rows)
    return written


def _array(column: Reading, cells: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(cells, column.arrow)
    except (pa.ArrowException, TypeError):
        raise UserError(
            f"`{column.name}` holds a value that is no {column.arrow}, such as a zero date or NaN. "
            "Correct it, or ingest a view that makes it NULL."
        ) from None


def _reflected(connection: sa.Connection, name: str) -> sa.Table:
    schema, _, table = name.rpartition(".")
    try:
        with warnings.catch_warnings(action="ignore"):  # of types that SQLAlchemy does not know, which become text
            return sa.Table(table, sa.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False)
    except sa.exc.NoSuchTableError:
        found = sa.inspect(connection)
        names = [*found.get_table_names(schema or None), *found.get_view_names(schema or None)]
        raise UserError(f"There is no table `{name}`.{did_you_mean(table, names)}") from None


def _column(table: sa.Table, name: str) -> sa.Column[Any]:
    for column in sorted(table.columns, key=lambda column: column.name != name):
        if column.name.lower() == name.lower():
            return column
    raise UserError(f"{table.name} has no column `{name}` to be the cursor.{did_you_mean(name, table.columns.keys())}")


def _type_name(connection: sa.Connection, column: sa.Column[Any]) -> str:
    return "another type" if isinstance(column.type, sa.types.NullType) else column.type.compile(connection.dialect)
