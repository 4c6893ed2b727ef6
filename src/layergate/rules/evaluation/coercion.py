"""Fits the values in a rule to the type of the column that they are compared with."""

from datetime import datetime, timedelta
from typing import Any

from great_expectations.expectations import Expectation

from layergate.errors import UserError
from layergate.rules.instances import instantiate, time_bounds
from layergate.rules.metrics.domain import Rows
from layergate.rules.metrics.operands import moment
from layergate.rules.rule import Rule
from layergate.warehouse.columns import MOMENTS, NUMBERS, Columns, Kind

BOUNDED_VALUES = (
    "expect_column_values_to_be_between",
    "expect_column_min_to_be_between",
    "expect_column_max_to_be_between",
)
_TRUTH = {"yes": True, "y": True, "on": True, "no": False, "n": False, "off": False}


def coerced(rule: Rule, rows: Rows) -> Expectation:
    expectation = _respelled(rule, rows.columns)
    _check_types(rule, rows.columns)
    column = rows.columns.get(getattr(expectation, "column", None) or "")
    if column is None or column.kind not in {*MOMENTS, Kind.TIME}:
        return expectation
    changes: dict[str, Any] = {}
    if members := getattr(expectation, "value_set", None):
        changes["value_set"] = [moment(member, column.kind, rows.timezone) for member in members]
    for side in ("min", "max") if rule.base_type in BOUNDED_VALUES else ():
        given = rule.written.get(f"{side}_value") or getattr(expectation, f"{side}_value")
        bound = moment(given, column.kind, rows.timezone)
        if column.kind is Kind.DATE and isinstance(bound, datetime):  # within a day: round inwards
            bound, changes[f"strict_{side}"] = bound.date() + timedelta(side == "min"), False
        changes[f"{side}_value"] = bound
    return expectation.copy(update=changes)


def _check_types(rule: Rule, columns: Columns) -> None:
    named = [columns[name] for name in rule.columns if name in columns]
    for column in (column for column in named if rule.needs_dates and column.kind is Kind.TEXT):
        fix = "Cast it to a date or timestamp in the model."
        raise UserError(f"`parse_strings_as_datetimes` is gone from GX, and `{column.name}` is {column.type}. {fix}")
    is_of_times = rule.base_type in BOUNDED_VALUES and all(column.kind is Kind.TIME for column in named)
    if time_bounds(rule.expectation) and not is_of_times:
        raise UserError("A time of day can only bound the values, the minimum or the maximum of a TIME column.")


def in_stored_case(expectation: Expectation, columns: Columns) -> Expectation:
    """Spells the rule's column names as the table does."""

    def stored(name: str) -> str:
        return columns[name].name if name in columns else name

    names = {
        key: given for key in ("column", "column_list", "column_set") if (given := getattr(expectation, key, None))
    }
    return expectation.copy(
        update={key: stored(given) if key == "column" else list(map(stored, given)) for key, given in names.items()}
    )


def _respelled(rule: Rule, columns: Columns) -> Expectation:
    """YAML reads `01` as the number 1. Against a text column, what counts is how the file spells it."""

    def respell(value: Any, written: Any, name: Any) -> Any:
        column = columns.get(name) if isinstance(name, str) else None
        if isinstance(value, list):
            return [respell(v, w, name) for v, w in zip(value, written, strict=True)]
        if column and column.kind is Kind.BOOLEAN and isinstance(value, str):
            return _TRUTH.get(value.lower(), value)
        return written if column and column.kind not in {*NUMBERS, Kind.BOOLEAN, Kind.OTHER} else value

    def condition(value: Any, written: Any) -> Any:
        if isinstance(value, dict) and "conditions" in value:
            return value | {"conditions": list(map(condition, value["conditions"], written["conditions"]))}
        if isinstance(value, dict) and "parameter" in value:
            return value | {"parameter": respell(value["parameter"], written["parameter"], written["column"]["name"])}
        return value

    kwargs, written = dict(rule.kwargs), rule.written
    if written.get("value_set"):
        kwargs["value_set"] = respell(kwargs["value_set"], written["value_set"], kwargs.get("column"))
    if written.get("value_pairs_set"):
        pairs = zip(kwargs["value_pairs_set"], written["value_pairs_set"], strict=True)
        kwargs["value_pairs_set"] = [list(map(respell, pair, spelled, rule.columns)) for pair, spelled in pairs]
    if written.get("row_condition"):
        kwargs["row_condition"] = condition(kwargs["row_condition"], written["row_condition"])
    return rule.expectation if kwargs == rule.kwargs else instantiate(type(rule.expectation), **kwargs)
