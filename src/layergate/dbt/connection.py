"""The warehouse behind dbt's adapter."""

import re
import time
from typing import Any

import duckdb

from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError

WAIT_SECONDS = 5


def warehouse_of(adapter: Any) -> Warehouse:
    """On this thread's connection, so inside the transaction of the model that it is building."""
    return Warehouse(adapter.connections.get_thread_connection().handle.cursor()._cursor)


def wait_for_warehouse(adapter: Any) -> None:
    """DuckDB lets one process write. Wait a little for another to let go, then name it."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            with adapter.connection_named("layergate"):
                warehouse_of(adapter)
            return
        except duckdb.IOException as error:
            held = re.search(r'lock on file "(.+?)".*held in (.+?\(PID \d+\))', str(error))
            if not held:
                raise UserError(f"Cannot open the warehouse. {error}") from None
            if time.monotonic() > deadline:
                raise UserError(f"{held[1]} is open in another process, {held[2]}. Close it and run again.") from None
            time.sleep(0.25)
