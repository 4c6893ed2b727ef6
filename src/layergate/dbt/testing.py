"""Answers dbt's test runner from what the gate has found, so that no test runs twice."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from dbt.task.test import TestResultData

from layergate.dbt.connection import warehouse_of
from layergate.dbt.data_tests import is_suite
from layergate.dbt.jobs import audit_table_of
from layergate.dbt.session import Session
from layergate.dbt.sources import audit_source
from layergate.errors import UserError
from layergate.gate import message
from layergate.gate.data_tests import TestVerdict, judge_tests
from layergate.gate.report import report
from layergate.gate.second_audit import audit_table
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Node
from layergate.text import count
from layergate.warehouse.sql import table


def known_sql(session: Session, test: Any) -> str | None:
    """Returns the gate's compiled SQL for a test if dbt would compile the same, or the test blocked its model."""
    if is_suite(test):
        return test.raw_code
    verdict = session.run.tests.get(test.unique_id)
    if not (verdict and verdict.compiled):
        return None
    is_as_in_dbt = verdict.rows == session.project.nodes[session.project.gating.gated[test.unique_id]].relation
    return verdict.compiled.sql if is_as_in_dbt or verdict.blocks else None


def is_suite_of_source(session: Session, test: Any) -> bool:
    return is_suite(test) and session.project.nodes[test.depends_on.nodes[0]].kind == "source"


def is_reported(session: Session, test: Any) -> bool:
    """Whether a test's failure has already been reported as a block."""
    verdict = session.run.tests.get(test.unique_id)
    has_blocked = is_suite(test) and test.unique_id in session.run.blocking_tests
    return has_blocked or is_suite_of_source(session, test) or (verdict is not None and verdict.blocks)


def run_test(session: Session, runner: Any, test: Any, run_in_dbt: Callable[[], Any]) -> Any:
    if is_suite(test):
        return _run_suite(session, runner, test, session.project.nodes[test.depends_on.nodes[0]])
    verdict = _verdict(session, runner, test)
    if verdict is None or verdict.error:
        return run_in_dbt()
    if test.should_store_failures and not is_reported(session, test):  # a block has stored the rows
        run_in_dbt()
    fails, warns = verdict.blocks, verdict.warns or bool(verdict.waiver)
    result = runner.build_test_run_result(test, TestResultData(verdict.failures, warns, fails, {}))
    if verdict.waiver:
        result.status, result.message = type(result.status).Warn, f"Got {verdict.failures}, waived: {verdict.waiver}"
    return result


def _verdict(session: Session, runner: Any, test: Any) -> TestVerdict | None:
    """Returns the gate's verdict on a test, or None if dbt is to run the test itself."""
    run, node = session.run, session.project.nodes.get(session.project.gating.gated.get(test.unique_id, ""))
    if node is None or node.files or test.unique_id in run.tests:
        return run.tests.get(test.unique_id)
    if node.kind == "source" and session.is_building:
        audit_source(session, warehouse_of(runner.adapter), node, node.in_sql)
        return run.tests.get(test.unique_id)
    if not run.journal.waivers.get(node.id):
        return None
    published = run.rules.resolve_deferred(node).relation
    job = replace(run.job(node), target=published)
    [verdict] = judge_tests(warehouse_of(runner.adapter), job, table(published), only=test.unique_id)
    return verdict


def _run_suite(session: Session, runner: Any, test: Any, node: Node) -> Any:
    """Reports a suite as a dbt test. It reuses the gate's result, or else judges the published table."""
    found = _suite_result(session, runner, node)
    rules = [rule for rule in found.rules if not rule.type.startswith("dbt:")]
    failures, warnings = (sum(rule.blocks for rule in rules), sum(rule.warns for rule in rules))
    result = runner.build_test_run_result(
        test, TestResultData(failures or warnings, bool(warnings), bool(failures), {})
    )
    if test.unique_id in session.run.blocking_tests:  # the model's own result has the whole message
        result.message = f"{count(failures, 'rule')} blocked {node.name}."
    elif failures and found.message:
        result.message = found.message
    elif failures or warnings:
        result.message = message.failing(node.name, rules)
    return result


def _suite_result(session: Session, runner: Any, node: Node) -> ModelResult:
    run, warehouse = session.run, warehouse_of(runner.adapter)
    if node.kind == "source" and session.is_building:
        result, _ = audit_source(session, warehouse, node, node.in_sql)
        if result.status == "error":
            raise UserError(result.message)
        return result
    if node.id in run.journal.recorded:
        return run.journal.recorded[node.id]
    audit_table_for = (
        None if node.kind == "source" else partial(audit_table_of, session.manifest, session.dbt_config, node)
    )
    job = replace(run.job(node), tests=(), audit_table=audit_table_for)
    with warehouse.scratch():
        result = report(warehouse, job, audit_table(warehouse, job, run.rules.resolve_deferred(node).in_sql)).result
    run.finish_suite(node, result.rules)
    return result
