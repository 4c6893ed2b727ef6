"""Turns verdicts into records. This is where `pii` values are left behind."""

import math
from collections.abc import Iterator
from datetime import date
from typing import Any

from layergate.engine.columns import MissingColumn
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.gate.findings import HIDDEN, described
from layergate.gate.outcomes import without_values
from layergate.gate.samples import sample
from layergate.ledger.records import HistoryPoint, RuleResult
from layergate.project.pii import Withheld
from layergate.rules.sentences import sentence
from layergate.rules.verdict import Verdict
from layergate.text import without_secrets

_OF_THE_QUERY = ("Binder", "Parser", "Catalog", "Syntax", "ColumnNotFound", "TableNotFound", "TypeMismatch")
_ONLY_COUNTS = ("count", "proportion", "length", "null_share", "size", "gaps", "totals")


def rule_result(warehouse: Warehouse, verdict: Verdict, withheld: Withheld) -> RuleResult:
    rule, expectation = verdict.rule, verdict.rule.expectation
    read = [*rule.columns, *(str(getattr(expectation, key, None) or "") for key in ("row_condition", "condition"))]
    reads = " ".join(read).lower()
    is_private = any(name in withheld and name.lower() in reads for name in verdict.rows.columns.names)
    shows_values = not is_private or any(
        word in f"{rule.type} {getattr(expectation, 'metric', '')}" for word in _ONLY_COUNTS
    )
    if rule.judges_schema:  # in a pivot, even the columns' names are values
        shows_values = not withheld.everything
    is_named = any(name in reads for name in withheld.names)  # otherwise the rule's own arguments are no secret
    telling = next(iter([*verdict.failed.values(), *list(verdict.findings.values())[-1:]]), None)
    observed = telling.result.get("observed_value") if telling else None
    is_set_aside = bool(verdict.replaced) and not verdict.blocks
    found = described(verdict, shows_values) + ("; set aside, as later changes replaced them" if is_set_aside else "")
    return RuleResult(
        id=rule.id,
        type=rule.type,
        severity="warning" if is_set_aside else rule.severity,
        success=verdict.success,
        sentence=without_secrets(sentence(rule, withhold=is_named and not shows_values)),
        location=str(rule.where or ""),
        dimension=rule.dimension,
        observed_value=_as_json(observed) if shows_values or observed is None else HIDDEN,
        unexpected_count=verdict.unexpected,
        detail=why_not_run(verdict.error, withheld) if verdict.error else found,
        errored=verdict.error is not None,
        skipped=not verdict.findings and not verdict.error,
        waiver="; ".join(dict.fromkeys(verdict.waived.values())) if verdict.is_waived else "",
        failed_days=[str(day) for day in verdict.days_to_report if day],
        sample=sample(warehouse, verdict, withheld),
    )


def history_points(verdict: Verdict) -> Iterator[HistoryPoint]:
    for day, point in verdict.points.items():
        finding = verdict.findings.get(day) or verdict.findings[None]
        low, high = finding.result.get("band", (None, None))
        is_dated = day != date.min
        state = point.state if is_dated or verdict.blocks else "normal"  # a published schema is the new baseline
        yield HistoryPoint(str(verdict.rule.series), day, point.value, state, low, high)


def why_not_run(error: Exception, withheld: Withheld) -> str:
    said = without_secrets(str(error) or repr(error))
    if isinstance(error, MissingColumn):
        return said.partition("`. ")[0] + "`." if withheld.everything and "`. " in said else said
    is_our_own = type(error) is UserError
    quotes_no_data = is_our_own or (said.startswith(_OF_THE_QUERY) and not withheld.everything)
    return said if quotes_no_data or not withheld else without_values(said)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_json(member) for member in value]
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, bool | int | float) else without_secrets(str(value))
