"""Takes the place of dbt-trino's materialization for one gated node."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from layergate.dbt.stages.committed_hooks import run_hooks
from layergate.dbt.stages.materialization import Materialization, NotBuilt
from layergate.engines.trino.building import Builder, replace_table
from layergate.engines.trino.increment import Increment
from layergate.engines.trino.warehouse import Trino
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome, Stage
from layergate.partitions.handover import ReplacedRows
from layergate.partitions.recording import mark_dirty
from layergate.warehouse.sql import table


class View(Stage):
    """Audits a view's SELECT, and then runs dbt's own materialization."""

    def __init__(self, warehouse: Trino, dbt: Materialization) -> None:
        self._warehouse, self._dbt, self._scratch = warehouse, dbt, ExitStack()

    def open(self) -> None:
        self._scratch.enter_context(self._warehouse.scratch())

    def build(self, select: str | None) -> None:
        return None

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        return Outcome(f"({self._warehouse.raw_sql(self._dbt.context['compiled_code'] + chr(10))})")

    def publish(self, record: Callable[[str], None]) -> None:
        self._dbt.run()
        if self._dbt.result.status != "success":
            raise NotBuilt(self._dbt.result)

    def discard(self) -> None:
        self._scratch.close()


class Table(Stage):
    """Builds a table under another name, audits a query for the result, and publishes it in one commit."""

    def __init__(self, warehouse: Trino, job: Job, dbt: Materialization, builder: Builder) -> None:
        self._warehouse, self._job, self._dbt, self._builder = warehouse, job, dbt, builder
        self._context, self._target, self._scratch = dbt.context, table(job.target), ExitStack()
        existing = dbt.context["load_cached_relation"](dbt.context["this"])
        self._exists = bool(existing and existing.is_table)
        self._candidate: Candidate
        self._commit: Callable[[], Any]

    def open(self) -> None:
        self._scratch.enter_context(self._warehouse.scratch())
        run_hooks(self._context, "trino", "pre_hooks")
        self._warehouse.clear_column_cache()

    def build(self, select: str | None) -> Candidate:
        warehouse, context, node = self._warehouse, self._context, self._job.node
        if snapshot := self._job.write.snapshot:
            batch = warehouse.create_temp_table(f"select * from ({warehouse.raw_sql(snapshot.select)})")
            self._candidate = Candidate(batch, replaces=not self._exists)
            return self._candidate
        staged = warehouse.scratch_table()
        built = self._builder.build(staged, select or context["compiled_code"])
        if node.kind == "seed":
            context["store_result"]("agate_table", "OK", built["load_result"]("agate_table").table)
        replaces = node.materialized != "incremental" or not self._exists or context["should_full_refresh"]()
        self._candidate = Candidate(table(staged), replaces)
        return self._candidate

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        candidate = self._candidate
        if self._job.write.snapshot:
            return self._apply_snapshot(candidate.table)
        if candidate.replaces:
            self._commit = lambda: self._replace_table(candidate.table)
            return Outcome(candidate.table)
        change = Increment(
            self._warehouse, self._job, self._dbt.model.config, candidate.table, replaced or self._replaced()
        )
        change.check_types()
        self._commit = lambda: self._commit_increment(change)
        return Outcome(change.outcome, change.written)

    def publish(self, record: Callable[[str], None]) -> None:
        def materialize() -> Any:
            context, target = self._context, self._context["this"].incorporate(type="table")
            self._commit()
            self._warehouse.clear_column_cache()
            record(self._target)
            context["persist_docs"](target, context["model"])
            context["apply_grants"](target, context["config"].get("grants"), should_revoke=self._exists)
            run_hooks(context, "trino", "post_hooks")
            return self._dbt.finished("PUBLISH")

        self._dbt.run_instead(materialize)

    def discard(self) -> None:
        self._scratch.close()

    def _replace_table(self, rows: str) -> None:
        self._before_commit()
        replace_table(self._context, rows)

    def _commit_increment(self, change: Increment) -> None:
        change.check_keys()
        if change.changes_columns:  # in one commit with the rows
            self._replace_table(self._warehouse.transpile(change.outcome))
        elif not self._job.load or self._job.load.plan.writes:
            self._before_commit()
            change.commit()

    def _before_commit(self) -> None:
        if self._job.load:
            mark_dirty(self._warehouse, self._job.load)
        self._warehouse.after_audit_passed()

    def _replaced(self) -> ReplacedRows:
        job = self._job
        if job.write.microbatch:
            return ReplacedRows(self._warehouse.raw_sql(job.write.microbatch))
        by_key = self._dbt.model.config.incremental_strategy in ("merge", "delete+insert")
        return ReplacedRows(keys=job.node.unique_key if by_key else ())

    def _apply_snapshot(self, batch: str) -> Outcome:
        """dbt's snapshot runs on a copy of the table, which then replaces it."""
        warehouse, snapshot, shadow = self._warehouse, self._job.write.snapshot, self._warehouse.scratch_table()
        assert snapshot
        if self._exists:
            warehouse.run(f"create table {table(shadow)} as select * from {self._target}")
        self._builder.build(shadow, f"select * from {batch}", exists=self._exists)
        version = warehouse.raw_sql(self._dbt.model.config.snapshot_table_column_names["dbt_scd_id"])
        written = f"select * from {table(shadow)} where ({warehouse.raw_sql(snapshot.current)})"
        written += f" and {version} not in (select {version} from {self._target})" if self._exists else ""
        self._commit = lambda: self._replace_table(table(shadow))
        return Outcome(table(shadow), f"({written})")
