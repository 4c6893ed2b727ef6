"""PostgreSQL as the home of a ledger and of locks. Nothing outlasts a transaction, so both work through a pooler."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from layergate.errors import Unreachable, UserError
from layergate.ledger.locks import Keeper
from layergate.text import digest, suffixed, without_secrets
from layergate.warehouse.sql import literal, quote

LONGEST_NAME = 63
_OPTIONS = ("connect_timeout", "keepalives_idle", "sslmode", "sslcert", "sslkey", "sslrootcert")
_NO_TIMEOUTS = """
select set_config(name, '0', true) from pg_settings
where name in ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout');
set local tcp_keepalives_idle = 30; set local tcp_keepalives_interval = 10; set local tcp_keepalives_count = 3
"""
"""The keepalives let the server notice a machine that has vanished."""


class Server:
    def __init__(self, url: sa.URL, role: str | None = None) -> None:
        self.url, self._as_role = url.set(drivername="postgresql+psycopg"), f"set local role {role}; " if role else ""
        options = {"prepare_threshold": None, "connect_timeout": url.query.get("connect_timeout", 10)}
        self.engine = sa.create_engine(
            self.url, connect_args=options, isolation_level="READ COMMITTED", pool_pre_ping=True, max_overflow=-1
        )

    @classmethod
    def of(cls, profile: Mapping[str, Any]) -> "Server | None":
        """The server of a target in profiles.yml, if it is one."""
        if profile.get("type") != "postgres":
            return None
        if not str(port := profile.get("port") or 5432).isdigit():
            raise UserError("In profiles.yml, `port` should be a number.")
        options = {name: str(profile[name]) for name in _OPTIONS if profile.get(name)}
        given = profile.get("user"), profile.get("password", profile.get("pass")), profile.get("host")
        user, password, host = (str(value) if value else None for value in given)
        url = sa.URL.create(
            "postgresql",
            username=user,
            password=password,
            host=host,
            port=int(port),
            database=str(profile.get("database") or profile.get("dbname")),
            query=options | {"application_name": "layergate", "client_encoding": "utf8"},
        )
        return cls(url, profile.get("role"))

    @contextmanager
    def transaction(self, *first: str) -> Iterator[sa.Connection]:
        try:
            connection = self.engine.connect()
        except sa.exc.DBAPIError as error:
            raise Unreachable(
                f"Cannot reach PostgreSQL: {without_secrets(' '.join(str(error.orig).split()))}"
            ) from None
        with connection, connection.begin():
            if settings := self._as_role + "; ".join(first):
                run(connection, settings)
            yield connection

    def row(self, query: str) -> tuple[Any, ...]:
        try:
            with self.transaction() as connection:
                return tuple(run(connection, query).one())
        except sa.exc.DBAPIError as error:
            raise Unreachable(f"Cannot use PostgreSQL: {str(error.orig).splitlines()[0]}") from None

    def own_schema(self, schema: str, project: str) -> str | None:
        """The schema for a project's ledger, or None if this role cannot have one. Two projects never share one."""
        for suffix in ("__layergate", f"__layergate_{digest(project)[:8]}"):
            name = suffixed(schema, suffix, LONGEST_NAME)
            exists, is_allowed, owner = self.row(
                f"""select
                    version.oid is not null,
                    coalesce(has_schema_privilege(n.oid, 'create'), has_database_privilege(current_catalog, 'create')),
                    obj_description(version.oid, 'pg_class')
                from (select) as one left join pg_namespace as n on nspname = {literal(name)}
                left join pg_class as version on relnamespace = n.oid and relname = 'layergate_version'"""
            )
            if owner in (None, project):
                break
        return name if exists or is_allowed else None

    def instance(self) -> str:
        """It is the same through any address, and differs in every copy of the database and after a restart."""
        own = "select oid, extract(epoch from pg_postmaster_start_time()) from pg_database"
        return digest(*self.row(f"{own} where datname = current_database()"))


def in_schema(schema: str | None, *, write: bool) -> list[str]:
    """What starts a ledger's transaction. Writers take turns, as they do in SQLite."""
    searching = [f"set local search_path = {quote(schema)}"] if schema else []
    return searching + [f"select pg_advisory_xact_lock({_key(f'ledger {schema}')})"] * write


def one_at_a_time(schema: str) -> str:
    """Comes before `create schema if not exists`, which fails in the second of two that race."""
    return f"select pg_advisory_xact_lock(hashtextextended({literal(schema)}, 0))"


def run(connection: sa.Connection, sql: str) -> sa.CursorResult[Any]:
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


class AdvisoryLocks(Keeper):
    """All of a process's locks are in one transaction, and a rollback to a savepoint gives the later ones up."""

    is_shared = True

    def __init__(self, server: Server, owner: str) -> None:
        self._server, self._owner, self._turn = server, owner, threading.Lock()
        self._connection: sa.Connection | None = None

    @contextmanager
    def attempt(self, exclusive: Collection[str], shared: Collection[str] = ()) -> Iterator[bool]:
        calls = [f"pg_try_advisory_xact_lock({self._key(name)})" for name in exclusive]
        calls += [f"pg_try_advisory_xact_lock_shared({self._key(name)})" for name in shared]
        with self._transaction():
            self._send("savepoint locks")
            try:
                yield bool(self._send(f"select {' and '.join(calls)}").scalar())
            finally:
                with suppress(UserError):
                    self._send("rollback to locks; release locks")

    def is_held(self, name: str) -> bool:
        here = "database = (select oid from pg_database where datname = current_database())"
        same = f"objsubid = 1 and (classid::bigint << 32 | objid::bigint) = {self._key(name)}"
        return self._server.row(f"select count(*) > 0 from pg_locks where locktype = 'advisory' and {here} and {same}")[
            0
        ]

    def check(self) -> None:
        self._send("select 1")

    def _key(self, name: str) -> str:
        return _key(f"{self._owner} {name}".removesuffix(" lock"))  # as earlier versions named the lock of all models

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        if self._connection:
            yield
            return
        with suppress(sa.exc.PendingRollbackError), self._server.transaction(_NO_TIMEOUTS) as self._connection:
            try:
                yield
            finally:
                self._connection = None

    def _send(self, sql: str) -> sa.CursorResult[Any]:
        assert self._connection
        try:
            with self._turn:
                return run(self._connection, sql)
        except sa.exc.SQLAlchemyError:
            raise UserError("The connection that kept other builds out was lost. Build again.") from None


def _key(name: str) -> str:
    return f"hashtextextended({literal(f'layergate {name}')}, 0)"
