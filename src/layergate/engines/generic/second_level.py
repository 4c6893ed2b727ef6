"""The second level on any adapter that has a row in `known/`: SQL of our own, as far as the probe allows."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from functools import partial
from typing import Any

from layergate.engines.generic.autocommit import Home
from layergate.engines.generic.capabilities import Capabilities, Rows
from layergate.engines.generic.dialect import KnownDialect, named_by
from layergate.engines.generic.probe import Probe
from layergate.engines.generic.types import duckdb_type, our_type
from layergate.engines.generic.warehouse import OnAdapter
from layergate.project.graph import OUR_DIALECT
from layergate.project.nodes import Relation
from layergate.warehouse.base import ENCODING, ROW, ForTests, QueryError
from layergate.warehouse.columns import Column, Columns, Kind
from layergate.warehouse.sql import literal, local_time, quote, quote_all

ROWS_AT_ONCE = 10_000


class SecondLevel(OnAdapter):
    dialect: KnownDialect
    folds_names = True
    value, partition = ForTests.value, ForTests.partition

    def __init__(
        self, adapter: Any, known: Capabilities, dialect: KnownDialect, home: Home, manifest: Any, probe: Probe
    ) -> None:
        super().__init__(adapter, known, dialect, home, manifest)
        self._admit = partial(probe.admit, self.ask)

    def transpile(self, sql: str) -> str:
        return self.dialect.transpile(sql, self._admit)

    def rows(self, sql: str) -> Rows:
        return self._send(self.transpile(sql))

    def ask(self, sql: str) -> Rows:
        """Runs a query whatever the probe has found."""
        return self._send(self.dialect.transpile(sql))

    def _send(self, sql: str) -> Rows:
        connections = self._adapter.connections
        with self._as_query_errors(), connections.exception_handler(sql):
            return self.known.fetch(connections, sql)

    # Columns and values

    def _describe(self, source: str) -> Columns:
        if self.known.describe:
            found = self._send(self.known.describe.format(self.transpile(f"select * from {source}")))
        elif (relation := named_by(source)) and relation.schema:
            found = self._listed(relation)
        else:
            with self.scratch():
                return self._describe(self.create_temp_table(f"select * from {source} limit 0"))
        if not found:
            raise QueryError("The table has no columns, or is not there.")
        return Columns(Column(name, our_type(kind, self.dialect.name, self.known.types)) for name, kind, *_ in found)

    def type_name(self, spelling: str) -> str | None:
        own = our_type(spelling.upper(), self.dialect.name, self.known.types)
        return duckdb_type(spelling, OUR_DIALECT) or (None if own.islower() else own)

    def text(self, column: Column, of: str = "") -> str:
        name = f"{of and f'{of}.'}{quote(column.name)}"
        if column.is_nested or column.type == "JSON" or (column.type.islower() and "<" in column.type):
            return f"as_json({name})"
        return f"as_hex({name})" if column.type == "BLOB" else f"{name}::varchar"

    def encoded(self, column: Column) -> str:
        is_plain = column.has_equality and column.kind not in {Kind.OTHER, *self.known.grouped_as_text}
        return quote(column.name) if is_plain else self.text(column)

    def row_hash(self, columns: Columns, encoding: int = ENCODING) -> str:
        return f"hash_of_row({quote_all(columns.names)})"

    def register(self, /, **columns: Any) -> str:
        """Every value becomes text."""
        rows = (zip(columns, row, strict=True) for row in zip(*columns.values(), strict=True))
        selects = (", ".join(f"{literal(str(value))} as {name}" for name, value in row) for row in rows)
        return f"(select {' union all select '.join(selects)})"

    def _travelling(self, columns: Columns, source: str) -> Iterator[Sequence[Sequence[str | None]]]:
        """A cast to text can round, so the driver fetches whatever has a type in Python."""

        def selected(column: Column) -> str:
            if column.kind is Kind.ZONED:
                return local_time(quote(column.name), "UTC")
            return self.text(column) if column.kind in (Kind.OTHER, Kind.TEXT) else quote(column.name)

        def text(value: Any, column: Column) -> str | None:
            return None if value is None else str(value.replace(tzinfo=UTC) if column.kind is Kind.ZONED else value)

        rows = self.rows(
            f"select {', '.join(f'{selected(c)} as layergate_c{i}' for i, c in enumerate(columns))} from {source}"
        )
        for start in range(0, len(rows), ROWS_AT_ONCE):
            yield [list(map(text, row, columns)) for row in rows[start : start + ROWS_AT_ONCE]]

    # Writes

    def _create(self, relation: Relation, select: str, verb: str = "create", options: str = "") -> None:
        head = f"{verb} table {self.name_of(relation)} {self.known.table_options} {options}"
        self.run(self.raw_sql(f"{head} as {self.transpile(select)}"))

    def create_table(self, relation: Relation, columns: str) -> None:
        if not self.exists(relation):
            self._create(relation, no_rows(columns))

    def replace_table(self, relation: Relation, source: str) -> None:
        if self.known.replaces_tables:
            return self._create(relation, f"select * from {source}", "create or replace")
        with self.scratch():
            rows = self.create_temp_table(f"select * from {source}")
            self.drop(relation)
            return self._create(relation, f"select * from {rows}")

    def remove(self, source: str, copy: str, numbers: str) -> None:
        names = quote_all(self.columns(source).names)
        self.run(f"truncate table {source}")
        self.run(f"insert into {source} ({names}) select {names} from {copy} where {ROW} not in ({numbers})")

    def replace_rows(self, target: str, condition: str, rows: str) -> None:
        names = quote_all(self.columns(rows).names)
        self.delete(target, condition)
        self.run(f"insert into {target} ({names}) select {names} from {rows}")


def no_rows(columns: str) -> str:
    """An empty query, from columns that are listed as `create table` lists them."""
    cells = (f"null::{kind} as {name}" for name, kind in map(str.split, columns.split(",")))
    return f"select * from (select {', '.join(cells)}) where false"
