"""What one model's page shows beyond its state: each rule's history, its columns and its changes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import pairwise
from textwrap import indent

import yaml

from layergate.engine.columns import schema_changes
from layergate.gate.results import shows_observed
from layergate.health import wording
from layergate.ledger.records import Coverage, RuleResult, Span
from layergate.project.nodes import ColumnDoc, Node
from layergate.project.pii import Withheld
from layergate.rules.rule import Rule, Suite
from layergate.rules.sentences import sentence
from layergate.rules.suites import SUITES_DIR
from layergate.site.charts import Reading
from layergate.site.overview import Site
from layergate.site.record import DAYS

_ORDER = ["failed", "warning", "waived", "noted", "passed", "not run"]


@dataclass(frozen=True)
class RuleView:
    result: RuleResult
    state: str
    verdicts: dict[date, str]
    readings: Sequence[Reading]
    why_not: str
    """Why it holds no row back."""


class ModelView:
    def __init__(self, site: Site, node: Node) -> None:
        self._site, self._node, record = site, node, site.record
        self.result = record.results.get(node.id)
        self._known_pii = Withheld.of(self.result.pii if self.result else ())
        self.withheld = site.withheld(node) | self._known_pii
        names = [name for schema in record.schemas.get(node.id, ())[-1:] for name in schema.columns]
        self.was_marked_since = self.result is not None and (
            self.withheld.everything != self._known_pii.everything
            or any(name in self.withheld and name not in self._known_pii for name in [*names, *self.withheld.names])
        )
        """The last result was recorded before a column became `pii`, so it can hold that column's values."""
        self._spans, self._schemas = record.spans.get(node.id, ()), record.schemas.get(node.id, ())
        self._rules = {rule.id: rule for rule in site.lineage.suites.get(node.id, Suite()).rules}
        self.quarantined = [(record.runs[s.run_id], s.quarantined) for s in self._spans if s.quarantined][::-1]

    def rules(self) -> list[RuleView]:
        results = {result.id: result for result in (self.result.rules if self.result else ())}
        views, checks = [], self._site.checks.get(self._node.id, {})
        for rule_id in dict.fromkeys([*results, *checks]):
            rule = self._rules.get(rule_id)
            result = results.get(rule_id) or self._unrun(rule_id)
            if self.was_marked_since:
                result = replace(
                    result, sentence=sentence(rule, withhold=True) if rule else rule_id, detail="", sample=()
                )
            state = _state(result) if rule_id in results else "not run"
            why_not = checks[rule_id].why_not if rule_id in checks else ""
            views.append(
                RuleView(result, state, self._verdicts(rule_id), self._readings(rule) if rule else (), why_not)
            )
        return sorted(views, key=lambda view: _ORDER.index(view.state))

    def columns(self) -> list[ColumnDoc]:
        documented = {column.name.lower(): column for column in self._node.columns}
        traced = dict.fromkeys(name for name, _ in self._site.lineage.as_input(self._node).columns if name)
        stored = self._schemas[-1].columns if self._schemas and not self.withheld.everything else {}
        found = {name.lower(): (name, kind) for name, kind in (stored or traced).items()}
        found |= {key: (column.name, column.type) for key, column in documented.items() if key not in found}
        docs = [(documented.get(key, ColumnDoc(name)), name, kind) for key, (name, kind) in found.items()]
        return [
            replace(doc, name=name, type=kind or doc.type, pii=name.lower() in self.withheld.names)
            for doc, name, kind in docs
        ]

    def schema_changes(self) -> list[tuple[datetime, list[str]]]:
        steps = pairwise(() if self.withheld.everything else self._schemas)
        return [(new.seen_at, found) for old, new in steps if (found := schema_changes(old.columns, new.columns))][::-1]

    def code_changed_at(self) -> datetime | None:
        """When a build first ran its present SQL, if any ran another."""
        return max((new.seen_at for old, new in pairwise(self._schemas) if old.code != new.code), default=None)

    def aftermath(self) -> list[tuple[str, str]]:
        """The sections of a block's message that follow its rules."""
        found = re.findall(
            r"^  (Kept|Affects|Next) +(.*(?:\n {12}.*)*)", self.result.message if self.result else "", re.M
        )
        return [(label, re.sub(r"\n +", "\n", lines)) for label, lines in found]

    def left_alone(self) -> list[str]:
        return list(wording.left_alone(self._node.name, self._site.record.coverage.get(self._node.id, Coverage())))

    def suite_path(self) -> str:
        own = (rule.where.path for rule in self._rules.values() if rule.where and not rule.is_shared)
        return next(
            (path for path in own if path.startswith(SUITES_DIR)),
            f"{SUITES_DIR}/{self._node.layer}/{self._node.name}.yml",
        )

    def snippet(self) -> str:
        checked = {
            name.lower() for rule in self._rules.values() if rule.type.endswith("not_be_null") for name in rule.columns
        }
        column = next((column.name for column in self.columns() if column.name.lower() not in checked), "a_column")
        rule = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": column}}
        entry = indent(yaml.safe_dump([rule], sort_keys=False, allow_unicode=True), "  ")
        return entry if (self._site.project.root / self.suite_path()).exists() else f"expectations:\n{entry}"

    def _unrun(self, rule_id: str) -> RuleResult:
        rule = self._rules.get(rule_id)
        if rule is None:
            test_id = self._site.checks[self._node.id][rule_id].test_id
            [test] = (test for test in self._site.project.tests if test.id == test_id)
            severity = "warning" if test.is_warning else "critical"
            return RuleResult(rule_id, f"dbt:{test.kind}", severity, True, f"the test {test.name} must pass", test.path)
        said = sentence(rule, withhold=bool(self.withheld))
        return RuleResult(rule.id, rule.type, rule.severity, True, said, str(rule.where or ""), rule.dimension)

    def _verdicts(self, rule_id: str) -> dict[date, str]:
        """A later build's verdict on a day replaces an earlier one. A blocked build may not have run every rule."""
        judged = self._site.record.judged
        verdicts: dict[date, str] = {}
        first = judged.first.get((self._node.id, rule_id))
        for span in (span for span in self._spans if first is not None and span.id >= first and not span.is_idle):
            failure = judged.failures.get((span.id, rule_id))
            days = list(self._days(span))
            if span.status == "published" or failure:
                verdicts |= dict.fromkeys(days, "passed")
            if failure:
                verdicts |= dict.fromkeys(
                    map(date.fromisoformat, failure.failed_days) if failure.failed_days else days, _state(failure)
                )
        return verdicts

    def _days(self, span: Span) -> Iterator[date]:
        if not span.days or self._node.materialized != "incremental":
            yield self._site.record.runs[span.run_id].business_day
            return
        for first, last in ((date.fromisoformat(a), date.fromisoformat(b)) for a, b in span.days[-DAYS:]):
            yield from (last - timedelta(ago) for ago in range(min((last - first).days + 1, DAYS)))

    def _readings(self, rule: Rule) -> list[Reading]:
        record = self._site.record
        if not shows_observed(rule, self.withheld, ()):
            return []
        if rule.judges == "history":
            points = [
                p for p in record.points.get(self._node.id, ()) if p.series == rule.series and p.value is not None
            ]
            return [Reading(p.day, p.value, p.low, p.high, p.state != "normal") for p in points]
        bounds = [getattr(rule.expectation, key, None) for key in ("min_value", "max_value")]
        low, high = (bound if isinstance(bound, int | float) else None for bound in bounds)
        readings = {}
        for span in self._spans:
            if isinstance(value := record.judged.observed.get((span.id, rule.id)), int | float):
                failure = record.judged.failures.get((span.id, rule.id))
                day = (
                    date.fromisoformat(failure.failed_days[0])
                    if failure and failure.failed_days
                    else max(self._days(span))
                )
                readings[day] = Reading(day, value, low, high, failure is not None)
        return [readings[day] for day in sorted(readings)[-DAYS:]]


def _state(rule: RuleResult) -> str:
    if rule.success or rule.waiver:
        return "passed" if rule.success else "waived"
    return "failed" if rule.blocks else "warning" if rule.warns else "noted"
