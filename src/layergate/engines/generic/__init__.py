"""Any dbt adapter. dbt's own materializations do every write and dbt compiles the tests, so we need no dialect."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layergate.dbt.engine import Engine
from layergate.errors import UserError
from layergate.project.config import load_structure
from layergate.project.nodes import Relation

if TYPE_CHECKING:
    from layergate.dbt.stages.materialization import Materialization
    from layergate.engines.generic.configs import Configs
    from layergate.engines.generic.dialect import AdapterDialect
    from layergate.engines.generic.warehouse import OnAdapter
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage

_EVIDENCE = {
    "spark": "That is tested on Spark, with Hive tables.",
    "clickhouse": "That is tested on ClickHouse.",
    "snowflake": "That is tested on an emulator only.",
}


class GenericEngine(Engine):
    name = "any adapter"
    reads_files = False
    runs_rules = False
    _manifest: Any = None
    _homes: Sequence[Relation] = ()
    """The schemas in which this build stages."""

    @cached_property
    def dialect(self) -> AdapterDialect:
        from layergate.engines.generic.dialect import AdapterDialect

        return AdapterDialect(self.adapter)

    @property
    def limits(self) -> str:
        kind = self.adapter.type()
        return (
            f"On {kind}, dbt's tests hold rows back. Suites, loading by day and releases are not available. "
            f"{_EVIDENCE.get(kind, 'This adapter is not tested.')} Run `layergate selftest` to try your own warehouse."
        )

    def warehouse(self) -> OnAdapter:
        from layergate.engines.generic.warehouse import OnAdapter

        return OnAdapter(self.adapter, self.dialect, self.scratch_names(), self._manifest)

    def stage(self, warehouse: OnAdapter, job: Job, dbt: Materialization) -> Stage:
        from layergate.dbt.stages.aside import Materializer
        from layergate.engines.generic.stage import Rehearsal

        return Rehearsal(warehouse, job, dbt, Materializer(self.adapter.config, self._manifest), self._configs)

    def replace_table(self, context: dict[str, Any], staged: Any) -> None:
        from layergate.dbt.stages.aside import Materializer

        materializer, model = Materializer(self.adapter.config, self._manifest), context["model"]["unique_id"]
        own = materializer.context(copy.deepcopy(self._manifest.nodes[model]), f"select * from {staged}")
        own.update(pre_hooks=[], post_hooks=[])  # the batches have run them
        materializer.run("table", own)

    @staticmethod
    def on_connection(connection: Any) -> None:
        return None

    def refusals(self, manifest: Any, model: Any) -> Iterator[str]:
        from layergate.dbt.stages.aside import NOT_DBTS_OWN, Materializer
        from layergate.dbt.stages.committed_hooks import WRITING_HOOK, has_writing_hook

        if not Materializer(self.adapter.config, manifest).is_dbts_own(model):
            yield NOT_DBTS_OWN
        if has_writing_hook(model, self.dialect.name):
            yield WRITING_HOOK
        yield from self._configs.refusals(model)

    def prepare(self, warehouse: OnAdapter, manifest: Any, models: Sequence[Any], gated: Sequence[Any]) -> None:
        from layergate.dbt.stages.aside import refused

        self._manifest = manifest
        if errors := refused(gated, self.adapter.type(), partial(self.refusals, manifest)):
            raise UserError.of_all([*errors, UserError("Nothing was built.")])
        self._homes = [warehouse.own_table(database, "") for database in {model.database for model in gated}]
        for home in self._homes:
            warehouse.create_schema(home)

    def clean_up(self, warehouse: OnAdapter, interrupted: Callable[[], Sequence[str]]) -> None:
        for home in self._homes:
            warehouse.drop_leftover_scratch_tables(home, interrupted())

    def set_aside(self, model: Any) -> None:
        from layergate.dbt.stages.aside import keep_configs

        keep_configs(model, self._configs.keeps)

    @cached_property
    def _configs(self) -> Configs:
        from layergate.engines.generic.configs import Configs

        return Configs(load_structure(Path(self.adapter.config.project_root)).staging)
