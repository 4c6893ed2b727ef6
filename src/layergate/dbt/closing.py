"""What follows a build's last model: releases, then incidents and alerts."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from dbt.artifacts.schemas.results import RunStatus
from dbt.artifacts.schemas.run import RunResult

from layergate.partitions.plan import DayPlan, Request
from layergate.partitions.planning import forecast
from layergate.dbt.connection import warehouse_of
from layergate.dbt.output import inform, warn
from layergate.dbt.session import Session
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import UserError
from layergate.health import notices
from layergate.health.alerts import Outbox
from layergate.health.incidents import Desk
from layergate.health.lateness import BUILD, Lateness
from layergate.health.problems import audience, of_build, problem, skipped_below, skipped_lines
from layergate.ledger.records import Incident
from layergate.project.nodes import Node, by_level
from layergate.release.readiness import Standing
from layergate.release.releaser import Outcome, Releaser


def close_build(session: Session, adapter: Any, results: list[Any], *, builds_exposures: bool) -> None:
    """A failed release is added to `results`. Nothing else here changes the build's result."""
    session.finish_all(results)
    if session.is_trial:
        return
    with adapter.connection_named("layergate"):
        warehouse = warehouse_of(adapter)
        outcomes = list(_release(session, warehouse, results))
        for outcome in outcomes:
            if outcome.state == "failed":
                _fail(session, outcome, results, builds_exposures)
            else:
                (inform if outcome.state == "released" else warn)(outcome.message)
        try:
            with session.ledger.lock.desk():
                desk = Desk(session.ledger, session.project.config)
                _reconcile(session, desk, results, outcomes)
                _post_notices(session, desk.outbox, warehouse)
                for note in desk.outbox.deliver():
                    warn(note)
        except UserError as error:
            warn(f"This build's incidents and alerts are not recorded. {error}")
    adapter.cleanup_connections()


def _release(session: Session, warehouse: Warehouse, results: Sequence[Any]) -> Iterator[Outcome]:
    project, ledger, journal = session.project, session.ledger, session.journal

    def owing(nodes: list[Node]) -> set[str]:
        ids = {node.id for node in nodes}
        if not session.window and ids <= journal.recorded.keys():  # they have just caught up
            return set()
        plans = forecast(warehouse, project, ids, Request(session.business_day))
        return {node_id for node_id, plan in plans.items() if not isinstance(plan, DayPlan) or plan.owed}

    @cache
    def standing() -> Standing:
        if journal.is_incomplete:
            raise UserError("This build's record in the ledger is incomplete.")
        times = ledger.timeline.published_at(), ledger.timeline.published_at(with_news=True)
        return Standing(project, journal.last, *times, journal.recorded.keys(), _still_failing(session, results), owing)

    for product in by_level(product for product in project.products if product.release_to):
        try:
            yield from Releaser(project, ledger, product).release(warehouse, standing(), journal.run_id)
        except (UserError, OSError) as error:
            yield Outcome(product, product.release_to[0], f"The release of {product.name} failed. {error}", "failed")


def _still_failing(session: Session, results: Sequence[Any]) -> dict[str, str]:
    failing = {one.key.partition(":")[2] for one in session.ledger.incidents.where(recovered_at=None)}
    failing -= {result.node.unique_id for result in results if result.status in ("pass", "warn")}
    failing |= {result.node.unique_id for result in results if result.status in ("fail", "error")}
    tests = [node for i in failing if (node := session.manifest.nodes.get(i)) and node.resource_type == "test"]
    return {parent: test.name for test in tests for parent in test.depends_on.nodes}


def _fail(session: Session, outcome: Outcome, results: list[Any], builds_exposures: bool) -> None:
    node = copy.copy(session.manifest.exposures[outcome.product.id])
    if not builds_exposures:  # `dbt retry` would hand it to a runner of models, but passes operations by
        node.unique_id = f"operation.{node.package_name}.release_{node.name}"
    earlier = [r.message for r in results if r.node.unique_id == node.unique_id and r.status == RunStatus.Error]
    results[:] = [result for result in results if result.node.unique_id != node.unique_id]
    results.append(RunResult.from_node(node, RunStatus.Error, "\n".join([*earlier, outcome.message])))


def _reconcile(session: Session, desk: Desk, results: Sequence[Any], outcomes: Sequence[Outcome]) -> None:
    project, recorded = session.project, session.journal.recorded
    problems = [*of_build(project, recorded), *_failed_tests(session, results)]
    for outcome in (outcome for outcome in outcomes if outcome.state == "failed"):
        product, who = outcome.product, audience(project, [], [outcome.product])
        title = f"NOT RELEASED {product.name} ({product.level})"
        problems.append(problem(_release_key(outcome), "release", product.name, title, [outcome.message], who))
    passed = {node_id for node_id, result in recorded.items() if result.status == "published"}
    passed |= {result.node.unique_id for result in results if result.status in ("pass", "warn", "success")}
    released = {_release_key(outcome) for outcome in outcomes if outcome.state == "released"}
    destinations = {f"release:{product.name}:{name}" for product in project.products for name in product.release_to}
    lateness = cache(lambda: Lateness(project, session.ledger))

    def is_settled(incident: Incident) -> bool:
        family, _, node_id = incident.key.partition(":")
        if family in ("model", "warning"):
            return node_id in passed or not (node_id in session.manifest.nodes or node_id in session.suites)
        if family == "release":
            return incident.key in released or incident.key not in destinations
        return incident.key == BUILD or (family not in ("check", "ingest") and lateness().is_over(incident))

    desk.reconcile(problems, is_settled)


def _release_key(outcome: Outcome) -> str:
    return f"release:{outcome.product.name}:{outcome.destination}"


def _failed_tests(session: Session, results: Sequence[Any]) -> Iterator[Incident]:
    """dbt tests that do not join the gate, and hooks. Their messages can quote values, so only names are told."""
    project = session.project
    for result in results:
        node = result.node
        if result.status in ("fail", "error") and node.resource_type in ("test", "unit_test", "operation"):
            tested = [project.nodes[parent] for parent in node.depends_on.nodes if parent in project.nodes]
            skipped = skipped_below(project, tested, session.journal.recorded)
            who = audience(project, [*tested, *skipped] or list(project.nodes.values()))
            lines = [f"The dbt {node.resource_type} in {node.original_file_path} failed.", *skipped_lines(skipped)]
            yield problem(f"model:{node.unique_id}", "error", node.name, f"FAILED {node.name}", lines, who)


def _post_notices(session: Session, outbox: Outbox, warehouse: Warehouse) -> None:
    project, recorded = session.project, session.journal.recorded
    rewritten = {
        node_id: days
        for node_id, days in session.rewritten.items()
        if days and node_id in recorded and recorded[node_id].status == "published"
    }
    if session.window and rewritten:
        notices.tell_of_backfill(outbox, project, rewritten)
    published = [project.nodes[node_id] for node_id, result in recorded.items() if result.status == "published"]
    sources = [n for node_id in recorded for n in project.inputs(project.nodes[node_id]) if n.kind == "source"]
    seen = {}
    for node in {node.id: node for node in [*published, *sources]}.values():
        is_unread = (node.files and project.reads_files) or (
            node.id in recorded and "*" in recorded[node.id].pii
        )  # names can be values
        with suppress(QueryError):  # a source whose readers have failed, and say why
            types = {} if is_unread else {column.name: column.type for column in warehouse.columns(node.in_sql)}
            seen[node.id] = types | dict.fromkeys(session.unloaded.get(node.id, ()), "in the files, and not loaded")
    notices.record_schemas(outbox, session.ledger, project, seen)
