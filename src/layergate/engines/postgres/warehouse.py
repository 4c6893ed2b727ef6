"""One psycopg2 connection to PostgreSQL. In a build it is the model's own, inside the model's transaction."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from tempfile import TemporaryFile
from typing import IO, Any, Self
from uuid import uuid4

import psycopg2
from psycopg2 import extensions

from layergate.engine.columns import Column, Columns, Kind
from layergate.engine.duck import DuckDB
from layergate.engine.sql import literal, quote, quote_all, table
from layergate.engine.warehouse import ROW, QueryError, Warehouse
from layergate.engines.postgres import transfer
from layergate.engines.postgres.dialect import CREATE_TRY_CAST, POSTGRES, TRY_CAST
from layergate.engines.postgres.statements import ends_transaction
from layergate.engines.postgres.types import enum_type, our_type
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.text import without_secrets

_NUMBERS = extensions.new_type(
    extensions.DECIMAL.values,
    "LAYERGATE_NUMBER",
    lambda text, _: None if text is None else int(text) if text.lstrip("-").isdigit() else Decimal(text),
)
"""A sum of integers is a `numeric` here, and an integer on the other engines."""
_IN_STORED_ORDER = "set local max_parallel_workers_per_gather = 0; set local synchronize_seqscans = off; "
_KINDS_OF_ERROR = {"22": "Data", "23": "Constraint", "40": "Transaction", "53": "Resource", "55": "Lock"}


def query_error(error: BaseException) -> QueryError | None:
    """An error that the parser or the analyzer raises has a position, and quotes no row."""
    if not isinstance(error, psycopg2.Error) or not error.pgcode:
        return None
    is_of_query = error.pgcode.startswith("42") and error.diag.statement_position
    kind = _KINDS_OF_ERROR.get(error.pgcode[:2], "Query")
    if is_of_query:
        kind = {"42601": "Syntax", "42P01": "Catalog"}.get(error.pgcode, "Binder")
    return QueryError(f"{kind} Error: {error.diag.message_primary}")


class Postgres(Warehouse):
    name = "PostgreSQL"
    dialect = POSTGRES
    lowers_names = True
    stores_nul = False

    def __init__(self, connection: Any, own_schema: str = "", connect: Callable[[], Any] | None = None) -> None:
        """`connect` opens another connection like this one."""
        super().__init__()
        self._connection, self._own_schema, self._connect = connection, own_schema, connect
        self._type_names: dict[int, str] = {}
        self._waiting: list[Callable[[], None]] = []

    # Statements and transactions

    @property
    def is_idle(self) -> bool:
        """As the server sees it. dbt sends COMMIT as a statement, so psycopg2's own view of it is wrong."""
        return self._connection.info.transaction_status == extensions.TRANSACTION_STATUS_IDLE

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.execute(self.native(sql))

    def native(self, sql: str) -> str:
        """A statement of ours as it is sent, after whatever it needs."""
        sql = POSTGRES.assembled(POSTGRES.transpile(sql))
        if TRY_CAST in sql:
            self.execute(CREATE_TRY_CAST)
        return sql

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        """Statements in PostgreSQL's own dialect. Returns the rows of the last."""
        with self._cursor() as cursor:
            cursor.execute(_IN_STORED_ORDER * ("ROW_NUMBER() OVER ()" in sql) + sql)
            return cursor.fetchall() if cursor.description else []

    def copy(self, statement: str, file: IO[bytes]) -> None:
        with self._cursor() as cursor:
            cursor.execute(_IN_STORED_ORDER + "set local extra_float_digits = 1")
            cursor.copy_expert(statement, file, size=2**20)

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        """Its statements commit by themselves, unless a transaction is open. An error does not abort that."""
        connection = self._connection
        try:
            was_idle = self.is_idle
            with connection.cursor() as cursor:
                extensions.register_type(_NUMBERS, cursor)
                if not was_idle:
                    cursor.execute("savepoint layergate")
                try:
                    yield cursor
                except psycopg2.Error:
                    if was_idle and not self.is_idle and not connection.closed:
                        connection.rollback()
                    elif not was_idle and not connection.closed:
                        cursor.execute("rollback to layergate; release layergate")
                    raise
                if not was_idle:
                    cursor.execute("release layergate")
                elif not self.is_idle:  # psycopg2 has begun one
                    connection.commit()
        except psycopg2.Error as error:
            lost = UserError(f"Lost the connection to PostgreSQL: {without_secrets(' '.join(str(error).split()))}")
            raise (not connection.closed and query_error(error)) or lost from error

    def begin(self) -> None:
        if self.is_idle:
            self._connection.cursor().execute("begin")

    def end(self, how: str) -> None:
        """With `commit` or `rollback`, if a transaction is open."""
        if not (self._connection.closed or self.is_idle):
            try:
                self._connection.cursor().execute(how)
            except psycopg2.Error as error:
                raise query_error(error) or UserError("Lost the connection to PostgreSQL.") from error

    @contextmanager
    def transaction(self, *, commit: bool = True) -> Iterator[None]:
        self.begin()
        try:
            yield
            self.end("commit" if commit else "rollback")
        finally:
            self.end("rollback")

    def commits(self, sql: str) -> bool:
        return ends_transaction(sql)

    @contextmanager
    def aside(self) -> Iterator[Self]:
        """It gives up on a lock after a second, as this connection may be the one that holds it."""
        with self._second_connection() as other:
            other.execute("set lock_timeout = '1s'")
            yield other

    @contextmanager
    def _second_connection(self) -> Iterator[Self]:
        assert self._connect
        with closing(self._connect()) as connection:
            yield type(self)(connection, self._own_schema, self._connect)

    def unless_blocked(self, write: Callable[[], None]) -> None:
        self._waiting.append(write)  # it can take a lock that readers wait for

    def passed(self) -> None:
        """Makes the writes that waited for the audit, and drops our views, which would keep a column from changing."""
        while self._waiting:
            self._waiting.pop(0)()
        for drop in [each for each in self._scratch if each.startswith("drop view")]:
            self._scratch.remove(drop)
            self.run(drop)

    # The catalog

    def columns(self, source: str) -> Columns:
        query = self.native(f"select * from {source} limit 0")
        with self._cursor() as cursor:
            cursor.execute(query)
            found = cursor.description
        if unknown := ", ".join(str(column.type_code) for column in found if column.type_code not in self._type_names):
            listing = f"select oid, format_type(oid, null), typtype = 'e' from pg_type where oid in ({unknown})"
            self._type_names |= {
                oid: enum_type(name) if is_enum else name for oid, name, is_enum in self.execute(listing)
            }
        return Columns(Column(c.name, our_type(self._type_names[c.type_code], c.precision, c.scale)) for c in found)

    def definitions(self, source: str) -> list[str]:
        """A stored table's columns, as `create table` takes them."""
        own = f"attrelid = {literal(source)}::regclass and attnum > 0 and not attisdropped"
        found = self.execute(
            f"select attname, format_type(atttypid, atttypmod) from pg_attribute where {own} order by attnum"
        )
        return [f"{quote(name)} {kind}" for name, kind in found]

    def exists(self, relation: Relation) -> bool:
        schema = f"(select oid from pg_namespace where nspname = {literal(relation.schema)})"
        found = f"select 1 from pg_class where relname = {literal(relation.name)} and relnamespace = {schema}"
        return bool(self.execute(found))

    def type_name(self, spelling: str) -> str | None:
        with self.embedded() as embedded:
            return (
                our_type(spelling.lower()) if spelling.lower() in ("jsonb", "citext") else embedded.type_name(spelling)
            )

    def own_table(self, database: str | None, name: str) -> Relation:
        return Relation(database, self._own_schema, name)

    def create_schema(self, relation: Relation) -> None:
        """Outside this transaction, which other threads would wait for. One that exists needs no right to create."""
        if not self.execute(f"select 1 from pg_namespace where nspname = {literal(relation.schema)}"):
            with self._second_connection() as other:
                one_at_a_time = f"select pg_advisory_xact_lock(hashtextextended({literal(relation.schema)}, 0))"
                other.execute(f"{one_at_a_time}; create schema if not exists {quote(str(relation.schema))}")

    # Values

    def text(self, column: Column, of: str = "") -> str:
        return f"{of and f'{of}.'}{quote(column.name)}::varchar"

    def as_judged(self, column: Column) -> str:
        """Text compares by code point, whatever its collation. A `numeric` can be NaN too."""
        if column.kind is Kind.TEXT:
            return f'({self.text(column)} collate "C")'
        if column.kind is Kind.DECIMAL:
            return self.verbatim(f"nullif({quote(column.name)}, 'NaN')")
        return super().as_judged(column)

    def row_hash(self, columns: Columns) -> str:
        return self.verbatim(f"hashtextextended(row({quote_all(columns.names)})::text, 0)::numeric")

    # Scratch tables

    def keep(self, select: str) -> str:
        name = self.scratch_table()
        self.execute(f"create temp table {name} as {self.native(select)}; analyze {name}")
        return name

    def scratch_table(self) -> str:
        name = quote(f"layergate_{uuid4().hex}")
        self._scratch.append(f"drop table if exists {name}")
        return name

    def view_of(self, source: str) -> Relation:
        name = f"layergate_{uuid4().hex}"
        creating = f"create temp view {name} as {self.native(f'select * from {source}')}"
        [(database, schema)] = self.execute(
            f"{creating}; select current_database(), pg_my_temp_schema()::regnamespace::text"
        )
        self._scratch.append(f"drop view if exists {name}")
        return Relation(database, schema, name)

    def sample(self, source: str, rows: int) -> str:
        return self.keep(f"select * from {source} order by random() limit {rows}")

    def hold(self, /, **columns: Any) -> str:
        """Every value becomes text."""
        rows = json.dumps(list(zip(*columns.values(), strict=True)), default=str)
        selected = ", ".join(f"cells ->> {i} as {quote(name)}" for i, name in enumerate(columns))
        return "(" + self.verbatim(f"select {selected} from json_array_elements({literal(rows)}) as held (cells)") + ")"

    def numbered(self, source: str) -> str:
        return self.keep(f"select *, ctid as {ROW} from {source}")

    def remove(self, source: str, copy: str, numbers: str) -> None:
        self.run(f"delete from {source} where ctid in ({numbers})")

    # Writes

    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        insert = f"insert into {target} ({quote_all(self.columns(rows).names)}) select * from {rows}"
        self.execute(f"{self.native(f'delete from {target} where {condition}')}; {self.native(insert)}")

    def replace_table(self, relation: Relation, source: str) -> None:
        with self.scratch():
            rows = self.keep(f"select * from {source}")
            self.execute(
                f"{self._emptying(relation, self.definitions(rows))}; insert into {table(relation)} table {rows}"
            )

    def _emptying(self, relation: Relation, definitions: list[str]) -> str:
        """A table whose columns stay keeps its grants and the views on it."""
        name = table(relation)
        if self.exists(relation) and self.definitions(name) == definitions:
            return f"delete from {name}"
        return f"drop table if exists {name} cascade; create table {name} ({', '.join(definitions)})"

    def copy_out(self, source: str, destination: Relation) -> None:
        """Only this open transaction can see the rows, so they travel through a file to a second connection."""
        self.create_schema(destination)
        with self.scratch(), TemporaryFile() as file, self._second_connection() as other, other.transaction():
            rows = self.keep(f"select * from {source}")
            self.copy(f"copy {rows} to stdout", file)
            file.seek(0)
            other.execute(other._emptying(destination, self.definitions(rows)))
            other.copy(f"copy {table(destination)} from stdin", file)

    def upload(self, embedded: DuckDB, source: str) -> str:
        return transfer.upload(self, embedded, source)

    def download(self, source: str, embedded: DuckDB) -> str:
        return transfer.download(self, embedded, source)
