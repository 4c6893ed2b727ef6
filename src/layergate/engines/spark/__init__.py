"""Spark with Hive tables. It is the generic engine, and adds loading by day and by key."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from layergate.engines.generic import GenericEngine

if TYPE_CHECKING:
    from layergate.dbt.materialization import Materialization
    from layergate.engines.spark.warehouse import Spark
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage


class SparkEngine(GenericEngine):
    name = "Spark"
    loads_models = True

    @property
    def limits(self) -> str:
        return f"On spark, everything works but landed files, for which source tables stand in. {self.known.evidence}"

    def warehouse(self) -> Spark:
        from layergate.engines.spark.warehouse import Spark

        return Spark(self.adapter, self.known, self.dialect, self._home, self._manifest, self.probe)

    def stage(self, warehouse: Any, job: Job, dbt: Materialization) -> Stage:
        from layergate.dbt.stages.aside import Materializer
        from layergate.engines.spark.stage import Overwrite

        if not job.load:
            return super().stage(warehouse, job, dbt)
        return Overwrite(warehouse, job, dbt, Materializer(self.adapter.config, self._manifest), self._configs.keeps)

    def refusals(self, manifest: Any, model: Any) -> Iterator[str]:
        yield from super().refusals(manifest, model)
        kind = model.config.get("file_format")
        if model.config.incremental_strategy in ("days", "keys") and kind not in (None, "parquet", "orc"):
            yield f"A model with a layer macro cannot have `file_format: {kind}`. Set `file_format: parquet`."
