"""Builds one node behind its gate."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.connection import warehouse_of
from layergate.dbt.idle import Idle
from layergate.dbt.interception import Interception
from layergate.dbt.jobs import describe_build
from layergate.dbt.loading import plan_load, syncing_columns
from layergate.dbt.output import GateError
from layergate.dbt.route import Route
from layergate.dbt.session import Session
from layergate.dbt.sources import check_source
from layergate.engine.duck import DuckDB
from layergate.engine.warehouse import QueryError
from layergate.errors import Location, UserError
from layergate.gate.aftermath import explained
from layergate.gate.audit import Audit, Blocked
from layergate.gate.landed import files_result
from layergate.gate.outcomes import without_values
from layergate.gate.quarantine import QUARANTINE
from layergate.ledger.records import ModelResult
from layergate.partitions.day_load import DayLoad


class GatedBuild:
    def __init__(self, session: Session, adapter: Any, model: Any, context: dict[str, Any], macro: Any) -> None:
        self._session, self._context, self._macro, self._config = session, context, macro, model.config
        self._node = node = session.project.nodes[model.unique_id]
        self._warehouse = warehouse_of(adapter)
        self._source = session.project.file_source(node)
        self._load = load = plan_load(session, self._warehouse, model) if node.loads else None
        build = describe_build(model, context, session.own_macros)
        if load:
            session.loads[node.id] = load
            beside = [session.job(other, target=other.relation) for other in session.project.current_rows_beside(node)]
            build |= {"load": load, "pending": load.expected_days, "beside": beside, "syncs_columns": True}
            if load.plan.replaces_table and model.config.full_refresh is not False:
                context["should_full_refresh"] = lambda: True  # which also gives the columns their order
        if isinstance(load, DayLoad) and self._source and load.landed:
            session.unloaded[self._source.id] = build["unloaded"] = load.unloaded
        job = session.job(node, **build)
        if job.audit_table and not (load and load.is_idle) and session.rules.setting_aside(session.project, node):
            with session.schema_lock:  # and before the transaction, where two threads would conflict over it
                self._warehouse.create_schema(job.audit_table(QUARANTINE))
        self._audit = Audit(self._warehouse, job)
        self._route: Route
        if load and load.is_idle:
            self._route = Idle(adapter, self._audit)
        elif isinstance(self._warehouse, DuckDB):
            self._route = Interception(adapter, self._warehouse, self._audit)
        else:
            from layergate.dbt.staged.building import Builder
            from layergate.dbt.staged.route import Staging  # needs the extra

            self._route = Staging(Builder(model, session.dbt_config, session.manifest), self._warehouse, self._audit)

    def run(self, materialize: Callable[[Any], Any]) -> Any:
        try:
            with syncing_columns(self._config) if self._load else nullcontext():
                return self._publish(materialize)
        except Blocked:
            is_visible = self._route.has_committed
            invocation = self._session.invocation(self._node)
            outcome = explained(self._warehouse, self._audit, self._result(), invocation, is_visible=is_visible)
            self._session.audits[self._node.id].append(outcome)
            self._route.abandon()
            raise GateError(outcome.message) from None
        except UserError as error:
            self._route.abandon()
            is_private = isinstance(error, QueryError) and self._audit.job.withheld()
            raise UserError(
                without_values(str(error)) if is_private else str(error), Location(self._node.path)
            ) from None
        except DbtRuntimeError:
            self._route.abandon()
            raise

    def _publish(self, materialize: Callable[[Any], Any]) -> Any:
        session, audit, load = self._session, self._audit, self._load
        if load and load.problems:
            raise Blocked
        if (
            isinstance(load, DayLoad)
            and load.landed
            and load.plan.redo
            and self._source
            and self._source.id in session.suites
        ):
            check_source(session, self._warehouse, self._source, load.landed, self._node, load.expected_days)
        result = materialize(self._route.install(self._context, self._macro))
        if result.status != "success":  # a microbatch returns its errors
            self._route.abandon()
            return result
        if not self._route.has_committed:
            raise UserError(
                "This model has rules, but its materialization never calls adapter.commit(), so it was not audited."
            )
        audit.target()  # does nothing unless a hook wrote after the commit
        session.audits[self._node.id].append(self._result())
        if audit.replaces and self._node.materialized in ("table", "seed"):
            session.passed_tests.update(test for rule in audit.job.rules for test in rule.dbt_tests)
        return result

    def _result(self) -> ModelResult:
        result = self._audit.result()
        if not self._load:
            return result
        load = self._load
        result = replace(result, notes=list(dict.fromkeys(load.notes)))
        if self._source and self._session.project.reads_files:
            files = files_result(self._source, load.problems, self._audit.job.withheld())
            status = "blocked" if load.problems else result.status
            result = replace(result, status=status, rules=[files, *result.rules], guarded=True)
        return result
