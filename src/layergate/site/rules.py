"""A model's rules: what each last found, on which days it held, and how to see all the rows that fail it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from textwrap import indent

from layergate.gate.report import REJECTED
from layergate.gate.results import shows_observed
from layergate.gate.row_queries import FAILED_DAYS, JUDGED
from layergate.ledger.records import HistoryPoint, RuleResult, Span
from layergate.project.nodes import Node
from layergate.rules.rule import Rule, Suite
from layergate.site.charts import Reading
from layergate.site.findings import Findings
from layergate.site.overview import Site
from layergate.site.record import DAYS
from layergate.text import count, day_list
from layergate.warehouse.sql import table

_ORDER = ["failed", "warning", "quarantined", "waived", "noted", "not judged", "passed", "not run"]
_BLOCKED = ("failed", "repaired")


@dataclass(frozen=True)
class Query:
    sql: str
    reads: str
    """In words."""


@dataclass(frozen=True)
class RuleView:
    result: RuleResult
    state: str
    is_standing: bool
    """The last build did not run it, so this is what it found in the rows that are published."""
    verdicts: dict[date, str]
    readings: Sequence[Reading]
    why_not: str
    """Why it holds no row back."""
    query: Query | None


class Rules:
    def __init__(self, site: Site, node: Node, findings: Findings) -> None:
        self._site, self._node, self._findings = site, node, findings
        self._spans = site.record.spans.get(node.id, ())

    def views(self) -> list[RuleView]:
        findings, checks = self._findings, self._site.checks.get(self._node.id, {})
        last = {rule.id: rule for rule in findings.shown(findings.last)}
        standing = {rule.id: rule for rule in findings.shown(findings.published) if not rule.success}
        views = []
        for rule_id in dict.fromkeys([*last, *checks]):
            rule, result = findings.rules.get(rule_id), last.get(rule_id) or standing.get(rule_id)
            state = state_of(result) if result else "not run"
            if (revoked := self._revoked_days(rule_id)) and state != "failed":
                detail = f"its waiver for {day_list(revoked)} is revoked, and those rows are still published"
                state, result = "failed", replace(result or self._unrun(rule_id), detail=detail)
            is_set_aside = state == "passed" and rule and rule.quarantine and result and result.unexpected_count
            verdicts = self._verdicts(rule_id, ran_last=rule_id in last and not last[rule_id].skipped)
            views.append(
                RuleView(
                    result or self._unrun(rule_id),
                    "quarantined" if is_set_aside else state,
                    result is not None and rule_id not in last,
                    verdicts,
                    self._readings(rule) if rule else (),
                    checks[rule_id].why_not if rule_id in checks else "",
                    self._query(result, verdicts, is_standing=rule_id not in last) if result else None,
                )
            )
        return sorted(views, key=lambda view: _ORDER.index(view.state))

    def _revoked_days(self, rule_id: str) -> set[date]:
        return {waiver.day for waiver in self._site.revocations(self._node) if waiver.rule_id == rule_id}

    def _query(self, result: RuleResult, verdicts: Mapping[date, str], *, is_standing: bool) -> Query | None:
        site, node, last = self._site, self._node, self._findings.last
        days = set(map(date.fromisoformat, result.failed_days))
        if not result.rows_query:
            return None
        if is_standing or (last and last.status == "published") or node.kind == "source":
            rows, reads = f"select * from {node.in_sql}", "the published table"
            days |= {day for day, verdict in verdicts.items() if verdict in ("warning", "noted", "waived")}
        elif site.lineage.suites.get(node.id, Suite()).keeps_rejected and last and last.rows:
            rows, reads = f"select * from {table(site.audit_table(node, REJECTED))}", "the batch that was rejected"
        elif node.id in site.compiled and not any(parent.files for parent in site.project.inputs(node)):
            rows, reads = site.compiled[node.id].rstrip(";"), "the model's own SQL, since the batch was discarded"
        else:
            return None
        rows = rows if "\n" in rows else indent(rows, "    ")  # indenting more lines could change a string
        if FAILED_DAYS not in result.rows_query:
            return Query(f"with {JUDGED} as (\n{rows}\n)\n{result.rows_query}", reads)
        listed = " union all ".join(f"select date '{day}' as failed_day" for day in sorted(days))
        sql = f"with {JUDGED} as (\n{rows}\n),\n{FAILED_DAYS} as ({listed})\n{result.rows_query}"
        return Query(sql, f"{reads}, on the {count(len(days), 'day')} on which the rule is not met")

    def _unrun(self, rule_id: str) -> RuleResult:
        rule = self._findings.rules.get(rule_id)
        if rule is None:
            test = self._site.tests[self._site.checks[self._node.id][rule_id].test_id]
            severity = "warning" if test.is_warning else "critical"
            return RuleResult(rule_id, f"dbt:{test.kind}", severity, True, f"the test {test.name} must pass", test.path)
        said = self._findings.sentence(rule)
        return RuleResult(rule.id, rule.type, rule.severity, True, said, str(rule.where or ""), rule.dimension)

    def _verdicts(self, rule_id: str, *, ran_last: bool) -> dict[date, str]:
        """A later build's verdict on a day replaces an earlier one, but a day that once blocked stays marked.

        A blocked build may not have run every rule.
        """
        judged = self._site.record.judged
        verdicts: dict[date, str] = {}
        first = judged.first.get((self._node.id, rule_id))
        for span in (span for span in self._spans if first is not None and span.id >= first and not span.is_idle):
            failure = judged.failures.get((span.id, rule_id))
            days = list(self._days(span))
            if span.status == "published" or failure or (ran_last and span is self._spans[-1]):
                verdicts |= {day: "repaired" if verdicts.get(day) in _BLOCKED else "passed" for day in days}
            if failure:
                failed = map(date.fromisoformat, failure.failed_days) if failure.failed_days else days
                verdicts |= dict.fromkeys(failed, state_of(failure))
        for point in self._points(self._findings.rules.get(rule_id)):  # which know of each day if it had a baseline
            if verdicts.get(point.day) in ("passed", "not judged"):
                verdicts[point.day] = "not judged" if point.low is None and point.high is None else "passed"
        held = self._site.quarantines.get(self._node.id)
        for day, held_by in held.by_day_and_rule if held else ():
            if held_by == rule_id and verdicts.get(day) == "passed":
                verdicts[day] = "quarantined"
        return verdicts | dict.fromkeys(self._revoked_days(rule_id), "failed")

    def _points(self, rule: Rule | None) -> list[HistoryPoint]:
        if rule is None or rule.judges != "history":
            return []
        return [point for point in self._site.record.points.get(self._node.id, ()) if point.series == rule.series]

    def _days(self, span: Span) -> Iterator[date]:
        if not span.days or self._node.materialized != "incremental":
            yield self._site.record.runs[span.run_id].business_day
            return
        for first, last in ((date.fromisoformat(a), date.fromisoformat(b)) for a, b in span.days[-DAYS:]):
            yield from (last - timedelta(ago) for ago in range(min((last - first).days + 1, DAYS)))

    def _readings(self, rule: Rule) -> list[Reading]:
        record = self._site.record
        if not shows_observed(rule, self._findings.withheld, ()):
            return []
        if rule.judges == "history":
            points = (point for point in self._points(rule) if point.value is not None)
            return [Reading(p.day, p.value, p.low, p.high, p.state != "normal") for p in points]
        bounds = [getattr(rule.expectation, key, None) for key in ("min_value", "max_value")]
        low, high = (bound if isinstance(bound, int | float) else None for bound in bounds)
        readings = {}
        for span in self._spans:
            if isinstance(value := record.judged.observed.get((span.id, rule.id)), int | float):
                failure = record.judged.failures.get((span.id, rule.id))
                failed_days = failure.failed_days if failure else ()
                day = date.fromisoformat(failed_days[0]) if failed_days else max(self._days(span))
                readings[day] = Reading(day, value, low, high, failure is not None)
        return [readings[day] for day in sorted(readings)[-DAYS:]]


def state_of(rule: RuleResult) -> str:
    if rule.success:
        return "passed" if rule.judged else "not judged"
    return "waived" if rule.waiver else "failed" if rule.blocks else "warning" if rule.warns else "noted"
