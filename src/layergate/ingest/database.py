"""Lands a PostgreSQL or MySQL table as Parquet, from one snapshot, a batch of rows at a time."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, compress, groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from layergate.errors import UserError, did_you_mean
from layergate.ingest.cursor import Cursor
from layergate.ingest.deletes import KeyComparison, refuse_unknown_keys, restore_keys
from layergate.ingest.drafts import changes, full_load
from layergate.ingest.request import FetchRequest, FetchResult
from layergate.ingest.snapshot import snapshot_of
from layergate.ingest.types import ColumnReader, column_reader
from layergate.ingest.writer import LandingWriter
from layergate.landing.fields import Field, Layout
from layergate.text import digest
from layergate.warehouse.columns import schema_changes

ROWS_AT_ONCE = 10_000
Column = sa.Column[Any]


def fetch_table(url: sa.URL, request: FetchRequest, writer: LandingWriter) -> FetchResult:
    spec, position, result = request.spec, writer.position, FetchResult()
    with snapshot_of(url, str(spec.table)) as (connection, table):
        result.key = [column.name for column in table.primary_key]
        types = {c.name: _type_name(connection, c) for c in table.columns}
        if changed := schema_changes(position.get("columns", types), types):
            request.on_schema_change(changed)  # before they are recorded, so that a kill repeats the news
        columns = _declared_columns(table, request.layout)
        key = _key_columns(table, columns, request.layout) if spec.cursor else []
        key_names = [column.name for column in key]

        # A full load replaces all the earlier rows, unless the source's purged rows are to stay.
        is_full = request.full or not spec.cursor or (writer.is_blank and bool(spec.deletes))
        if writer.is_blank and request.was_loaded and key and not is_full:
            refuse_unknown_keys(request)
        has_every_key = (
            (is_full and spec.deletes is not False) or not key or restore_keys(writer, request.layout, key_names)
        )
        if not has_every_key:
            refuse_unknown_keys(request)
            if spec.deletes:
                is_full = has_every_key = True
                result.notes.append("Loaded in full this once, to learn the keys of the files that are archived.")
        replaces_all = is_full and spec.deletes is not False
        if replaces_all:
            writer.keys.clear()

        shape = digest(spec.table, spec.cursor, [(c.name, types[c.name]) for c in columns])
        is_incremental, cursor, comparison = not is_full and position.get("shape") == shape, None, None
        if spec.cursor:
            floor = position["floor"] if is_incremental else None
            cursor = Cursor(connection, _cursor_column(table, spec.cursor), spec.lookback, floor)
        wanted = cursor.wanted if cursor else sa.true()
        key_readers = {column.name: column_reader(connection, column, sa.true()) for column in key}
        if key:
            comparison = KeyComparison(connection, list(key_readers.values()), writer.keys, wanted)
            result.deletes = comparison.count_deletes(request)
            if has_every_key or position.get("key") == key_names:  # or else an archived row would pass for a new one
                wanted |= comparison.behind_cursor()
        readers = [key_readers.get(column.name) or column_reader(connection, column, wanted) for column in columns]

        schema, days, full = pa.schema([(one.name, one.arrow) for one in readers]), writer.days, position.get("full")
        rows = _new_rows(connection, readers, wanted, cursor, comparison, writer, skips_landed=is_incremental)
        rows = _counted(rows, result)
        if replaces_all:  # it shows the table as its newest change left it
            newest = cursor and connection.scalar(sa.select(cursor.day(days, sa.func.max(cursor.column))))
            day = date.fromordinal(newest) if newest else days.undated
            drafts, full = full_load(writer, day, schema, (batch for _, batch in rows))
        else:
            deletes = comparison.deletes(schema) if comparison and result.deletes else ()
            batches = chain(((days.undated, batch) for batch in deletes), rows)
            first = next(batches, None if is_incremental else (days.undated, schema.empty_table()))
            drafts = changes(
                writer, schema, chain([first] if first else [], batches), result.deletes, appends=request.appends
            )
            full = None if drafts else full

    result.files = list(drafts.values())
    if comparison:
        writer.keys.record(deletes=spec.deletes is not False)
    writer.land(
        drafts,
        columns=types,
        shape=shape,
        floor=None if not cursor or cursor.next_start is None else str(cursor.next_start),
        full=full,
        key=key_names,
        has_every_key=has_every_key,
    )
    return result


def _new_rows(
    connection: sa.Connection,
    readers: Sequence[ColumnReader],
    wanted: sa.ColumnElement[bool],
    cursor: Cursor | None,
    comparison: KeyComparison | None,
    writer: LandingWriter,
    *,
    skips_landed: bool,
) -> Iterator[tuple[date, pa.Table]]:
    """Yields the wanted rows with their days, except those that are landed already."""

    def is_new(row: Sequence[Any]) -> bool:
        if not (skips_landed or row[-1]):
            return True
        digest = hashlib.blake2b(repr(tuple(row[:-3])).encode(), digest_size=16).digest()
        if row[-1]:
            writer.remember(digest)
        return not (skips_landed and writer.is_landed(digest))

    values = [one.value.label(f"c{i}") for i, one in enumerate(readers)]
    reached, again = (cursor.wanted, cursor.read_again_next_time) if cursor else (sa.true(), sa.false())
    day = cursor.day(writer.days) if cursor else sa.literal(writer.days.undated.toordinal())
    query = sa.select(*values, day.label("day"), reached.label("reached"), again.label("again")).where(wanted)
    with connection.execute(query, execution_options={"yield_per": ROWS_AT_ONCE}) as found:
        for batch in found.partitions():
            rows = [row for row in batch if row[-2] and is_new(row)]
            if comparison and (behind := [row for row in batch if not row[-2]]):
                rows += compress(behind, comparison.are_unlanded(_arrays(readers, behind)))
            for ordinal, of_day in groupby(sorted(rows, key=itemgetter(-3)), itemgetter(-3)):
                yield date.fromordinal(ordinal), pa.table(_arrays(readers, list(of_day)))


def _counted(rows: Iterator[tuple[date, pa.Table]], result: FetchResult) -> Iterator[tuple[date, pa.Table]]:
    for day, batch in rows:
        result.rows += len(batch)
        yield day, batch


def _arrays(readers: Sequence[ColumnReader], rows: Sequence[Sequence[Any]]) -> dict[str, pa.Array]:
    return {one.name: one.array(cells) for one, cells in zip(readers, zip(*rows, strict=True), strict=False)}


def _declared_columns(table: sa.Table, layout: Layout) -> list[Column]:
    columns = [column for column in table.columns if not layout.fields or layout.field(column.name)]
    if not columns:
        raise UserError(f"{table.fullname} has none of the columns that the source declares.")
    return columns


def _key_columns(table: sa.Table, columns: Sequence[Column], layout: Layout) -> list[Column]:
    """The columns of the source's declared `key`, or else of the table's primary key."""
    if not layout.spec.key:
        return list(table.primary_key)
    layout = Layout(layout.spec, layout.fields or [Field(column.name) for column in columns])
    by_field = {field.name: column for column in columns if (field := layout.field(column.name))}
    key = {}
    for name in layout.spec.key:
        if not (field := layout.field(name)) or field.name not in by_field:
            raise UserError(f"{table.fullname} has no column `{name}` to be the key.{did_you_mean(name, by_field)}")
        key[field.name] = by_field[field.name]
    return list(key.values())


def _cursor_column(table: sa.Table, name: str) -> Column:
    for column in sorted(table.columns, key=lambda column: column.name != name):
        if column.name.lower() == name.lower():
            return column
    raise UserError(f"{table.name} has no column `{name}` to be the cursor.{did_you_mean(name, table.columns.keys())}")


def _type_name(connection: sa.Connection, column: Column) -> str:
    return "another type" if isinstance(column.type, sa.types.NullType) else column.type.compile(connection.dialect)
