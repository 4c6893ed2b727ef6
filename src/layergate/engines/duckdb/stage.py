"""Adapts the gate's transaction to DuckDB's Python models, and to `external` models, whose files cannot roll back."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from layergate.dbt.stages.interceptor import CANDIDATE, Interceptor
from layergate.dbt.stages.materialization import Materialization
from layergate.dbt.stages.transaction import Transaction
from layergate.engines.duckdb.external import read_back
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.stage import Candidate, Outcome
from layergate.partitions.handover import ReplacedRows
from layergate.warehouse.duck import DuckDB


class DuckDBTransaction(Transaction):
    def __init__(self, warehouse: DuckDB, job: Job, dbt: Materialization) -> None:
        super().__init__(_DuckDBInterceptor(warehouse, job, dbt))
        self._warehouse, self._trial_file = warehouse, ExitStack()

    def open(self) -> None:
        if not self._dbt.adapter.catalog_supports_transactions(self._dbt.context["this"]):
            raise UserError("This model has rules, but its catalog has no transactions to hold rows back in.")
        super().open()

    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        candidate = self._reached
        if not isinstance(candidate, Candidate) or self._job.node.materialized != "external":
            return super().apply(replaced)
        stored = self._trial_file.enter_context(read_back(self._dbt.context, self._warehouse, candidate.table))
        self._interceptor.writes.audited()
        return Outcome(stored or candidate.table, stored)

    def discard(self) -> None:
        self._trial_file.close()
        super().discard()


class _DuckDBInterceptor(Interceptor):
    warehouse: DuckDB
    _was_redirected = False

    def install(self) -> None:
        self._drop_leftovers()
        super().install()
        if self._is_builtin:
            self.dbt.context["submit_python_job"] = self._submit_python_job

    def after_audit_passed(self) -> None:
        self.warehouse.value("select 1")  # fails if an error has aborted the transaction, where COMMIT would not

    def rollback(self) -> None:
        super().rollback()
        self._drop_leftovers()

    def _place_of_candidate(self, relation: Any) -> Any:
        if self.job.node.language != "python":
            return super()._place_of_candidate(relation)
        if relation.identifier != self.job.target.name:
            return relation
        self._was_redirected = True  # it would be visible at once
        return relation.incorporate(path={"identifier": relation.identifier + CANDIDATE})

    def _submit_python_job(self, *args: Any, **kwargs: Any) -> Any:
        response, target = self._original["submit_python_job"](*args, **kwargs), self.job.target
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
