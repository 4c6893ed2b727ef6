"""What the ledger stores. Nothing here holds a `pii` value or a secret: those are removed before a record is made."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, Literal, TypeVar

Status = Literal["published", "blocked", "skipped", "error", "interrupted"]
FrozenReason = Literal["restate", "adopted", "expired", "archived", "closed"]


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
    """This build gave the rule no rows to judge. The other fields may come from the last build that did."""
    waiver: str = ""
    """The reason for which a failure was let through."""
    failed_days: Sequence[str] = ()
    sample: Sequence[Sequence[str]] = ()
    """Column names, then a few offending rows."""
    judged: bool = True
    """It is False if the rule had no baseline or no rows. The rule then lets the batch through, but has not passed."""
    rows_query: str = ""
    """A query that finds all the offending rows, as `gate/row_queries.py` describes."""

    @property
    def passed(self) -> bool:
        return self.success and self.judged

    @property
    def blocks(self) -> bool:
        return self.errored or (self.severity == "critical" and not self.success and not self.waiver)

    @property
    def warns(self) -> bool:
        return self.severity == "warning" and not self.success and not self.errored and not self.waiver


@dataclass(frozen=True)
class DeclaredCheck:
    """A rule or a dbt test."""

    node_id: str
    """It is empty for a test that reads no model."""
    check_id: str
    """The id under which the check's results are recorded."""
    name: str
    why_not: str = ""
    """Why the check cannot hold a row back. It is empty if the check can."""
    test_id: str = ""
    result: RuleResult | None = None
    """What the check last found in the published table, outside a gate."""
    checked_at: datetime | None = None
    dimension: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.node_id, self.check_id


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
    revoked_at: datetime | None = None
    revoked_by: str = ""
    needs_audit: bool = False
    """The waiver is revoked, and the rows that it let past a critical rule have not passed that rule since."""

    @property
    def state(self) -> str:
        return "in force" if not self.revoked_at else "revoked, rows still published" if self.needs_audit else "revoked"


@dataclass(frozen=True)
class ModelResult:
    node_id: str
    status: Status
    rules: Sequence[RuleResult] = ()
    message: str = ""
    rows: int | None = None
    """The number of rows in the batch, without those that were quarantined."""
    quarantined: int = 0
    first_day: date | None = None
    last_day: date | None = None
    days: Sequence[Sequence[str]] = ()
    """The batch's runs of consecutive days, each as its first and last."""
    stale_from: Sequence[str] = ()
    """Upstream models whose last build did not publish."""
    notes: Sequence[str] = ()
    """What the model's owner should know, though no rule failed, such as a missing day or an unloaded column."""
    guarded: bool = False
    """It is False where rules can check rows but not hold them back, as in a view, and where there are no rules."""
    pii: Sequence[str] = ()
    """The columns of the published table that hold personal data, or `*`. The model's SQL can change before it does."""
    passed: Sequence[str] = ()
    """For an incremental model, the fingerprints of the checks that all its published rows have passed."""
    complete_before: date | None = None
    """The first day of the published table that is unfinished."""
    is_idle: bool = False
    """The model is loaded by day, and had no day to write."""
    is_sample: bool = False
    """The model was built with --empty or --sample."""
    gate_seconds: float = 0.0
    started_at: datetime = field(default_factory=now)
    finished_at: datetime | None = None
    history: Sequence[HistoryPoint] = ()
    """The points that this build adds to the metric history. They are not read back with the result."""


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
    invocation_id: str
    command: str
    business_day: date
    started_at: datetime
    finished_at: datetime | None
    status: Literal["running", "passed", "failed", "interrupted"]
    incomplete: Sequence[str] | None = None
    """The ids of the models that had a hole or a late feed when it ended. None for a run that did not get that far."""


@dataclass(frozen=True)
class Origin:
    """A run, and the warehouse that it built. A ledger in the warehouse records that only for releases."""

    id: int
    invocation_id: str
    target: str
    warehouse: str | None
    """A random id, which the warehouse holds too."""
    location: str | None
    """Where the warehouse was: a path, or a digest of a server's address.

    If it holds the ledger, a digest of the running database follows after a space.
    """


@dataclass(frozen=True)
class Decision:
    """Who closed, reopened or erased what, when and why. The warehouse has the original."""

    action: Literal["close", "reopen", "erase"]
    reason: str
    by: str
    at: datetime
    day: date | None = None
    """The last day that was closed, or the first that was reopened."""
    column: str = ""
    values: int = 0
    """How many values of that column were erased."""


@dataclass(frozen=True)
class Coverage:
    """Which days are missing from a model that layergate loads, and which days builds do not redo."""

    missing: Set[date] = frozenset()
    """A hole: the days whose input exists and is not loaded."""
    frozen: Mapping[FrozenReason, Set[date]] = field(default_factory=dict)
    """The days that may differ from a build from scratch, and that no ordinary build redoes."""
    spared: Mapping[str, date] = field(default_factory=dict)
    """By rule id, its `meta.since`: the rule does not judge earlier days."""
    delivered: Set[date] = frozenset()
    """For a buffer, the days on which a dated file came, whether or not it is loaded or still there."""
    missing_since: datetime | None = None
    """When a build first found the hole."""
    closed_through: date | None = None
    decisions: Sequence[Decision] = field(default_factory=list)


@dataclass(frozen=True)
class Feed:
    """A source of dated files, as the last build or monitor found it."""

    source: str
    checked_at: datetime = field(default_factory=now)
    """When a build last judged it."""
    newest: date | None = None
    """The feed's newest delivered day as of `checked_at`."""
    lags: Mapping[date, int] = field(default_factory=dict)
    """By the business day on which a recent delivery was first seen, how many days behind it was."""
    rhythm: str = ""
    """The feed's usual schedule in words, such as "on weekdays". It is empty until a schedule is recognised."""
    late: Set[date] = frozenset()
    """The days that are due and have not come."""


@dataclass(frozen=True)
class Span:
    """One build of one node."""

    id: int
    run_id: int
    status: Status
    days: Sequence[Sequence[str]]
    is_idle: bool
    quarantined: int
    gate_seconds: float
    stale_from: Sequence[str]
    started_at: datetime
    finished_at: datetime | None

    @property
    def is_good(self) -> bool:
        return self.status == "published" and not self.stale_from


@dataclass(frozen=True)
class Schema:
    """A node's columns and a digest of its SQL, from the build that first saw them."""

    node_id: str
    columns: Mapping[str, str]
    code: str
    seen_at: datetime = field(default_factory=now)
    id: int = 0


@dataclass(frozen=True)
class Release:
    """One build's release to one destination. A build that changed no row has the version of the one before."""

    product: str
    destination: str
    version: str
    """The version names the kept file. A later version sorts higher."""
    content: str
    """A digest of the release's columns and rows."""
    run_id: int
    gate: Mapping[str, Sequence[str]]
    """For each model of its pipeline, the rules that failed without blocking."""
    released_at: datetime = field(default_factory=now)
    rolled_back_at: datetime | None = None
    id: int = 0
    data_date: date | None = None
    commit: str = ""
    checks: int | None = None
    """How many rules and tests its pipeline had. It is None for a release of 0.6.0 or earlier."""
    waivers: Sequence[str] = ()
    kept_for: str = ""
    """The close at which it was current. It is then kept for good."""


@dataclass(frozen=True)
class Incident:
    key: str
    """The key is the same each time that the same problem occurs, as in `model:<node id>`."""
    kind: str
    subject: str
    title: str
    body: str
    levels: Sequence[str]
    owners: Sequence[str]
    products: Sequence[str]
    rules: Sequence[str]
    opened_at: datetime = field(default_factory=now)
    recovered_at: datetime | None = None
    is_fault: bool = False
    acknowledged_at: datetime | None = None
    acknowledged_by: str = ""
    cause: str = ""
    prevention: str = ""
    escalated_at: datetime | None = None
    """When the incident became a failure, if it began as a warning."""
    days: Sequence[str] = ()
    """The days that a build has warned about, and that none has found good since."""
    id: int = 0

    @property
    def ending(self) -> str:
        """A warning ends with the first good day, which mends no earlier one."""
        return "ended" if self.days else "repaired"

    @property
    def state(self) -> str:
        if not self.recovered_at:
            return "acknowledged" if self.acknowledged_at else "open"
        return "to review" if self.is_fault and not (self.cause and self.prevention) else "closed"


@dataclass(frozen=True)
class Alert:
    route: str
    title: str
    body: str
    kind: str
    """As Apprise names it: failure, warning or success."""
    incidents: Sequence[str]
    """The incidents that the alert opens or closes. A notice has none."""
    created_at: datetime = field(default_factory=now)
    sent_at: datetime | None = None
    failed_at: datetime | None = None
    dropped_at: datetime | None = None
    id: int = 0


Record = TypeVar(
    "Record",
    Alert,
    DeclaredCheck,
    Entry,
    HistoryPoint,
    Incident,
    ModelResult,
    Origin,
    Release,
    RuleResult,
    Run,
    Schema,
    Span,
    Waiver,
)


def as_record(kind: type[Record], row: Mapping[Any, Any]) -> Record:
    members = kind.__dataclass_fields__
    return kind(**{name: value for name, value in row.items() if name in members})
