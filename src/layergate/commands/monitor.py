"""`layergate monitor`."""

from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import duckdb

from layergate.dbt.connection import opened_warehouse
from layergate.dbt.engine import WarehouseBusy
from layergate.dbt.invoke import parse_project
from layergate.dbt.parsed import Parsed
from layergate.errors import Unreachable
from layergate.gate.job import Command, History, Job
from layergate.gate.journal import past_of, waivers_by_node
from layergate.gate.quarantine import QUARANTINE
from layergate.health import checks
from layergate.health.feeds import FEED, Feeds, late_problems
from layergate.health.holes import HOLE, Holes
from layergate.health.incidents import Incidents
from layergate.health.lateness import BUILD, Lateness, Outlook
from layergate.health.outage import end_outage, report_outage
from layergate.health.revocations import WAIVER, revoked_problems
from layergate.ledger.database import LedgerError
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Coverage, Feed, Incident, RuleResult
from layergate.project.config import load_config
from layergate.project.graph import Project
from layergate.project.place import Place
from layergate.rules.rule import Rule
from layergate.rules.suites.loading import load_suites
from layergate.warehouse.duck import DuckDB

_WATCHED_OTHERWISE = ("model", "seed", "snapshot", "source", "test", "unit_test", "operation")
"""dbt's types of node whose failure fails the monitor only when it leaves a hole or makes a product late."""


@dataclass(frozen=True)
class Monitored:
    project: Project
    results: Mapping[str, Sequence[RuleResult]]
    deferred: Mapping[str, Sequence[str]]
    """Rule ids, by node id."""
    outlooks: Sequence[Outlook]
    problems: Sequence[Incident]
    notes: Sequence[str]

    @property
    def fails(self) -> bool:
        """A late feed is only a warning, unless a product with a deadline depends on it."""
        due = {product.name for product in self.project.products if product.deadline}
        return any(
            problem.kind not in ("warning", "at risk") or (problem.key.startswith(FEED) and due & set(problem.products))
            for problem in self.problems
        )


def monitor_project(place: Place) -> Monitored:
    return monitor(place, parse_project(place, load_config(place.root, "alerts")))


def monitor(place: Place, parsed: Parsed) -> Monitored:
    try:
        done = _monitor(place, parsed)
    except (LedgerError, Unreachable) as error:
        outage, notes = report_outage(parsed.project, place.target_name(), str(error))
        return Monitored(parsed.project, {}, {}, [], [outage], notes)
    return replace(done, notes=[*done.notes, *end_outage(parsed.project, place.target_name())])


def _monitor(place: Place, parsed: Parsed) -> Monitored:
    project, config = parsed.project, parsed.project.config
    with Ledger.of(place, config) as ledger:
        results, deferred = _run_rules(parsed, ledger)
        with ledger.locks.incidents():
            earlier = ledger.checks.latest()  # a deferred rule keeps its last result, so no incident ends by it
            standing = {
                i: [*rules, *(r for r in earlier.get(i, ()) if r.id in deferred.get(i, ()))]
                for i, rules in results.items()
            }
            ledger.checks.replace(dict(standing))
            is_building, coverage = ledger.locks.is_building(), ledger.coverage.latest()
            feeds = ledger.feeds.latest() if is_building else _watch_feeds(project, ledger, coverage)
            found = [
                checks.check_problem(project, project.nodes[node_id], rules) for node_id, rules in standing.items()
            ]
            incidents, problems = Incidents(ledger, config), [*filter(None, found), *late_problems(project, feeds)]
            problems += revoked_problems(project, ledger.history.revocations())
            incidents.reconcile(problems, lambda one: one.key.startswith(("check:", FEED, WAIVER)))
            lateness = Lateness(project, ledger)  # only now, as a failed rule keeps a product from being ready
            problems += _watch_deadlines(lateness, incidents)
            late = {problem.subject for problem in problems if problem.kind in ("at risk", "miss")}
            urgent = {
                node.id for product in project.products if product.name in late for node in project.ancestors(product)
            }
            holes = _watch_holes(Holes(project, {} if is_building else coverage), ledger, incidents, urgent)
            notes = incidents.outbox.deliver() or incidents.outbox.mistakes()
        problems = [*_failed_steps(ledger), *holes, *problems]
    return Monitored(project, results, deferred, list(lateness.outlooks()), problems, notes)


def _failed_steps(ledger: Ledger) -> list[Incident]:
    """The open failures that no hole or deadline would name as its cause, such as that of a function."""
    failures = (one for one in ledger.incidents.where(recovered_at=None) if one.key.startswith("model:"))
    return [one for one in failures if one.key.removeprefix("model:").partition(".")[0] not in _WATCHED_OTHERWISE]


def _watch_holes(holes: Holes, ledger: Ledger, incidents: Incidents, urgent: Set[str]) -> list[Incident]:
    """Opens an incident for each hole that is overdue. Returns the holes that have one, after their causes."""
    if not holes.origins:
        return []
    results, standing = ledger.latest(), {one.key: one for one in ledger.incidents.where(recovered_at=None)}
    stops = {key: {key.partition(":")[2]} for key in standing if key.startswith(("model:", HOLE))}
    others = {
        key for key in stops if key.partition(":")[2].partition(".")[0] not in ("model", "seed", "snapshot", "source")
    }
    skipped = {i for i, result in results.items() if result.status == "skipped"} if others else set()
    stops |= dict.fromkeys(others, skipped)  # a test or a function
    incidents.reconcile(new := list(holes.unreported(stops, urgent)), lambda _: False)
    stops |= {hole.key: {hole.key.removeprefix(HOLE)} for hole in new}
    keys = {f"model:{stop.id}" for node in holes.origins if (stop := holes.stopped_at(node, results))}
    causes = [incident for key, incident in standing.items() if key in keys]
    return [*causes, *(holes.problem(node, results) for node in holes.origins if holes.causes(node, stops))]


def _watch_deadlines(lateness: Lateness, incidents: Incidents) -> list[Incident]:
    problems = list(lateness.problems())
    for past in (problem for problem in problems if problem.recovered_at):
        incidents.report_once(past)
    problems = [problem for problem in problems if not problem.recovered_at]
    incidents.reconcile(problems, lambda one: one.key == BUILD or lateness.is_over(one))
    return problems


def _watch_feeds(project: Project, ledger: Ledger, coverage: Mapping[str, Coverage]) -> dict[str, Feed]:
    feeds = Feeds(project, coverage, ledger.feeds.latest()).between_builds()
    ledger.feeds.replace(feeds)
    return feeds


def _run_rules(parsed: Parsed, ledger: Ledger) -> tuple[dict[str, list[RuleResult]], dict[str, list[str]]]:
    project = parsed.project
    records, waivers = checks.Records(project, ledger, Lateness(project, ledger).past), waivers_by_node(ledger)
    results: dict[str, list[RuleResult]] = {}
    on_tables: list[tuple[Job, list[Rule]]] = []
    with duckdb.connect() as scratch:
        for node_id, suite in load_suites(project).items():
            node, rules = project.nodes[node_id], [rule for rule in suite.rules if rule.after_publish]
            if not rules:
                continue
            past, withheld = past_of(ledger.history.points(node_id)), partial(parsed.privacy.withheld, node)
            day, health = project.config.yesterday(), records.health(node)
            if node.kind != "source":
                health = replace(health, quarantine=parsed.audit_table(node, QUARANTINE))
            known = History(past, waivers.get(node_id, {}), health=health)
            job = Job(Command(project, "monitor", day), node, node.relation, withheld, history=known)
            job = replace(job, complete_before=project.config.today())
            others = list(filter(checks.needs_warehouse, rules))
            results[node_id] = checks.on_records(DuckDB(scratch), job, records, [r for r in rules if r not in others])
            on_tables += [(job, others)] if others else []
    with ExitStack() as stack:
        try:
            stack.enter_context(ledger.locks.reading())
            warehouse = (
                stack.enter_context(opened_warehouse()) if on_tables and not ledger.locks.is_building() else None
            )
        except WarehouseBusy:
            warehouse = None
        while (
            warehouse and on_tables and not ledger.locks.is_building()
        ):  # a build that starts waits for one model only
            job, rules = on_tables.pop(0)
            judged, history = checks.on_table(warehouse, job, rules)
            results[job.node.id] += judged
            with ledger.database.transaction(write=True) as db:
                ledger.history.write(db, job.node.id, history)
    return results, {job.node.id: [rule.id for rule in rules] for job, rules in on_tables}
