"""Judges rules on a set of rows: SQL measures, GX decides."""

from collections.abc import Sequence
from typing import Any

from layergate.engine.columns import MissingColumn
from layergate.engine.warehouse import Warehouse
from layergate.rules.domain import Day, Rows, Unsupported, sql_column
from layergate.rules.fitting import fitted
from layergate.rules.measuring import Readings
from layergate.rules.onpandas import judge_on_pandas
from layergate.rules.plan import Plan, plan
from layergate.rules.rule import TYPE_RULES, Rule
from layergate.rules.typerules import judge_type
from layergate.rules.verdict import Finding, Verdict


def judge(warehouse: Warehouse, rows: Rows, rules: Sequence[Rule], *, with_values: bool = False) -> list[Verdict]:
    """One verdict per rule, in order. `with_values` fills GX's lists of unexpected values."""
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
    readings = Readings(warehouse, rows, (measure for plan in plans.values() for measure in plan.measures.values()))
    for rule, prepared in plans.items():
        try:
            findings = {day: _decide(prepared, readings, day, with_values) for day in days_to_judge(rows, rule)}
            verdicts[rule] = Verdict(rule, rows, findings, prepared.test.offending() if prepared.test else None)
        except Exception as error:
            verdicts[rule] = Verdict(rule, rows, error=error)
    return [verdicts[rule] for rule in rules]


def days_to_judge(rows: Rows, rule: Rule) -> list[Day]:
    if not rows.day:
        return [None]
    return [day for day, count in rows.days.items() if count or not rule.is_column_aggregate]


def missing_column(rows: Rows, rule: Rule) -> MissingColumn | None:
    names = [sql_column(name) for name in rule.columns] if rule.is_sql else rule.columns
    try:
        for name in names if rule.type != "expect_column_to_exist" else ():
            if name is not None:
                rows.columns[name]
    except MissingColumn as error:
        return error
    return None


def _prepare(warehouse: Warehouse, rows: Rows, rule: Rule) -> Plan | Verdict:
    if error := missing_column(rows, rule):
        raise error
    if rule.type in TYPE_RULES:
        return Verdict(rule, rows, {None: judge_type(warehouse, rows, rule.expectation)})
    expectation = fitted(rule, rows)
    try:
        return plan(warehouse, rows, expectation, is_sql=rule.is_sql)
    except Unsupported:
        findings, offending = judge_on_pandas(warehouse, rows, expectation, days_to_judge(rows, rule))
        return Verdict(rule, rows, findings, offending)


def _decide(plan: Plan, readings: Readings, day: Day, with_values: bool) -> Finding:
    metrics = {name: readings.get(measure, day) for name, measure in plan.measures.items()}
    if plan.test:
        name = plan.expectation.map_metric
        unexpected = metrics[f"{name}.unexpected_count"]
        if (
            not unexpected
            and day
            and type(plan.expectation).__module__.startswith(("great_expectations.", "layergate."))
        ):
            return _clean_day(plan, metrics)  # asking GX costs a millisecond a day, and no `mostly` fails on none
        if unexpected and with_values:
            metrics[f"{name}.unexpected_values"] = _unexpected_values(plan)
    # `metrics_validate` would work out the dependencies again for every day, and then call this.
    answer = plan.expectation._validate(metrics=metrics, runtime_configuration=plan.runtime)
    return Finding(bool(answer["success"]), answer.get("result") or {})


def _clean_day(plan: Plan, metrics: dict[str, Any]) -> Finding:
    name, rows = plan.expectation.map_metric, metrics["table.row_count"]
    nulls = 0 if name == "column_values.nonnull" else metrics.get("column_values.nonnull.unexpected_count", 0)
    missing = rows - metrics.get(f"{name}.filtered_row_count", rows - nulls)
    return Finding(True, {"element_count": rows, "missing_count": missing, "unexpected_count": 0})


def _unexpected_values(plan: Plan) -> list[Any]:
    assert plan.test
    wanted = plan.runtime["result_format"]
    limit = "" if wanted["result_format"] == "COMPLETE" else f" limit {wanted['partial_unexpected_count']}"
    found = plan.test.domain.warehouse.rows(
        f"select {', '.join(map(str, plan.test.values))} {plan.test.offending()}{limit}"
    )
    if names := getattr(plan.expectation, "column_list", None):
        return [dict(zip(names, row, strict=True)) for row in found]
    return [row if len(row) > 1 else row[0] for row in found]
