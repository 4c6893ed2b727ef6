"""The times during which a product was not ready, though it may have been earlier that night."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime

from layergate.ledger.records import Incident, Release, Run, Span, now
from layergate.project.nodes import Node, Product


@dataclass(frozen=True)
class Setback:
    start: datetime
    end: datetime | None
    """It is None while the setback lasts."""
    waits_for: str = ""
    """What would end the setback, in words. It is empty if the setback only follows from another one."""


def of_builds(pipeline: Sequence[Node], spans: Mapping[str, Sequence[Span]], running: Set[int]) -> Iterator[Setback]:
    """A setback lasts from each build that did not publish, or read stale inputs, until the model's next good build."""
    for node in (node for node in pipeline if node.holds_rows and node.kind != "source"):
        repaired_at, is_last = None, True
        for span in reversed(spans.get(node.id, ())):
            if span.run_id in running and not span.finished_at:
                continue
            if span.is_good:
                repaired_at = span.finished_at
            else:
                is_cause = is_last and span.status in ("blocked", "error", "interrupted")
                waits_for = f"a build of {node.name} that publishes" if is_cause else ""
                yield Setback(span.finished_at or span.started_at, repaired_at, waits_for)
            is_last = False


def of_gaps(pipeline: Sequence[Node], runs: Sequence[Run], since: datetime) -> Iterator[Setback]:
    """A setback lasts from each build that ended with a hole or a late feed, until a build ends with neither."""
    ids, filled_at = {node.id for node in pipeline}, None
    for run in sorted(runs, key=lambda run: (run.finished_at or now(), run.id), reverse=True):
        ended_at = run.finished_at or now()  # it is closing
        if run.incomplete is None or ended_at < since:
            continue
        if ids.intersection(run.incomplete):
            yield Setback(run.started_at, filled_at)
        else:
            filled_at = ended_at


def of_checks(
    product: Product, incidents: Sequence[Incident], spans: Mapping[str, Sequence[Span]]
) -> Iterator[Setback]:
    """A setback lasts while a critical monitor rule, or a dbt test outside the gate, fails on a published table."""
    for incident in (incident for incident in incidents if product.name in incident.products):
        start, end = incident.escalated_at or incident.opened_at, incident.recovered_at
        if incident.kind == "check":
            built = (span.finished_at for span in spans.get(incident.key.partition(":")[2], ()) if span.is_good)
            # The monitor sees a repair only on its next run, which may be after the deadline.
            end = end and max((at for at in built if at and start < at <= end), default=end)
            yield Setback(start, end, f"the rules of {incident.subject} to pass")
        elif incident.key.startswith("model:test."):
            yield Setback(start, end, f"the test {incident.subject} to pass")


def of_releases(
    product: Product, destination: str, releases: Sequence[Release], incidents: Iterable[Incident]
) -> Iterator[Setback]:
    """A setback lasts from a failed or rolled-back release until the next release to that destination."""
    failed = [one.opened_at for one in incidents if one.key == release_key(product, destination)]
    for start in [*failed, *filter(None, (release.rolled_back_at for release in releases))]:
        end = min((release.released_at for release in releases if release.released_at > start), default=None)
        yield Setback(start, end, f"a new release to {destination}")


def release_key(product: Product, destination: str) -> str:
    return f"release:{product.name}:{destination}"


def ready_after(built_at: datetime, due: datetime, setbacks: Iterable[Setback]) -> datetime | None:
    """A setback that begins after both the deadline and readiness concerns the next deadline."""
    ready_at = built_at
    for setback in sorted(setbacks, key=lambda one: one.start):
        if setback.start <= max(ready_at, due):
            if setback.end is None:
                return None
            ready_at = max(ready_at, setback.end)
    return ready_at
