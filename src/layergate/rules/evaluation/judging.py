"""Judges rules on a set of rows. GX is imported only if one of them needs it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from layergate.errors import UserError
from layergate.rules.evaluation.keys import is_implicit, judge_key
from layergate.rules.metrics.domain import Rows
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict
from layergate.warehouse.base import ForRules
from layergate.warehouse.sql import literal


def judge(warehouse: ForRules, rows: Rows, rules: Sequence[Rule], *, with_values: bool = False) -> list[Verdict]:
    """One verdict per rule, in order. `with_values` fills GX's lists of unexpected values."""
    verdicts: dict[Rule, Verdict] = {}
    for rule in filter(is_implicit, rules):
        try:
            verdicts[rule] = judge_key(warehouse, rows, rule)
        except UserError as error:
            verdicts[rule] = Verdict(rule, rows, error=error)
    others = [rule for rule in rules if rule not in verdicts]
    for since in dict.fromkeys(rule.since for rule in others):
        from layergate.rules.evaluation.through_gx import judge_with_gx

        alike = [rule for rule in others if rule.since == since]
        try:
            verdicts |= judge_with_gx(warehouse, _from_day(rows, since) if since else rows, alike, with_values)
        except UserError as error:
            verdicts |= {rule: Verdict(rule, rows, error=error) for rule in alike}
    return [verdicts[rule] for rule in rules]


def _from_day(rows: Rows, since: date) -> Rows:
    """Leaves out the rows of the days before `since`. Rows without a day are still judged."""
    day = rows.day or rows.dated_by()
    if not day:
        raise UserError("`since` needs a table with a `dt` column or a `meta.partition`. Use a `row_condition`.")

    def later(source: str) -> str:
        return f"(select * from {source} where {day} >= {literal(since)} or {day} is null)"

    days = {day: count for day, count in rows.days.items() if day is None or day >= since}
    return replace(rows, source=later(rows.source), days=days, held=rows.held and later(rows.held))
