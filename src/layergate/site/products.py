"""Whether a product can be trusted, how far behind it is, and how it has kept its deadline."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from layergate.health.deadlines import Cycle
from layergate.health.feeds import FEED
from layergate.project.nodes import Node, Product
from layergate.release.history import Version, held_since, versions
from layergate.site.charts import Reading
from layergate.site.findings import Findings
from layergate.site.incidents import happened
from layergate.site.markup import to_the_minute
from layergate.site.overview import TROUBLED, Site
from layergate.site.record import DAYS
from layergate.text import count

RELEASES = 20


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
        self._pipeline = site.pipeline(product)

    def trust(self) -> Trust:
        site, product = self._site, self.product
        state, causes = site.product_state(product), site.causes(product)
        if wrong := [node for node in self._pipeline if self._shows_failing_rows(node)]:
            return Trust("bad", "Do not rely on it", "A critical check fails on the published rows of", wrong)
        if not any(node.id in site.record.updated_at for node in site.project.inputs(product)):
            if state in TROUBLED:
                return Trust("bad", "Not built yet", "It waits for", causes)
            return Trust("none", "Not checked", "It reads nothing that a build has checked.", [])
        newest, missing = self.data_date or date.min, site.holes.missing
        if holes := [node for node in site.holes.origins if node in self._pipeline and min(missing[node.id]) < newest]:
            return Trust("bad", "Do not rely on it", "Its totals may be wrong, as earlier days are missing in", holes)
        is_checked = any(node.id in site.checks for node in self._pipeline)
        if delay := self._delay(state, causes):
            return Trust("bad", "Checked, but out of date" if is_checked else "Out of date", *delay)
        if not is_checked:
            return Trust("none", "Not checked", "It is built, but none of its models has a rule or a test.", [])
        if causes:
            return Trust("warn", "Can be trusted, with warnings", "Its critical checks passed. See", causes)
        return Trust("good", "Can be trusted", "Every critical check on the way to it passed.", [])

    def _delay(self, state: str, causes: list[Node]) -> tuple[str, list[Node]] | None:
        """What keeps newer data from its readers."""
        if state in TROUBLED:
            return "Newer data is held up at", causes
        if state == "late feed":
            return "A file is overdue for", causes
        if state == "not released":
            return "Its release failed, so its readers still see an earlier one.", []
        if self._is_rolled_back():
            return "It was rolled back, and its readers see an earlier release until `layergate resume`.", []
        if self.timeliness in ("late", "not ready"):
            return "It is not ready for its deadline.", []
        incidents = (one for one in self._site.incidents_of(self.product) if not one.recovered_at)
        stop = next((one for one in incidents if one.kind in ("no build", "error")), None)
        return (f"Newer data is held up, because {stop.subject} {happened(stop)}.", []) if stop else None

    def acknowledgement(self) -> str:
        incidents = (one for one in self._site.incidents_of(self.product) if not one.recovered_at)
        names = {
            one.acknowledged_by
            for one in incidents
            if one.acknowledged_at and (one.kind != "warning" or one.key.startswith(FEED))
        }
        return f"Acknowledged by {', '.join(sorted(names))}." if names else "Nobody has acknowledged this."

    def versions(self) -> list[Version]:
        """The newest, and all that a close keeps."""
        found = versions(self._site.releases(self.product)[::-1])
        return [version for place, version in enumerate(found) if place < RELEASES or version.kept_for]

    def _shows_failing_rows(self, node: Node) -> bool:
        """A blocked view shows them all the same, and an idle model is blocked for rows that it published before."""
        result = self._site.record.results.get(node.id)
        if result is None:
            return any(test.node_id == node.id for test in self._site.record.failed_tests)
        if self._site.revoked(node):
            return True
        if not any(rule.blocks and not rule.errored and rule.dimension != "timeliness" for rule in result.rules):
            return False
        was_published = Findings(self._site, node).published is not None
        return result.status == "published" or (was_published and (result.is_idle or node.materialized == "view"))

    def _is_rolled_back(self) -> bool:
        return held_since(self._site.releases(self.product)) is not None

    def behind(self) -> str:
        """Against yesterday, which a night's build brings, or the last day of a feed that has ended.

        Data without a date has only the age of its oldest table.
        """
        site = self._site
        if self.data_date is None:
            updates = [site.record.updated_at.get(node.id) for node in site.project.inputs(self.product)]
            oldest = min(filter(None, updates), default=None)
            return f"Its tables were updated {to_the_minute(site.written_at - oldest)} ago." if oldest else ""
        yesterday = site.written_at.astimezone(ZoneInfo(site.project.config.timezone)).date() - timedelta(1)
        ends = [node.files.ended for node in self._pipeline if node.files and node.files.ended]
        days = (min([yesterday, *ends]) - self.data_date).days
        is_unreleased = site.product_state(self.product) == "not released" or self._is_rolled_back()
        runs = f"{'In the warehouse its' if is_unreleased else 'Its'} data runs to {self.data_date}"
        if days > 0:
            return f"{runs}, which is {count(days, 'day')} behind."
        if self.data_date < yesterday:
            return f"{runs}, where its feed ended."
        return f"{runs}, which is yesterday." if self.data_date == yesterday else f"{runs}."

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
            return f"still not ready, {to_the_minute(self._site.written_at - deadline.due)} after its deadline"
        spare = deadline.due - deadline.ready_at
        return f"ready {to_the_minute(abs(spare))} {'late' if spare < timedelta() else 'early'}"

    def margins(self, deadlines: list[Deadline]) -> list[Reading]:
        """Hours to spare. A deadline that is still not met counts until now."""
        hours = [(one, (one.due - (one.ready_at or self._site.written_at)) / timedelta(hours=1)) for one in deadlines]
        return [Reading(one.day, spare, 0, None, spare < 0 or not one.ready_at) for one, spare in hours]
