"""What a release is, and what every kind of destination can do with one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from layergate.errors import UserError
from layergate.release.contents import CONTENTS, DataDates
from layergate.text import digest
from layergate.warehouse.columns import Column
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import quote

MARK = "Released by layergate:"


@dataclass(frozen=True)
class Stamp:
    """What a destination records of the release that it holds."""

    run: str
    """dbt's invocation id of the build that released it. Only a ledger that has this run may replace it."""
    version: str = ""
    """It is empty after a take-over, when the rows are not one of the new owner's releases."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]

    @property
    def mark(self) -> str:
        """A server stores this with the table, to show that layergate created it and with which columns."""
        return f"{MARK} {digest([(column.name, column.type) for column in self.columns])}"


class ReleaseFile:
    def __init__(self, path: Path, database: DuckDB) -> None:
        self.path, self.database = path, database
        names = database.rows("select table_name from duckdb_tables() where schema_name = 'main' order by 1")
        self.tables = {name: Table(name, list(database.columns(quote(name)))) for (name,) in names}
        self._contents = self.tables.pop(CONTENTS, None)

    @property
    def contents(self) -> Table:
        assert self._contents, "a file that lacks it is given one before it is delivered"
        return self._contents

    @property
    def product(self) -> str:
        return self.database.value(f"select min(product) from {CONTENTS}")

    def data_dates(self) -> DataDates | None:
        """Returns None for a release that layergate 0.3.0 or earlier made."""
        return dict(self.database.rows(f"select table_name, data_date from {CONTENTS}")) if self._contents else None

    def count(self, table: Table) -> int:
        return self.database.value(f"select count(*) from {quote(table.name)}")

    def check_count(self, table: Table, loaded: int) -> None:
        if loaded != (expected := self.count(table)):
            raise UserError(f"{table.name} has {expected:,} rows, but {loaded:,} arrived.")


@contextmanager
def release_file(path: Path) -> Iterator[ReleaseFile]:
    try:
        connection = duckdb.connect(path, read_only=True)
    except duckdb.Error as error:
        raise UserError(f"Cannot read the release {path}. {error}") from None
    with connection:
        yield ReleaseFile(path, DuckDB(connection))


class Destination(ABC):
    """A file, database or search server that holds one product's released tables."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @abstractmethod
    def stamps(self) -> dict[str, Stamp | None]:
        """The stamp of each table that exists, by name, or None for a table from 0.2.0.

        Raises if layergate did not create one of the tables.
        """

    @abstractmethod
    def restamp(self, stamp: Stamp) -> None:
        """Stamps the tables that are there, and leaves their rows."""

    @abstractmethod
    def holds(self, release: ReleaseFile, names: Sequence[str]) -> bool:
        """Whether the named tables match that release, as far as a cheap comparison can tell."""

    @abstractmethod
    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        """Replaces the tables atomically, together with the product's rows of the shared table `_layergate_release`."""
