"""The one rule that layergate adds by itself: no column of a `unique_key` may be NULL. It needs no GX."""

from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from layergate.errors import Location
from layergate.rules.metrics.domain import Rows, key_sql, sql_column
from layergate.rules.rule import Rule
from layergate.rules.verdict import Finding, Verdict
from layergate.warehouse.base import Warehouse


class _Severity(Enum):
    CRITICAL = "critical"


@dataclass(frozen=True)
class RequiredKey:
    """Stands in for a GX expectation, with the attributes that a `Rule` reads."""

    column: str
    key: str
    """SQL: the column's name, or an expression."""
    expectation_type: ClassVar[str] = "expect_column_values_to_not_be_null"
    severity: ClassVar[_Severity] = _Severity.CRITICAL
    mostly: ClassVar[int] = 1
    row_condition: ClassVar[None] = None

    @property
    def sentence(self) -> str:
        return f"{self.column or self.key} is in the unique_key and must not be null (a NULL never matches its row)"


def required_key(key: str, path: str) -> Rule:
    name = sql_column(key)
    expectation = RequiredKey(name or "", key)
    return Rule(f"{expectation.expectation_type}:{name or key}", expectation, Location(path), is_shared=True)


def judge_key(warehouse: Warehouse, rows: Rows, rule: Rule) -> Verdict:
    is_null = f"{key_sql(warehouse, rows.columns, rule.expectation.key)} is null"
    counting = f"select {rows.day_or_null}, count(*), count_if({is_null}) from {rows.source} group by 1"
    counts = {day: rest for day, *rest in warehouse.rows(counting)}
    findings = {}
    for day in rows.days if rows.day else [None]:
        total, nulls = counts.get(day, (0, 0))
        findings[day] = Finding(not nulls, {"element_count": total, "unexpected_count": nulls})
    offending = f"from {rows.source} where {is_null}"
    return Verdict(rule, rows, findings, offending, repeatable=offending)
