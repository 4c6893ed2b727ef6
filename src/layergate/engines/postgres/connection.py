"""Sends statements over a psycopg2 connection, inside whatever transaction is open on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import IO, Any

import psycopg2
from psycopg2 import extensions

from layergate.errors import UserError
from layergate.text import without_secrets
from layergate.warehouse.base import QueryError

_NUMBERS = extensions.new_type(
    extensions.DECIMAL.values,
    "LAYERGATE_NUMBER",
    lambda text, _: None if text is None else int(text) if text.lstrip("-").isdigit() else Decimal(text),
)
"""A sum of integers is a `numeric` here, and an integer on the other engines."""
_IN_STORED_ORDER = "set local max_parallel_workers_per_gather = 0; set local synchronize_seqscans = off; "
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


class Connection:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    @property
    def is_idle(self) -> bool:
        """Whether the server has no transaction open. psycopg2's own view is wrong, as dbt sends COMMIT as SQL."""
        return self._connection.info.transaction_status == extensions.TRANSACTION_STATUS_IDLE

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs statements in PostgreSQL's own dialect, and returns the rows of the last one."""
        with self._cursor() as cursor:
            cursor.execute(_IN_STORED_ORDER * ("ROW_NUMBER() OVER ()" in sql) + sql)
            return cursor.fetchall() if cursor.description else []

    def describe(self, query: str) -> Sequence[Any]:
        """Runs a query, and returns psycopg2's description of its columns."""
        with self._cursor() as cursor:
            cursor.execute(query)
            return cursor.description

    def copy(self, statement: str, file: IO[bytes]) -> None:
        with self._cursor() as cursor:
            cursor.execute(_IN_STORED_ORDER + "set local extra_float_digits = 1")
            cursor.copy_expert(statement, file, size=2**20)

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        """Yields a cursor that autocommits. In a transaction it uses a savepoint, so an error cannot abort that."""
        connection = self._connection
        try:
            was_idle = self.is_idle
            with connection.cursor() as cursor:
                extensions.register_type(_NUMBERS, cursor)
                if not was_idle:
                    cursor.execute("savepoint layergate")
                try:
                    yield cursor
                except psycopg2.Error:
                    if was_idle and not self.is_idle and not connection.closed:
                        connection.rollback()
                    elif not was_idle and not connection.closed:
                        cursor.execute("rollback to layergate; release layergate")
                    raise
                if not was_idle:
                    cursor.execute("release layergate")
                elif not self.is_idle:  # psycopg2 has begun one
                    connection.commit()
        except psycopg2.Error as error:
            lost = UserError(f"Lost the connection to PostgreSQL: {without_secrets(' '.join(str(error).split()))}")
            raise (not connection.closed and query_error(error)) or lost from error

    def begin(self) -> None:
        if self.is_idle:
            self._connection.cursor().execute("begin")

    def end(self, how: str) -> None:
        """Ends the open transaction, if there is one. `how` is `commit` or `rollback`."""
        if not (self._connection.closed or self.is_idle):
            try:
                self._connection.cursor().execute(how)
            except psycopg2.Error as error:
                raise query_error(error) or UserError("Lost the connection to PostgreSQL.") from error
