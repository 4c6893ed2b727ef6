"""Builds a candidate aside, rehearses its write on a copy, and lets dbt's own materialization publish it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from layergate.dbt.stages.aside import Materializer, aside, use_sql
from layergate.dbt.stages.committed_hooks import run_hooks
from layergate.dbt.stages.materialization import Materialization, NotBuilt
from layergate.engines.generic.configs import Configs
from layergate.engines.generic.warehouse import OnAdapter
from layergate.errors import UserError
from layergate.gate.data_tests import needs_only_written_rows
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome, Stage
from layergate.partitions.handover import ReplacedRows
from layergate.project.nodes import Relation
from layergate.warehouse.sql import table


class Rehearsal(Stage):
    def __init__(
        self, warehouse: OnAdapter, job: Job, dbt: Materialization, materializer: Materializer, configs: Configs
    ) -> None:
        self._warehouse, self._job, self._dbt = warehouse, job, dbt
        self._materializer, self._configs, self._scratch = materializer, configs, ExitStack()
        self._kind, context = job.node.materialized, dbt.context
        existing = context["load_cached_relation"](context["this"])
        is_kept = self._kind == "snapshot" or (
            self._kind in ("incremental", "seed") and not context["should_full_refresh"]()
        )
        self._keeps_table = bool(existing and existing.is_table and is_kept)
        self._candidate: Relation | None = None

    def open(self) -> None:
        self._scratch.enter_context(self._warehouse.scratch())

    def build(self, select: str | None) -> Candidate | None:
        if self._kind == "seed":
            return None
        kind = "view" if self._kind == "view" else "table"
        self._candidate = self._warehouse.scratch_table(self._dbt.model.database, kind)
        self._run(kind, self._candidate, self._dbt.context["compiled_code"], with_pre_hooks=True)
        return None if kind == "view" else Candidate(table(self._candidate), replaces=not self._keeps_table)

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        is_plain = not self._keeps_table and self._job.write.stores_select
        if self._candidate and (is_plain or self._kind == "view"):
            return Outcome(table(self._candidate))
        twin = self._warehouse.scratch_table(self._dbt.model.database)
        if self._keeps_table:
            self._run(
                "table", twin, f"select * from {self._dbt.context['this']} where {self._rows_to_copy()}", is_copy=True
            )
            self._check_copy(twin)
            self._warehouse.announce(twin)
        self._run(self._kind, twin, self._from_candidate(), with_pre_hooks=self._kind == "seed")
        return Outcome(table(twin), is_rehearsed=True)

    def publish(self, record: Callable[[str], None]) -> None:
        dbt, context, own = self._dbt, self._dbt.context, self._dbt.context["compiled_code"]
        sql = None if self._kind == "view" else self._from_candidate()
        context.update(pre_hooks=[], run_hooks=self._checked("post_hooks"))
        try:
            if sql:
                use_sql(dbt.model, context, sql)
            dbt.run()
        finally:
            if sql:
                use_sql(dbt.model, context, own)
                context["write"](own)  # to target/run/
        if dbt.result.status != "success":
            raise NotBuilt(dbt.result)

    def discard(self) -> None:
        self._scratch.close()

    def _check_copy(self, twin: Relation) -> None:
        """The copy is made from the model's config, which may have changed since the table was."""
        own, configured = map(self._warehouse.definition, (self._job.target, twin))
        if own != configured:
            raise UserError(
                f"The table is {own}, but its config gives {configured}, so its write cannot be rehearsed. "
                "Make the config match the table, or build it with --full-refresh."
            )

    def _from_candidate(self) -> str | None:
        return self._warehouse.transpile(f"select * from {table(self._candidate)}") if self._candidate else None

    def _rows_to_copy(self) -> str:
        """A condition for the published rows on which a test's verdict can depend. Unless proven, that is all."""
        job, warehouse = self._job, self._warehouse
        if not self._candidate:  # a seed replaces them, and only their types matter
            return "1 = 0"
        held = warehouse.columns(table(job.target))
        known = job.known_checks(job.fingerprints(held))
        are_settled = known.issuperset(job.tests) and all(map(needs_only_written_rows, job.tests))
        if not (
            job.write.copies_batch and are_settled and warehouse.columns(table(self._candidate)).types == held.types
        ):
            return "1 = 1"
        keys = dict.fromkeys(test.column for test in job.tests if test.kind == "unique")
        return (
            " or ".join(f"({key}) in (select {key} from ({self._from_candidate()}) brought)" for key in keys) or "1 = 0"
        )

    def _run(
        self, kind: str, relation: Relation, sql: str | None, *, with_pre_hooks: bool = False, is_copy: bool = False
    ) -> None:
        """The pre-hooks run where the materialization would run them, but on the model's own name."""
        real, model = self._dbt.context, aside(self._dbt.model, relation, self._configs.keeps)
        if is_copy and self._kind != "seed":  # which has the published table's columns
            model.config.contract.enforced = model.contract.enforced = False
        context = self._materializer.context(model, sql)
        context["should_full_refresh"] = real["should_full_refresh"]
        if with_pre_hooks:
            context.update(pre_hooks=real["pre_hooks"], run_hooks=self._checked("pre_hooks"))
        self._materializer.run(kind, context)

    def _checked(self, which: str) -> Callable[..., Any]:
        context, dbts_own = self._dbt.context, self._dbt.context["run_hooks"]

        def run_checked(*args: Any, **kwargs: Any) -> Any:
            return run_hooks(context, self._warehouse.dialect.name, which, partial(dbts_own, *args, **kwargs))

        return run_checked
