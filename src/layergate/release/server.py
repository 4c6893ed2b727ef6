"""What PostgreSQL and MySQL share as destinations.

While the columns stay the same, rows are deleted and inserted in one transaction, so readers never wait.
Each server has its own way to change the columns.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, ClassVar

import sqlalchemy as sa

from layergate.errors import UserError
from layergate.release.contents import CONTENTS
from layergate.release.destination import MARK, Destination, ReleaseFile, RowKey, Stamp, Table
from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.sql import quote, quote_all

MOST_KEYS = 10_000
"""With more changed keys or days than this, a table is replaced whole."""
_MOST_PARAMETERS = 65_535
_EXACT = (Kind.INTEGER, Kind.DECIMAL, Kind.TEXT, Kind.DATE, Kind.BOOLEAN)
_WIDE_INTEGERS = ("UBIGINT", "HUGEINT", "UHUGEINT")


class Server(Destination):
    TYPES: ClassVar[dict[Kind, str]]
    takes_changes = True

    def __init__(self, connection: sa.Connection, names: Sequence[str]) -> None:
        super().__init__(names)
        self.cursor: Any = connection.connection.cursor()
        """This is the driver's own cursor, which does not take `%` or `:` in a name for a parameter."""
        for name in names:
            self.check_name(name)
        self.begin()

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        self.cursor.execute(sql, parameters or None)
        return list(self.cursor.fetchall())

    def comments(self) -> dict[str, str]:
        """The comment of each released table that exists, by name. Each starts with the table's mark."""
        found = {name: comment for name in self.names if (comment := self.comment_of(name)) is not None}
        for name in (name for name, comment in found.items() if not comment.startswith(MARK)):
            raise UserError(f"It has a table {name} that layergate did not create. Drop or rename that table.")
        return found

    def holds(self, release: ReleaseFile, names: Sequence[str]) -> bool:
        """Compares the columns, the row counts, and the sums of the integer and decimal columns."""
        comments = self.comments()
        for name in names:
            if not (table := release.tables.get(name)) or not comments[name].startswith(table.mark):
                return False
            numbers = [column for column in table.columns if column.kind in (Kind.INTEGER, Kind.DECIMAL)]
            exact = [column.name for column in numbers if column.type not in _WIDE_INTEGERS]  # whose sums overflow
            ours, theirs = (
                f"select count(*){''.join(f', sum({quoted(column)})' for column in exact)} from {quoted(name)}"
                for quoted in (quote, self.quote)
            )
            if release.database.rows(ours) != self.rows(theirs):
                return False
        return True

    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        tables, comments = release.tables.values(), self.comments()
        for column in (column for table in tables for column in table.columns):
            self.check_name(column.name)
        if (comment := self.comment_of(CONTENTS)) is None:
            self.create_contents(release.contents)
        elif not comment.startswith(MARK):
            raise UserError(f"It has a table {CONTENTS} that layergate did not create. Drop or rename that table.")
        if all(comments.get(t.name, "").startswith(t.mark) and self.can_replace_rows(t) for t in tables):
            for table in (table for table in tables if not self._apply_changes(release, table)):
                self.cursor.execute(f"delete from {self.quote(table.name)}")
                self.load(release, table, table.name)
            self.write_contents(release, CONTENTS)
        else:
            self.rebuild(release, comments.keys(), stamp)
        self.restamp(stamp)

    def _apply_changes(self, release: ReleaseFile, table: Table) -> bool:
        """Replaces just the keys or days that differ. False means that all the rows are still to be replaced."""
        known = release.keys.get(table.name, RowKey())
        ways = (table.named(names) for names in (known.unique, [known.day]))
        key = next((way for way in ways if way and all(column.kind in _EXACT for column in way)), None)
        if not key or not (earlier := release.earlier(table)):
            return False
        names, database = quote_all([column.name for column in key]), release.database
        changed = release.changed(table, earlier, names)
        keys = database.rows(f"select * from {changed} limit {MOST_KEYS + 1}")
        if len(keys) > min(MOST_KEYS, _MOST_PARAMETERS // len(key)) or any(
            value is None for each in keys for value in each
        ):
            return False
        if keys:
            target = f"delete from {self.quote(table.name)} where ({', '.join(self.quote(c.name) for c in key)}) in "
            self.cursor.execute(target.replace("%", "%%") + self.listed(len(key), len(keys)), list(chain(*keys)))
            values = ", ".join(map(self.value, table.columns))
            rows = f"select {values} from {quote(table.name)} semi join {changed} using ({names})"
            self.copy(release, rows, table, table.name, is_new=False)
        # It differs if someone has changed the table, or if the server takes two keys for equal.
        return self.rows(f"select count(*) from {self.quote(table.name)}") == [(release.count(table),)]

    def listed(self, width: int, rows: int) -> str:
        """Placeholders for the list after `in`."""
        row = ", ".join(["%s"] * width)
        return f"({', '.join([f'({row})'] * rows)})"

    def load(self, release: ReleaseFile, table: Table, into: str, *, is_new: bool = False) -> None:
        """`is_new` says that this release has just created or truncated the table."""
        values = ", ".join(self.value(column) for column in table.columns)
        self.copy(release, f"select {values} from {quote(table.name)}", table, into, is_new=is_new)
        release.check_count(table, self.rows(f"select count(*) from {self.quote(into)}")[0][0])

    def write_contents(self, release: ReleaseFile, into: str) -> None:
        """Replaces the rows of `_layergate_release` that are about this product or about one of its tables."""
        names, table = list(release.tables), release.contents
        own = f"product = %s or table_name in ({', '.join(['%s'] * len(names))})"
        self.cursor.execute(f"delete from {into} where {own}", [release.product, *names])
        values = ", ".join(map(self.value, table.columns))
        self.copy(release, f"select {values} from {CONTENTS}", table, into, is_new=False)

    def type_of(self, column: Column) -> str:
        if column.kind is Kind.DECIMAL:
            return column.type.lower().replace("decimal", "numeric")
        if column.type in _WIDE_INTEGERS:
            return "numeric(39,0)"
        return self.TYPES.get(column.kind, self.TYPES[Kind.TEXT])

    def definitions(self, table: Table) -> list[str]:
        return [f"{self.quote(column.name)} {self.type_of(column)}" for column in table.columns]

    def value(self, column: Column) -> str:
        """Lists, structs and maps become JSON, and other types that the server lacks become text."""
        name = quote(column.name)
        if column.is_nested:
            return f"to_json({name})::varchar"
        return f"{name}::varchar" if column.kind in (Kind.TEXT, Kind.OTHER) else name

    def can_replace_rows(self, table: Table) -> bool:
        return True

    @abstractmethod
    def begin(self) -> None:
        """Makes any other release of these tables wait, so that none comes between reading a stamp and writing."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def check_name(self, name: str) -> None: ...

    @abstractmethod
    def comment_of(self, name: str) -> str | None:
        """Returns None if there is no such table."""

    @abstractmethod
    def create_contents(self, table: Table) -> None:
        """Creates `_layergate_release` with its mark, unless another product's release has just done so."""

    @abstractmethod
    def copy(self, release: ReleaseFile, select: str, table: Table, into: str, *, is_new: bool) -> None: ...

    @abstractmethod
    def rebuild(self, release: ReleaseFile, present: Collection[str], stamp: Stamp) -> None:
        """Gives every table the release's columns, mark and rows, and nobody more access than they had.

        `_layergate_release` changes in the same step.
        """
