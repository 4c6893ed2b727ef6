"""Each run's timeline: its critical path, and the gate's share."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from layergate.ledger.records import Incident, Release, Run, Span
from layergate.project.nodes import Node
from layergate.site.charts import scaled
from layergate.site.overview import Site

BARS = 80


@dataclass(frozen=True)
class Bar:
    node: Node
    span: Span
    is_critical: bool
    left: float
    width: float
    gate: float
    duration: timedelta


@dataclass(frozen=True)
class RunView:
    run: Run
    status: str
    duration: timedelta
    models: int
    unpublished: int
    gate_share: float
    """Of the time that its models took."""
    bars: Sequence[Bar]
    opened: Sequence[Incident]
    repaired: Sequence[Incident]
    continued: Sequence[Incident]
    """Those that were open before it, and whose model it stopped at again."""
    releases: Sequence[Release]


def run_views(site: Site) -> list[RunView]:
    """Newest first."""
    by_run: dict[int, dict[str, Span]] = defaultdict(dict)
    for node_id, spans in site.record.spans.items():
        for span in spans if node_id in site.project.nodes else ():
            by_run[span.run_id][node_id] = span
    return [_view(site, run, by_run[run.id]) for run in site.runs.values()]


def earlier_days(site: Site) -> list[tuple[date, Counter[str]]]:
    """For each day, newest first, the results of its runs that are too old to have a page."""
    days: dict[date, Counter[str]] = defaultdict(Counter)
    for run in (run for run in site.record.runs.values() if run.id not in site.runs):
        days[site.project.config.day_of(run.started_at)][run.status] += 1
    return sorted(days.items(), key=lambda item: item[0], reverse=True)


def _view(site: Site, run: Run, spans: Mapping[str, Span]) -> RunView:
    nodes = site.project.nodes
    seconds = {node_id: (_end(span) - span.started_at).total_seconds() for node_id, span in spans.items()}
    path, candidates = [], [node_id for node_id, span in spans.items() if span.status != "skipped"]
    while candidates:  # back from the last to finish, through the input that it waited for longest
        path.append(max(candidates, key=lambda node_id: _end(spans[node_id])))
        candidates = [parent.id for parent in site.project.inputs(nodes[path[-1]]) if parent.id in spans]
    critical = set(path)
    notable = sorted(spans, key=lambda i: (i not in critical, spans[i].status in ("published", "skipped"), -seconds[i]))
    duration = (run.finished_at or max(map(_end, spans.values()), default=run.started_at)) - run.started_at
    whole = max(duration.total_seconds(), 1e-6)
    bars = [
        Bar(
            nodes[node_id],
            spans[node_id],
            node_id in critical,
            scaled((spans[node_id].started_at - run.started_at).total_seconds(), 0, whole),
            max(scaled(seconds[node_id], 0, whole), 0.3),
            scaled(min(spans[node_id].gate_seconds, seconds[node_id]), 0, whole),
            timedelta(seconds=seconds[node_id]),
        )
        for node_id in sorted(notable[:BARS], key=lambda node_id: spans[node_id].started_at)
    ]
    share = sum(span.gate_seconds for span in spans.values()) / max(sum(seconds.values()), 1e-6)
    status = site.record.run.status if site.record.run and site.record.run.id == run.id else run.status
    unpublished = sum(span.status != "published" for span in spans.values())
    incidents, start, end = site.record.incidents, run.started_at, run.started_at + duration
    opened = [one for one in incidents if start <= one.opened_at <= end]
    repaired = [one for one in incidents if one.recovered_at and start <= one.recovered_at <= end]
    stopped = {f"model:{node_id}" for node_id, span in spans.items() if span.status in ("blocked", "error")}
    continued = [one for one in incidents if one.key in stopped and one.opened_at < start < (one.recovered_at or end)]
    releases = [release for release in site.record.releases if release.run_id == run.id]
    return RunView(run, status, duration, len(spans), unpublished, share, bars, opened, repaired, continued, releases)


def _end(span: Span) -> datetime:
    return span.finished_at or span.started_at
