from collections.abc import Sequence

from layergate.engine.columns import Column, Kind
from layergate.engine.sql import literal, quote
from layergate.release.server import Server, Table


class MySQL(Server):
    """MariaDB too. DDL commits at once here, so the swap is one RENAME of every table."""

    LONGEST_NAME = 64
    SETTINGS = "set sql_mode = 'STRICT_ALL_TABLES', lock_wait_timeout = 60"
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

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def value(self, column: Column) -> str:
        name = quote(column.name)
        if column.kind in (Kind.DATE, Kind.TIMESTAMP):  # as text, so that `infinity` is refused and not made a date
            return f"{name}::varchar"
        return f"timezone('UTC', {name})::varchar" if column.kind is Kind.ZONED else super().value(column)

    def create(self, table: Table, columns: str) -> None:
        options = f"engine InnoDB, charset utf8mb4, collate utf8mb4_bin, comment {literal(table.mark)}"
        self.cursor.execute(f"create table {table.aside('new')} ({columns}) {options}")

    def copy(self, select: str, table: Table, into: str) -> None:
        """The driver sends inserts of a megabyte each. LOAD DATA LOCAL would turn errors into warnings."""
        target = f"{self.quote(into)} ({', '.join(self.quote(column.name) for column in table.columns)})"
        insert = f"insert into {target.replace('%', '%%')} values ({', '.join(['%s'] * len(table.columns))})"
        for rows in self._release.batches(select):
            self.cursor.executemany(insert, rows)

    def swap(self, present: Sequence[str]) -> None:
        moves = [f"{self.quote(table.name)} to {table.aside('old')}" for table in self.tables if table.name in present]
        moves += [f"{table.aside('new')} to {self.quote(table.name)}" for table in self.tables]
        self.cursor.execute(f"rename table {', '.join(moves)}")
        self.cursor.execute(f"drop table if exists {', '.join(table.aside('old') for table in self.tables)}")
