"""Loads a release file into a database server, in one transaction.

While the columns stay the same, rows are deleted and inserted: readers never wait, and grants, views and indexes stay.
Otherwise new tables are loaded aside and swapped in together.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import sqlalchemy as sa

from layergate.engine.columns import Column, Kind
from layergate.engine.sql import quote
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.text import digest

MARK = "Released by layergate:"


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]

    @property
    def mark(self) -> str:
        """Its comment on the server, which says that it is ours to replace, and what columns it has."""
        return f"{MARK} {digest([(column.name, column.type) for column in self.columns])}"

    def aside(self, role: str) -> str:
        return f"_layergate_{role}_{digest(self.name)}"


class Destination(ABC):
    def __init__(self, release: Warehouse) -> None:
        self._release = release
        names = release.rows("select table_name from duckdb_tables() where not temporary order by 1")
        self.tables = [Table(name, list(release.columns(quote(name)))) for (name,) in names]

    @abstractmethod
    def marks(self) -> dict[str, str]:
        """Of the tables that are there, by name."""

    @abstractmethod
    def replace_all(self) -> None: ...

    def _check_count(self, table: Table, loaded: int) -> None:
        if loaded != (expected := self._release.value(f"select count(*) from {quote(table.name)}")):
            raise UserError(f"{table.name} has {expected:,} rows, but {loaded:,} arrived.")


class Server(Destination):
    TYPES: ClassVar[dict[Kind, str]]
    LONGEST_NAME: ClassVar[int]
    SETTINGS: ClassVar[str]

    def __init__(self, connection: sa.Connection, release: Warehouse) -> None:
        super().__init__(release)
        self._connection = connection
        self.cursor: Any = connection.connection.cursor()
        """The driver's own, which takes `%` and `:` in a name as they are."""
        self.cursor.execute(self.SETTINGS)

    def marks(self) -> dict[str, str]:
        found = sa.inspect(self._connection)
        present = [table.name for table in self.tables if found.has_table(table.name)]
        return {name: found.get_table_comment(name)["text"] or "" for name in present}

    def replace_all(self) -> None:
        for name in (name for table in self.tables for name in [table.name, *(c.name for c in table.columns)]):
            if len(name.encode()) > self.LONGEST_NAME:
                raise UserError(f"The name {name} is longer than the server's limit of {self.LONGEST_NAME}.")
        marks = self.marks()
        for name in (name for name, mark in marks.items() if not mark.startswith(MARK)):
            raise UserError(f"It has a table {name} that layergate did not create. Drop or rename that table.")
        if all(marks.get(table.name) == table.mark for table in self.tables):
            for table in self.tables:
                self.cursor.execute(f"delete from {self.quote(table.name)}")
                self._load(table, table.name)
            return
        for table in self.tables:
            columns = ", ".join(f"{self.quote(column.name)} {self._type(column)}" for column in table.columns)
            self.cursor.execute(f"drop table if exists {table.aside('new')}, {table.aside('old')}")
            self.create(table, columns)
            self._load(table, table.aside("new"))
        self.swap(list(marks))

    def _load(self, table: Table, into: str) -> None:
        values = ", ".join(self.value(column) for column in table.columns)
        self.copy(f"select {values} from {quote(table.name)}", table, into)
        self.cursor.execute(f"select count(*) from {self.quote(into)}")
        self._check_count(table, self.cursor.fetchone()[0])

    def _type(self, column: Column) -> str:
        if column.kind is Kind.DECIMAL:
            return column.type
        if column.type in ("UBIGINT", "HUGEINT", "UHUGEINT"):
            return "decimal(39, 0)"
        return self.TYPES.get(column.kind, self.TYPES[Kind.TEXT])

    def value(self, column: Column) -> str:
        """Lists, structs and maps become JSON, and other types that the server lacks become text."""
        name = quote(column.name)
        if column.is_nested:
            return f"to_json({name})::varchar"
        return f"{name}::varchar" if column.kind in (Kind.TEXT, Kind.OTHER) else name

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def create(self, table: Table, columns: str) -> None: ...

    @abstractmethod
    def copy(self, select: str, table: Table, into: str) -> None: ...

    @abstractmethod
    def swap(self, present: Sequence[str]) -> None: ...
