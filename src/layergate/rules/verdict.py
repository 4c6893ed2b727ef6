"""The result of evaluating a rule."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from layergate.rules.history.baselines import Point
from layergate.rules.metrics.domain import Day, Rows
from layergate.rules.rule import Rule
from layergate.warehouse.base import QueryError
from layergate.warehouse.columns import MissingColumn


@dataclass(frozen=True)
class Finding:
    """GX's verdict on one day, or on all the rows."""

    success: bool
    result: Mapping[str, Any] = field(default_factory=dict)
    """The `result` of GX's validation result."""

    @property
    def unexpected(self) -> int | None:
        return self.result.get("unexpected_count")

    @property
    def has_no_baseline(self) -> bool:
        return str(self.result.get("note")).startswith("no baseline")

    @property
    def considered(self) -> int | None:
        rows = self.result.get("element_count")
        return None if rows is None else rows - (self.result.get("missing_count") or 0)


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    rows: Rows
    findings: Mapping[Day, Finding] = field(default_factory=dict)
    offending: str | None = None
    """The unexpected rows, as the part of a query from `from` on."""
    error: Exception | None = None
    """Why the rule could not be evaluated."""
    evidence: str | None = None
    """A query of what to show, for a rule that does not judge rows."""
    points: Mapping[date, Point] = field(default_factory=dict)
    """The points that this verdict adds to the rule's history."""
    waived: Mapping[Day, str] = field(default_factory=dict)
    """The failed days that have a waiver, with its reason."""
    replaced: Set[Day] = frozenset()
    """In current rows and zippers, the failed days whose failing changes were all replaced by later ones."""
    repeatable: str | None = None
    """`offending` without the shortcuts that hold only within this build."""

    @property
    def failed(self) -> dict[Day, Finding]:
        return {day: finding for day, finding in self.findings.items() if not finding.success}

    @property
    def unwaived(self) -> dict[Day, Finding]:
        return {day: finding for day, finding in self.failed.items() if day not in self.waived}

    @property
    def days_to_report(self) -> dict[Day, Finding]:
        """The failed days that still matter, or else all of them."""
        standing = {day: finding for day, finding in self.unwaived.items() if day not in self.replaced}
        return standing or self.unwaived or self.failed

    @property
    def is_waived(self) -> bool:
        return bool(self.waived) and not self.unwaived

    @property
    def was_not_run(self) -> bool:
        """Another rule's error had ended the transaction."""
        return isinstance(self.error, QueryError) and self.error.is_aborted_transaction

    @property
    def success(self) -> bool:
        return self.error is None and not self.failed

    @property
    def is_judged(self) -> bool:
        """Whether the rule failed, or really judged the newest day. A pass for lack of a baseline does not count."""
        newest = list(self.findings.values())[-1:]
        return not self.success or any(not finding.has_no_baseline for finding in newest)

    @property
    def blocks(self) -> bool:
        """A rule that cannot be evaluated blocks whatever its severity: the gate fails closed."""
        return self.error is not None or (
            self.rule.severity == "critical" and bool(self.unwaived.keys() - self.replaced)
        )

    @property
    def unexpected(self) -> int | None:
        counts = [finding.unexpected for finding in self.findings.values() if finding.unexpected is not None]
        return sum(counts) if counts else None

    @property
    def shortfalls(self) -> list[Day]:
        """The failed days on which a count or a sum is too low."""
        return [day for day, found in self.failed.items() if self.rule.falls_short(found.result.get("observed_value"))]

    def without(self, days: Iterable[Day]) -> "Verdict":
        dropped = set(days)
        return replace(self, findings={day: found for day, found in self.findings.items() if day not in dropped})

    def without_mostly(self) -> "Verdict":
        strict = {day: replace(f, success=f.success and not f.unexpected) for day, f in self.findings.items()}
        return replace(self, findings=strict)


def missing_column(rows: Rows, rule: Rule) -> MissingColumn | None:
    try:
        for name in rule.columns if rule.base_type != "expect_column_to_exist" else ():
            rows.columns[name]
    except MissingColumn as error:
        return error
    return None
