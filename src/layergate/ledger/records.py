"""What the ledger stores. Nothing here holds a `pii` value or a secret: those are removed before a record is made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, Literal

Status = Literal["published", "blocked", "skipped", "error", "interrupted"]


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RuleResult:
    id: str
    type: str
    severity: str
    success: bool
    sentence: str
    location: str
    observed_value: Any = None
    unexpected_count: int | None = None
    detail: str = ""
    """What was found, in words: "3 of 912 rows (0.33%)"."""
    errored: bool = False
    failed_days: Sequence[str] = ()
    sample: Sequence[Sequence[str]] = ()
    """Column names, then a few offending rows."""

    @property
    def blocks(self) -> bool:
        return self.errored or (self.severity == "critical" and not self.success)

    @property
    def warns(self) -> bool:
        return self.severity == "warning" and not self.success and not self.errored


@dataclass(frozen=True)
class ModelResult:
    node_id: str
    status: Status
    rules: Sequence[RuleResult] = ()
    message: str = ""
    rows: int | None = None
    """In the batch."""
    first_day: date | None = None
    last_day: date | None = None
    stale_from: Sequence[str] = ()
    """Upstream models whose last build did not publish."""
    notes: Sequence[str] = ()
    """What its owner should know, though no rule failed: a missing day, a column that was not loaded."""
    guarded: bool = False
    """False where rules can check rows but not hold them back, as in a view, and where there are no rules."""
    gate_seconds: float = 0.0
    started_at: datetime = field(default_factory=now)
    finished_at: datetime | None = None


@dataclass(frozen=True)
class Entry:
    """A node as the last run saw it."""

    node_id: str
    name: str
    layer: str
    level: str


@dataclass(frozen=True)
class Run:
    id: int
    command: str
    business_day: date
    started_at: datetime
    finished_at: datetime | None
    status: Literal["running", "passed", "failed", "interrupted"]
