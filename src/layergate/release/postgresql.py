"""Releases to PostgreSQL.

Tables are altered and never replaced, so they keep their owner, grants, policies and labels.
"""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

from layergate.errors import UserError
from layergate.release.destination import ReleaseFile, Stamp, Table
from layergate.release.server import Server
from layergate.warehouse.columns import Kind
from layergate.warehouse.sql import literal, quote, quote_all

LOCK_ATTEMPTS = 120
LONGEST_NAME = 63
_STAMPED = "; run and version: "
"""This separates the mark from the stamp in a table's comment."""
_COLUMNS = """
    select attname, format_type(atttypid, atttypmod) from pg_attribute
    where attrelid = %s::regclass and attnum > 0 and not attisdropped"""
_LACKS_REPLICA_IDENTITY = """
    select 1 from pg_class c
    join pg_namespace n on n.oid = c.relnamespace
    join pg_publication_tables t on (t.schemaname, t.tablename) = (n.nspname, c.relname)
    join pg_publication p using (pubname)
    where c.oid = %s::regclass and p.pubdelete and c.relreplident <> 'f'
    and pg_get_replica_identity_index(c.oid) is null"""


class PostgreSQL(Server):
    TYPES = {  # as `format_type` spells them
        Kind.INTEGER: "bigint",
        Kind.FLOAT: "real",
        Kind.DOUBLE: "double precision",
        Kind.BOOLEAN: "boolean",
        Kind.TEXT: "text",
        Kind.DATE: "date",
        Kind.TIME: "time without time zone",
        Kind.TIMESTAMP: "timestamp without time zone",
        Kind.ZONED: "timestamp with time zone",
    }

    def begin(self) -> None:
        self.cursor.execute("set local lock_timeout = '60s'")
        for name in sorted(self.names):
            self._wait_for(name)

    def quote(self, name: str) -> str:
        return quote(name)

    def check_name(self, name: str) -> None:
        if len(name.encode()) > LONGEST_NAME:
            raise UserError(f"The name {name} is longer than the server's limit of {LONGEST_NAME} bytes.")

    def comment_of(self, name: str) -> str | None:
        query = "select coalesce(obj_description(oid, 'pg_class'), '') from pg_class where oid = to_regclass(%s)"
        return next((comment for (comment,) in self.rows(query, quote(name))), None)

    def stamps(self) -> dict[str, Stamp | None]:
        stamps = {name: comment.partition(_STAMPED)[2].split() for name, comment in self.comments().items()}
        return {name: Stamp(*words[:2]) if words else None for name, words in stamps.items()}

    def restamp(self, stamp: Stamp) -> None:
        for name, comment in self.comments().items():
            self._comment(name, f"{comment.partition(_STAMPED)[0]}{_STAMPED}{stamp.run} {stamp.version}")

    def create_contents(self, table: Table) -> None:
        self._wait_for(table.name)
        columns = ", ".join([*self.definitions(table), "primary key (table_name)"])
        self.cursor.execute(f"create table if not exists {table.name} ({columns})")
        self._comment(table.name, table.mark)

    def can_replace_rows(self, table: Table) -> bool:
        return not self._is_filtered(table) and not self.rows(_LACKS_REPLICA_IDENTITY, quote(table.name))

    def listed(self, width: int, rows: int) -> str:
        """A long list of rows would exhaust the planner's stack."""
        return f"(values {super().listed(width, rows)[1:]}"

    def copy(self, release: ReleaseFile, select: str, table: Table, into: str, *, is_new: bool) -> None:
        # Without FREEZE, a reader whose snapshot began before the release would find a truncated table empty.
        options = "format csv, encoding 'utf8'" + (", freeze" if is_new else "")
        target = f"{quote(into)} ({quote_all([column.name for column in table.columns])})"
        with TemporaryDirectory() as folder:
            file = Path(folder, "rows.csv")
            release.database.run(f"copy ({select}) to {literal(str(file))} (header false, force_quote *)")
            with file.open("rb") as rows, self.cursor.copy(f"copy {target} from stdin ({options})") as stream:
                while chunk := rows.read(1 << 20):
                    stream.write(chunk)

    def rebuild(self, release: ReleaseFile, present: Collection[str], stamp: Stamp) -> None:
        if present:
            self._lock(quote_all(present))
            self.cursor.execute(f"truncate {quote_all(present)}")
        for table in release.tables.values():
            name = quote(table.name)
            if table.name in present:
                self._alter(table)
            else:
                self.cursor.execute(f"create table {name} ({', '.join(self.definitions(table))})")
            self._comment(table.name, table.mark)
            if self.rows(_LACKS_REPLICA_IDENTITY, name):  # the server would refuse the next release's DELETE
                self.cursor.execute(f"alter table {name} replica identity full")
            # COPY cannot write through policies. Nobody sees them lifted, as this transaction holds the table.
            if is_filtered := self._is_filtered(table):
                self.cursor.execute(f"alter table {name} no force row level security")
            self.load(release, table, table.name, is_new=True)
            if is_filtered:
                self.cursor.execute(f"alter table {name} force row level security")
        self.write_contents(release, release.contents.name)

    def _wait_for(self, name: str) -> None:
        self.rows("select pg_advisory_xact_lock(hashtext(current_schema()), hashtext(%s))", name)

    def _alter(self, table: Table) -> None:
        from psycopg.errors import DependentObjectsStillExist, FeatureNotSupported

        old = dict(self.rows(_COLUMNS, quote(table.name)))
        new = {column.name: self.type_of(column) for column in table.columns}
        changes = [f"drop column {quote(name)}" for name in old if name not in new]
        for name, type_name in new.items():
            if name not in old:
                changes.append(f"add column {quote(name)} {type_name}")
            elif old[name] != type_name:
                changes.append(f"alter column {quote(name)} type {type_name} using null")
        if not changes:
            return
        try:
            self.cursor.execute(f"alter table {quote(table.name)} {', '.join(changes)}")
        except (DependentObjectsStillExist, FeatureNotSupported) as error:
            cause = (error.diag.message_detail or str(error)).splitlines()[0]
            problem = f"It would drop a column of {table.name} or change its type, but {cause}."
            raise UserError(f"{problem} Change that on the server first.") from None

    def _is_filtered(self, table: Table) -> bool:
        """Whether row-level security applies to this connection, as it does to an owner under FORCE."""
        return self.rows("select row_security_active(%s::text)", quote(table.name))[0][0]

    def _comment(self, name: str, text: str) -> None:
        self.cursor.execute(f"comment on table {quote(name)} is {literal(text)}")

    def _lock(self, tables: str) -> None:
        """Locks the tables.

        Each attempt times out before the server checks for deadlocks, so that no reader is cancelled.
        """
        from psycopg.errors import LockNotAvailable

        self.cursor.execute("set local lock_timeout = '250ms'; savepoint locking")
        for _ in range(LOCK_ATTEMPTS):
            try:
                self.cursor.execute(f"lock table {tables}; release locking; set local lock_timeout = '60s'")
                return
            except LockNotAvailable:
                self.cursor.execute("rollback to locking; select pg_sleep(0.25)")
        raise UserError("Its tables have to be altered, and a reader has held them for a minute.")
