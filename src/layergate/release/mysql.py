from collections.abc import Collection, Iterable

from layergate.errors import UserError
from layergate.release.contents import CONTENTS
from layergate.release.destination import ReleaseFile, Stamp, Table
from layergate.release.server import Server
from layergate.text import digest
from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.sql import literal, quote

LONGEST_NAME = 64
_STAMPS = "_layergate_stamps"
"""Stamps are kept in a table, since MySQL cannot change a comment inside a transaction."""
_OPTIONS = "engine InnoDB, charset utf8mb4, collate utf8mb4_bin"
_KEY = "_layergate_row bigint unsigned not null auto_increment invisible primary key"
_KEY_SETTINGS = "show variables where variable_name in ('sql_require_primary_key', 'innodb_force_primary_key')"


class MySQL(Server):
    """MariaDB too. DDL commits at once here, so new columns come as new tables, in one RENAME of them all.

    Grants on tables and columns go by name, so they apply to the new tables as they did to the old.
    """

    TYPES = {
        Kind.INTEGER: "bigint",
        Kind.FLOAT: "double",
        Kind.DOUBLE: "double",
        Kind.BOOLEAN: "boolean",
        Kind.TEXT: "longtext",
        Kind.DATE: "date",
        Kind.TIME: "time(6)",
        Kind.TIMESTAMP: "datetime(6)",
        Kind.ZONED: "datetime(6)",
    }

    def begin(self) -> None:
        self.cursor.execute("set sql_mode = 'STRICT_ALL_TABLES', lock_wait_timeout = 60")
        for name in sorted(self.names):
            self._wait_for(name)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def check_name(self, name: str) -> None:
        if len(name) > LONGEST_NAME:
            raise UserError(f"The name {name} is longer than the server's limit of {LONGEST_NAME} characters.")

    def comment_of(self, name: str) -> str | None:
        query = (
            "select table_comment from information_schema.tables where table_schema = database() and table_name = %s"
        )
        return next((comment for (comment,) in self.rows(query, name)), None)

    def stamps(self) -> dict[str, Stamp | None]:
        rows = self.rows(f"select table_name, run, version from {_STAMPS}") if self._has_stamps() else []
        stamps = {name: Stamp(run, version) for name, run, version in rows}
        return {name: stamps.get(name) for name in self.comments()}

    def restamp(self, stamp: Stamp) -> None:
        self._stamp(self.comments(), stamp)

    def replace_all(self, release: ReleaseFile, stamp: Stamp) -> None:
        self._create_stamps()  # first, as that commits
        super().replace_all(release, stamp)

    def create_contents(self, table: Table) -> None:
        columns = ", ".join(
            "table_name varchar(64) primary key" if column.name == "table_name" else definition
            for column, definition in zip(table.columns, self.definitions(table), strict=True)
        )
        self.cursor.execute(
            f"create table if not exists {CONTENTS} ({columns}) {_OPTIONS}, comment {literal(table.mark)}"
        )

    def write_contents(self, release: ReleaseFile, into: str) -> None:
        self._wait_for(CONTENTS)
        super().write_contents(release, into)

    def value(self, column: Column) -> str:
        name = quote(column.name)
        if column.kind in (Kind.DATE, Kind.TIMESTAMP):  # as text, so that `infinity` is refused and not made a date
            return f"{name}::varchar"
        return f"timezone('UTC', {name})::varchar" if column.kind is Kind.ZONED else super().value(column)

    def copy(self, release: ReleaseFile, select: str, table: Table, into: str, *, is_new: bool) -> None:
        """The driver sends inserts of a megabyte each. LOAD DATA LOCAL would turn errors into warnings."""
        target = f"{self.quote(into)} ({', '.join(self.quote(column.name) for column in table.columns)})"
        insert = f"insert into {target.replace('%', '%%')} values ({', '.join(['%s'] * len(table.columns))})"
        for rows in release.database.batches(select):
            self.cursor.executemany(insert, rows)

    def rebuild(self, release: ReleaseFile, present: Collection[str], stamp: Stamp) -> None:
        names = [*release.tables, CONTENTS]
        new, old = ({name: f"_layergate_{role}_{digest(name)}" for name in names} for role in ("new", "old"))
        key = [_KEY] if any(value == "ON" for _, value in self.rows(_KEY_SETTINGS)) else []
        for name, table in release.tables.items():
            columns = ", ".join([*self.definitions(table), *key])
            self.cursor.execute(f"drop table if exists {new[name]}, {old[name]}")
            self.cursor.execute(f"create table {new[name]} ({columns}) {_OPTIONS}, comment {literal(table.mark)}")
            self.load(release, table, new[name], is_new=True)
        self._next_contents(release, new[CONTENTS], old[CONTENTS])
        self._stamp(release.tables, Stamp(stamp.run))  # true before and after the RENAME, if the build is killed
        moves = [f"{self.quote(name)} to {old[name]}" for name in [*present, CONTENTS]]
        moves += [f"{new[name]} to {self.quote(name)}" for name in names]
        self.cursor.execute(f"rename table {', '.join(moves)}")
        self.cursor.execute(f"drop table if exists {', '.join(old.values())}")

    def _next_contents(self, release: ReleaseFile, new: str, old: str) -> None:
        """Copies `_layergate_release` with this release's rows, to be swapped in with its tables.

        Other products' releases wait from here on.
        """
        self._wait_for(CONTENTS)
        self.cursor.execute(f"drop table if exists {new}, {old}")
        self.cursor.execute(f"create table {new} like {CONTENTS}")
        self.cursor.execute(f"insert into {new} select * from {CONTENTS}")
        self.write_contents(release, new)

    def _wait_for(self, name: str) -> None:
        [(database,)] = self.rows("select database()")
        if not self.rows("select get_lock(%s, 60)", f"layergate {digest(database, name)}")[0][0]:
            raise UserError(f"Another release has been writing {name} for a minute.")

    def _has_stamps(self) -> bool:
        return self.comment_of(_STAMPS) is not None

    def _create_stamps(self) -> None:
        if not self._has_stamps():
            columns = "table_name varchar(64) primary key, run varchar(40) not null, version varchar(40) not null"
            self.cursor.execute(f"create table if not exists {_STAMPS} ({columns}) {_OPTIONS}")

    def _stamp(self, names: Iterable[str], stamp: Stamp) -> None:
        self._create_stamps()
        rows = [(name, stamp.run, stamp.version) for name in names]
        self.cursor.executemany(f"replace into {_STAMPS} (table_name, run, version) values (%s, %s, %s)", rows)
