"""The DuckDB engine. Its `Warehouse` is in `warehouse/duck.py`, because every engine reads files with DuckDB."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from layergate.dbt.engine import Engine, WarehouseBusy
from layergate.engines.duckdb.indexes import IndexLock
from layergate.engines.duckdb.location import anchor_paths
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.dialect import Dialect
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import table

if TYPE_CHECKING:
    from layergate.dbt.materialization import Materialization
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage

WAIT_SECONDS = 5


class DuckDBEngine(Engine):
    name = DuckDB.name
    has_transactions = True
    has_one_writer = True
    _index_lock: IndexLock

    @property
    def dialect(self) -> Dialect:
        return DuckDB.dialect

    def warehouse(self) -> DuckDB:
        return DuckDB(self.adapter.connections.get_thread_connection().handle.cursor()._cursor)

    def stage(self, warehouse: DuckDB, job: Job, dbt: Materialization) -> Stage:
        from layergate.engines.duckdb.stage import DuckDBTransaction

        return DuckDBTransaction(warehouse, job, dbt)

    def replace_table(self, context: dict[str, Any], staged: Any) -> None:
        warehouse, old = self.warehouse(), context["load_cached_relation"](context["this"])
        source, target = (Relation(each.database, each.schema, each.identifier) for each in (staged, context["this"]))
        self.adapter.connections.begin()
        warehouse.run(f"drop {'view' if old.is_view else 'table'} {table(target)}")
        warehouse.move(source, target)
        self.adapter.connections.commit()

    @staticmethod
    def on_connection(connection: Any) -> tuple[Warehouse, str] | None:
        if not isinstance(connection, duckdb.DuckDBPyConnection):
            return None
        return (warehouse := DuckDB(connection)), warehouse.value("select current_setting('TimeZone')")

    def configure(self) -> None:
        anchor_paths(self.adapter.config)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits briefly if another process holds DuckDB's file lock, and then fails with that process's name."""
        deadline = time.monotonic() + WAIT_SECONDS
        while held := self._holder():
            if time.monotonic() > deadline:
                raise WarehouseBusy(f"{held[1]} is open in another process, {held[2]}. Close it and run again.")
            time.sleep(0.25)
        yield

    def prepare(self, warehouse: DuckDB, manifest: Any, models: Sequence[Any], gated: Sequence[Any]) -> None:
        self._index_lock = IndexLock(warehouse, models)

    def building(self, context: dict[str, Any]) -> AbstractContextManager[None]:
        return self._index_lock.held_for(context["model"]["unique_id"])

    def query_error(self, error: BaseException) -> QueryError | None:
        return QueryError(str(error)) if isinstance(error, duckdb.Error) else None

    @property
    def is_absent(self) -> bool:
        return self._file is not None and not self._file.exists()

    @contextmanager
    def opened(self) -> Iterator[Warehouse]:
        """If the warehouse does not exist yet, this yields an empty in-memory database and creates no file."""
        if self.is_absent:
            with duckdb.connect() as nothing:
                yield DuckDB(nothing)
            return
        with self.locked():
            try:
                with super().opened() as warehouse:
                    yield warehouse
            finally:
                self.disconnect()

    def disconnect(self) -> None:
        if environment := self.adapter.connections._ENV:
            environment.close()

    @contextmanager
    def opened_to_read(self) -> Iterator[Warehouse | None]:
        with ExitStack() as stack:
            warehouse = None
            with suppress(duckdb.Error):
                if self._file:
                    warehouse = DuckDB(stack.enter_context(duckdb.connect(self._file, read_only=True)))
            yield warehouse

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """The file is opened read-only. If there is none yet, an empty database stands in."""
        credentials = self.adapter.config.credentials
        path, options = credentials.path, credentials.config_options
        if self.is_absent:
            credentials.path = ":memory:"
        elif self._file:
            credentials.config_options = {**(credentials.config_options or {}), "access_mode": "read_only"}
        try:
            with super().compiling():
                yield
        finally:
            self.adapter.connections.close_all_connections()
            credentials.path, credentials.config_options = path, options

    @property
    def _file(self) -> Path | None:
        path = self.adapter.config.credentials.path
        return None if ":" in path else Path(path)

    def _holder(self) -> re.Match[str] | None:
        """The file and the process that holds it, if we cannot open it."""
        try:
            with self.adapter.connection_named("layergate"):
                self.warehouse()
        except duckdb.IOException as error:
            if held := re.search(r'lock on file "(.+?)".*held in (.+?\(PID \d+\))', str(error)):
                return held
            raise UserError(f"Cannot open the warehouse. {error}") from None
        return None
