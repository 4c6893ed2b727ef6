"""What a release is, and what every kind of destination can do with one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from layergate.errors import UserError
from layergate.release.contents import CONTENTS, DataDates
from layergate.text import digest
from layergate.warehouse.base import QueryError
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal, quote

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

    def named(self, names: Sequence[str]) -> list[Column]:
        """The columns of these names, or none if one is missing."""
        columns = Columns(self.columns)
        return [columns[name] for name in names] if all(name in columns for name in names) else []

    @property
    def mark(self) -> str:
        """A server stores this with the table, to show that layergate created it and with which columns."""
        return f"{MARK} {digest([(column.name, column.type) for column in self.columns])}"


@dataclass(frozen=True)
class RowKey:
    """What a table's model says that its rows are found by."""

    unique: Sequence[str] = ()
    day: str = ""


class ReleaseFile:
    def __init__(self, path: Path, database: DuckDB) -> None:
        self.path, self.database = path, database
        names = self._names_in("current_database()")
        self.tables = {name: Table(name, list(database.columns(quote(name)))) for name in names}
        self._contents = self.tables.pop(CONTENTS, None)
        self.keys: Mapping[str, RowKey] = {}
        self._earlier: Mapping[str, str] = {}

    def follow(self, earlier: Path) -> None:
        """Takes the release that the destination holds, so that only what differs need be sent."""
        with suppress(QueryError):  # a copy that cannot be read costs a whole release
            self._earlier = self.beside(earlier)

    def beside(self, other: Path) -> dict[str, str]:
        """Opens another release, and returns the SQL for each of its tables."""
        if other == self.path:
            return {name: quote(name) for name in self.tables}
        self.database.run(f"attach if not exists {literal(str(other))} as earlier (read_only)")
        return {name: f"earlier.main.{quote(name)}" for name in self._names_in("'earlier'") if name != CONTENTS}

    def _names_in(self, database: str) -> list[str]:
        query = f"select table_name from duckdb_tables() where schema_name = 'main' and database_name = {database}"
        return sorted(name for (name,) in self.database.rows(query))

    def earlier(self, table: Table) -> str | None:
        """SQL for the table in the release that this one follows, if it has the same columns there."""
        name = self._earlier.get(table.name)
        return name if name and list(self.database.columns(name)) == table.columns else None

    def changed(self, table: Table, earlier: str, key: str) -> str:
        """A temporary table of the values of `key` whose rows differ. As text, no two different values are equal."""
        texts = ", ".join(f"{quote(column.name)}::varchar" for column in table.columns)
        old, new = (
            f"select row({texts}) as _layergate_row, {key} from {each}" for each in (earlier, quote(table.name))
        )
        differing = f"({old} except all {new}) union all ({new} except all {old})"
        return self.database.create_temp_table(f"select distinct * exclude (_layergate_row) from ({differing})")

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

    takes_changes = False
    """Whether it can use `ReleaseFile.follow`."""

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

    def overwrite(self, release: ReleaseFile, stamp: Stamp) -> None:
        """As `replace_all`, and leaves no copy of the rows that were there."""
        self.replace_all(release, stamp)
