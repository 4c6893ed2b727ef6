"""Sends statements over a psycopg2 connection, inside whatever transaction is open on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import IO, Any

import psycopg2
from psycopg2 import extensions

from layergate.errors import UserError
from layergate.text import without_secrets
from layergate.warehouse.base import QueryError
from layergate.warehouse.sql import literal

_NUMBERS = extensions.new_type(
    extensions.DECIMAL.values,
    "LAYERGATE_NUMBER",
    lambda text, _: None if text is None else int(text) if text.lstrip("-").isdigit() else Decimal(text),
)
"""A sum of integers is a `numeric` here, and an integer on the other engines."""
_EXACT_TEXT = {"extra_float_digits": "1", "DateStyle": "ISO", "IntervalStyle": "postgres", "bytea_output": "hex"}
"""Values reach us as text, which other settings would round, or write in a way that we cannot read."""
_IN_STORED_ORDER = {"max_parallel_workers_per_gather": "0", "synchronize_seqscans": "off"}
_DROP_TEMPORARY = """
do $$ declare own record; begin
    for own in
        select type, identity from pg_depend, pg_identify_object(classid, objid, 0)
        where refclassid = 'pg_namespace'::regclass and refobjid = pg_my_temp_schema() and refobjid <> 0
            and type in ('table', 'view', 'function') and identity ~ '^[^.]+[.]"?(layergate_|.*__dbt_tmp)'
    loop execute format('drop %s if exists %s cascade', own.type, own.identity); end loop;
end $$"""
"""Drops our temporary objects and dbt's, which a pooler would hand to its next client."""
_KINDS_OF_ERROR = {"22": "Data", "23": "Constraint", "40": "Transaction", "53": "Resource", "55P03": "Lock"}


def query_error(error: BaseException) -> QueryError | None:
    """Converts a psycopg2 error. Parser and analyzer errors have a position, and are known to quote no row."""
    if not isinstance(error, psycopg2.Error) or not error.pgcode:
        return None
    is_of_query = error.pgcode.startswith("42") and error.diag.statement_position
    kind = next((kind for code, kind in _KINDS_OF_ERROR.items() if error.pgcode.startswith(code)), "Query")
    if is_of_query:
        kind = {"42601": "Syntax", "42P01": "Catalog"}.get(error.pgcode, "Binder")
    return QueryError(f"{kind} Error: {error.diag.message_primary}")


def _set_locally(settings: Mapping[str, str]) -> str:
    return "".join(f"set local {name} = {literal(value)}; " for name, value in settings.items())


class Connection:
    """Our settings last for one statement, so they reach neither a user's SQL nor the next client of a pooler."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.settings = dict(_EXACT_TEXT)

    @property
    def is_idle(self) -> bool:
        """Whether the server has no transaction open. psycopg2's own view is wrong, as dbt sends COMMIT as SQL."""
        return self._connection.info.transaction_status == extensions.TRANSACTION_STATUS_IDLE

    def execute(self, sql: str, *, as_user: bool = False) -> list[tuple[Any, ...]]:
        """Runs statements in PostgreSQL's own dialect, and returns the rows of the last one.

        `as_user` runs them under the session's own settings.
        """
        settings = {} if as_user else self.settings | (_IN_STORED_ORDER if "ROW_NUMBER() OVER ()" in sql else {})
        with self._cursor(settings) as cursor:
            cursor.execute(_set_locally(settings) + sql)
            return cursor.fetchall() if cursor.description else []

    def describe(self, query: str) -> Sequence[Any]:
        """Runs a query, and returns psycopg2's description of its columns."""
        with self._cursor(self.settings) as cursor:
            cursor.execute(_set_locally(self.settings) + query)
            return cursor.description

    def copy(self, statement: str, file: IO[bytes]) -> None:
        settings = self.settings | _IN_STORED_ORDER
        with self._cursor(settings) as cursor:
            cursor.copy_expert(_set_locally(settings) + statement, file, size=2**20)

    @contextmanager
    def _cursor(self, changed: Mapping[str, str]) -> Iterator[Any]:
        """Yields a cursor that autocommits. In a transaction it uses a savepoint, so an error cannot abort that.

        The `changed` settings get their values back afterwards.
        """
        connection = self._connection
        try:
            was_idle, former = self.is_idle, {}
            with connection.cursor() as cursor:
                extensions.register_type(_NUMBERS, cursor)
                if not was_idle:
                    values = ", ".join(f"current_setting({literal(name)})" for name in changed)
                    cursor.execute(f"savepoint layergate; select {values}")
                    former = dict(zip(changed, cursor.fetchone(), strict=True))
                try:
                    yield cursor
                except psycopg2.Error:
                    if was_idle and not self.is_idle and not connection.closed:
                        connection.rollback()
                    elif not was_idle and not connection.closed:
                        cursor.execute("rollback to layergate; release layergate")
                    raise
                if not was_idle:
                    cursor.execute(_set_locally(former) + "release layergate")
                elif not self.is_idle:  # psycopg2 has begun one
                    connection.commit()
        except psycopg2.Error as error:
            lost = UserError(f"Lost the connection to PostgreSQL: {without_secrets(' '.join(str(error).split()))}")
            raise (not connection.closed and query_error(error)) or lost from error

    def begin(self, *, in_one_snapshot: bool = False) -> None:
        """`in_one_snapshot` commits an open transaction first, since it is too late to change that one's isolation."""
        if in_one_snapshot:
            self.end("commit")
        if self.is_idle:
            self._connection.cursor().execute("begin isolation level repeatable read" if in_one_snapshot else "begin")

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """A transaction that only keeps a pooler from changing the session. psycopg2 is left as it was found."""
        was_ready = self._connection.status == extensions.STATUS_READY
        self.begin()
        try:
            yield
        finally:
            self.end("commit")
            if was_ready and not self._connection.closed:
                self._connection.commit()

    def savepoint(self) -> None:
        """Starts a subtransaction that lasts as long as the transaction."""
        self._connection.cursor().execute("savepoint layergate_hook")

    def end(self, how: str, *, has_temporary_objects: bool = True) -> None:
        """Ends the open transaction, if there is one. `how` is `commit` or `rollback`."""
        if not (self._connection.closed or self.is_idle):
            try:
                drops = how == "commit" and has_temporary_objects
                self._connection.cursor().execute(f"{_DROP_TEMPORARY}; commit" if drops else how)
            except psycopg2.Error as error:
                raise query_error(error) or UserError("Lost the connection to PostgreSQL.") from error
