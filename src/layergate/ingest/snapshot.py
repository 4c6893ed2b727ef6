"""Opens a table so that all its rows are read from one consistent snapshot."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from layergate.errors import UserError, did_you_mean
from layergate.warehouse.servers import connected

LOCK_WAIT_SECONDS = 600
_POSTGRESQL_SESSION = f"""
    set transaction read only;
    set local timezone = 'UTC';
    set local datestyle = 'ISO';
    set local extra_float_digits = 3;
    set local lock_timeout = '{LOCK_WAIT_SECONDS}s';
    set local row_security = off"""  # which makes a query fail where a policy would filter it
_MYSQL_SESSION = (
    "set time_zone = '+00:00', net_write_timeout = 600, sql_select_limit = 18446744073709551615, "
    f"lock_wait_timeout = {LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}"
)
_REWRITTEN = """
    select 1 from pg_locks join pg_class on pg_class.oid = relation
    where pid = pg_backend_pid() and relkind = 'r' and relfilenode not in (0, pg_relation_filenode(pg_class.oid))"""
"""Finds a table that was read, and whose file is no longer the one that the snapshot knows."""


@contextmanager
def snapshot_of(url: sa.URL, name: str) -> Iterator[tuple[sa.Connection, sa.Table]]:
    """The rows that were read can be trusted only once this context exits without an error."""
    schema, _, table = name.rpartition(".")
    named, is_postgresql = sa.table(table, schema=schema or None), url.drivername == "postgresql"
    with connected(url, isolation_level="REPEATABLE READ") as connection:
        connection.exec_driver_sql(_POSTGRESQL_SESSION if is_postgresql else _MYSQL_SESSION)
        (_lock if is_postgresql else _wait_for_refill)(connection, named)
        yield connection, _reflected(connection, named)
        if is_postgresql and connection.exec_driver_sql(_REWRITTEN).first():
            raise UserError(
                f"{name} was truncated or rewritten as the load began, so nothing was landed. Run it again."
            )


def _lock(connection: sa.Connection, table: sa.TableClause) -> None:
    """To a snapshot from before a truncate, the table looks empty. The first query takes the snapshot, so lock first.

    A materialized view, a foreign table, or one that is granted by column cannot be locked, and is checked afterwards.
    """
    quoted = connection.dialect.identifier_preparer.format_table(table)
    with suppress(sa.exc.ProgrammingError), connection.begin_nested():
        connection.exec_driver_sql(f"lock table {quoted} in access share mode")


def _wait_for_refill(connection: sa.Connection, table: sa.TableClause) -> None:
    """MySQL commits a truncate at once. If the table looks empty, a locking read waits for the inserts that follow."""
    any_row: sa.Select[Any] = sa.select(sa.literal_column("1")).select_from(table).limit(1)
    with suppress(sa.exc.ProgrammingError):  # there is no such table
        if not connection.execute(any_row).first():
            connection.execute(any_row.with_for_update(read=True)).first()
            connection.exec_driver_sql("commit")  # so that the next query takes a new snapshot


def _reflected(connection: sa.Connection, table: sa.TableClause) -> sa.Table:
    try:
        with warnings.catch_warnings(action="ignore"):  # of types that SQLAlchemy does not know, which become text
            return sa.Table(table.name, sa.MetaData(), schema=table.schema, autoload_with=connection, resolve_fks=False)
    except sa.exc.NoSuchTableError:
        found = sa.inspect(connection)
        names = [*found.get_table_names(table.schema), *found.get_view_names(table.schema)]
        raise UserError(f"There is no table `{table.fullname}`.{did_you_mean(table.name, names)}") from None
