"""What the ledger stores. Nothing here holds a `pii` value or a secret: those are removed before a record is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from typing import Any, Literal, TypeVar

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
    dimension: str = "accuracy"
    observed_value: Any = None
    unexpected_count: int | None = None
    detail: str = ""
    """What was found, in words: "3 of 912 rows (0.33%)"."""
    errored: bool = False
    skipped: bool = False
    """This build gave it no rows to judge. Its other fields may be those of the last build that did."""
    waiver: str = ""
    """The reason for which a failure was let through."""
    failed_days: Sequence[str] = ()
    sample: Sequence[Sequence[str]] = ()
    """Column names, then a few offending rows."""

    @property
    def blocks(self) -> bool:
        return self.errored or (self.severity == "critical" and not self.success and not self.waiver)

    @property
    def warns(self) -> bool:
        return self.severity == "warning" and not self.success and not self.errored and not self.waiver


@dataclass(frozen=True)
class HistoryPoint:
    series: str
    day: date
    value: Any
    state: Literal["normal", "anomalous", "waived", "blocked"]
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Waiver:
    node_id: str
    rule_id: str
    day: date
    reason: str
    given_by: str
    given_at: datetime = field(default_factory=now)


@dataclass(frozen=True)
class ModelResult:
    node_id: str
    status: Status
    rules: Sequence[RuleResult] = ()
    message: str = ""
    rows: int | None = None
    """In the batch, without those that were quarantined."""
    quarantined: int = 0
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
    history: Sequence[HistoryPoint] = ()
    """What it adds to the metric history. Not read back with the result."""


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


Record = TypeVar("Record", Entry, HistoryPoint, ModelResult, RuleResult, Run, Waiver)


def as_record(kind: type[Record], row: Mapping[Any, Any]) -> Record:
    return kind(**{member.name: row[member.name] for member in fields(kind) if member.name in row})
