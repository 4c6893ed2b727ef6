"""One connection to DuckDB, as the warehouse or embedded. In a build it is inside the model's transaction."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

import duckdb

from layergate.project.nodes import Relation
from layergate.warehouse.base import ENCODING, ROW, ForRules, Function, QueryError, Warehouse
from layergate.warehouse.columns import Column, Columns, Kind
from layergate.warehouse.dialect import Dialect
from layergate.warehouse.duck_encoding import parts
from layergate.warehouse.sql import among, literal, quote, quote_all, table

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

HASHES_AT_ONCE = 32_000_000
"""Bounds the memory of the search for repeated keys, at 4 bytes a hash."""
MANY_ROWS = 200_000
EMBEDDED_MEMORY = "500MB"
_SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_order", "default_null_order", "integer_division"),
    *("ieee_floating_point_ops", "scalar_subquery_error_on_multiple_rows"),
)


@contextmanager
def _as_query_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        raise QueryError(str(error).split("\n\nLINE ")[0].strip()) from error


class DuckDB(Warehouse):
    name = "DuckDB"
    dialect = Dialect()
    is_remote = False

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__()
        self._connection = connection

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _as_query_errors():
            return self._connection.execute(sql).fetchall()

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        with _as_query_errors():
            result = self._connection.execute(sql)
            while rows := result.fetchmany(10_000):
                yield rows

    def arrow(self, sql: str) -> pa.Table:
        with _as_query_errors():
            return self._connection.sql(sql).to_arrow_table()

    def frame(self, sql: str) -> pd.DataFrame:
        with _as_query_errors():
            return self._connection.execute(sql).df(date_as_object=True)

    def columns(self, source: str) -> Columns:
        with _as_query_errors():  # a failed `execute` would end the transaction
            self._connection.complete()  # unlike `execute`, `sql` refuses to follow a hook whose result dbt left unread
            described = self._connection.sql(f"describe select * from {source}").fetchall()
        return Columns(Column(row[0], row[1]) for row in described)

    def exists(self, relation: Relation) -> bool:
        return self._binds(f"from {table(relation)}")

    def _binds(self, query: str) -> bool:
        try:
            self._connection.sql(query)  # a failed `execute` would end the transaction
        except (duckdb.CatalogException, duckdb.BinderException):  # no such table, database or column
            return False
        return True

    def tables_like(self, relation: Relation, pattern: str) -> list[Relation]:
        """Stored tables in the relation's database whose name is its name followed by `pattern`, a regex."""
        found = self.rows(
            f"select schema_name, table_name from duckdb_tables() where not temporary "
            f"and lower(database_name) = lower({literal(relation.database)}) "
            f"and starts_with(table_name, {literal(relation.name)})"
        )
        return [Relation(relation.database, s, n) for s, n in found if re.fullmatch(pattern, n[len(relation.name) :])]

    def functions(self, names: Collection[str]) -> dict[str, Function]:
        own = f"not internal and {among('lower(function_name)', map(literal, names))}"
        calls = "list(distinct [database_name, schema_name, function_name])"
        bodies = "list_sort(list(macro_definition))"
        listed = f"select lower(function_name), {bodies}::varchar, {bodies}, {calls} from duckdb_functions()"
        found = {}
        for name, body, code, places in self.rows(f"{listed} where {own} and macro_definition is not null group by 1"):
            signatures = sorted(self._signatures(".".join(map(quote, place))) for place in places)
            defaults = [line for text in signatures for line in text.splitlines() if ":=" in line]
            sql = [*code, *defaults]
            found[name] = Function(body, "\n".join(signatures), sql, _reads_no_table(sql), pasted=code)
        return found

    def _signatures(self, macro: str) -> str:
        """The catalogue lacks the defaults of a macro's arguments. DuckDB lists them for a call that fits none."""
        try:
            self._connection.sql(f'select {macro}("no such argument" := 1)')
        except duckdb.Error as error:
            return "\n".join(line.strip() for line in str(error).splitlines() if line.startswith("\t"))
        return ""

    def settings(self) -> Sequence[Any]:
        return self.rows(f"select {', '.join(f'current_setting({literal(name)})' for name in _SETTINGS)}")[0]

    def can_be_replaced(self, relation: Relation) -> bool:
        own = _is_table(relation)
        attached = {
            "duckdb_tables()": "comment is not null or index_count > 0 or check_constraint_count > 0",
            "duckdb_columns()": "comment is not null or column_default is not null or not is_nullable",
        }
        return not any(self.rows(f"select 1 from {each} where {own} and ({test})") for each, test in attached.items())

    def free_columns(self, relation: Relation, wanted: Columns) -> None:
        """DuckDB casts deleted rows too, so the values that do not fit become NULL instead."""
        changes = []
        for column in self.columns(table(relation)):
            name, new = quote(column.name), wanted.get(column.name)
            if new is None:
                changes.append(f"drop column {name}")
            elif new.type != column.type:
                changes.append(f"alter column {name} type {new.type} using try_cast({name} as {new.type})")
        with self._indexes_moved(relation, relation) if changes else nullcontext():
            for change in changes:
                self.run(f"alter table {table(relation)} {change}")

    def type_name(self, spelling: str) -> str | None:
        try:
            return str(self._connection.sqltype(spelling))
        except duckdb.Error:
            return None

    def encoded(self, column: Column) -> str:
        found = self._parts(column)
        return found[0] if len(found) == 1 else f"struct_pack({', '.join(f'p{i} := {p}' for i, p in enumerate(found))})"

    def row_hash(self, columns: Columns, encoding: int = ENCODING) -> str:
        if encoding == 1:
            return f"hash({quote_all(columns.names)})::hugeint"
        # The second hash mixes in the last value, which the first only XORs.
        return f"hash(hash({', '.join(part for column in columns for part in self._parts(column))}))::hugeint"

    def _parts(self, column: Column) -> list[str]:
        return parts(quote(column.name), self._connection.sqltype(column.type))

    def create_temp_table(self, select: str) -> str:
        name = quote(f"layergate_{uuid4().hex}")
        self.run(f"create temp table {name} as {select}")
        self._scratch.append(f"drop table if exists {name}")
        return name

    def view_of(self, source: str) -> Relation:
        view = Relation("temp", "main", f"layergate_{uuid4().hex}")
        self.run(f"create temp view {quote(view.name)} as select * from {source}")
        self._scratch.append(f"drop view if exists {table(view)}")
        return view

    def sample(self, source: str, rows: int) -> str:
        return self.create_temp_table(f"from {source} using sample reservoir({rows} rows) repeatable (1)")

    def register(self, /, **columns: Any) -> str:
        import pyarrow as pa

        name = f"layergate_{uuid4().hex}"
        self._connection.register(name, pa.table(columns))
        self._scratch.append(f"drop view if exists {quote(name)}")
        return quote(name)

    def numbered(self, source: str) -> str:
        return self.create_temp_table(f"select *, rowid as {ROW} from {source}")

    def remove(self, source: str, copy: str, numbers: str) -> None:
        self.run(f"delete from {source} where rowid in ({numbers})")

    def maybe_repeated(self, source: str, where: str, keys: Sequence[str]) -> str:
        """Sorting the keys' hashes costs a fifth of a `group by`, which then needs to look only at these rows."""
        import numpy as np

        hashed = f"hash({', '.join(keys)})"
        short = f"({hashed} >> 32)::uinteger"  # sorts twice as fast, and few of its repeats are false
        passes = self.value(f"select count(*) from {source}") // HASHES_AT_ONCE + 1
        repeated = []
        for part in range(passes):
            share = f" and {hashed} % {passes} = {part}" if passes > 1 else ""
            with _as_query_errors():
                result = self._connection.execute(f"select {short} as h from {source} where ({where}){share}")
                hashes = np.asarray(result.fetchnumpy()["h"])
            hashes.sort()
            repeated.append(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]).astype(np.uint64) * passes + part)
        found = np.concatenate(repeated)
        placed = f"({hashed} >> 32) * {passes} + {hashed} % {passes}" if passes > 1 else f"{hashed} >> 32"
        return f"({placed}) in (select h from {self.register(h=found)})" if len(found) else "false"

    def has_few_values(self, source: str, column: str) -> bool:
        """Checks only a large stored table, where one more scan of a single column costs little."""
        if not self._binds(f"select rowid from {source}") or self.value(f"select count(*) from {source}") < MANY_ROWS:
            return False
        return self.value(f"select count(distinct v) from (select {column} as v from {source} limit 4000)") < 200

    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        """Call it inside a transaction."""
        self.run(f"delete from {target} where {condition}; insert into {target} by name from {rows}")

    def unless_blocked(self, write: Callable[[], None]) -> None:
        write()  # a block rolls it back

    def copy_out(self, source: str, destination: Relation) -> None:
        """Only this open transaction can see the rows, so they travel to a second connection."""
        columns = list(self.columns(source))
        # Arrow has no exact form for HUGEINT and a few rarer types, so those travel as text.
        travelling = [f"{quote(c.name)}::varchar as {quote(c.name)}" if _lossy(c) else quote(c.name) for c in columns]
        typed = ", ".join(f"{quote(c.name)}::{c.type} as {quote(c.name)}" for c in columns)
        with self.new_connection() as other, _as_query_errors():
            other.create_schema(destination)
            batch = self._connection.sql(f"select {', '.join(travelling)} from {source}").to_arrow_reader()
            other._connection.register("batch", batch)
            other.run(f"create or replace table {table(destination)} as select {typed} from batch")

    def download(self, source: str, embedded: ForRules) -> str:
        return source

    def upload(self, embedded: ForRules, source: str) -> str:
        return source

    def export(self, tables: Mapping[str, str], file: Path) -> None:
        """Writes tables, under the given names, to a new DuckDB file."""
        self.run(f"attach {literal(str(file))} as layergate_export")
        try:
            with self.transaction():
                for name, source in tables.items():
                    self.run(f"create table layergate_export.main.{quote(name)} as from {source}")
        finally:
            self.run("detach layergate_export")

    @contextmanager
    def transaction(self, *, commit: bool = True) -> Iterator[None]:
        self.run("begin")
        try:
            yield
        except BaseException:
            self.run("rollback")
            raise
        self.run("commit" if commit else "rollback")

    @contextmanager
    def new_connection(self) -> Iterator[Self]:
        with self._connection.cursor() as cursor:
            yield type(self)(cursor)

    def own_table(self, database: str | None, name: str) -> Relation:
        return Relation(database, "_layergate", name)

    def create_schema(self, relation: Relation) -> None:
        schema = ".".join(quote(part) for part in (relation.database, relation.schema) if part)
        with suppress(duckdb.TransactionException):  # another thread is creating it
            self._connection.execute(f"create schema if not exists {schema}")

    def move(self, source: Relation, target: Relation) -> None:
        """DuckDB renames a table only within its schema. To another, its rows and indexes are copied."""
        with self._indexes_moved(source, target):
            if str(source.schema).lower() == str(target.schema).lower():
                self.run(f"alter table {table(source)} rename to {quote(target.name)}")
            else:
                self.run(f"create table {table(target)} as from {table(source)}; drop table {table(source)}")

    @contextmanager
    def _indexes_moved(self, source: Relation, target: Relation) -> Iterator[None]:
        """DuckDB cannot alter an indexed table. The indexes whose columns remain are made again afterwards."""
        own = _is_table(source)
        # duckdb_indexes() fails while another thread renames an indexed table, so ask only if there are any.
        has_indexes = self.value(f"select max(index_count) from duckdb_tables() where {own}")
        listing = f"select index_name, is_unique, expressions from duckdb_indexes() where {own}"
        indexes = self.rows(listing) if has_indexes else []
        for name, _, _ in indexes:
            self.run(f"drop index {table(Relation(source.database, source.schema, name))}")
        yield
        for name, unique, expressions in indexes:
            keys = ", ".join(self.value(f"select {literal(expressions)}::varchar[]"))
            if self._binds(f"select {keys} from {table(target)}"):
                self.run(f"create {'unique ' if unique else ''}index {quote(name)} on {table(target)} ({keys})")


@contextmanager
def embedded_beside(engine: ForRules) -> Iterator[DuckDB]:
    """A DuckDB database in this process, for reading and writing files. A DuckDB warehouse is its own."""
    if isinstance(engine, DuckDB):
        yield engine
        return
    with TemporaryDirectory() as spill:
        config: dict[str, Any] = {"temp_directory": spill, "memory_limit": EMBEDDED_MEMORY}
        with duckdb.connect(config=config) as connection:
            yield DuckDB(connection)


def keywords() -> frozenset[str]:
    """Words that cannot be a column's name without quotes."""
    with duckdb.connect() as connection:
        found = connection.execute("select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'")
        return frozenset(word for (word,) in found.fetchall())


def _is_table(relation: Relation) -> str:
    """The condition for a row of the catalogue to be about this table."""
    return (
        f"table_name = {literal(relation.name)} and lower(schema_name) = lower({literal(relation.schema)}) "
        f"and lower(database_name) = lower({literal(relation.database)})"
    )


def _reads_no_table(code: Sequence[str]) -> bool:
    """A table can only follow the keyword `from`, or be named by `pivot` and the like."""
    reading = ("from", "table", "pivot", "unpivot", "summarize", "describe", "show")
    tokens = ((sql, start, kind) for sql in code for start, kind in duckdb.tokenize(sql))
    return not any(
        kind == duckdb.token_type.keyword and sql.encode()[start:].decode().lower().startswith(reading)
        for sql, start, kind in tokens
    )


def _lossy(column: Column) -> bool:
    rare = re.search(r"\b(U?HUGEINT|BIGNUM|BIT|TIME WITH TIME ZONE|VARIANT)\b", column.type)
    return bool(rare) and column.kind is not Kind.TEXT
