"""Any dbt adapter. dbt's own materializations do every write, and a row in `known/` adds SQL of our own."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layergate.dbt.engine import Engine
from layergate.errors import UserError
from layergate.project.config import load_structure
from layergate.project.nodes import Relation
from layergate.warehouse.sql import literal

if TYPE_CHECKING:
    from layergate.dbt.materialization import Materialization
    from layergate.engines.generic.autocommit import Home
    from layergate.engines.generic.capabilities import Capabilities
    from layergate.engines.generic.configs import Configs
    from layergate.engines.generic.probe import Probe
    from layergate.engines.generic.warehouse import OnAdapter
    from layergate.gate.job import Job
    from layergate.gate.stage import Stage


class GenericEngine(Engine):
    name = "any adapter"
    reads_files = False
    loads_models = False
    _manifest: Any = None
    _homes: Sequence[Relation] = ()
    """The schemas in which this build stages."""

    def __init__(self, adapter: Any) -> None:
        from layergate.engines.generic.capabilities import Capabilities
        from layergate.engines.generic.known import KNOWN
        from layergate.engines.generic.probe import Probe

        super().__init__(adapter)
        self.known: Capabilities = KNOWN.get(adapter.type(), Capabilities())
        self.runs_rules = self.known.dialect is not None
        self.probe: Probe = Probe(lists_all=not self.loads_models)

    @cached_property
    def dialect(self) -> Any:
        from layergate.engines.generic.dialect import KnownDialect, PlainDialect

        return KnownDialect(self.adapter, self.known) if self.runs_rules else PlainDialect(self.adapter)

    @property
    def limits(self) -> str:
        works, lacks = "dbt's tests hold rows back", "Suites, loading by day and releases are"
        if self.runs_rules:
            works, lacks = "dbt's tests and suites hold rows back, and releases work", "Loading by day is"
        return (
            f"On {self.adapter.type()}, {works}. {self.known.evidence} {lacks} not available. "
            "Run `layergate selftest` to try your own warehouse."
        )

    def warehouse(self) -> OnAdapter:
        from layergate.engines.generic.second_level import SecondLevel
        from layergate.engines.generic.warehouse import FirstLevel

        parts = (self.adapter, self.known, self.dialect, self._home, self._manifest)
        return SecondLevel(*parts, self.probe) if self.runs_rules else FirstLevel(*parts)

    def stage(self, warehouse: OnAdapter, job: Job, dbt: Materialization) -> Stage:
        from layergate.dbt.stages.aside import Materializer
        from layergate.engines.generic.stage import Rehearsal

        return Rehearsal(warehouse, job, dbt, Materializer(self.adapter.config, self._manifest), self._configs.keeps)

    def timestamp_literal(self, text: str) -> str:
        return self.dialect.transpile(literal(datetime.fromisoformat(text))) if self.runs_rules else f"'{text}'"

    def unproven(self) -> list[str] | None:
        if not self.runs_rules:
            return None
        with self.opened() as warehouse:
            return [f"{each.topic} ({each.constructs})" for each in self.probe.failed(warehouse.ask)]  # type: ignore[attr-defined]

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
        sources = manifest.sources.values()
        self.dialect.rendered = {Relation(n.database or None, n.schema, n.identifier): n.relation_name for n in sources}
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
    def _home(self) -> Home:
        from layergate.engines.generic.autocommit import Home

        credentials = self.adapter.config.credentials
        return Home(credentials.database, f"{credentials.schema}__layergate", self.scratch_names())

    @cached_property
    def _configs(self) -> Configs:
        from layergate.engines.generic.configs import Configs

        return Configs(load_structure(Path(self.adapter.config.project_root)).staging)
