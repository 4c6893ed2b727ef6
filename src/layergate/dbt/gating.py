"""Builds one node behind its gate."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.connection import warehouse_of
from layergate.dbt.interception import Interception
from layergate.dbt.jobs import describe_build
from layergate.dbt.output import GateError
from layergate.dbt.session import Session
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import Location, UserError
from layergate.gate import message
from layergate.gate.aftermath import next_steps, what_is_kept
from layergate.gate.audit import Audit, Blocked
from layergate.gate.job import Job
from layergate.gate.results import without_values
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Node


def build_gated(
    session: Session, adapter: Any, model: Any, context: dict[str, Any], macro: Any, build: Callable[[], Any]
) -> Any:
    node = session.project.nodes[model.unique_id]
    if not adapter.catalog_supports_transactions(context["this"]):
        raise UserError(
            f"{node.name} has rules, but the catalog {model.database} has no transactions to hold rows back in."
        )
    warehouse = warehouse_of(adapter)
    audit = Audit(warehouse, _job(session, node, **describe_build(model, context, session.own_macros)))
    interception = Interception(adapter, warehouse, audit, is_builtin=macro.package_name in ("dbt", "dbt_duckdb"))
    try:
        interception.install(context)
        result = build()
        if result.status != "success":  # a microbatch returns its errors
            return result
        if not interception.has_committed:
            raise UserError(
                f"{node.name} has rules, but its materialization never calls adapter.commit(), so it was not audited."
            )
        audit.target()  # does nothing unless a hook wrote after the commit
        session.audits[node.id].append(audit.result())
    except BaseException as error:
        outcome = (
            _blocked(session, warehouse, audit, interception.has_committed) if isinstance(error, Blocked) else None
        )
        adapter.connections.rollback_if_open()
        if isinstance(error, Blocked | UserError | DbtRuntimeError):
            interception.drop_leftovers()
        if outcome:
            session.audits[node.id].append(outcome)
            raise GateError(outcome.message) from None
        if isinstance(error, UserError):
            is_private = isinstance(error, QueryError) and audit.job.withheld()
            raise UserError(without_values(str(error)) if is_private else str(error), Location(node.path)) from None
        raise
    if audit.replaces and node.materialized in ("table", "seed"):
        session.passed_tests.update(test for rule in audit.job.rules for test in rule.dbt_tests)
    return result


def audit_source(session: Session, adapter: Any, source: Node) -> ModelResult:
    relation = adapter.Relation.create_from(session.dbt_config, session.manifest.sources[source.id])
    warehouse = warehouse_of(adapter)
    audit = Audit(warehouse, _job(session, source, target=source.relation))
    try:
        audit.source(str(relation))
        return audit.result()
    except Blocked:
        return _blocked(session, warehouse, audit, is_published=False)
    except UserError as error:
        why = without_values(str(error)) if audit.job.withheld() else error
        return ModelResult(source.id, "error", message=f"Cannot check the source {source.name}. {why}")


def _job(session: Session, node: Node, **build: Any) -> Job:
    withheld = partial(session.privacy.withheld, node)
    return Job(session.project, node, session.suites[node.id], withheld=withheld, is_trial=session.is_trial, **build)


def _blocked(session: Session, warehouse: Warehouse, audit: Audit, is_published: bool) -> ModelResult:
    node, result = audit.job.node, audit.result()
    with warehouse.aside() as published:
        kept = what_is_kept(published, audit)
    aftermath = message.Aftermath(kept, session.skipped_by(node), next_steps(audit, result, session.flags))
    if is_published:
        visible = ["These rows ARE published: a hook wrote them after the commit.", "Remove its `transaction: false`."]
        aftermath, result = replace(aftermath, kept=visible, heading="FAILED"), replace(result, status="error")
    return replace(result, message=message.blocked(session.project, node, result, aftermath))
