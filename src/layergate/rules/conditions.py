"""A rule's `row_condition` as SQL that keeps the rows GX would keep."""

from typing import Any

from layergate.engine.columns import Kind
from layergate.engine.sql import all_of, any_of
from layergate.rules.conditiontext import condition_from_text
from layergate.rules.domain import Domain, Unsupported, comparable
from layergate.rules.fitting import member_of, moment, operand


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


def _comparison(domain: Domain, name: str, operator: str, parameter: Any) -> str:
    value, timezone = domain.value(name), domain.rows.timezone
    if operator in ("IN", "NOT_IN"):
        inside = member_of(value, [moment(member, value.kind, timezone) for member in parameter])
        return inside if operator == "IN" else f"not coalesce({inside}, false)"
    other = operand(moment(parameter, value.kind, timezone), value)
    if operator == "!=" and value.kind not in (Kind.INTEGER, Kind.BOOLEAN):  # pandas keeps missing values of these
        return f"{value} is distinct from {other}"
    return f"{value} {operator} {other}"
