"""Builds a candidate aside, rehearses its write on a copy, and lets dbt's own materialization publish it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from layergate.dbt.materialization import Materialization, NotBuilt
from layergate.dbt.stages.aside import Materializer, aside, use_sql
from layergate.dbt.stages.committed_hooks import run_hooks
from layergate.engines.generic.autocommit import Autocommit
from layergate.engines.generic.reach import ALL, NONE, reached_rows
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome, Stage
from layergate.partitions.handover import ReplacedRows
from layergate.project.nodes import Relation
from layergate.warehouse.sql import quote, quote_all, table

_SIDE, _NET, _SENT = (quote(f"layergate {name}") for name in ("side", "net", "sent"))


class Rehearsal(Stage):
    def __init__(
        self,
        warehouse: Autocommit,
        job: Job,
        dbt: Materialization,
        materializer: Materializer,
        keeps: Callable[[str], bool],
    ) -> None:
        """`keeps` says which of the adapter's own configs a table aside gets."""
        self._warehouse, self._job, self._dbt, self._model = warehouse, job, dbt, dbt.model
        self._materializer, self._keeps, self._scratch = materializer, keeps, ExitStack()
        self._kind, self._target, context = job.node.materialized, table(job.target), dbt.context
        existing = context["load_cached_relation"](context["this"])
        self._exists = bool(existing and existing.is_table)
        is_kept = self._kind == "snapshot" or (
            self._kind in ("incremental", "seed") and not context["should_full_refresh"]()
        )
        self._keeps_table = self._exists and is_kept
        self._candidate: Relation | None = None
        self._pre_hooks = context["pre_hooks"]
        """Those that have yet to run."""

    def open(self) -> None:
        self._scratch.enter_context(self._warehouse.scratch())

    def build(self, select: str | None) -> Candidate | None:
        if self._kind == "seed":
            return None
        kind = "view" if self._kind == "view" else "table"
        self._candidate = self._warehouse.scratch_table(self._model.database, kind)
        self._run(kind, self._candidate, select or self._dbt.context["compiled_code"])
        return None if kind == "view" else Candidate(table(self._candidate), replaces=not self._keeps_table)

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        if self._candidate and (self._kind == "view" or not (self._keeps_table or self._kind == "snapshot")):
            return Outcome(table(self._candidate))
        twin, reached = self._warehouse.scratch_table(self._model.database), self._reached()
        if self._keeps_table:
            self._copy(twin, reached)
        self._run(self._kind, twin, self._from_candidate())
        if self._job.write.snapshot:
            return Outcome(table(twin), self._new_versions(table(twin)))
        if not self._candidate:
            return Outcome(table(twin))
        written = self._written(table(twin), table(self._candidate), reached)
        if reached == ALL:
            return Outcome(table(twin), written)
        names = quote_all(self._warehouse.columns(self._target).names)
        whole = (
            f"(select {names} from {self._target} where not ({reached}) union all select {names} from {table(twin)})"
        )
        self._warehouse.describe_as(whole, self._target)
        return Outcome(whole, written)

    def publish(self, record: Callable[[str], None]) -> None:
        dbt, context, own = self._dbt, self._dbt.context, self._dbt.context["compiled_code"]
        sql = None if self._kind == "view" else self._from_candidate()
        context.update(pre_hooks=[], run_hooks=self._checked("post_hooks"))
        self._warehouse.after_audit_passed()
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

    def _reached(self) -> str:
        """The published rows that the rehearsal needs. A seed replaces them, and only their types matter."""
        if not (self._candidate and self._keeps_table):
            return NONE
        return reached_rows(self._warehouse, self._warehouse.known, self._job, self._model, table(self._candidate))

    def _copy(self, twin: Relation, rows: str) -> None:
        """Without a clone, the copy is made from the model's config, which may have changed since the table was."""
        warehouse = self._warehouse
        if not (rows == ALL and warehouse.clone(self._job.target, twin)):
            self._run("table", twin, warehouse.transpile(f"select * from {self._target} where {rows}"), is_copy=True)
        own, configured = map(warehouse.definition, (self._job.target, twin))
        if own != configured:
            raise UserError(
                f"The table is {own}, but its config gives {configured}, so its write cannot be rehearsed. "
                "Make the config match the table, or build it with --full-refresh."
            )
        warehouse.announce(twin, self._dbt.adapter)

    def _written(self, twin: str, batch: str, reached: str) -> str:
        """The twin's rows that are new, changed or sent again. For dbt's tests, all of them will do."""
        warehouse = self._warehouse
        columns = warehouse.columns(twin) if self._job.rules and reached != NONE else None
        if not columns or columns.types != warehouse.columns(self._target).types:
            return twin
        sides = [(twin, ALL, 1), (self._target, reached, -1)]
        sides += [(batch, ALL, 0)] if warehouse.columns(batch).types == columns.types else []
        names, same = quote_all(columns.names), f"over (partition by {', '.join(map(warehouse.encoded, columns))})"
        rows = " union all ".join(
            f"select {names}, {side} as {_SIDE} from {each} where {where}" for each, where, side in sides
        )
        counted = f"select *, sum({_SIDE}) {same} as {_NET}, min(abs({_SIDE})) {same} = 0 as {_SENT} from ({rows})"
        return warehouse.create_temp_table(
            f"select {names} from ({counted}) where {_SIDE} = 1 and ({_NET} > 0 or {_SENT})"
        )

    def _new_versions(self, twin: str) -> str:
        assert self._job.write.snapshot
        warehouse = self._warehouse
        version = warehouse.raw_sql(self._model.config.snapshot_table_column_names["dbt_scd_id"])
        is_new = f"{version} not in (select {version} from {self._target})" if self._keeps_table else ALL
        written = f"(select * from {twin} where ({warehouse.raw_sql(self._job.write.snapshot.current)}) and {is_new})"
        warehouse.describe_as(written, twin)
        return written

    def _from_candidate(self) -> str | None:
        return self._warehouse.transpile(f"select * from {table(self._candidate)}") if self._candidate else None

    def _run(self, kind: str, relation: Relation, sql: str | None, *, is_copy: bool = False) -> None:
        """The pre-hooks run where the materialization would run them, but on the model's own name."""
        real, model = self._dbt.context, aside(self._model, relation, self._keeps)
        if is_copy and self._kind != "seed":  # which has the published table's columns
            model.config.contract.enforced = model.contract.enforced = False
        context = self._materializer.context(model, sql)
        context["should_full_refresh"] = real["should_full_refresh"]
        if not is_copy:
            context.update(pre_hooks=self._pre_hooks, run_hooks=self._checked("pre_hooks"))
            self._pre_hooks = []
        self._materializer.run(kind, context)
        self._warehouse.forget_columns(table(relation))
        if kind == "seed":  # which dbt's runner reads, also where its materialization does not run again
            real["store_result"]("agate_table", "OK", context["load_result"]("agate_table").table)

    def _checked(self, which: str) -> Callable[..., Any]:
        context, dbts_own = self._dbt.context, self._dbt.context["run_hooks"]

        def run_checked(*args: Any, **kwargs: Any) -> Any:
            return run_hooks(context, self._warehouse.dialect.name, which, partial(dbts_own, *args, **kwargs))

        return run_checked
