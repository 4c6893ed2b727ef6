"""Opens the ledger's database and brings its tables up to date."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from layergate.errors import Location, Unreachable, UserError
from layergate.ledger.postgresql import Server, in_schema, one_at_a_time, run
from layergate.ledger.tables import REVISION
from layergate.project.config import CONFIG_FILE
from layergate.text import without_secrets
from layergate.warehouse.sql import literal, quote

SHARING = (
    "A ledger in a file is lost with its folder, and locks nothing across machines. To share one, set `ledger` in "
    "layergate.yml to a PostgreSQL URL."
)
_FIXES = {
    "malformed|not a database": "Restore it, or move it away to start a new one.",
    "is locked": "Close the program that is writing to it.",
    "no such table": "It was deleted or emptied while in use.",
}


class LedgerError(UserError):
    pass


class Database:
    def __init__(self, address: str | Server, root: Path, schema: str | None = None, project: str = "") -> None:
        """With a `schema`, it is the project's own in the warehouse."""
        self.file, self.schema, self._project = None, schema, project
        try:
            url = address.url if isinstance(address, Server) else sa.make_url(address)
            if "@" in (url.host or ""):  # the rest of the password would be taken for the host, and printed
                raise UserError("`ledger` has an @ in its password. Write that as %40.", Location(CONFIG_FILE))
            if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
                self.file = root / Path(str(url.database)).expanduser()
                url = url.set(database=str(self.file))
            is_on_server = url.get_backend_name() in ("postgres", "postgresql")
            self.server = address if isinstance(address, Server) else Server(url) if is_on_server else None
            self._engine = self.server.engine if self.server else sa.create_engine(url, pool_pre_ping=not self.file)
        except ImportError as error:
            raise UserError(f"The ledger needs a driver: pip install {error.name}", Location(CONFIG_FILE)) from None
        except (ArgumentError, ValueError):
            problem = "`ledger` should be a SQLAlchemy URL such as sqlite:///.layergate/ledger.db."
            raise UserError(problem, Location(CONFIG_FILE)) from None
        self._name = str(schema or self.file or url.set(query={}).render_as_string(hide_password=True))
        self._is_current = self._exists = False
        if self.file:
            sa.event.listen(self._engine, "connect", _configure_sqlite)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        try:
            if not self._is_current:
                self._migrate()
            with self._begin(write) as connection:
                yield connection
        except Unreachable as error:
            raise LedgerError(f"Cannot use the ledger {self._name}. {error}") from None
        except (DBAPIError, OSError) as error:
            cause = without_secrets(str(getattr(error, "orig", error)).strip().splitlines()[0])
            fix = next(
                (fix for words, fix in _FIXES.items() if re.search(words, cause)), "Check that it can be written to."
            )
            if self.file and self.file.exists() and shutil.disk_usage(self.file).free < 100_000:
                fix = "The disk is full. Free some space."  # SQLite may only say that I/O failed
            raise LedgerError(f"Cannot use the ledger {self._name}: {cause}. {fix}") from None

    def is_absent(self) -> bool:
        """Reading a ledger that does not exist yet should not create it."""
        if self.schema and self.server and not (self._exists or self._is_current):
            self._exists = self.server.row(f"select to_regclass({literal(f'{quote(self.schema)}.runs')}) is not null")[
                0
            ]
            return not self._exists
        return self.file is not None and not self.file.exists()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _begin(self, write: bool) -> Iterator[sa.Connection]:
        with (
            self.server.transaction(*in_schema(self.schema, write=write))
            if self.server
            else self._engine.begin() as connection
        ):
            if self.file:  # the driver's own BEGIN comes too late for reads and for DDL
                connection.exec_driver_sql("begin immediate" if write else "begin")
            yield connection

    def _migrate(self) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        with self._begin(write=False) as connection:
            has_version = sa.inspect(connection).has_table("layergate_version")
            revision = has_version and connection.scalar(sa.text("select version_num from layergate_version"))
        if revision and revision > REVISION:
            raise LedgerError(f"The ledger {self._name} was written by a newer layergate. Upgrade layergate.")
        if revision != REVISION:
            from alembic import command, config  # slow to import, and rarely needed

            settings = config.Config()
            settings.set_main_option("script_location", "layergate.ledger:migrations")
            with self._begin(write=True) as connection:
                if self.schema and not sa.inspect(connection).has_schema(self.schema):
                    run(connection, f"{one_at_a_time(self.schema)}; create schema if not exists {quote(self.schema)}")
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
                if self.schema:
                    run(connection, f"comment on table layergate_version is {literal(self._project)}")
        self._is_current = True


def _configure_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None
    connection.execute("pragma busy_timeout = 10000")
    connection.execute("pragma journal_mode = wal")  # readers and the build never wait for each other
    connection.execute("pragma synchronous = normal")
