"""One connection to Trino."""

import json
import random
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import duckdb
from sqlglot import exp
from trino import exceptions

from layergate.engines.generic.autocommit import VIEW, Autocommit, Home
from layergate.engines.trino.dialect import TRINO, our_type, with_text_leaves
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.text import digest, without_secrets
from layergate.warehouse.base import ENCODING, ROW, QueryError
from layergate.warehouse.columns import FLOATS, Column, Columns
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.scratch_names import ScratchNames
from layergate.warehouse.sql import all_of, literal, quote, quote_all, table
from layergate.warehouse.transpiler import parsed

CHARACTERS_PER_STATEMENT = 400_000
"""The most characters of data to put in one statement. Trino accepts statements of up to a million."""
COMMIT_ATTEMPTS = 8
LONGEST_ARRAY = 254
_NOT_FOUND = ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "CATALOG_NOT_FOUND")
_ONE_WRITER = threading.Lock()  # Iceberg fails one of two commits that may concern the same rows
_GONE = quote("layergate gone")


class Missing(QueryError):
    pass


def query_error(error: BaseException) -> QueryError | None:
    if not isinstance(error, exceptions.TrinoQueryError):
        return None
    kind = Missing if error.error_name in _NOT_FOUND else QueryError
    name = str(error.error_name).title().replace("_", "").removesuffix("Error")
    return kind(f"{name} Error: {re.sub(r'^line [0-9:]+ ', '', error.message)}")


@contextmanager
def _as_query_errors() -> Iterator[None]:
    try:
        yield
    except exceptions.TrinoQueryError as error:
        raise query_error(error) or error from error
    except (exceptions.Error, exceptions.HttpError) as error:
        raise UserError(f"Cannot reach Trino: {without_secrets(str(error))}") from None


class Trino(Autocommit):
    name = "Trino"
    dialect = TRINO
    folds_names = True
    knows_python_regexes = True

    def __init__(
        self, connection: Any, names: ScratchNames | None = None, schemas: set[Relation] | None = None
    ) -> None:
        """`schemas` are those that the command knows to exist."""
        schema = f"{connection.schema}__layergate".lower()
        super().__init__(
            Home(connection.catalog, schema, names or ScratchNames(), set() if schemas is None else schemas)
        )
        self._connection = connection

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return [row for batch in self.batches(sql) for row in batch]

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        with _as_query_errors():
            cursor = self._connection.cursor().execute(self.transpile(sql))
            while rows := cursor.fetchmany(10_000):
                yield list(map(tuple, rows))

    def run(self, sql: str) -> None:
        self.forget_columns()
        super().run(sql)

    def _describe(self, source: str) -> Columns:
        with _as_query_errors():
            cursor = self._connection.cursor().execute(self.transpile(f"select * from {source} where false"))
            cursor.fetchall()
        return Columns(Column(name, our_type(kind)) for name, kind, *_ in cursor.description)

    def exists(self, relation: Relation) -> bool:
        with suppress(Missing):
            return bool(self.columns(table(relation)))
        return False

    def connector(self, catalog: str) -> str | None:
        listing = f"select connector_name from system.metadata.catalogs where catalog_name = {literal(catalog.lower())}"
        return next((name for (name,) in self.rows(listing)), None)

    def type_name(self, spelling: str) -> str | None:
        with duckdb.connect() as connection:
            return DuckDB(connection).type_name(spelling) or our_type(spelling)

    def settings(self) -> Sequence[Any]:
        return self.rows(f"select {self.raw_sql('current_timezone()')}")[0]

    def can_be_replaced(self, relation: Relation) -> bool:
        """`create or replace` keeps the table, with its history and grants."""
        return True

    def text(self, column: Column, of: str = "") -> str:
        name = f"{of and f'{of}.'}{quote(column.name)}"
        if column.is_nested:
            plain = self.transpile(f"{name}::{with_text_leaves(column.type)}")
            return self.raw_sql(f"json_format(cast({plain} as json))")
        if column.kind in FLOATS:  # a cast would write 1.5 as 1.5E0
            return self.raw_sql(f"if({name} is not null, format('%s', {name}))")
        special = {"BLOB": "to_hex", "JSON": "json_format"}.get(column.type)
        return self.raw_sql(f"{special}({name})") if special else f"{name}::varchar"

    def checksum(self, columns: Columns, encoding: int = ENCODING) -> str:
        """Hashes each row first, because Trino's checksum of the rows would miss two values that swap places."""
        return self.raw_sql(f"to_hex(checksum({self._hashed(columns)}))")

    def row_hash(self, columns: Columns, encoding: int = ENCODING) -> str:
        return self.raw_sql(f"cast(from_big_endian_64({self._hashed(columns)}) as decimal(38, 0))")

    def _hashed(self, columns: Columns) -> str:
        texts = list(map(self.text, columns))
        parts = (texts[start : start + LONGEST_ARRAY] for start in range(0, len(texts), LONGEST_ARRAY))
        cells = " || ".join(self.transpile(f"[{', '.join(part)}]") for part in parts)
        return f"xxhash64(to_utf8(json_format(cast({cells} as json))))"

    def scratch_table(self, database: str | None = None, kind: str = "table") -> Relation:
        """Always in the target's catalog, which is known to be one of Iceberg."""
        return super().scratch_table(None, kind)

    def drop_leftover_scratch_tables(self, interrupted: Sequence[str]) -> None:
        home = self.own_table(self._connection.catalog, "")
        self.create_schema(home)
        listing = f"select table_name from {quote(str(home.database))}.information_schema.tables"
        for (name,) in self.rows(f"{listing} where table_schema = {literal(home.schema)}"):
            if self._home.names.is_left_over(name, interrupted):
                kind = "view" if name.endswith(VIEW) else "table"
                self.run(f"drop {kind} if exists {table(self.own_table(home.database, name))}")

    def _create(self, relation: Relation, select: str) -> None:
        self.run(f"create table {table(relation)} as {select}")

    def register(self, /, **columns: Any) -> str:
        """Every value becomes text. One JSON string is planned far faster than a list of values."""
        rows = json.dumps(list(zip(*columns.values(), strict=True)), default=str)
        if len(rows) > CHARACTERS_PER_STATEMENT and (half := len(next(iter(columns.values()))) // 2):
            first, second = (
                self.create_temp_table(
                    f"select * from {self.register(**{name: values[part] for name, values in columns.items()})}"
                )
                for part in (slice(half), slice(half, None))
            )
            return f"(select * from {first} union all select * from {second})"
        selected = ", ".join(f"cells[{i}] as {quote(name)}" for i, name in enumerate(columns, start=1))
        unpacked = f"unnest(cast(json_parse({literal(rows)}) as array(array(varchar)))) as held (cells)"
        return "(" + self.raw_sql(f"select {selected} from {unpacked}") + ")"

    def remove(self, source: str, copy: str, numbers: str) -> None:
        names = quote_all(self.columns(source).names)
        self.run(f"create or replace table {source} as select {names} from {copy} where {ROW} not in ({numbers})")

    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        """Another process may write our tables at the same time. A commit that loses changes nothing."""
        if parsed(condition).find(exp.Exists):  # which a `merge` cannot hold
            names = quote_all(self.columns(rows).names)
            self.delete(target, condition)
            return self.run(f"insert into {target} ({names}) select {names} from {rows}")
        for attempt in range(1, COMMIT_ATTEMPTS + 1):
            try:
                with _ONE_WRITER:
                    return self.merge_where(target, condition, rows)
            except QueryError as error:
                if attempt == COMMIT_ATTEMPTS or not str(error).startswith("IcebergCommit"):
                    raise
                time.sleep(random.uniform(0, attempt))
        return None

    def merge_where(self, target: str, condition: str, rows: str) -> None:
        """Replaces the rows that meet a condition, which is both the join key and a filter that prunes partitions."""
        self.merge(target, rows, "select 1", [f"case when {condition} then 1 end"], condition)

    def merge(self, target: str, rows: str, gone: str, keys: Sequence[str], within: str = "true") -> None:
        """Deletes the rows whose `keys` the query `gone` returns and inserts `rows`, in one commit."""
        names = self.columns(rows).names
        cells, marks = [f"layergate_c{i}" for i in range(len(names))], [f"layergate_k{i}" for i in range(len(keys))]
        inserts = f"select false, {', '.join(['null'] * len(keys))}, {quote_all(names)} from {rows}"
        deletes = f"select true, *, {', '.join(['null'] * len(names))} from (select distinct * from ({gone}))"
        matched = self.transpile(all_of(*(f"({key}) = {mark}" for key, mark in zip(keys, marks, strict=True)), within))
        self.run(
            self.raw_sql(
                f"merge into {target} using ({self.transpile(f'{inserts} union all {deletes}')}) "
                f"as changes ({', '.join([_GONE, *marks, *cells])}) on {matched} when matched then delete "
                f"when not matched and not {_GONE} then insert ({quote_all(names)}) values ({', '.join(cells)})"
            )
        )

    def _travelling(self, columns: Columns, source: str) -> Iterator[list[tuple[Any, ...]]]:
        return self.batches(f"select {', '.join(map(self.text, columns))} from {source}")

    def commit_of(self, relation: Relation) -> str | None:
        """Replacing a column makes no snapshot, but it shows in the figures of the partitions. A view has neither."""
        refs, partitions = (table(replace(relation, name=f"{relation.name}${kind}")) for kind in ("refs", "partitions"))
        with suppress(QueryError):
            figures = f"select to_hex(checksum(json_format(cast(data as json)))) from {partitions}"
            found = self.rows(self.raw_sql(f"select snapshot_id, ({figures}) from {refs} where name = 'main'"))
            return digest(found) if found else None
        return None

    def free_storage(self, relation: Relation) -> int:
        """Expires the snapshots older than the catalog's minimum retention, which is 7 days by default."""
        setting = literal(f"{relation.database}.expire_snapshots_min_retention".lower())
        counting = f"select count(*) from {table(replace(relation, name=f'{relation.name}$snapshots'))}"
        before = self.value(counting)
        if relation.schema == self._home.schema:  # each build adds a small file to our own tables
            self.run(self.raw_sql(f"alter table {table(relation)} execute optimize"))
        for _, retention, *_ in self.rows(self.raw_sql(f"show session like {setting}")):
            expiry = f"expire_snapshots(retention_threshold => {literal(retention)})"
            self.run(self.raw_sql(f"alter table {table(relation)} execute {expiry}"))
        return max(before - self.value(counting), 0)

    def is_iceberg(self, relation: Relation) -> bool:
        """Whether a table in a `lakehouse` catalog is an Iceberg table, or would be created as one."""
        if self.exists(relation):
            with suppress(QueryError):  # a view, which a new table replaces
                return "type = 'ICEBERG'" in self.value(self.raw_sql(f"show create table {table(relation)}"))
        own = f"catalog_name = {literal(str(relation.database).lower())} and property_name = 'type'"
        return self.rows(f"select default_value from system.metadata.table_properties where {own}") == [("ICEBERG",)]

    def _create_schema(self, schema: Relation) -> None:
        self.rows(f"create schema if not exists {quote(str(schema.database))}.{quote(str(schema.schema))}")
