"""A rule's `row_condition` as SQL that keeps the rows GX would keep."""

from typing import Any

from layergate.errors import UserError
from layergate.rules.metrics.condition_text import comparisons_in, condition_from_text
from layergate.rules.metrics.domain import Domain, Unsupported, comparable
from layergate.rules.metrics.operands import member_of, moment, operand
from layergate.warehouse.columns import NUMBERS, Kind
from layergate.warehouse.sql import all_of, any_of


def condition_sql(domain: Domain, condition: Any) -> str:
    if not condition:
        return "true"
    if isinstance(condition, str):
        return condition_sql(domain, condition_from_text(condition))
    parts = condition if isinstance(condition, dict) else condition.dict()
    match parts["type"]:
        case "pass_through":
            return condition_sql(domain, parts["pass_through_filter"])
        case "and" | "or" as joined:
            return (all_of if joined == "and" else any_of)(*(condition_sql(domain, c) for c in parts["conditions"]))
        case "nullity":
            return f"{domain.value(parts['column']['name'])} is {'' if parts['is_null'] else 'not '}null"
        case "column_comparison":
            left, right = domain.value(parts["column"]["name"]), domain.value(parts["other_column"]["name"])
            comparable([left, right])
            return f"{left} {parts['operator']} {right}"
        case "comparison":
            return _comparison(domain, parts["column"]["name"], str(parts["operator"]), parts["parameter"])
    raise Unsupported


def condition_query(domain: Domain, condition: Any) -> str | None:
    """The text of a condition that only pandas can run."""
    text = condition if isinstance(condition, str) else getattr(condition, "pass_through_filter", None)
    for name, parameter in comparisons_in(text) if text else ():
        if name in domain.rows.columns:
            _check_type(domain, name, parameter)
    return text


def _check_type(domain: Domain, name: str, parameter: Any) -> None:
    """In pandas a value of another type equals nothing, which would switch the rule off."""
    column = domain.rows.columns[name]
    for given in parameter if isinstance(parameter, list | tuple | set) else [parameter]:
        if column.kind is Kind.TEXT and isinstance(given, int | float):
            fix = "Put the value in quotes."
        elif column.kind in {*NUMBERS, Kind.BOOLEAN} and isinstance(given, str):
            fix = "Write True or False, without quotes." if column.kind is Kind.BOOLEAN else "Take the quotes off."
        else:
            moment(given, column.kind, domain.rows.timezone)
            continue
        raise UserError(f"Its `row_condition` compares `{name}`, which is {column.type}, with another type. {fix}")


def _comparison(domain: Domain, name: str, operator: str, parameter: Any) -> str:
    value, timezone = domain.value(name), domain.rows.timezone
    _check_type(domain, name, parameter)
    if operator in ("IN", "NOT_IN"):
        inside = member_of(value, [moment(member, value.kind, timezone) for member in parameter])
        return inside if operator == "IN" else f"not coalesce({inside}, false)"
    other = operand(moment(parameter, value.kind, timezone), value)
    if operator == "!=" and value.kind not in (Kind.INTEGER, Kind.BOOLEAN):  # pandas keeps missing values of these
        return f"{value} is distinct from {other}"
    return f"{value} {operator} {other}"
