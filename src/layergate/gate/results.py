"""Turns verdicts into records. This is where `pii` values are left behind."""

import math
from collections.abc import Callable
from typing import Any

from layergate.engine.columns import MissingColumn
from layergate.engine.sql import literal, quote
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.gate.outcomes import without_values
from layergate.ledger.records import RuleResult
from layergate.project.pii import Withheld
from layergate.rules.sentences import sentence
from layergate.rules.verdict import Finding, Verdict
from layergate.text import count, shown, without_secrets

SAMPLE_ROWS = 3
DAYS_DETAILED = 3
HIDDEN = "<pii>"


def rule_result(warehouse: Warehouse, verdict: Verdict, withheld_of: Callable[[], Withheld]) -> RuleResult:
    rule, withheld = verdict.rule, withheld_of()
    read = " ".join([*rule.columns, str(getattr(rule.expectation, "row_condition", None) or "")]).lower()
    private = bool(withheld) and any(name in withheld and name.lower() in read for name in verdict.rows.columns.names)
    shows_values = not private or any(word in rule.type for word in ("count", "proportion", "length"))
    if rule.judges_schema:  # in a pivot, even the columns' names are values
        shows_values = not withheld.everything
    is_named = any(name in read for name in withheld.names)  # otherwise the rule's own arguments are no secret
    telling = next(iter([*verdict.failed.values(), *list(verdict.findings.values())[-1:]]), None)
    observed = telling.result.get("observed_value") if telling else None
    counts = [finding.unexpected for finding in verdict.findings.values() if finding.unexpected is not None]
    return RuleResult(
        id=rule.id,
        type=rule.type,
        severity=rule.severity,
        success=verdict.success,
        sentence=without_secrets(sentence(rule, withhold=is_named and not shows_values)),
        location=str(rule.where or ""),
        observed_value=_as_json(observed) if shows_values or observed is None else HIDDEN,
        unexpected_count=sum(counts) if counts else None,
        detail=_why_not_run(verdict.error, withheld) if verdict.error else _detail(verdict, shows_values),
        errored=verdict.error is not None,
        failed_days=[str(day) for day in verdict.failed if day],
        sample=_sample(warehouse, verdict, withheld)
        if verdict.failed and verdict.offending and not withheld.everything
        else (),
    )


def _why_not_run(error: Exception, withheld: Withheld) -> str:
    said = without_secrets(str(error) or repr(error))
    if isinstance(error, MissingColumn):
        return said.partition("`. ")[0] + "`." if withheld.everything and "`. " in said else said
    quotes_no_data = said.startswith(("Binder", "Parser", "Catalog")) and not withheld.everything
    return said if quotes_no_data or not withheld else without_values(said)


def _detail(verdict: Verdict, shows_values: bool) -> str:
    if not verdict.findings:
        return "skipped: the batch is empty"
    if failed := list(verdict.failed.items()):
        dated = (f"{_found(f, shows_values)}{f' on {day}' if day else ''}" for day, f in failed[:DAYS_DETAILED])
        more = f"; and on {count(len(failed) - DAYS_DETAILED, 'more day')}" if len(failed) > DAYS_DETAILED else ""
        return "; ".join(dated) + more
    findings = list(verdict.findings.values())
    if findings[-1].considered is None:
        return _found(findings[-1], shows_values)
    unexpected, considered = sum(f.unexpected or 0 for f in findings), sum(f.considered or 0 for f in findings)
    return _found(Finding(True, {"unexpected_count": unexpected, "element_count": considered}), shows_values)


def _found(finding: Finding, shows_values: bool) -> str:
    def said(value: Any) -> str:
        return shown(value, 120) if shows_values else HIDDEN

    result = finding.result
    if finding.unexpected is not None and finding.considered is not None:
        share = f" ({finding.unexpected / finding.considered * 100:.3g}%)" if finding.unexpected else ""
        return f"{finding.unexpected:,} of {count(finding.considered, 'row')}{share}"
    lists = {"also holds": result.get("partial_unexpected_list"), "lacks": result.get("partial_missing_list")}
    lists |= (
        {"also holds": mismatch.get("unexpected"), "lacks": mismatch.get("missing")}
        if (mismatch := _mismatch(finding))
        else {}
    )
    if any(lists.values()):
        return "; ".join(f"{verb} {said(values)}" for verb, values in lists.items() if values)
    if result.get("observed_value") is not None:
        return f"observed {said(result['observed_value'])}"
    return "" if finding.success else "there are no values" if result else "it does not"


def _mismatch(finding: Finding) -> dict[str, Any]:
    mismatched = (finding.result.get("details") or {}).get("mismatched")
    return mismatched if isinstance(mismatched, dict) and not finding.success else {}


def _sample(warehouse: Warehouse, verdict: Verdict, withheld: Withheld) -> list[list[str]]:
    """Whole rows, with the rule's own columns first."""
    rows, own = verdict.rows, [name.lower() for name in verdict.rule.columns]
    names = sorted(rows.columns.names, key=lambda name: own.index(name.lower()) if name.lower() in own else len(own))
    cells = ", ".join(literal(HIDDEN) if name in withheld else f"{quote(name)}::varchar" for name in names)
    failing = f"select [{cells}] as cells, {rows.day_or_null} as day {verdict.offending}"
    days = f"[{', '.join(map(literal, verdict.failed))}]::date[]"
    on_failed_day = f"list_position({days}, day) is not null" if rows.day else "true"
    order = " order by cells" if verdict.rule.is_uniqueness else ""  # so that twins are shown together
    try:
        found = warehouse.rows(f"select cells from ({failing}) where {on_failed_day}{order} limit {SAMPLE_ROWS}")
    except QueryError:  # another rule's error has ended the transaction
        return []
    return [[shown(name) for name in names], *([shown(cell, 40) for cell in row] for (row,) in found)] if found else []


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _as_json(member) for key, member in value.items()}
    if isinstance(value, list | tuple | set):
        return [_as_json(member) for member in value]
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, bool | int | float) else without_secrets(str(value))
