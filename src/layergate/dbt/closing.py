"""What follows a build's last model: its coverage, releases, then incidents and alerts."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from dbt.artifacts.schemas.results import RunStatus
from dbt.artifacts.schemas.run import RunResult

from layergate.dbt.connection import warehouse_of
from layergate.dbt.coverage import coverage
from layergate.dbt.output import inform, warn
from layergate.dbt.session import Session
from layergate.dbt.testing import is_reported
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import UserError
from layergate.health import notices, wording
from layergate.health.alerts import Outbox
from layergate.health.feeds import FEED, Feeds, late_problems
from layergate.health.holes import HOLE, Holes
from layergate.health.incidents import Desk
from layergate.health.lateness import BUILD, Lateness
from layergate.health.problems import audience, of_build, problem, skipped_below, skipped_lines, still_warns
from layergate.ledger.records import Feed, Incident
from layergate.project.nodes import by_level
from layergate.release.readiness import Standing
from layergate.release.releaser import Outcome, Releaser


@dataclass(frozen=True)
class _Gaps:
    """What the whole project lacks after this build."""

    holes: Holes
    feeds: Mapping[str, Feed]


def close_build(session: Session, adapter: Any, results: list[Any], *, builds_exposures: bool) -> None:
    """A failed release is added to `results`. Nothing else here changes the build's result."""
    session.finish_all(results)
    if session.is_trial:
        return
    with adapter.connection_named("layergate"):
        warehouse = warehouse_of(adapter)
        try:
            gaps = None if session.run.journal.is_incomplete else _record_gaps(session, warehouse)
        except UserError as error:
            gaps = None
            warn(f"The days that this build leaves missing are not recorded. {error}")
        outcomes = list(_release(session, warehouse, results, gaps))
        for outcome in outcomes:
            if outcome.state == "failed":
                _fail(session, outcome, results, builds_exposures)
            else:
                (inform if outcome.state == "released" else warn)(outcome.message)
        try:
            with session.ledger.lock.desk():
                desk = Desk(session.ledger, session.project.config)
                _reconcile(session, desk, results, outcomes, gaps)
                _post_notices(session, desk.outbox, warehouse)
                for note in desk.outbox.deliver():
                    warn(note)
        except UserError as error:
            warn(f"This build's incidents and alerts are not recorded. {error}")
    adapter.cleanup_connections()


def _record_gaps(session: Session, warehouse: Warehouse) -> _Gaps:
    """A model that this build did not reach keeps its record."""
    project, ledger, journal = session.project, session.ledger, session.run.journal
    loaded, covered = {node.id for node in project.nodes.values() if node.loads}, coverage(session, warehouse)
    records = {node_id: record for node_id, record in ledger.coverage.latest().items() if node_id in loaded} | covered
    holes = Holes(project, records)
    is_backfill = session.window is not None and session.business_day < project.config.yesterday()
    feeds = Feeds(project, records, ledger.feeds.latest()).after_build(covered, is_backfill=is_backfill)
    ledger.coverage.replace(records, holes.readers)
    ledger.feeds.replace(feeds)
    late = [node_id for node_id, feed in feeds.items() if feed.late]
    ledger.mark_incomplete(journal.run_id, {*holes.missing, *late})

    published = [node_id for node_id, result in journal.recorded.items() if result.status == "published"]
    for node in Holes(project, {node_id: covered[node_id] for node_id in published if node_id in covered}).origins:
        warn(f"MISSING DAYS  {wording.hole(node.name, holes.missing[node.id])}")
    for node_id in sorted(covered.keys() & late):
        warn(f"LATE FEED  {wording.late_feed(feeds[node_id])}")
    return _Gaps(holes, feeds)


def _release(session: Session, warehouse: Warehouse, results: Sequence[Any], gaps: _Gaps | None) -> Iterator[Outcome]:
    project, ledger, journal = session.project, session.ledger, session.run.journal

    @cache
    def standing() -> Standing:
        if gaps is None or not (run := ledger.origins.find(id=journal.run_id)):
            raise UserError("This build's record in the ledger is incomplete.")
        times = ledger.timeline.published_at(), ledger.timeline.published_at(with_news=True)
        failing = _still_failing(session, results)
        built, elsewhere = journal.recorded.keys(), ledger.origins.built_elsewhere(run)
        return Standing(project, run, journal.last, *times, built, failing, gaps.holes.missing, elsewhere)

    for product in by_level(product for product in project.products if product.release_to):
        try:
            yield from Releaser(project, ledger, product).release(warehouse, standing())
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


def _reconcile(
    session: Session, desk: Desk, results: Sequence[Any], outcomes: Sequence[Outcome], gaps: _Gaps | None
) -> None:
    project, recorded = session.project, session.run.journal.recorded
    problems = [*of_build(project, recorded, session.run.restated), *_failed_tests(session, results)]
    for outcome in (outcome for outcome in outcomes if outcome.state == "failed"):
        product, who = outcome.product, audience(project, [], [outcome.product])
        title = f"NOT RELEASED {product.name} ({product.level})"
        problems.append(problem(_release_key(outcome), "release", product.name, title, [outcome.message], who))
    stops = _stops(session, [*session.ledger.incidents.where(recovered_at=None), *problems])
    if gaps:
        problems += [*gaps.holes.unreported(stops), *late_problems(project, gaps.feeds)]
    kept_open = gaps.holes.kept_open(stops) if gaps else stops.keys()
    passed = {node_id for node_id, result in recorded.items() if result.status == "published"}
    passed |= {result.node.unique_id for result in results if result.status in ("pass", "warn", "success")}
    released = {_release_key(outcome) for outcome in outcomes if outcome.state == "released"}
    destinations = {f"release:{product.name}:{name}" for product in project.products for name in product.release_to}
    lateness = cache(lambda: Lateness(project, session.ledger))

    def is_settled(incident: Incident) -> bool:
        family, _, node_id = incident.key.partition(":")
        if incident.key in kept_open:
            return False
        if incident.key.startswith((HOLE, FEED)):
            return gaps is not None
        if family == "warning" and node_id in recorded and still_warns(incident, recorded[node_id]):
            return False
        if family == "model" and _has_published(session, node_id):  # perhaps in an earlier build, which left a hole
            return True
        if family in ("model", "warning"):
            return node_id in passed or not (node_id in session.manifest.nodes or node_id in session.suites)
        if family == "release":
            return incident.key in released or incident.key not in destinations
        return incident.key == BUILD or (family not in ("check", "ingest") and lateness().is_over(incident))

    desk.reconcile(problems, is_settled)


def _has_published(session: Session, node_id: str) -> bool:
    node, last = session.project.nodes.get(node_id), session.run.journal.last.get(node_id)
    return bool(node and node.kind != "source" and last and last.status == "published" and not last.is_sample)


def _stops(session: Session, incidents: Sequence[Incident]) -> dict[str, set[str]]:
    """By the key of each block, failure or hole, the nodes where it stops a build. A test stops what it tests."""
    stops = {}
    for key in (incident.key for incident in incidents if incident.key.startswith(("model:", HOLE))):
        node_id = key.partition(":")[2]
        node = session.manifest.nodes.get(node_id)
        stops[key] = set(node.depends_on.nodes) if node and node.resource_type == "test" else {node_id}
    return stops


def _release_key(outcome: Outcome) -> str:
    return f"release:{outcome.product.name}:{outcome.destination}"


def _failed_tests(session: Session, results: Sequence[Any]) -> Iterator[Incident]:
    """dbt tests that do not join the gate, and hooks. Their messages can quote values, so only names are told."""
    project = session.project
    for result in results:
        node = result.node
        is_test = node.resource_type in ("test", "unit_test", "operation")
        if result.status in ("fail", "error") and is_test and not is_reported(session, node):
            tested = [project.nodes[parent] for parent in node.depends_on.nodes if parent in project.nodes]
            skipped = skipped_below(project, tested, session.run.journal.recorded)
            who = audience(project, [*tested, *skipped] or list(project.nodes.values()))
            lines = [f"The dbt {node.resource_type} in {node.original_file_path} failed.", *skipped_lines(skipped)]
            yield problem(f"model:{node.unique_id}", "error", node.name, f"FAILED {node.name}", lines, who)


def _post_notices(session: Session, outbox: Outbox, warehouse: Warehouse) -> None:
    project, recorded = session.project, session.run.journal.recorded
    rewritten = {
        node_id: load.outlook.rewritten
        for node_id, load in session.run.loads.items()
        if load.outlook.rewritten and node_id in recorded and recorded[node_id].status == "published"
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
            seen[node.id] = types | dict.fromkeys(session.run.unloaded.get(node.id, ()), "in the files, and not loaded")
    notices.record_schemas(outbox, session.ledger, project, seen)
