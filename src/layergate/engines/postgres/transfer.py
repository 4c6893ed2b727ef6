"""Moves rows between PostgreSQL and the embedded database with COPY, through a file, so that memory stays bounded."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from layergate.engines.postgres.connection import Connection
from layergate.engines.postgres.types import ANY_DECIMAL, for_download, for_upload, from_download, stored_type
from layergate.errors import UserError
from layergate.warehouse.base import ForRules, Warehouse
from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.sql import literal, quote

LONGEST_NAME = 63
MOST_DIGITS = 38
_LONGEST_ROW = 2**24


def upload(server: Connection, name: str, embedded: ForRules, source: str) -> None:
    """Copies the rows to a new temporary table, `name`."""
    columns = list(embedded.columns(source))
    for column in (column for column in columns if len(column.name.encode()) > LONGEST_NAME):
        raise UserError(
            f"PostgreSQL would cut the name `{column.name}` to {LONGEST_NAME} bytes. "
            "Declare the column under a shorter one, with this one in its `meta.aliases`."
        )
    definitions = ", ".join(f"{quote(column.name)} {stored_type(column)}" for column in columns)
    server.execute(f"create temp table {name} ({definitions}) on commit drop")
    texts = ", ".join(for_upload(column, quote(column.name)) for column in columns)
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        options = r"format csv, header false, force_quote *, new_line '\n'"
        embedded.run(f"copy (select {texts} from {source}) to {literal(str(path))} ({options})")
        with path.open("rb") as file:
            server.copy(f"copy {name} from stdin (format csv, encoding 'utf8')", file)
    server.execute(f"analyze {name}")


def download(
    warehouse: Warehouse, server: Connection, native: Callable[[str], str], embedded: ForRules, source: str
) -> str:
    """`native` translates one of our statements for the server."""
    columns = [_with_precision(warehouse, source, column) for column in warehouse.columns(source)]
    texts = warehouse.raw_sql(", ".join(map(for_download, columns)))
    query = native(f"select 0, {texts} from {source}")  # the 0, since a row of one NULL is an empty line
    typed = ", ".join(f"{from_download(column, f'c{i}')} as {quote(column.name)}" for i, column in enumerate(columns))
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        with path.open("wb") as file:
            server.copy(f"copy ({query}) to stdout (format csv, encoding 'utf8')", file)
        names = ", ".join(f"c{i}: 'varchar'" for i in range(len(columns)))
        options = f"""columns = {{zero: 'varchar', {names}}}, auto_detect = false, header = false, new_line = '\\n',
            quote = '"', escape = '"', allow_quoted_nulls = false, max_line_size = {_LONGEST_ROW}, parallel = false"""
        return embedded.create_temp_table(f"select {typed} from read_csv({literal(str(path))}, {options})")


def _with_precision(warehouse: Warehouse, source: str, column: Column) -> Column:
    """A `numeric` can have any number of digits and be NaN. It gets the decimal type that holds all of its values."""
    name = quote(column.name)
    if column.type == f"{ANY_DECIMAL}[]":
        members = f"(select {warehouse.raw_sql(f'unnest({name})')} as {name} from {source})"
        return replace(column, type=_with_precision(warehouse, members, replace(column, type=ANY_DECIMAL)).type + "[]")
    if column.kind is not Kind.DECIMAL:
        return column
    measures = f"max(min_scale({name})), max(scale({name})), max(length(trunc(abs({name}))::text))"
    finite = f"bool_and(abs({name}) < 'Infinity')"
    [(needed, shown, whole, is_finite)] = warehouse.rows(
        f"select {warehouse.raw_sql(f'{measures}, {finite}')} from {source}"
    )
    if is_finite is False:
        return replace(column, type="DOUBLE")
    if column.type != ANY_DECIMAL and int(column.type.removeprefix("DECIMAL(").partition(",")[0]) <= MOST_DIGITS:
        return column
    if (room := MOST_DIGITS - (whole or 0)) < (needed or 0):
        raise UserError(f"`{column.name}` has values of over {MOST_DIGITS} digits. Round it, or cast it to text.")
    return replace(column, type=f"DECIMAL({MOST_DIGITS},{min(shown or 0, room)})")
