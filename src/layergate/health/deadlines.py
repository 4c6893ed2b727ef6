"""Whether a product will be ready by its deadline. All arithmetic is in UTC, where every hour exists once."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from graphlib import TopologicalSorter
from statistics import median
from zoneinfo import ZoneInfo

from layergate.health.setbacks import Setback, of_gaps, ready_after
from layergate.ledger.records import Run, Span
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product

NIGHT = timedelta(hours=12)
BUILDS_REMEMBERED = 10
DAYS_REMEMBERED = 7


@dataclass(frozen=True)
class Past:
    runs: Sequence[Run]
    spans: Mapping[str, Sequence[Span]]
    running: Set[int]
    """The ids of the runs that are under way."""
    released: Mapping[str, Sequence[Sequence[datetime]]]
    """By product, for each of its destinations, when a release was made or found to be current."""
    setbacks: Mapping[str, Sequence[Setback]] = field(default_factory=dict)

    def typical(self, node: Node) -> timedelta:
        taken = [s.finished_at - s.started_at for s in self.spans.get(node.id, ()) if s.is_good and s.finished_at]
        return timedelta(seconds=median([one.total_seconds() for one in taken[-BUILDS_REMEMBERED:]] or [0]))

    def done_at(self, node: Node, since: datetime) -> datetime | None:
        good = (span.finished_at for span in self.spans.get(node.id, ()) if span.is_good)
        return next((moment for moment in good if moment and moment >= since), None)

    def is_done(self, node: Node, since: datetime) -> bool:
        """Whether the node's last finished build was good, and finished at or after `since`."""
        last = next((span for span in reversed(self.spans.get(node.id, ())) if span.finished_at), None)
        return bool(last and last.is_good and last.finished_at and last.finished_at >= since)

    def running_since(self, node: Node) -> datetime | None:
        last = self.spans.get(node.id, ())[-1:]
        is_running = last and last[0].run_id in self.running and not last[0].finished_at
        return last[0].started_at if is_running else None


@dataclass(frozen=True)
class Forecast:
    ready_at: datetime
    is_at_risk: bool
    path: Sequence[Node]
    """The longest chain of models still to build."""
    latest_starts: Mapping[str, datetime]


class Cycle:
    """One day's deadline of a product."""

    def __init__(self, project: Project, product: Product, past: Past, day: date) -> None:
        self.product, self.day = product, day
        self._project, self._past = project, past
        zone = ZoneInfo(project.config.timezone)
        self.due = datetime.combine(day, time.fromisoformat(str(product.deadline)), zone).astimezone(UTC)
        self.opens = min(datetime.combine(day, time.min, zone).astimezone(UTC), self.due - NIGHT)
        """A model that publishes from then on counts for this deadline."""

    @classmethod
    def last(cls, project: Project, product: Product, past: Past, now: datetime) -> "Cycle":
        today = cls(project, product, past, now.astimezone(ZoneInfo(project.config.timezone)).date())
        return today if today.due <= now else today.shifted(-1)

    def shifted(self, days: int) -> "Cycle":
        return Cycle(self._project, self.product, self._past, self.day + timedelta(days))

    @property
    def has_started(self) -> bool:
        return bool(self._past.running) or any((r.finished_at or r.started_at) >= self.opens for r in self._past.runs)

    def ready_at(self) -> datetime | None:
        moments = [self._past.done_at(node, self.opens) for node in self._needs(self.product)]
        for releases in self._past.released.get(self.product.name, ()):
            moments.append(min((moment for moment in releases if moment >= self.opens), default=None))
        if None in moments:
            return None
        setbacks = [*self._past.setbacks.get(self.product.name, ()), *self._gaps()]
        return ready_after(max(filter(None, moments), default=self.opens), self.due, setbacks)

    @property
    def lacks_input(self) -> bool:
        """Whether the last build ended with a hole or a late feed upstream."""
        return any(gap.end is None for gap in self._gaps())

    def _gaps(self) -> list[Setback]:
        runs = self._past.runs
        has_any = any(run.incomplete for run in runs)
        return list(of_gaps(self._project.ancestors(self.product), runs, self.opens)) if has_any else []

    def forecast(self, now: datetime) -> Forecast:
        """Assumes that every model has a thread.

        A model that has overrun is expected to need as long again as its overrun.
        """
        past, pending = self._past, self._pending()
        order = [self._project.nodes[node_id] for node_id in TopologicalSorter(pending).static_order()]
        finish: dict[str, datetime] = {}
        for node in order:
            started, inputs = past.running_since(node), [finish[parent] for parent in pending[node.id]]
            finish[node.id] = max([now, *inputs]) + abs(past.typical(node) - (now - (started or now)))
        safe = self.due - self._margin()
        finish_by, latest = dict.fromkeys(pending, safe), {}
        for node in reversed(order):
            latest[node.id] = finish_by[node.id] - past.typical(node)
            finish_by |= {parent: min(finish_by[parent], latest[node.id]) for parent in pending[node.id]}
        path, candidates = [], list(finish)[::-1]
        while candidates:
            path.append(self._project.nodes[max(candidates, key=lambda node_id: finish[node_id])])
            candidates = pending[path[-1].id]
        ready_at = max(finish.values(), default=now)
        return Forecast(ready_at, ready_at > safe, path[::-1], latest)

    def _margin(self) -> timedelta:
        """The warning margin is at most half of a usual night's slack, so that a usual night raises no warning."""
        earlier = [self.shifted(-ago) for ago in range(1, DAYS_REMEMBERED + 1)]
        spare = [(cycle.due - at).total_seconds() for cycle in earlier if (at := cycle.ready_at()) and at <= cycle.due]
        margin = self._project.config.monitor.warn_before
        return min(margin, timedelta(seconds=median(spare) / 2)) if spare else margin

    def _pending(self) -> dict[str, list[str]]:
        """Maps each model that is still to build to the unbuilt models that it waits for."""
        graph: dict[str, list[str]] = {}
        unvisited = [node for node in self._needs(self.product) if not self._past.is_done(node, self.opens)]
        while unvisited:
            node = unvisited.pop()
            if node.id not in graph:
                inputs = [parent for parent in self._needs(node) if not self._past.is_done(parent, self.opens)]
                graph[node.id] = [parent.id for parent in inputs]
                unvisited += inputs
        return graph

    def _needs(self, reader: Node | Product) -> list[Node]:
        return [node for node in self._project.inputs(reader) if node.kind in ("model", "snapshot")]
