"""The warehouse behind dbt's adapter."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from dbt.adapters.factory import FACTORY

from layergate.dbt.location import anchor_paths
from layergate.engine.duck import DuckDB
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.text import digest

WAIT_SECONDS = 5
ENGINES = ("duckdb", "trino")


class WarehouseBusy(UserError):
    pass


def last_adapter() -> Any:
    """That of the project which dbt parsed last."""
    return next(iter(FACTORY.adapters.values()))


def check_engine(adapter: Any) -> None:
    if adapter.type() not in ENGINES:
        raise UserError(
            f"layergate works on DuckDB and on Trino with Iceberg, and this target uses {adapter.type()}. "
            "Nothing was built, as nothing could be held back."
        )
    anchor_paths(adapter.config)  # dbt parses nothing when it is handed a manifest


def warehouse_of(adapter: Any) -> Warehouse:
    """On this thread's connection, so inside the transaction of the model that it is building."""
    handle = adapter.connections.get_thread_connection().handle
    if adapter.type() == "duckdb":
        return DuckDB(handle.cursor()._cursor)
    from layergate.engine.trino import Trino

    return Trino(handle.handle, digest(adapter.config.project_name, adapter.config.target_name)[:8])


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
    adapter = last_adapter()
    check_engine(adapter)
    if is_absent(adapter):
        with duckdb.connect() as nothing:
            yield DuckDB(nothing)
        return
    wait_for_warehouse(adapter)
    try:
        with adapter.connection_named("layergate"), (warehouse := warehouse_of(adapter)).scratch():
            yield warehouse
    finally:
        adapter.cleanup_connections()
        if adapter.type() == "duckdb":
            adapter.connections.env().close()  # which lets go of the file


@contextmanager
def read_only_warehouse() -> Iterator[Warehouse | None]:
    """None where it cannot be reached, or another process writes to it."""
    adapter = last_adapter()
    path = getattr(adapter.config.credentials, "path", ":")
    with ExitStack() as stack:
        warehouse: Warehouse | None = None
        with suppress(duckdb.Error, UserError):
            if adapter.type() == "trino":
                (reached := stack.enter_context(opened_warehouse())).value("select 1")
                warehouse = reached
            elif ":" not in path:
                warehouse = DuckDB(stack.enter_context(duckdb.connect(path, read_only=True)))
        yield warehouse
