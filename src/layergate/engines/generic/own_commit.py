"""The stage of an engine that has a better way to publish than dbt's materialization."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from layergate.dbt.stages.committed_hooks import run_hooks
from layergate.engines.generic.increment import Increment
from layergate.engines.generic.stage import Rehearsal
from layergate.gate.stage import Outcome
from layergate.partitions.handover import ReplacedRows
from layergate.partitions.recording import mark_dirty
from layergate.warehouse.sql import table


class OwnCommit(Rehearsal):
    """An increment needs no rehearsal here, since the engine writes just what `Increment` shows."""

    _commit: Callable[[], None]

    @abstractmethod
    def _replace_table(self, rows: str) -> None: ...

    @abstractmethod
    def _write(self, change: Increment) -> None:
        """Writes an increment that leaves the table's columns as they are."""

    def _check(self, change: Increment) -> None:
        """Refuses an increment that dbt's own write would refuse."""

    def open(self) -> None:
        """The pre-hooks run before the changes to current rows are read."""
        super().open()
        run_hooks(self._dbt.context, self._warehouse.dialect.name, "pre_hooks")
        self._pre_hooks = []
        self._warehouse.forget_columns()

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        if not (self._kind == "incremental" and self._keeps_table):
            outcome = super().apply(replaced)
            self._commit = lambda: self._replace_table(outcome.table)
            return outcome
        assert self._candidate
        change = Increment(
            self._warehouse, self._job, self._model.config, table(self._candidate), replaced or self._replaced()
        )
        self._check(change)
        self._commit = lambda: self._commit_increment(change)
        return Outcome(change.outcome, change.written)

    def publish(self, record: Callable[[str], None]) -> None:
        def materialize() -> Any:
            context, target = self._dbt.context, self._dbt.context["this"].incorporate(type="table")
            if self._job.load:
                mark_dirty(self._warehouse, self._job.load)
            self._warehouse.after_audit_passed()
            self._commit()
            self._warehouse.forget_columns()
            record(self._target)
            context["persist_docs"](target, context["model"])
            context["apply_grants"](target, context["config"].get("grants"), should_revoke=self._exists)
            run_hooks(context, self._warehouse.dialect.name, "post_hooks")
            return self._dbt.finished("PUBLISH")

        self._dbt.run_instead(materialize)

    def _commit_increment(self, change: Increment) -> None:
        if change.changes_columns:  # together with the rows
            self._replace_table(change.outcome)
        elif not self._job.load or self._job.load.plan.writes:
            self._write(change)

    def _replaced(self) -> ReplacedRows:
        job = self._job
        if job.write.microbatch:
            return ReplacedRows(self._warehouse.raw_sql(job.write.microbatch))
        by_key = self._model.config.incremental_strategy in ("merge", "delete+insert")
        return ReplacedRows(keys=job.node.unique_key if by_key else ())
