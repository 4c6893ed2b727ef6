"""What judging a rule found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from layergate.rules.domain import Day, Rows
from layergate.rules.rule import Rule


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

    @property
    def failed(self) -> dict[Day, Finding]:
        return {day: finding for day, finding in self.findings.items() if not finding.success}

    @property
    def success(self) -> bool:
        return self.error is None and not self.failed

    @property
    def blocks(self) -> bool:
        """A rule that cannot be evaluated blocks whatever its severity: the gate fails closed."""
        return self.error is not None or (self.rule.severity == "critical" and not self.success)
