from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from layergate.engine.columns import Kind
from layergate.engine.sql import literal, quote, quote_all
from layergate.errors import UserError
from layergate.release.server import Server, Table

LOCK_ATTEMPTS = 120
_GRANTS = """
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end
    from pg_class, aclexplode(relacl) where oid = %s::regclass"""


class PostgreSQL(Server):
    LONGEST_NAME = 63
    SETTINGS = "set local lock_timeout = '60s'"
    TYPES = {
        Kind.INTEGER: "bigint",
        Kind.FLOAT: "real",
        Kind.DOUBLE: "double precision",
        Kind.BOOLEAN: "boolean",
        Kind.TEXT: "text",
        Kind.DATE: "date",
        Kind.TIME: "time",
        Kind.TIMESTAMP: "timestamp",
        Kind.ZONED: "timestamptz",
    }

    def quote(self, name: str) -> str:
        return quote(name)

    def create(self, table: Table, columns: str) -> None:
        self.cursor.execute(f"create table {table.aside('new')} ({columns})")
        self.cursor.execute(f"comment on table {table.aside('new')} is {literal(table.mark)}")

    def copy(self, select: str, table: Table, into: str) -> None:
        # Without FREEZE, a reader whose snapshot began before the swap would find the new table empty.
        options = "format csv, encoding 'utf8'" + ("" if into == table.name else ", freeze")
        target = f"{quote(into)} ({quote_all([column.name for column in table.columns])})"
        with TemporaryDirectory() as folder:
            file = Path(folder, "rows.csv")
            self._release.run(f"copy ({select}) to {literal(str(file))} (header false, force_quote *)")
            with file.open("rb") as rows, self.cursor.copy(f"copy {target} from stdin ({options})") as stream:
                while chunk := rows.read(1 << 20):
                    stream.write(chunk)

    def swap(self, present: Sequence[str]) -> None:
        if present:
            self._lock(present)
        for table in self.tables:
            if table.name in present:
                for privilege, role in self.cursor.execute(_GRANTS, [quote(table.name)]).fetchall():
                    self.cursor.execute(f"grant {privilege} on {table.aside('new')} to {role}")
                self.cursor.execute(f"drop table {quote(table.name)}")
            self.cursor.execute(f"alter table {table.aside('new')} rename to {quote(table.name)}")

    def _lock(self, names: Sequence[str]) -> None:
        """Gives way sooner than the server looks for deadlocks, so that it never cancels a reader."""
        from psycopg.errors import LockNotAvailable

        self.cursor.execute("set local lock_timeout = '250ms'; savepoint locking")
        for _ in range(LOCK_ATTEMPTS):
            try:
                self.cursor.execute(f"lock table {quote_all(names)}")
                return
            except LockNotAvailable:
                self.cursor.execute("rollback to locking; select pg_sleep(0.25)")
        raise UserError("Its columns have changed, and a reader has held its tables for a minute.")
