"""Runs a published model's health and after-publish rules."""

from collections.abc import Sequence
from dataclasses import replace

from layergate.engine.warehouse import QueryError, Warehouse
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
from layergate.release.releaser import Releaser
from layergate.rules.health import Health
from layergate.rules.rule import Rule, Suite


class Records:
    """The ledger, read once for every model."""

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


def on_ledger(scratch: Warehouse, job: Job, rules: Sequence[Rule]) -> list[RuleResult]:
    """`scratch` is any connection: these rules read no table."""
    evaluator = Evaluator(scratch, job)
    return [rule_result(scratch, v, job.withheld()) for v in evaluator.on_table(evaluator.rows("(select 1)"), rules)]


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
