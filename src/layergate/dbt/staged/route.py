"""Takes the place of dbt-trino's materialization for one gated node."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from layergate.dbt.route import Route, as_materialization
from layergate.dbt.staged.building import Builder, materialize, replace_table
from layergate.dbt.staged.hooks import run_hooks
from layergate.dbt.staged.increment import Increment
from layergate.engine.sql import table
from layergate.engine.trino import Trino
from layergate.engine.warehouse import Warehouse
from layergate.gate.audit import Audit
from layergate.partitions.load import Replaced

Publish = Callable[[], Any]


class Staging(Route):
    def __init__(self, builder: Builder, warehouse: Warehouse, audit: Audit) -> None:
        assert isinstance(warehouse, Trino)
        self._builder, self._warehouse, self._audit, self._load = builder, warehouse, audit, audit.job.load
        self._target = table(audit.job.target)
        self._scratch = ExitStack()

    def install(self, context: dict[str, Any], macro: Any) -> Any:
        self._context, self._macro = context, macro
        self._scratch.enter_context(self._warehouse.scratch())
        return as_materialization(
            self._view if self._audit.job.node.materialized == "view" else self._table, context, macro
        )

    def abandon(self) -> None:
        self._scratch.close()

    def _view(self) -> Any:
        view = f"({self._warehouse.verbatim(self._context['compiled_code'] + chr(10))})"
        self._audit.candidate(view, replaces=True)
        self._audit.outcome(view, None)
        self._scratch.close()
        self.has_committed = True
        return materialize(self._macro, self._context)

    def _table(self) -> Any:
        context, warehouse, load = self._context, self._warehouse, self._load
        existing = context["load_cached_relation"](context["this"])
        exists = bool(existing and existing.is_table)
        run_hooks(context, "pre_hooks")
        warehouse.forget()
        publish = self._snapshot(exists) if self._audit.job.snapshot else self._candidate(exists)
        if load:
            load.mark_dirty()
        warehouse.passed()
        publish()
        self.has_committed = True
        warehouse.forget()
        self._audit.record_load()
        self._scratch.close()
        target = context["this"].incorporate(type="table")
        context["persist_docs"](target, context["model"])
        context["apply_grants"](target, context["config"].get("grants"), should_revoke=exists)
        run_hooks(context, "post_hooks")
        rows = self._audit.result().rows
        context["store_raw_result"]("main", message=f"PUBLISH ({rows:,} rows)", code="PUBLISH", rows_affected=rows)
        return {"relations": [target]}

    def _candidate(self, exists: bool) -> Publish:
        context, audit, staged = self._context, self._audit, self._warehouse.scratch_table()
        built = self._builder.build(staged, audit.select() if self._load else context["compiled_code"])
        if audit.job.node.kind == "seed":
            context["store_result"]("agate_table", "OK", built["load_result"]("agate_table").table)
        replaces = audit.job.node.materialized != "incremental" or not exists or context["should_full_refresh"]()
        audit.candidate(table(staged), replaces=replaces)
        if self._load and audit.batch:
            self._load.check_columns(audit.batch.columns)
        if replaces:
            audit.outcome(table(staged), None)
            return lambda: replace_table(context, table(staged))
        change = Increment(self._warehouse, self._builder.model.config, self._target, table(staged), self._replaced())
        change.check_types()
        audit.outcome(change.outcome, change.written)
        change.check_keys()
        if change.changes_columns:  # in one commit with the rows
            return lambda: replace_table(context, self._warehouse.spelled(change.outcome))
        return (lambda: None) if self._load and not self._load.plan.writes else change.commit

    def _replaced(self) -> Replaced:
        warehouse, job = self._warehouse, self._audit.job
        if self._load:
            return self._load.replaced()
        if job.microbatch:
            return Replaced(warehouse.verbatim(job.microbatch))
        by_key = self._builder.model.config.incremental_strategy in ("merge", "delete+insert")
        return Replaced(keys=job.node.unique_key if by_key else ())

    def _snapshot(self, exists: bool) -> Publish:
        """dbt's snapshot runs on a copy of the table, which then replaces it."""
        warehouse, snapshot, shadow = self._warehouse, self._audit.job.snapshot, self._warehouse.scratch_table()
        assert snapshot
        batch = warehouse.keep(f"select * from ({warehouse.verbatim(snapshot.select)})")
        self._audit.candidate(batch, replaces=not exists)
        if exists:
            warehouse.run(f"create table {table(shadow)} as select * from {self._target}")
        self._builder.build(shadow, f"select * from {batch}", exists=exists)
        version = warehouse.verbatim(self._builder.model.config.snapshot_table_column_names["dbt_scd_id"])
        written = f"select * from {table(shadow)} where ({warehouse.verbatim(snapshot.current)})"
        written += f" and {version} not in (select {version} from {self._target})" if exists else ""
        self._audit.outcome(table(shadow), f"({written})")
        return lambda: replace_table(self._context, table(shadow))
