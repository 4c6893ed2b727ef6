"""Turns verdicts into records for the ledger, leaving out `pii` values."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any

from layergate.errors import UserError
from layergate.gate.disclosure import HIDDEN, Disclosure
from layergate.gate.findings import described
from layergate.gate.outcomes import is_about_the_query, without_values
from layergate.gate.row_queries import rows_query
from layergate.gate.samples import sample
from layergate.ledger.records import HistoryPoint, RuleResult
from layergate.project.pii import Withheld
from layergate.rules.catalogue import CATALOGUE, COUNTING_METRICS
from layergate.rules.rule import Rule
from layergate.rules.sentences import has_data_arguments, sentence
from layergate.rules.verdict import Verdict
from layergate.text import without_secrets
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import MissingColumn


def rule_result(warehouse: Warehouse, verdict: Verdict, disclosure: Disclosure) -> RuleResult:
    rule, withheld = verdict.rule, disclosure.withheld
    disclosed = disclosing(verdict, disclosure)
    is_private = has_private_arguments(rule, withheld, verdict.rows.columns.names)
    telling = next(iter([*verdict.failed.values(), *list(verdict.findings.values())[-1:]]), None)
    observed = telling.result.get("observed_value") if telling else None
    is_set_aside = bool(verdict.replaced) and not verdict.blocks
    found = described(verdict, disclosed) + ("; set aside, as later changes replaced them" if is_set_aside else "")
    offers_query = not (is_private or withheld.everything or is_set_aside)
    return RuleResult(
        id=rule.id,
        type=rule.type,
        severity="warning" if is_set_aside else rule.severity,
        success=verdict.success,
        sentence=without_secrets(sentence(rule, withhold=is_private)),
        location=str(rule.where or ""),
        dimension=rule.dimension,
        observed_value=None if observed is None else _as_json(disclosed(observed)) if disclosed else HIDDEN,
        unexpected_count=verdict.unexpected,
        detail=disclosed_error(verdict.error, disclosure) if verdict.error else found,
        errored=verdict.error is not None,
        skipped=not verdict.findings and not verdict.error,
        waiver="; ".join(dict.fromkeys(verdict.waived.values())) if verdict.is_waived else "",
        failed_days=[str(day) for day in verdict.days_to_report if day],
        sample=sample(warehouse, verdict, disclosure),
        judged=verdict.is_judged,
        rows_query=without_secrets(rows_query(warehouse, verdict)) if offers_query else "",
    )


def disclosing(verdict: Verdict, disclosure: Disclosure) -> Callable[[Any], Any] | None:
    """Gives what may be shown of a value that the rule observed. It is None if nothing may."""
    rule, entry = verdict.rule, CATALOGUE.get(verdict.rule.type)
    if not shows_observed(rule, disclosure.withheld, verdict.rows.columns.names):
        return None
    if entry and (rule.judges_schema or entry.shows_observed):  # it observes no value of a row
        return lambda value: value
    return partial(disclosure.observed, rule.columns[0] if rule.columns else "" if entry else None)


def has_private_arguments(rule: Rule, withheld: Withheld, columns: Sequence[str]) -> bool:
    """Whether the rule has a value set or a condition that can hold values of a pii column."""
    reads = _text_read(rule)
    is_named = any(name in reads for name in withheld.names)
    return is_named and has_data_arguments(rule) and not shows_observed(rule, withheld, columns)


def shows_observed(rule: Rule, withheld: Withheld, columns: Sequence[str]) -> bool:
    """Whether what a rule observed on a table with these columns can be shown."""
    entry = CATALOGUE.get(rule.type)  # A custom expectation has no entry, even if it derives from one that has.
    if entry and rule.judges_schema:  # in a pivot, even the columns' names are values
        return not withheld.everything
    if entry and (entry.shows_observed or getattr(rule.expectation, "metric", None) in COUNTING_METRICS):
        return True
    if not entry and not rule.columns:  # it can read any column
        return not withheld
    reads = _text_read(rule) + ("" if entry else str(list(rule.kwargs.values())).lower())
    return not any(name in withheld and name.lower() in reads for name in [*columns, *rule.columns])


def _text_read(rule: Rule) -> str:
    conditions = (str(getattr(rule.expectation, key, None) or "") for key in ("row_condition", "condition"))
    return " ".join([*rule.columns, *conditions]).lower()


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
    quotes_no_data = is_our_own or (is_about_the_query(said) and not withheld.everything)
    return said if quotes_no_data or not withheld else without_values(said)


def disclosed_error(error: Exception, disclosure: Disclosure) -> str:
    """Like `why_not_run`, but the value that an engine failed on is also held to `samples`."""
    said = why_not_run(error, disclosure.withheld)
    may_quote = not isinstance(error, MissingColumn) and type(error) is not UserError and not is_about_the_query(said)
    return without_values(said) if may_quote and disclosure.cell("", said) != said else said


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_json(member) for member in value]
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, bool | int | float) else without_secrets(str(value))
