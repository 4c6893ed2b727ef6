"""The warehouse behind dbt's adapter."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
from dbt.adapters.factory import get_adapter_by_type

from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError

WAIT_SECONDS = 5


class WarehouseBusy(UserError):
    pass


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
                raise WarehouseBusy(
                    f"{held[1]} is open in another process, {held[2]}. Close it and run again."
                ) from None
            time.sleep(0.25)


def is_absent(adapter: Any) -> bool:
    path = getattr(adapter.config.credentials, "path", ":")
    return ":" not in path and not Path(path).exists()


@contextmanager
def opened_warehouse() -> Iterator[Warehouse]:
    """The warehouse of the project that dbt parsed last. Where there is none yet, an empty one that leaves no file."""
    adapter = get_adapter_by_type("duckdb")
    if is_absent(adapter):
        with duckdb.connect() as nothing:
            yield Warehouse(nothing)
        return
    wait_for_warehouse(adapter)
    try:
        with adapter.connection_named("layergate"):
            yield warehouse_of(adapter)
    finally:
        adapter.cleanup_connections()
        adapter.connections.env().close()  # which lets go of the file


@contextmanager
def read_only_warehouse() -> Iterator[Warehouse | None]:
    """None where it is not a local file, or another process writes to it."""
    adapter = get_adapter_by_type("duckdb")
    path = getattr(adapter.config.credentials, "path", ":")
    with ExitStack() as stack:
        try:
            connection = None if ":" in path else stack.enter_context(duckdb.connect(path, read_only=True))
        except duckdb.Error:
            connection = None
        yield Warehouse(connection) if connection else None
