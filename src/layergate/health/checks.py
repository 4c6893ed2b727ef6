"""Runs a published model's health and after-publish rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from layergate.errors import UserError
from layergate.gate.disclosure import disclosure_of
from layergate.gate.evaluator import Evaluator
from layergate.gate.job import Job
from layergate.gate.report import report
from layergate.gate.results import rule_result, why_not_run
from layergate.gate.second_audit import audit_table
from layergate.health.deadlines import Past
from layergate.health.problems import audience, problem, rule_lines
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import HistoryPoint, Incident, RuleResult, now
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.release.destination import release_file
from layergate.release.releaser import Releaser
from layergate.rules.history.health import Health
from layergate.rules.rule import Rule, Suite
from layergate.rules.verdict import Finding, Verdict
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.sql import quote


class Records:
    """What the health rules need from the ledger, read once and shared by all models."""

    def __init__(self, project: Project, ledger: Ledger, past: Past) -> None:
        self._project, self._past, self._last = project, past, ledger.latest()
        self._built, self._updated = ledger.timeline.published_at(), ledger.timeline.published_at(with_news=True)
        self._released = {
            product.name: {
                f"{product.name} at {to}": Releaser(project, ledger, product).released_at(to)
                for to in product.release_to
            }
            for product in project.products
        }
        self._ledger = ledger

    def release_files(self, node: Node) -> dict[str, Callable[[], Path | None]]:
        """The kept copy of what each destination holds, for the products that release the model's own table."""
        return {
            f"{product.name} at {to}": partial(Releaser(self._project, self._ledger, product).live_file, to)
            for product in self._project.products
            for to in (product.release_to if node.id in product.parents else ())
        }

    def health(self, node: Node) -> Health:
        spans = [span for span in self._past.spans.get(node.id, ()) if span.status == "published"]
        durations = [span.finished_at - span.started_at for span in spans[-1:] if span.finished_at]
        durations += [now() - since] if (since := self._past.running_since(node)) else []
        return Health(
            status=self._last[node.id].status if node.id in self._last else None,
            built_at=None if node.kind == "source" else self._built.get(node.id),
            updated_at=self._updated.get(node.id),
            duration=max(durations, default=None),
            releases={k: at for p in self._project.products_of(node) for k, at in self._released[p.name].items()},
        )


def needs_warehouse(rule: Rule) -> bool:
    return rule.judges != "health" or rule.base_type == "expect_quarantine_to_stay_within"


def on_records(scratch: Warehouse, job: Job, records: Records, rules: Sequence[Rule]) -> list[RuleResult]:
    """Runs the rules that read the ledger or a release.

    They do not read the warehouse, so `scratch` can be any connection.
    """
    evaluator = Evaluator(scratch, job)
    nothing = evaluator.rows("(select 1)")

    def result(rule: Rule) -> RuleResult:
        if rule.columns:
            return _on_releases(scratch, job, Verdict(rule, nothing), records.release_files(job.node))
        return rule_result(scratch, evaluator.on_table(nothing, [rule])[0], disclosure_of(job))

    return list(map(result, rules))


def _on_releases(
    scratch: Warehouse, job: Job, blank: Verdict, files: Mapping[str, Callable[[], Path | None]]
) -> RuleResult:
    """Runs the rule on each release, and returns the worst result.

    `blank` is the rule's verdict with no findings yet.
    """

    def without_rows(**found: Any) -> RuleResult:
        return rule_result(scratch, replace(blank, **found), disclosure_of(job))

    def on_release(find: Callable[[], Path | None]) -> RuleResult:
        try:
            if (file := find()) is None:
                return without_rows(findings={None: Finding(False, {"note": "it has never been released"})})
            with release_file(file) as release:
                evaluator = Evaluator(release.database, job)
                [verdict] = evaluator.on_table(evaluator.rows(quote(job.node.relation.name)), [blank.rule])
                return rule_result(release.database, verdict, disclosure_of(job))
        except UserError as error:
            return without_rows(error=error)

    if not files:
        problem = "No product with `release_to` depends on this model itself. Move the rule to one that is released."
        return without_rows(error=UserError(problem))
    results = {where: on_release(file) for where, file in files.items()}
    where = min(results, key=lambda name: (not results[name].errored, results[name].success))
    return replace(results[where], detail=f"{where}: {results[where].detail}")


def on_table(warehouse: Warehouse, job: Job, rules: Sequence[Rule]) -> tuple[Sequence[RuleResult], list[HistoryPoint]]:
    job = replace(job, suite=Suite(tuple(replace(rule, after_publish=False) for rule in rules)))
    try:
        with warehouse.scratch():
            result = report(warehouse, job, audit_table(warehouse, job, job.node.in_sql)).result
    except QueryError as error:
        why = why_not_run(error, job.withheld())
        unread = RuleResult("", "", "critical", False, "it must be readable", job.node.path, errored=True)
        return [replace(unread, id=rule.id, type=rule.type, detail=why.partition("\n")[0]) for rule in rules], []
    return result.rules, list(result.history)


def check_problem(project: Project, node: Node, rules: Sequence[RuleResult]) -> Incident | None:
    failing = [rule for rule in rules if rule.blocks or rule.warns]
    if not failing:
        return None
    kind, word = ("check", "FAILED") if any(rule.blocks for rule in failing) else ("warning", "WARNING")
    title, who = f"{word} {node.name} ({project.level(node)}), in the monitor", audience(project, [node])
    return problem(f"check:{node.id}", kind, node.name, title, rule_lines(failing), who, [rule.id for rule in failing])
