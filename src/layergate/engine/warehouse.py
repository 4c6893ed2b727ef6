"""One connection to the warehouse. In a build it is the model's own, inside the model's transaction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import duckdb

from layergate.engine.columns import Column, Columns, Kind
from layergate.engine.sql import literal, quote, table
from layergate.errors import UserError
from layergate.project.nodes import Relation

if TYPE_CHECKING:
    import pandas as pd

HASHES_AT_ONCE = 20_000_000
"""Bounds the memory of the search for repeated keys, at 8 bytes a hash."""


class QueryError(UserError):
    """The engine refused a query. Its message can quote data values."""

    @property
    def follows_another(self) -> bool:
        """Whether it only says that an earlier error has ended the transaction."""
        return "transaction is aborted" in str(self)


@contextmanager
def _as_query_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        raise QueryError(str(error).split("\n\nLINE ")[0].strip()) from error


class Warehouse:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._scratch: list[str] = []

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _as_query_errors():
            return self._connection.execute(sql).fetchall()

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        with _as_query_errors():
            result = self._connection.execute(sql)
            while rows := result.fetchmany(10_000):
                yield rows

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def run(self, sql: str) -> None:
        self.rows(sql)

    def frame(self, sql: str) -> pd.DataFrame:
        with _as_query_errors():
            return self._connection.execute(sql).df(date_as_object=True)

    def columns(self, source: str) -> Columns:
        return Columns(Column(row[0], row[1]) for row in self.rows(f"describe select * from {source}"))

    def exists(self, relation: Relation) -> bool:
        try:
            self._connection.sql(f"from {table(relation)}")  # only bound; a failed `execute` would end the transaction
        except (duckdb.CatalogException, duckdb.BinderException):  # no such table, or no such database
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

    def type_name(self, spelling: str) -> str | None:
        """The engine's own name for a type (`int` is INTEGER), or None if it has no such type."""
        try:
            return str(self._connection.sqltype(spelling))
        except duckdb.Error:
            return None

    def commits(self, sql: str) -> bool:
        """Whether these statements would end the open transaction."""
        if not re.search(r"\b(commit|end|rollback|abort)\b", sql, re.I):
            return False
        with suppress(duckdb.Error):  # SQL that does not parse fails when it is run
            return any(s.type == duckdb.StatementType.TRANSACTION for s in self._connection.extract_statements(sql))
        return False

    def keep(self, select: str) -> str:
        """Store a query's rows in a temporary table, and return the table to read them from."""
        name = quote(f"layergate_{uuid4().hex}")
        self.run(f"create temp table {name} as {select}")
        self._scratch.append(f"drop table if exists {name}")
        return name

    def hold(self, /, **columns: Any) -> str:
        """Make arrays readable as a table."""
        import pyarrow as pa

        name = f"layergate_{uuid4().hex}"
        self._connection.register(name, pa.table(columns))
        self._scratch.append(f"drop view if exists {quote(name)}")
        return quote(name)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Drops what is kept and held within it. Anything else goes when the connection closes."""
        earlier = len(self._scratch)
        try:
            yield
        finally:
            while len(self._scratch) > earlier:
                with suppress(QueryError):  # in a failed transaction, where the rollback drops them
                    self.run(self._scratch.pop())

    def maybe_repeated(self, source: str, where: str, keys: Sequence[str]) -> str:
        """A condition that holds for every row whose key repeats, and for hardly any other.

        Sorting the keys' hashes costs a fifth of a `group by`, which then needs to look only at these rows.
        """
        import numpy as np

        hashed = f"hash({', '.join(keys)})"
        passes = self.value(f"select count(*) from {source}") // HASHES_AT_ONCE + 1
        repeated = []
        for part in range(passes):
            share = f" and {hashed} % {passes} = {part}" if passes > 1 else ""
            with _as_query_errors():
                result = self._connection.execute(f"select {hashed} as h from {source} where ({where}){share}")
                hashes = np.asarray(result.fetchnumpy()["h"])
            hashes.sort()
            repeated.append(np.unique(hashes[1:][hashes[1:] == hashes[:-1]]))
        found = np.concatenate(repeated)
        return f"{hashed} in (select h from {self.hold(h=found)})" if len(found) else "false"

    def copy_out(self, source: str, destination: Relation) -> None:
        """Store rows that only this open transaction can see, so that they outlive its rollback."""
        columns = list(self.columns(source))
        # Arrow has no exact form for HUGEINT and a few rarer types, so those travel as text.
        travelling = [f"{quote(c.name)}::varchar as {quote(c.name)}" if _lossy(c) else quote(c.name) for c in columns]
        typed = ", ".join(f"{quote(c.name)}::{c.type} as {quote(c.name)}" for c in columns)
        with self.aside() as other, _as_query_errors():
            other.create_schema(destination)
            batch = self._connection.sql(f"select {', '.join(travelling)} from {source}").to_arrow_reader()
            other._connection.register("batch", batch)
            other.run(f"create or replace table {table(destination)} as select {typed} from batch")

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
    def aside(self) -> Iterator[Warehouse]:
        """A second connection, outside this one's transaction."""
        with self._connection.cursor() as cursor:
            yield Warehouse(cursor)

    def create_schema(self, relation: Relation) -> None:
        schema = ".".join(quote(part) for part in (relation.database, relation.schema) if part)
        with suppress(duckdb.TransactionException):  # another thread is creating it
            self._connection.execute(f"create schema if not exists {schema}")

    def drop(self, relation: Relation) -> None:
        self.run(f"drop table if exists {table(relation)}")

    def move(self, source: Relation, target: Relation) -> None:
        """Rename a table within its schema, with its indexes, which DuckDB will not rename a table under."""
        own = (
            f"table_name = {literal(source.name)} and lower(schema_name) = lower({literal(source.schema)}) "
            f"and lower(database_name) = lower({literal(source.database)})"
        )
        # duckdb_indexes() fails while another thread renames an indexed table, so ask only if there are any.
        has_indexes = self.value(f"select max(index_count) from duckdb_tables() where {own}")
        listing = f"select index_name, is_unique, expressions from duckdb_indexes() where {own}"
        indexes = self.rows(listing) if has_indexes else []
        for name, _, _ in indexes:
            self.run(f"drop index {table(Relation(source.database, source.schema, name))}")
        self.run(f"alter table {table(source)} rename to {quote(target.name)}")
        for name, unique, expressions in indexes:
            keys = ", ".join(self.value(f"select {literal(expressions)}::varchar[]"))
            self.run(f"create {'unique ' if unique else ''}index {quote(name)} on {table(target)} ({keys})")


def keywords() -> frozenset[str]:
    """Words that cannot be a column's name without quotes."""
    with duckdb.connect() as connection:
        found = connection.execute("select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'")
        return frozenset(word for (word,) in found.fetchall())


def _lossy(column: Column) -> bool:
    rare = re.search(r"\b(U?HUGEINT|BIGNUM|BIT|TIME WITH TIME ZONE|VARIANT)\b", column.type)
    return bool(rare) and column.kind is not Kind.TEXT
