"""Evaluates GX expectations. The metrics are computed in SQL, and GX gives the verdict."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from layergate.errors import UserError
from layergate.rules.evaluation.coercion import coerced, in_stored_case
from layergate.rules.evaluation.measuring import MetricValues
from layergate.rules.evaluation.on_pandas import judge_on_pandas
from layergate.rules.evaluation.plan import Plan, plan
from layergate.rules.evaluation.query_rules import judge_query
from layergate.rules.evaluation.type_rules import judge_type
from layergate.rules.history.baselines import Point, State
from layergate.rules.instances import time_bounds
from layergate.rules.metrics.domain import Day, Rows, Unsupported
from layergate.rules.ours.base import LayergateExpectation
from layergate.rules.rule import Rule
from layergate.rules.verdict import Finding, Verdict, missing_column
from layergate.warehouse.base import ForRules


def judge_with_gx(warehouse: ForRules, rows: Rows, rules: Sequence[Rule], with_values: bool) -> dict[Rule, Verdict]:
    verdicts: dict[Rule, Verdict] = {}
    plans: dict[Rule, Plan] = {}
    for rule in rules:
        try:
            prepared = _prepare(warehouse, rows, rule)
        except Exception as error:  # a user's own expectation can raise anything
            prepared = Verdict(rule, rows, error=error)
        if isinstance(prepared, Plan):
            plans[rule] = prepared
        else:
            verdicts[rule] = prepared
    measured = MetricValues(warehouse, rows, (m for plan in plans.values() for m in plan.needs.measures.values()))
    for rule, prepared in plans.items():
        try:
            verdicts[rule] = _verdict(rule, rows, prepared, measured, with_values)
        except Exception as error:
            verdicts[rule] = Verdict(rule, rows, error=error)
    return verdicts


def _days_to_judge(rows: Rows, rule: Rule) -> list[Day]:
    if not rows.day:
        return [None]
    days = [day for day, count in rows.days.items() if count or not rule.needs_rows]
    return sorted(day for day in days if day) if rule.judges_whole_days else days  # type: ignore[return-value]


def _prepare(warehouse: ForRules, rows: Rows, rule: Rule) -> Plan | Verdict:
    if error := missing_column(rows, rule):
        raise error
    if rule.judges == "type":
        return Verdict(rule, rows, {None: judge_type(warehouse, rows, rule.expectation)})
    if rule.judges == "query":
        finding, evidence = judge_query(warehouse, rows, rule.expectation)
        return Verdict(rule, rows, {None: finding}, evidence=evidence)
    expectation = coerced(rule, rows)
    if rule.judges == "schema" and warehouse.folds_names:
        expectation = in_stored_case(expectation, rows.columns)
    try:
        return plan(warehouse, rows, expectation)
    except Unsupported:
        if isinstance(expectation, LayergateExpectation) or time_bounds(expectation):
            raise UserError("Its `row_condition` must compare columns with values of their own type.") from None
        if warehouse.is_distributed:
            raise UserError(
                f"With these arguments only pandas can run it, which would fetch every row from {warehouse.name}. "
                "Say it in SQL, with expect_rows_to_satisfy or unexpected_rows_expectation."
            ) from None
        findings, offending = judge_on_pandas(warehouse, rows, expectation, _days_to_judge(rows, rule))
        return Verdict(rule, rows, findings, offending)


def _verdict(rule: Rule, rows: Rows, plan: Plan, measured: MetricValues, with_values: bool) -> Verdict:
    findings, points = {}, {}
    past = dict(rows.past.get(rule.series or "", {}))
    for day in _days_to_judge(rows, rule):
        metrics = {name: measured.get(measure, day) for name, measure in plan.needs.measures.items()}
        if rule.series is None:
            findings[day] = _decide(plan, metrics, day, with_values)
            continue
        dated = day or rows.business_day
        findings[day] = _decide(plan, metrics | {"day": dated, "past": past}, day, with_values)
        slot = date.min if rule.judges_schema else dated  # a schema's history is only its last one
        past[slot] = points[slot] = Point(metrics["value"], _state(rule, findings[day], dated in rows.waived(rule.id)))
    test = plan.needs.test
    offending, repeatable = (test.offending(), test.offending(with_shortcut=False)) if test else (None, None)
    return Verdict(rule, rows, findings, offending, evidence=plan.needs.evidence, points=points, repeatable=repeatable)


def _state(rule: Rule, finding: Finding, is_waived: bool) -> State:
    if finding.success:
        return "normal"
    return "waived" if is_waived else "blocked" if rule.severity == "critical" else "anomalous"


def _decide(plan: Plan, metrics: dict[str, Any], day: Day, with_values: bool) -> Finding:
    if test := plan.needs.test:
        name = plan.expectation.map_metric
        unexpected = metrics[f"{name}.unexpected_count"]
        if not unexpected and day and type(plan.expectation).__module__.startswith("great_expectations."):
            return _clean_day(name, metrics)  # asking GX costs a millisecond a day, and no `mostly` fails on none
        if unexpected and with_values and test.values:
            metrics[f"{name}.unexpected_values"] = _unexpected_values(plan)
    # `metrics_validate` would work out the dependencies again for every day, and then call this.
    answer = plan.expectation._validate(metrics=metrics, runtime_configuration=plan.runtime)
    return Finding(bool(answer["success"]), answer.get("result") or {})


def _clean_day(name: str, metrics: dict[str, Any]) -> Finding:
    rows = metrics["table.row_count"]
    nulls = 0 if name == "column_values.nonnull" else metrics.get("column_values.nonnull.unexpected_count", 0)
    missing = rows - metrics.get(f"{name}.filtered_row_count", rows - nulls)
    return Finding(True, {"element_count": rows, "missing_count": missing, "unexpected_count": 0})


def _unexpected_values(plan: Plan) -> list[Any]:
    test, wanted = plan.needs.test, plan.runtime["result_format"]
    assert test
    limit = "" if wanted["result_format"] == "COMPLETE" else f" limit {wanted['partial_unexpected_count']}"
    found = test.domain.warehouse.rows(f"select {', '.join(map(str, test.values))} {test.offending()}{limit}")
    if names := getattr(plan.expectation, "column_list", None):
        return [dict(zip(names, row, strict=True)) for row in found]
    return [row if len(row) > 1 else row[0] for row in found]
