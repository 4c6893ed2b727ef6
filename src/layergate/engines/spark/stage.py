"""Writes a loaded model by overwriting partitions. A table that is loaded by day has one for each day."""

import copy

from layergate.engines.generic.increment import Increment
from layergate.engines.generic.own_commit import OwnCommit
from layergate.engines.spark.warehouse import Spark
from layergate.warehouse.columns import Kind


class Overwrite(OwnCommit):
    _warehouse: Spark

    def open(self) -> None:
        self._model = copy.deepcopy(self._model)
        self._model.config._extra["file_format"] = self._model.config.get("file_format") or "parquet"
        super().open()

    def _write(self, change: Increment) -> None:
        self._warehouse.replace_rows(self._target, change.leaves, change.rows)

    def _replace_table(self, rows: str) -> None:
        node, config, columns = self._job.node, self._model.config, self._warehouse.columns(rows)
        day = columns.partition(node.partition) if node.loads == "days" and len(columns.names) > 1 else None
        if day and day.kind in (Kind.DATE, Kind.TEXT, Kind.INTEGER) and not config.get("partition_by"):
            config._extra["partition_by"] = [self._dbt.adapter.quote(day.name)]
        macros = self._materializer.context(self._model)
        clauses = [macros[f"{name}_clause"]() for name in ("file_format", "options", "tblproperties")]
        clauses += [macros["partition_cols"](label="partitioned by"), macros["clustered_cols"](label="clustered by")]
        clauses += [macros["location_clause"](), macros["comment_clause"]()]
        existing = self._dbt.context["load_cached_relation"](self._dbt.context["this"])
        if existing and not existing.is_table:
            self._dbt.adapter.drop_relation(existing)
        self._warehouse.recreate(self._job.target, rows, " ".join(map(str, clauses)))
