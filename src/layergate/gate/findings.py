"""What a rule found, in words."""

from collections.abc import Callable
from typing import Any

from layergate.gate.disclosure import HIDDEN
from layergate.rules.verdict import Finding, Verdict
from layergate.text import count, shown

DAYS_DETAILED = 3


def described(verdict: Verdict, disclosed: Callable[[Any], Any] | None) -> str:
    """`disclosed` gives what may be shown of an observed value. Without it, none is shown."""
    if not verdict.findings:
        return "skipped: there are no new rows"
    if failed := list(verdict.days_to_report.items()):
        dated = (f"{found_in(f, disclosed)}{f' on {day}' if day else ''}" for day, f in failed[:DAYS_DETAILED])
        more = f"; and on {count(len(failed) - DAYS_DETAILED, 'more day')}" if len(failed) > DAYS_DETAILED else ""
        return "; ".join(dated) + more
    findings = list(verdict.findings.values())
    if findings[-1].considered is None:
        return found_in(findings[-1], disclosed)
    overall = {"unexpected_count": verdict.unexpected, "element_count": sum(f.considered or 0 for f in findings)}
    return found_in(Finding(True, overall), disclosed)


def found_in(finding: Finding, disclosed: Callable[[Any], Any] | None) -> str:
    def said(value: Any) -> str:
        return shown(disclosed(value), 120) if disclosed else HIDDEN

    result = finding.result
    if note := result.get("note"):
        return note if disclosed or finding.has_no_baseline else HIDDEN
    if finding.unexpected is not None and finding.considered is not None:
        share = f" ({finding.unexpected / finding.considered * 100:.3g}%)" if finding.unexpected else ""
        return f"{finding.unexpected:,} of {count(finding.considered, 'row')}{share}"
    mismatched = (result.get("details") or {}).get("mismatched")
    columns = mismatched if isinstance(mismatched, dict) and not finding.success else {}
    lists = {
        "also holds": columns.get("unexpected") or result.get("partial_unexpected_list"),
        "lacks": columns.get("missing") or result.get("partial_missing_list"),
    }
    if any(lists.values()):
        return "; ".join(f"{verb} {said(values)}" for verb, values in lists.items() if values)
    if result.get("observed_value") is not None:
        return f"observed {said(result['observed_value'])}"
    return "" if finding.success else "there are no values" if result else "it does not"
