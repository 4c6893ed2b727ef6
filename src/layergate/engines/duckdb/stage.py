"""Adapts the gate's transaction to DuckDB's Python models, and to `external` models, whose files cannot roll back."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from layergate.dbt.materialization import Materialization
from layergate.dbt.stages.guard import EXEMPT
from layergate.dbt.stages.interceptor import CANDIDATE, Interceptor
from layergate.dbt.stages.transaction import Transaction
from layergate.engines.duckdb.external import read_back
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome
from layergate.partitions.handover import ReplacedRows
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.statements import Statement

_COMMITS_BY_ITSELF = (
    "A Python model can commit its rows on a connection of its own, so under a custom materialization they cannot be "
    "held back. Nothing was written."
)


class DuckDBTransaction(Transaction):
    def __init__(self, warehouse: DuckDB, job: Job, dbt: Materialization) -> None:
        super().__init__(_DuckDBInterceptor(warehouse, job, dbt))
        self._warehouse, self._trial_file = warehouse, ExitStack()

    def open(self) -> None:
        if not self._dbt.adapter.catalog_supports_transactions(self._dbt.context["this"]):
            raise UserError(f"This model has rules, but its catalog has no transactions to hold rows back in. {EXEMPT}")
        super().open()

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        candidate = self._reached
        if not isinstance(candidate, Candidate) or self._job.node.materialized != "external":
            return super().apply(replaced)
        stored = self._trial_file.enter_context(read_back(self._dbt.context, self._warehouse, candidate.table))
        self._interceptor.writes.passed()
        return Outcome(stored or candidate.table, stored)

    def publish(self, record: Callable[[str], None]) -> Outcome | None:
        later = super().publish(record)
        return replace(later, is_visible=True) if later and self._job.node.materialized == "external" else later

    def discard(self) -> None:
        self._trial_file.close()
        super().discard()


class _DuckDBInterceptor(Interceptor):
    warehouse: DuckDB
    _was_redirected = False

    def install(self) -> None:
        if self.job.node.language == "python" and not self._is_builtin:
            raise UserError(f"{_COMMITS_BY_ITSELF} {EXEMPT}")
        self._drop_leftovers()
        super().install()
        if self._is_builtin:
            self.dbt.context["submit_python_job"] = self._submit_python_job

    def close(self) -> None:
        super().close()
        self._drop_leftovers()

    def _open_transaction(self) -> None:
        """dbt does not know of a transaction that a hook has begun or ended in SQL."""
        if self._current_transaction() != self._current_transaction():
            self.warehouse.run("begin")

    def _current_transaction(self) -> int:
        """It fails if an error has aborted the transaction, where COMMIT would not."""
        return self.warehouse.value("select current_transaction_id()")

    def _end_transaction(self, how: str) -> None:
        self.warehouse.run(how)

    def _is_harmless(self, sent: Sequence[Statement]) -> bool:
        """DuckDB's macros, views and foreign keys write nothing, but a trigger can. A view shows other tables' rows."""
        target = self.job.target
        if any(not each.defines and each.may_write(target.schema, target.name, target.database) for each in sent):
            return False
        if not any(each.defines or each.written for each in sent):
            return True
        return self.job.stores_rows and not self.warehouse.rows("select 1 from duckdb_triggers() limit 1")

    def _place_of_candidate(self, relation: Any) -> Any:
        if self.job.node.language != "python":
            return super()._place_of_candidate(relation)
        if relation.identifier != self.job.target.name:
            return relation
        self._was_redirected = True  # it would be visible at once
        return relation.incorporate(path={"identifier": relation.identifier + CANDIDATE})

    def _submit_python_job(self, *args: Any, **kwargs: Any) -> Any:
        with self._guard.lifted():  # the model's code gets DuckDB's own connection
            response, target = self._original["submit_python_job"](*args, **kwargs), self.job.target
        self._check_transaction()
        if self._creating:
            self._begin()
            self._pause_at_candidate()
            if self._was_redirected:
                self.warehouse.move(replace(target, name=target.name + CANDIDATE), target)
        return response

    def _drop_leftovers(self) -> None:
        """A Python model commits its candidate by itself, so a rollback or a kill leaves it behind."""
        if self.job.node.language == "python":
            for relation in self.warehouse.tables_like(self.job.target, rf"{CANDIDATE}\d*"):
                if relation.schema in (self.job.target.schema, "main"):
                    self.warehouse.drop(relation)
