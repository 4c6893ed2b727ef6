"""Everything that the site shows from the ledger, read once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import TypeVar

from layergate.health.feeds import Feeds
from layergate.health.lateness import Lateness
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import (
    Coverage,
    DeclaredCheck,
    Feed,
    HistoryPoint,
    Incident,
    ModelResult,
    Release,
    Run,
    Schema,
    Span,
    Waiver,
    now,
)
from layergate.ledger.timeline import Judged
from layergate.project.graph import Project
from layergate.rules.catalogue import CATALOGUE
from layergate.rules.rule import Suite

DAYS = 90
OfNode = TypeVar("OfNode", Schema, Waiver)


@dataclass(frozen=True)
class Record:
    target: str
    run: Run | None = None
    results: Mapping[str, ModelResult] = field(default_factory=dict)
    runs: Mapping[int, Run] = field(default_factory=dict)
    spans: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    judged: Judged = field(default_factory=Judged)
    points: Mapping[str, Sequence[HistoryPoint]] = field(default_factory=dict)
    updated_at: Mapping[str, datetime] = field(default_factory=dict)
    newest_days: Mapping[str, date] = field(default_factory=dict)
    schemas: Mapping[str, Sequence[Schema]] = field(default_factory=dict)
    waivers: Mapping[str, Sequence[Waiver]] = field(default_factory=dict)
    incidents: Sequence[Incident] = ()
    releases: Sequence[Release] = ()
    lateness: Lateness | None = None
    coverage: Mapping[str, Coverage] = field(default_factory=dict)
    late_feeds: Mapping[str, Feed] = field(default_factory=dict)
    failed_tests: Sequence[DeclaredCheck] = ()
    """Those that belong to no result."""


def read_record(project: Project, suites: Mapping[str, Suite], ledger: Ledger) -> Record:
    run, since = ledger.last_run(), now() - timedelta(DAYS)
    if run is None:
        return Record(ledger.target)
    coverage = ledger.coverage.latest()
    feeds = Feeds(project, coverage, ledger.feeds.latest()).between_builds()
    lateness, results = Lateness(project, ledger, DAYS, feeds), ledger.latest_with_checks()
    measuring = [name for name, entry in CATALOGUE.items() if entry.judges in ("aggregate", "extreme", "count")]
    with_history = [i for i, suite in suites.items() if any(rule.judges == "history" for rule in suite.rules)]
    return Record(
        ledger.target,
        run,
        results,
        {one.id: one for one in lateness.past.runs},
        lateness.past.spans,
        ledger.timeline.judged(since, measuring),
        {node_id: ledger.history.points(node_id, newest=DAYS) for node_id in with_history},
        ledger.timeline.published_at(with_news=True),
        ledger.timeline.newest_days(),
        _by_node(ledger.schemas.where()),
        _by_node(ledger.history.waivers()),
        ledger.incidents.where(),
        ledger.releases.where(),
        lateness,
        coverage,
        {node_id: feed for node_id, feed in feeds.items() if feed.late},
        ledger.failed_elsewhere(results),
    )


def _by_node(records: Iterable[OfNode]) -> dict[str, list[OfNode]]:
    found = defaultdict(list)
    for record in records:
        found[record.node_id].append(record)
    return dict(found)
