"""Everything that the site shows from the ledger, read once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import product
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
    failed_tests: Sequence[DeclaredCheck] = ()
    """Those that belong to no result."""
    earlier: Mapping[int, ModelResult] = field(default_factory=dict)
    """By span: each model's last published result, and those that an incident's page shows."""
    feeds: Mapping[str, Feed] = field(default_factory=dict)
    delivered: Mapping[str, Set[date]] = field(default_factory=dict)
    """Both by the id of the buffer. The days include those of files that have landed since the last build."""

    @cached_property
    def late_feeds(self) -> dict[str, Feed]:
        return {node_id: feed for node_id, feed in self.feeds.items() if feed.late}


def read_record(project: Project, suites: Mapping[str, Suite], ledger: Ledger) -> Record:
    run, since = ledger.last_run(), now() - timedelta(DAYS)
    if run is None:
        return Record(ledger.target)
    coverage = ledger.coverage.latest()
    deliveries = Feeds(project, coverage, ledger.feeds.latest())
    feeds = deliveries.between_builds()
    lateness, results = Lateness(project, ledger, DAYS, feeds), ledger.latest_with_checks()
    measuring = [name for name, entry in CATALOGUE.items() if entry.judges in ("aggregate", "extreme", "count")]
    with_history = [i for i, suite in suites.items() if any(rule.judges == "history" for rule in suite.rules)]
    spans, incidents = lateness.past.spans, ledger.incidents.where()
    judged = ledger.timeline.judged(since, measuring)
    wanted = [last_published(spans.get(i, ())) for i, result in results.items() if result.status != "published"]
    for incident in incidents:
        during = spans_during(incident, spans)
        wanted += [*during[:1], *first_failures(incident, during, judged).values()]
    return Record(
        ledger.target,
        run,
        results,
        {one.id: one for one in lateness.past.runs},
        spans,
        judged,
        {node_id: ledger.history.points(node_id, newest=DAYS) for node_id in with_history},
        ledger.timeline.published_at(with_news=True),
        ledger.timeline.newest_days(),
        _by_node(ledger.schemas.where()),
        _by_node(ledger.history.waivers(with_revoked=True)),
        incidents,
        ledger.releases.where(),
        lateness,
        coverage,
        ledger.failed_elsewhere(results),
        ledger.results({span.id for span in wanted if span}),
        feeds,
        {node_id: deliveries.delivered(node_id) for node_id in feeds},
    )


def last_published(spans: Sequence[Span]) -> Span | None:
    return next((span for span in reversed(spans) if span.status == "published"), None)


def spans_during(incident: Incident, spans: Mapping[str, Sequence[Span]]) -> list[Span]:
    """The builds of its model, from the last one before it opened to the one that ended it."""
    own, end = spans.get(incident.key.partition(":")[2], ()), incident.recovered_at
    before = [span for span in own if span.started_at <= incident.opened_at]
    return [*before[-1:], *(span for span in own[len(before) :] if not end or span.started_at <= end)]


def first_failures(incident: Incident, during: Sequence[Span], judged: Judged) -> dict[str, Span]:
    """For each of its rules, the first of those builds that failed it."""
    found: dict[str, Span] = {}
    for span, rule_id in product(during, incident.rules):
        if (rule := judged.failures.get((span.id, rule_id))) and not rule.success:
            found.setdefault(rule_id, span)
    return found


def _by_node(records: Iterable[OfNode]) -> dict[str, list[OfNode]]:
    found = defaultdict(list)
    for record in records:
        found[record.node_id].append(record)
    return dict(found)
