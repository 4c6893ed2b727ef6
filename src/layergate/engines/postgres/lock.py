"""Allows one build at a time per project and schema, across machines. The server frees the lock if a build dies."""

import threading
from typing import Any

from layergate.dbt.engine import WarehouseBusy
from layergate.engines.postgres.connection import Connection
from layergate.errors import UserError
from layergate.warehouse.base import QueryError
from layergate.warehouse.sql import literal

WAIT_SECONDS = 5
OLDEST_VERSION = 14
_SETTINGS = (
    f"set local lock_timeout = '{WAIT_SECONDS}s'; set local statement_timeout = 0; "
    "set local idle_in_transaction_session_timeout = 0; "
    "set local tcp_keepalives_idle = 60"  # so that the server notices a machine that has vanished
)


class BuildLock:
    """An advisory lock that lasts as long as its transaction, so it also works through a connection pooler."""

    def __init__(self, connection: Any, project: str, schema: str) -> None:
        self._server, self._turn = Connection(connection), threading.Lock()
        version, encoding = connection.server_version // 10_000, connection.get_parameter_status("server_encoding")
        if version < OLDEST_VERSION or encoding != "UTF8":
            raise UserError(
                f"layergate needs PostgreSQL {OLDEST_VERSION} or newer, and a database in UTF8. "
                f"This is version {version}, in {encoding}."
            )
        self._server.begin()
        key = f"hashtextextended({literal(f'layergate {project} {schema}')}, 0)"
        try:
            self._server.execute(f"{_SETTINGS}; select pg_advisory_xact_lock({key})")
        except QueryError:
            raise WarehouseBusy(
                f"Another build of {project} is running in the schema {schema}, perhaps on another machine. "
                "Try again when it ends."
            ) from None

    def check(self) -> None:
        try:
            with self._turn:
                self._server.execute("select 1")
        except UserError:
            raise UserError("The connection that kept other builds out was lost. Build again.") from None
