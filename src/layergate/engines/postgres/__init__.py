"""PostgreSQL: dbt's materialization runs in one transaction, and what would lock readers out waits for the audit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from layergate.dbt.engine import Engine
from layergate.errors import UserError
from layergate.text import without_secrets

if TYPE_CHECKING:
    from layergate.dbt.materialization import Materialization
    from layergate.engines.postgres.warehouse import Postgres, Types
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage
    from layergate.warehouse.base import QueryError, Warehouse
    from layergate.warehouse.dialect import Dialect

OLDEST_VERSION = 14


class PostgresEngine(Engine):
    name = "PostgreSQL"
    has_transactions = True
    longest_name = 63
    lowers_unquoted_names = True
    reserved_words = frozenset(
        {"user", "current_user", "session_user", "system_user", "current_role", "current_catalog", "current_schema"}
        | {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp", "grant"}
    )
    system_columns = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})

    @property
    def dialect(self) -> Dialect:
        from layergate.engines.postgres.dialect import POSTGRES

        return POSTGRES

    def warehouse(self) -> Postgres:
        from layergate.dbt.stages.guard import unguarded
        from layergate.engines.postgres.connection import Connection
        from layergate.engines.postgres.warehouse import Postgres

        dbts = self.adapter.connections.get_thread_connection()
        with _as_connection_errors():
            connection = unguarded(dbts.handle)
        if not dbts.transaction_open and not Connection(connection).is_idle:
            dbts.handle.commit()  # psycopg2 began it unasked, as for dbt's `set role`
        own_schema = self.suffixed(self.adapter.config.credentials.schema, "__layergate")
        return Postgres(connection, own_schema, self._connect, self._types)

    @cached_property
    def _types(self) -> Types:
        from layergate.engines.postgres.warehouse import Types

        return Types()

    def stage(self, warehouse: Postgres, job: Job, dbt: Materialization) -> Stage:
        from layergate.dbt.stages.transaction import Transaction
        from layergate.engines.postgres.interceptor import PostgresInterceptor

        return Transaction(PostgresInterceptor(warehouse, job, dbt))

    def replace_table(self, context: dict[str, Any], staged: Any) -> None:
        from layergate.engines.postgres.swapping import Swapper

        old, swapper = context["load_cached_relation"](context["this"]), Swapper(self.adapter, context)
        backup = context["make_backup_relation"](old, old.type)
        with self.warehouse().transaction():
            swapper.drop_relation(backup)
            swapper.rename_relation(old, backup)
            swapper.rename_relation(staged, context["this"])
            swapper.drop_relation(backup)

    @staticmethod
    def on_connection(connection: Any) -> tuple[Warehouse, str] | None:
        if type(connection).__module__.partition(".")[0] != "psycopg2":
            return None
        from layergate.engines.postgres.warehouse import Postgres

        return (postgres := Postgres(connection)), postgres.value("select current_setting('TimeZone')")

    def prepare(self, warehouse: Postgres, manifest: Any, models: Sequence[Any], gated: Sequence[Any]) -> None:
        asking = "select current_setting('server_version_num')::int / 10000, current_setting('server_encoding')"
        [(version, encoding)] = warehouse.server.execute(asking)
        if version < OLDEST_VERSION or encoding != "UTF8":
            raise UserError(
                f"layergate needs PostgreSQL {OLDEST_VERSION} or newer, and a database in UTF8. "
                f"This is version {version}, in {encoding}."
            )

    @contextmanager
    def building(self, context: dict[str, Any]) -> Iterator[None]:
        from layergate.engines.postgres.swapping import Swapper

        Swapper(self.adapter, context).install()
        yield

    def query_error(self, error: BaseException) -> QueryError | None:
        from layergate.engines.postgres.connection import query_error

        return query_error(error)

    def _connect(self) -> Any:
        """Opens another connection with dbt's credentials, in the way that dbt opens its own."""
        from dbt.adapters.contracts.connection import Connection

        credentials = self.adapter.config.credentials
        with _as_connection_errors():
            opened = self.adapter.connections.open(Connection(credentials.type, "layergate", credentials))
        opened.handle.commit()
        return opened.handle


@contextmanager
def _as_connection_errors() -> Iterator[None]:
    from dbt.adapters.exceptions import FailedToConnectError

    try:
        yield
    except FailedToConnectError as error:
        raise UserError(f"Cannot reach PostgreSQL: {without_secrets(' '.join(str(error.msg).split()))}") from None
