"""Finds deadlines that are at risk or missed, and builds that never started or finished."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal

from layergate.health import setbacks
from layergate.health.deadlines import DAYS_REMEMBERED, Cycle, Forecast, Past
from layergate.health.holes import Holes
from layergate.health.incidents import FAULT_LEVELS
from layergate.health.problems import audience, problem
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Feed, Incident, now
from layergate.project.durations import in_words
from layergate.project.graph import Project
from layergate.project.nodes import Product
from layergate.text import some

BUILD = "build:"
Timeliness = Literal["late", "not ready", "at risk", "not built yet", "was late", "on time", "not due yet"]


@dataclass(frozen=True)
class Outlook:
    """A product's next deadline."""

    cycle: Cycle
    forecast: Forecast | None
    """It is None once the product is ready."""
    waits_for: Sequence[str]
    """What keeps the product from being ready, in words, apart from models that are still to build."""

    @property
    def state(self) -> Literal["ready", "at risk", "not ready", "not built yet"]:
        if not self.forecast:
            return "ready"
        return "at risk" if self.forecast.is_at_risk else "not ready" if self.waits_for else "not built yet"


class Lateness:
    def __init__(
        self, project: Project, ledger: Ledger, days: int = DAYS_REMEMBERED + 2, feeds: Mapping[str, Feed] | None = None
    ) -> None:
        """If `feeds` is given, it is used in place of the feed states in the ledger."""
        self._project, self._config, self._now = project, project.config, now()
        since, self._last_run = self._now - timedelta(days), ledger.last_run()
        running = {run.id for run in ledger.running()}
        self._products = {product.name: product for product in project.products if product.deadline}
        self.past = self._read_past(ledger, since, running)
        self._holes = Holes(project, ledger.coverage.latest())
        self._feeds = ledger.feeds.latest() if feeds is None else feeds

    def _read_past(self, ledger: Ledger, since: datetime, running: Set[int]) -> Past:
        spans, incidents = ledger.timeline.spans(since), ledger.incidents.where()
        released, found = {}, {}
        for name, product in self._products.items():
            releases = {to: ledger.releases.where(product=name, destination=to) for to in product.release_to}
            released[name] = [[release.released_at for release in made] for made in releases.values()]
            found[name] = [
                *setbacks.of_builds(self._project.ancestors(product)[::-1], spans, running),
                *setbacks.of_checks(product, incidents, spans),
                *(one for to, made in releases.items() for one in setbacks.of_releases(product, to, made, incidents)),
            ]
        return Past(ledger.timeline.runs(since), spans, running, released, found)

    def outlooks(self) -> Iterator[Outlook]:
        return map(self.outlook, self._products.values())

    def outlook(self, product: Product) -> Outlook:
        cycle, waits_for = self._last(product).shifted(1), self.waits_for(product)
        return Outlook(cycle, None if cycle.ready_at() and not waits_for else cycle.forecast(self._now), waits_for)

    def problems(self) -> Iterator[Incident]:
        """A missed deadline whose product has since become ready is yielded with `recovered_at` set."""
        yield from self._build_problems()
        for outlook in self.outlooks():
            cycle, last = outlook.cycle, outlook.cycle.shifted(-1)
            ready_at = last.ready_at()
            if self._is_missed(last):
                lines = [f"It was ready {in_words(ready_at - last.due)} late."] if ready_at else self.why(last)
                missed = self._problem(last, "miss", "MISSED", lines)
                yield replace(
                    missed, opened_at=last.due, recovered_at=ready_at, is_fault=last.product.level in FAULT_LEVELS
                )
            if outlook.forecast and outlook.forecast.is_at_risk:
                yield self._problem(cycle, "at risk", "AT RISK", self.why(cycle))

    def state(self, product: Product) -> Timeliness:
        """The verdict on the last deadline, until the night of the next one begins."""
        last, outlook = self._last(product), self.outlook(product)
        is_missed, ready_at = self._is_missed(last), last.ready_at()
        if outlook.state == "ready":
            return "on time"
        if is_missed and not ready_at:
            return "late"
        if outlook.waits_for:
            return "not ready"
        if outlook.state == "at risk":
            return "at risk"
        if self._now >= outlook.cycle.opens:
            return "not built yet"
        return "was late" if is_missed else "on time" if ready_at and ready_at <= last.due else "not due yet"

    def waits_for(self, product: Product) -> list[str]:
        """The holes, late feeds and failures that keep a product with a deadline from being ready now."""
        pipeline = {node.id for node in self._project.ancestors(product)}
        holes = [f"the missing days of {node.name}" for node in self._holes.origins if node.id in pipeline]
        late = [f"the late feed {feed.source}" for i, feed in self._feeds.items() if feed.late and i in pipeline]
        lasting = [one.waits_for for one in self.past.setbacks[product.name] if one.waits_for and not one.end]
        return list(dict.fromkeys([*holes, *late, *lasting]))

    def _is_missed(self, cycle: Cycle) -> bool:
        """A deadline from before the first build does not count as missed."""
        ready_at, runs = cycle.ready_at(), self.past.runs
        return bool(runs) and runs[0].started_at < cycle.due and (not ready_at or ready_at > cycle.due)

    def is_over(self, incident: Incident) -> bool:
        """A warning stands until the product is ready, so that it does not come and go with each estimate."""
        if incident.kind not in ("miss", "at risk"):
            return False
        product = self._products.get(incident.subject)
        day = date.fromisoformat(incident.key.rpartition(":")[2])
        return product is None or Cycle(self._project, product, self.past, day).ready_at() is not None

    def unfinished(self) -> list[str]:
        """The models whose last build died, whatever has been built since."""
        last = {i: spans[-1] for i, spans in self.past.spans.items() if spans and i in self._project.nodes}
        dead = (i for i, span in last.items() if not span.finished_at and span.run_id not in self.past.running)
        return [self._project.nodes[i].name for i in dead]

    def _build_problems(self) -> Iterator[Incident]:
        last, limit = self._last_run, self._config.monitor.build_every
        started = max((run.started_at for run in self.past.runs), default=None)
        if last and last.status == "interrupted":
            line = f"The build that started at {self._config.local(last.started_at)} did not finish. Run it again."
        elif names := self.unfinished():
            line = f"A build of {some(names)} did not finish. Run it again."
        elif limit and not self.past.running and (started is None or self._now - started > limit):
            line = f"No build has started since {self._config.local(started)}." if started else "No build has ever run."
        else:
            return
        who = audience(self._project, list(self._project.nodes.values()), self._project.products)
        yield problem(BUILD, "no build", self._project.name, f"NO BUILD of {self._project.name}", [line], who)

    def why(self, cycle: Cycle) -> list[str]:
        forecast, local = cycle.forecast(self._now), self._config.local
        lines = [] if cycle.has_started else [f"No build has started since {local(cycle.opens)}."]
        if waits_for := self.waits_for(cycle.product):
            lines.append(f"It waits for {some(waits_for)}.")
        elif cycle.lacks_input:
            lines.append("The last build lacked some of its input. Run `dbt build`.")
        elif not forecast.path:
            lines.append("Its models are built, but it is not released.")
        if not forecast.path:
            return lines
        first, steps = (
            forecast.path[0],
            [f"{node.name} ({in_words(self.past.typical(node))})" for node in forecast.path],
        )
        if since := self.past.running_since(first):
            lines.append(f"{first.name} has been running for {in_words(self._now - since)}.")
        else:
            lines.append(f"The latest safe start of {first.name} was {local(forecast.latest_starts[first.id])}.")
        return [
            *lines,
            f"Critical path: {' -> '.join(steps)}",
            f"Ready at {local(forecast.ready_at)}, at the earliest.",
        ]

    def _problem(self, cycle: Cycle, kind: str, word: str, lines: list[str]) -> Incident:
        product = cycle.product
        title = f"{word} {product.name} ({product.level}), due {self._config.local(cycle.due)}"
        who = replace(audience(self._project, cycle.forecast(self._now).path, [product]), levels=[product.level])
        return problem(f"{kind}:{product.name}:{cycle.day}", kind, product.name, title, lines, who)

    def _last(self, product: Product) -> Cycle:
        return Cycle.last(self._project, product, self.past, self._now)
