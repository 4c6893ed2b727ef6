"""Runs one rule on a model's published rows, day by day, and records nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from layergate.errors import UserError
from layergate.gate.disclosure import disclosure_of
from layergate.gate.evaluator import Evaluator
from layergate.gate.findings import found_in
from layergate.gate.job import Job
from layergate.gate.results import disclosing, rule_result
from layergate.ledger.records import RuleResult
from layergate.rules.rule import Rule
from layergate.text import count
from layergate.warehouse.base import QueryError, Warehouse


class CannotBeEvaluated(UserError):
    """Such a rule would block every build."""


@dataclass(frozen=True)
class DayVerdict:
    verdict: str
    """`passed`, `failed`, `waived` or `not judged`."""
    detail: str


@dataclass(frozen=True)
class Trial:
    result: RuleResult
    """What the gate would find."""
    days: Mapping[date, DayVerdict]
    is_whole: bool
    """Whether the gate would judge the table whole. Its days then only show where the rule fails."""
    sets_aside: int
    """How many rows would go to quarantine."""
    holds_back: bool
    """Whether a failure keeps rows from readers. It does not on a view, or after publishing."""

    @property
    def blocks(self) -> bool:
        return self.result.blocks and self.holds_back

    @property
    def summary(self) -> str:
        result, failed = self.result, sum(day.verdict == "failed" for day in self.days.values())
        aside = f" It would set {count(self.sets_aside, 'row')} aside." if self.sets_aside else ""
        would = "block" if self.blocks else "fail on" if result.blocks else "warn about" if result.warns else "note"
        if self.is_whole:
            said = "The table passes it" if result.success or result.waiver else f"It would {would} the table"
            return f"{said}{result.detail and f': {result.detail}'}.{aside}"
        days = count(len(self.days), "day")
        return f"It would {would} {failed:,} of {days}.{aside}" if failed else f"It fails on none of {days}.{aside}"


def try_rule(warehouse: Warehouse, job: Job, rule: Rule) -> Trial:
    node, disclosure, evaluator = job.node, disclosure_of(job), Evaluator(warehouse, job)
    if rule.judges == "health":
        raise UserError(f"{rule.type} judges past builds and not rows. Add it, and run `layergate monitor`.")
    try:
        rows = evaluator.rows(node.in_sql)
    except QueryError:
        raise UserError(f"{node.name} has no table to try a rule on. Build it: dbt build -s +{node.name}") from None
    has_days = evaluator.day(rows) and not (rule.table_scope or rule.judges_schema or rule.judges == "query")
    is_daily = rule.judges == "history" or (node.materialized == "incremental" and rule.judges != "unique")
    has_days = has_days and (is_daily or rule.judges_values)
    by_day = Evaluator(warehouse, replace(job, pending=frozenset())).on_whole_days(rows, [rule]) if has_days else []
    [verdict] = by_day if by_day and is_daily else evaluator.on_table(rows, [rule])
    result = rule_result(warehouse, verdict, disclosure)
    if result.errored:
        raise CannotBeEvaluated(f"The rule cannot be evaluated. {result.detail}")
    days = {
        day: DayVerdict(
            ("waived" if day in each.waived else "failed")
            if not found.success
            else "not judged"
            if found.has_no_baseline
            else "passed",
            found_in(found, disclosing(each, disclosure)),
        )
        for each in by_day
        for day, found in each.findings.items()
        if day
    }
    aside = (verdict.unexpected or 0) if rule.quarantine else 0
    return Trial(
        result,
        dict(sorted(days.items())),
        not (by_day and is_daily),
        aside,
        not rule.after_publish and node.materialized != "view",
    )
