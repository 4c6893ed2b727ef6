"""Runs after a build's last model: records coverage, releases products, then updates incidents and sends alerts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Literal

from layergate.errors import UserError
from layergate.gate.run import Run
from layergate.health import notices, revocations, wording
from layergate.health.alerts import Outbox
from layergate.health.feeds import FEED, Feeds, late_problems
from layergate.health.holes import HOLE, Holes, with_age
from layergate.health.incidents import Incidents
from layergate.health.lateness import BUILD, Lateness
from layergate.health.problems import (
    audience,
    days_still_bad,
    is_skipped,
    of_build,
    problem,
    skipped_below,
    skipped_lines,
    still_warns,
)
from layergate.health.setbacks import release_key
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Coverage, Feed, Incident, Waiver
from layergate.partitions.window import Window
from layergate.project.nodes import Product, by_level
from layergate.release.readiness import BuildState
from layergate.release.releaser import Outcome, Releaser
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.columns import Columns

StepStatus = Literal["passed", "failed", "reported", "not run"]
"""`reported` means that the step failed and blocked a model, so that model's incident already covers it."""


@dataclass(frozen=True)
class Step:
    """Anything that dbt runs besides a model, a seed or a snapshot, such as a test, a hook or a function."""

    id: str
    kind: str
    name: str
    path: str
    parents: Sequence[str]
    status: StepStatus
    readers: Sequence[str] = ()
    """The nodes that depend on it, as a model does on a function that it calls."""


@dataclass(frozen=True)
class Build:
    run: Run
    ledger: Ledger
    window: Window | None
    business_day: date
    steps: Mapping[str, Step]
    coverage: Callable[[], dict[str, Coverage]]
    columns: Mapping[str, Columns]
    """Those of the tables that need not be asked for."""
    unwritten: Callable[[Product], AbstractContextManager[bool]]
    inform: Callable[[str], None]
    warn: Callable[[str], None]
    resumed: str | None = None
    """The held product to release."""


@dataclass(frozen=True)
class _Gaps:
    """What the whole project lacks after this build."""

    holes: Holes
    feeds: Mapping[str, Feed]
    revoked: Sequence[Waiver]


def close(build: Build, warehouse: Warehouse) -> list[Outcome]:
    """Returns the releases that failed. Nothing else here changes the build's result."""
    try:
        gaps = None if build.run.journal.is_incomplete else _record_gaps(build, warehouse)
    except UserError as error:
        gaps = None
        build.warn(f"The days that this build leaves missing are not recorded. {error}")
    outcomes = list(_release(build, warehouse, gaps))
    for outcome in (outcome for outcome in outcomes if outcome.state != "failed"):
        (build.inform if outcome.state == "released" else build.warn)(outcome.message)
    try:
        with build.ledger.locks.incidents():
            incidents = Incidents(build.ledger, build.run.project.config)
            _reconcile(build, incidents, outcomes, gaps)
            _post_notices(build, incidents.outbox, warehouse)
            for note in incidents.outbox.deliver():
                build.warn(note)
    except UserError as error:
        build.warn(f"This build's incidents and alerts are not recorded. {error}")
    return [outcome for outcome in outcomes if outcome.state == "failed"]


def _record_gaps(build: Build, warehouse: Warehouse) -> _Gaps:
    """Records the holes, late feeds and revoked waivers. A model that this build did not reach keeps its record."""
    project, ledger, journal = build.run.project, build.ledger, build.run.journal
    loaded, covered = {node.id for node in project.nodes.values() if node.loads}, build.coverage()
    records = {node_id: record for node_id, record in ledger.coverage.latest().items() if node_id in loaded}
    withheld = _newly_withheld(covered, records)
    records |= {node_id: with_age(record, records.get(node_id)) for node_id, record in covered.items()}
    holes = Holes(project, records)
    is_backfill = build.window is not None and build.business_day < project.config.yesterday()
    feeds = Feeds(project, records, ledger.feeds.latest()).after_build(covered, is_backfill=is_backfill)
    ledger.coverage.replace(records, holes.readers)
    ledger.feeds.replace(feeds)
    late = [node_id for node_id, feed in feeds.items() if feed.late]
    ledger.mark_incomplete(journal.run_id, {*holes.missing, *late})

    published = [node_id for node_id, result in journal.recorded.items() if result.status == "published"]
    for node in Holes(project, {node_id: covered[node_id] for node_id in published if node_id in covered}).origins:
        build.warn(f"MISSING DAYS  {wording.hole(node.name, holes.missing[node.id])}")
    for node_id in sorted(covered.keys() & late):
        build.warn(f"LATE FEED  {wording.late_feed(feeds[node_id])}")
    for node_id, days in withheld.items():
        build.warn(f"CLOSED DAYS  {wording.withheld(project.names[node_id], days)}")
    return _Gaps(holes, feeds, revocations.settle(build.run, ledger, warehouse))


def _newly_withheld(now: Mapping[str, Coverage], before: Mapping[str, Coverage]) -> dict[str, set[date]]:
    """The closed days that have got a change since the last build, by node id."""
    found = {
        node_id: {*record.frozen.get("closed", ())}.difference(before.get(node_id, Coverage()).frozen.get("closed", ()))
        for node_id, record in now.items()
    }
    return {node_id: days for node_id, days in found.items() if days}


def _release(build: Build, warehouse: Warehouse, gaps: _Gaps | None) -> Iterator[Outcome]:
    project, ledger, journal = build.run.project, build.ledger, build.run.journal

    @cache
    def build_state() -> BuildState:
        if gaps is None or not (run := ledger.origins.find(id=journal.run_id)):
            raise UserError("This build's record in the ledger is incomplete.")
        times = ledger.timeline.published_at(), ledger.timeline.published_at(with_news=True)
        built, elsewhere = journal.recorded.keys(), ledger.origins.built_elsewhere(run)
        failing, missing = _still_failing(build), gaps.holes.missing
        return BuildState(project, run, journal.last, *times, built, failing, missing, elsewhere, gaps.revoked)

    for product in by_level(product for product in project.products if product.release_to):
        try:
            with build.unwritten(product) as is_unwritten:
                # A process that has built one of its models since this one looked comes here later.
                if is_unwritten and not journal.is_behind_on(project.ancestors(product)):
                    releaser = Releaser(project, ledger, product)
                    yield from releaser.release(warehouse, build_state(), resumes=product.name == build.resumed)
        except (UserError, OSError) as error:
            yield Outcome(product, product.release_to[0], f"The release of {product.name} failed. {error}", "failed")


def _still_failing(build: Build) -> dict[str, str]:
    keys = (one.key.partition(":") for one in build.ledger.incidents.where(recovered_at=None))
    failing = {subject for family, _, subject in keys if family == "model"}
    failing -= {step.id for step in build.steps.values() if step.status == "passed"}
    failing |= {step.id for step in build.steps.values() if step.status == "failed"}
    tests = [step for i in failing if (step := build.steps.get(i)) and step.kind == "test"]
    return {parent: test.name for test in tests for parent in test.parents}


def _reconcile(build: Build, incidents: Incidents, outcomes: Sequence[Outcome], gaps: _Gaps | None) -> None:
    project, recorded = build.run.project, build.run.journal.recorded
    problems = [*of_build(project, recorded, build.run.restated, build.run.test_warnings), *_failed_steps(build)]
    for outcome in (outcome for outcome in outcomes if outcome.state == "failed"):
        product, who = outcome.product, audience(project, [], [outcome.product])
        title = f"NOT RELEASED {product.name} ({product.level})"
        problems.append(problem(_release_key(outcome), "release", product.name, title, [outcome.message], who))
    stops = _stopped_nodes(build, [*build.ledger.incidents.where(recovered_at=None), *problems])
    if gaps:
        problems += [*gaps.holes.unreported(stops, recorded.keys()), *late_problems(project, gaps.feeds)]
        problems += revocations.revoked_problems(project, gaps.revoked)
    kept_open = gaps.holes.kept_open(stops) if gaps else stops.keys()
    passed = {node_id for node_id, result in recorded.items() if result.status == "published"}
    passed |= {step.id for step in build.steps.values() if step.status == "passed"}
    released = {_release_key(outcome) for outcome in outcomes if outcome.state == "released"}
    destinations = {release_key(product, name) for product in project.products for name in product.release_to}
    lateness = cache(lambda: Lateness(project, build.ledger))

    def is_settled(incident: Incident) -> bool:
        family, _, node_id = incident.key.partition(":")
        if incident.key in kept_open:
            return False
        if incident.key.startswith((HOLE, FEED, revocations.WAIVER)):
            return gaps is not None
        if family == "warning" and node_id in recorded and still_warns(incident, recorded[node_id]):
            return False
        if family == "warning" and (tests := [build.steps[rule] for rule in incident.rules if rule in build.steps]):
            have_passed = all(test.id in passed for test in tests)
            if not have_passed or len(tests) == len(incident.rules):  # a test can run without its model
                return have_passed
        if family == "model" and _has_published(build, node_id):  # perhaps in an earlier build, which left a hole
            return True
        if family in ("model", "warning"):
            return node_id in passed or not (node_id in build.steps or _can_fail(build, node_id))
        if family == "release":
            return incident.key in released or incident.key not in destinations
        if incident.key == BUILD:
            return not lateness().unfinished()
        return family not in ("check", "ingest") and lateness().is_over(incident)

    for incident in build.ledger.incidents.where(recovered_at=None):
        family, _, node_id = incident.key.partition(":")
        if family == "warning" and node_id in recorded and node_id in passed:
            is_whole = project.nodes[node_id].materialized != "incremental"
            if (days := days_still_bad(incident, recorded[node_id], is_whole=is_whole)) != incident.days:
                build.ledger.incidents.change(incident, days=days)
    incidents.reconcile(problems, is_settled)


def _can_fail(build: Build, node_id: str) -> bool:
    """A source fails only by its checks."""
    node = build.run.project.nodes.get(node_id)
    return node is not None and (node.kind != "source" or build.run.gates(node_id))


def _has_published(build: Build, node_id: str) -> bool:
    node, last = build.run.project.nodes.get(node_id), build.run.journal.last.get(node_id)
    return bool(node and node.kind != "source" and last and last.status == "published" and not last.is_sample)


def _stopped_nodes(build: Build, incidents: Sequence[Incident]) -> dict[str, set[str]]:
    """For each block, failure or hole, by its key, the nodes at which it stops a build.

    A test stops what it tests, and a function stops its callers.
    """
    stops = {}
    for key in (incident.key for incident in incidents if incident.key.startswith(("model:", HOLE))):
        node_id = key.partition(":")[2]
        step = build.steps.get(node_id)
        stops[key] = set(step.parents) if step and step.kind == "test" else {node_id, *(step.readers if step else ())}
    return stops


def _release_key(outcome: Outcome) -> str:
    return release_key(outcome.product, outcome.destination)


def _failed_steps(build: Build) -> Iterator[Incident]:
    """Yields an incident for each failed step that has blocked no model.

    Their messages can quote data, so the incident gives only names.
    """
    project, recorded = build.run.project, build.run.journal.recorded
    for step in (step for step in build.steps.values() if step.status == "failed"):
        stopped = [project.nodes[i] for i in step.readers or step.parents if i in project.nodes]
        callers = [node for node in stopped if step.readers and node.id in recorded and is_skipped(recorded[node.id])]
        skipped = callers + [node for node in skipped_below(project, stopped, recorded) if node not in callers]
        who = audience(project, [*stopped, *skipped] or list(project.nodes.values()))
        lines = [f"The dbt {step.kind} in {step.path} failed.", *skipped_lines(skipped)]
        yield problem(f"model:{step.id}", "error", step.name, f"FAILED {step.name}", lines, who)


def _post_notices(build: Build, outbox: Outbox, warehouse: Warehouse) -> None:
    project, recorded = build.run.project, build.run.journal.recorded
    rewritten = {
        node_id: load.outlook.rewritten
        for node_id, load in build.run.loads.items()
        if load.outlook.rewritten and node_id in recorded and recorded[node_id].status == "published"
    }
    if build.window and rewritten:
        notices.notify_backfill(outbox, project, rewritten)
    published = [project.nodes[node_id] for node_id, result in recorded.items() if result.status == "published"]
    sources = [n for node_id in recorded for n in project.inputs(project.nodes[node_id]) if n.kind == "source"]
    seen = {}
    for node in {node.id: node for node in [*published, *sources]}.values():
        is_unread = (node.files and project.reads_files) or (
            node.id in recorded and "*" in recorded[node.id].pii
        )  # names can be values
        with suppress(QueryError):  # a source whose readers have failed, and say why
            columns = () if is_unread else build.columns.get(node.in_sql) or warehouse.columns(node.in_sql)
            types = {column.name: column.type for column in columns}
            seen[node.id] = types | dict.fromkeys(build.run.unloaded.get(node.id, ()), "in the files, and not loaded")
    notices.record_schemas(outbox, build.ledger, project, seen)
