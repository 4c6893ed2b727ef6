"""Trino with Iceberg, which has no transactions: build aside, audit, then publish in one Iceberg commit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from layergate.dbt.engine import Engine
from layergate.project.nodes import Relation

if TYPE_CHECKING:
    from layergate.dbt.materialization import Materialization
    from layergate.engines.trino.warehouse import Trino
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage
    from layergate.warehouse.base import QueryError, Warehouse
    from layergate.warehouse.dialect import Dialect


class TrinoEngine(Engine):
    name = "Trino with Iceberg"
    reads_files = False
    _manifest: Any

    def __init__(self, adapter: Any) -> None:
        super().__init__(adapter)
        self._schemas: set[Relation] = set()

    @property
    def dialect(self) -> Dialect:
        from layergate.engines.trino.dialect import TRINO

        return TRINO

    def warehouse(self) -> Trino:
        from layergate.engines.trino.warehouse import Trino

        return Trino(
            self.adapter.connections.get_thread_connection().handle.handle, self.scratch_names(), self._schemas
        )

    def stage(self, warehouse: Trino, job: Job, dbt: Materialization) -> Stage:
        from layergate.dbt.stages.aside import Materializer
        from layergate.engines.generic.stage import Rehearsal
        from layergate.engines.trino.stage import IcebergCommit, keeps

        kind = Rehearsal if job.node.materialized == "view" else IcebergCommit
        return kind(warehouse, job, dbt, Materializer(self.adapter.config, self._manifest), keeps)

    def replace_table(self, context: dict[str, Any], staged: Any) -> None:
        from layergate.engines.trino.stage import replace_table

        replace_table(context, staged.render())

    @staticmethod
    def on_connection(connection: Any) -> tuple[Warehouse, str] | None:
        if type(connection).__module__ != "trino.dbapi":
            return None
        from layergate.engines.trino.warehouse import Trino

        return (trino := Trino(connection)), trino.value(f"select {trino.raw_sql('current_timezone()')}")

    def refusals(self, manifest: Any, model: Any) -> Iterator[str]:
        from layergate.engines.trino.preparing import reasons

        return reasons(model, manifest, self.adapter.config)

    def prepare(self, warehouse: Trino, manifest: Any, models: Sequence[Any], gated: Sequence[Any]) -> None:
        from layergate.engines.trino.preparing import prepare

        self._manifest = manifest
        prepare(self.adapter, warehouse, manifest, gated)

    def clean_up(self, warehouse: Trino, interrupted: Callable[[], Sequence[str]]) -> None:
        warehouse.drop_leftover_scratch_tables(interrupted())

    def query_error(self, error: BaseException) -> QueryError | None:
        from layergate.engines.trino.warehouse import query_error

        return query_error(error)

    def timestamp_literal(self, text: str) -> str:
        return f"timestamp '{text}'"
