"""The one rule that layergate adds by itself: no column of a `unique_key` should be NULL. It needs no GX."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import ClassVar

from layergate.errors import Location
from layergate.project.nodes import Node
from layergate.rules.metrics.domain import Rows, key_sql, sql_column
from layergate.rules.rule import Rule
from layergate.rules.verdict import Finding, Verdict
from layergate.warehouse.base import ForRules

_MUST = "must not be null (a NULL never matches its row)"
_SHOULD = "should not be null (a NULL may not match its row, and a build that repeats a row is blocked)"
_REPEATS = "must not be null in a row that is already in the table (this build would repeat it)"


class _Severity(Enum):
    CRITICAL = "critical"
    WARNING = "warning"


@dataclass(frozen=True)
class RequiredKey:
    """Stands in for a GX expectation, with the attributes that a `Rule` reads."""

    column: str
    key: str
    """SQL: the column's name, or an expression."""
    demand: str
    expectation_type: ClassVar[str] = "expect_column_values_to_not_be_null"
    mostly: ClassVar[int] = 1
    row_condition: ClassVar[None] = None

    @property
    def severity(self) -> _Severity:
        return _Severity.WARNING if self.demand == _SHOULD else _Severity.CRITICAL

    @property
    def sentence(self) -> str:
        return f"{self.column or self.key} is in the unique_key and {self.demand}"


def required_key(key: str, node: Node) -> Rule:
    """A model that layergate loads cannot have a NULL key. In any other, it does no harm until its row comes again."""
    name = sql_column(key)
    expectation = RequiredKey(name or "", key, _MUST if node.loads else _SHOULD)
    return Rule(f"{expectation.expectation_type}:{name or key}", expectation, Location(node.path), is_shared=True)


def is_implicit(rule: Rule) -> bool:
    """Whether layergate added the rule, and no user wrote it."""
    return isinstance(rule.expectation, RequiredKey)


def against_repeats(rule: Rule) -> Rule:
    """The critical form of a key's rule, for the rows that a build would repeat."""
    return replace(rule, expectation=replace(rule.expectation, demand=_REPEATS))


def judge_key(warehouse: ForRules, rows: Rows, rule: Rule) -> Verdict:
    is_null = f"{key_sql(warehouse, rows.columns, rule.expectation.key)} is null"
    counting = f"select {rows.day_or_null}, count(*), count_if({is_null}) from {rows.source} group by 1"
    counts = {day: rest for day, *rest in warehouse.rows(counting)}
    findings = {}
    for day in rows.days if rows.day else [None]:
        total, nulls = counts.get(day, (0, 0))
        findings[day] = Finding(not nulls, {"element_count": total, "unexpected_count": nulls})
    offending = f"from {rows.source} where {is_null}"
    return Verdict(rule, rows, findings, offending, repeatable=offending)
