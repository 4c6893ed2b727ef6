"""Whether a product can be trusted, how far behind it is, and how it has kept its deadline."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from layergate.health.deadlines import Cycle
from layergate.project.durations import in_words
from layergate.project.nodes import Node, Product
from layergate.site.charts import Reading
from layergate.site.findings import Findings
from layergate.site.overview import TROUBLED, Site
from layergate.site.record import DAYS
from layergate.text import count


@dataclass(frozen=True)
class Trust:
    tone: str
    verdict: str
    reason: str
    at: list[Node]
    """The models that the reason ends with."""


@dataclass(frozen=True)
class Deadline:
    day: date
    due: datetime
    ready_at: datetime | None


class ProductView:
    def __init__(self, site: Site, product: Product) -> None:
        self._site, self.product = site, product
        self.timeliness, self.data_date = site.timeliness(product), site.data_date(product)

    def trust(self) -> Trust:
        site, product = self._site, self.product
        pipeline, state, causes = site.pipeline(product), site.product_state(product), site.causes(product)
        if wrong := [node for node in pipeline if self._shows_failing_rows(node)]:
            return Trust("bad", "Do not rely on it", "Rows that fail a critical check are visible in", wrong)
        if not any(node.id in site.record.updated_at for node in site.project.inputs(product)):
            if state in TROUBLED:
                return Trust("bad", "Not built yet", "It has no data. It waits for", causes)
            return Trust("none", "Not checked", "It reads nothing that a build has checked.", [])
        newest, missing = self.data_date or date.min, site.holes.missing
        if holes := [n for n in pipeline if min(missing.get(n.id, [date.max])) < newest and n in site.holes.origins]:
            return Trust("bad", "Do not rely on it", "Its totals may be wrong, as earlier days are missing in", holes)
        if state == "not released":
            return Trust("bad", "Out of date", "Its tables are built, but its readers still see the last release.", [])
        if state in TROUBLED:
            return Trust("bad", "Out of date", "It shows the last good data. Newer data is held up at", causes)
        if state == "late feed":
            return Trust("warn", "Out of date", "It shows the last good data. A file is overdue for", causes)
        if self._is_rolled_back():
            return Trust("warn", "Out of date", "It was rolled back, so its readers see an earlier release.", [])
        if self.timeliness in ("late", "not ready"):
            return Trust("bad", "Out of date", "It shows the last good data, and is not ready for its deadline.", [])
        if not any(node.id in site.checks for node in pipeline):
            return Trust("none", "Not checked", "It is built, but none of its models has a rule or a test.", [])
        if causes:
            return Trust("warn", "Can be trusted, with warnings", "Its critical checks passed. See", causes)
        return Trust("good", "Can be trusted", "Every critical check on the way to it passed.", [])

    def _shows_failing_rows(self, node: Node) -> bool:
        """A blocked view shows them all the same, and an idle model is blocked for rows that it published before."""
        result = self._site.record.results.get(node.id)
        if not result or not any(rule.blocks and not rule.errored for rule in result.rules):
            return False
        was_published = Findings(self._site, node).published is not None
        return result.status == "published" or (was_published and (result.is_idle or node.materialized == "view"))

    def _is_rolled_back(self) -> bool:
        newest = {release.destination: release for release in reversed(self._site.releases(self.product))}
        return any(release.rolled_back_at for release in newest.values())

    def behind(self) -> str:
        """Against yesterday, which a night's build brings, or the last day of a feed that has ended."""
        site = self._site
        if self.data_date is None:
            return "Its data has no date."
        yesterday = site.written_at.astimezone(ZoneInfo(site.project.config.timezone)).date() - timedelta(1)
        ends = [node.files.ended for node in site.pipeline(self.product) if node.files and node.files.ended]
        days = (min([yesterday, *ends]) - self.data_date).days
        if days > 0:
            return f"Its data runs to {self.data_date}, which is {count(days, 'day')} behind."
        why = "where its feed ended" if self.data_date < yesterday else "which is up to date"
        return f"Its data runs to {self.data_date}, {why}."

    def deadlines(self) -> list[Deadline]:
        """Those since the first build that have passed or have been met."""
        site, lateness = self._site, self._site.record.lateness
        if not lateness or not self.product.deadline or not site.record.runs:
            return []
        first = min(run.started_at for run in site.record.runs.values())
        last = Cycle.last(site.project, self.product, lateness.past, site.written_at)
        cycles = [cycle for ago in range(DAYS - 2, -2, -1) if (cycle := last.shifted(-ago)).due > first]
        found = [Deadline(cycle.day, cycle.due, cycle.ready_at()) for cycle in cycles]
        return [one for one in found if one.ready_at or one.due <= site.written_at]

    def outcome(self, deadline: Deadline) -> str:
        if deadline.ready_at is None:
            return f"still not ready, {in_words(self._site.written_at - deadline.due)} after its deadline"
        spare = deadline.due - deadline.ready_at
        return f"ready {in_words(abs(spare))} {'late' if spare < timedelta() else 'early'}"

    def margins(self, deadlines: list[Deadline]) -> list[Reading]:
        """Hours to spare. A deadline that is still not met counts until now."""
        hours = [(one, (one.due - (one.ready_at or self._site.written_at)) / timedelta(hours=1)) for one in deadlines]
        return [Reading(one.day, spare, 0, None, spare < 0 or not one.ready_at) for one, spare in hours]
