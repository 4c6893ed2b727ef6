"""Keeps each feed's state current: what it has delivered, how far behind it usually is, and which days are late."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import replace
from datetime import date, datetime, timedelta

from layergate.health import rhythm, wording
from layergate.health.problems import audience, problem
from layergate.landing.feed import delivered_days
from layergate.ledger.records import Coverage, Feed, Incident, now
from layergate.project.graph import Project

FEED = "feed:"
LAGS_REMEMBERED = 10
BUILD_LEEWAY = timedelta(hours=1)


class Feeds:
    """Tracks each feed's deliveries. Every mapping here is keyed by the id of the model that loads the feed."""

    def __init__(self, project: Project, coverage: Mapping[str, Coverage], recorded: Mapping[str, Feed]) -> None:
        self._project, self._coverage = project, coverage
        self._sources = {
            node_id: source
            for node_id in coverage.keys() & project.nodes.keys()
            for source in project.inputs(project.nodes[node_id])
            if source.files
        }
        self._recorded = {node_id: feed for node_id, feed in recorded.items() if node_id in self._sources}

    def after_build(self, covered: Collection[str], *, is_backfill: bool) -> dict[str, Feed]:
        """Judges the feeds that a build covered. A backfill ends a feed's lateness only if the files have come."""
        feeds = dict(self._recorded)
        for node_id in self._sources.keys() & covered:
            feed, delivered = feeds.get(node_id, Feed(self._sources[node_id].name)), self.delivered(node_id)
            if is_backfill:
                newest = self._newest(delivered) or date.min
                feeds[node_id] = replace(feed, late=frozenset(day for day in feed.late if day > newest))
            else:
                feed = self._with_arrival(feed, delivered)
                feeds[node_id] = self._judged(node_id, feed, delivered, self._business_day(now()))
        return feeds

    def between_builds(self) -> dict[str, Feed]:
        """A night's file is not due before that night's build, so days are counted from the hour of the last build."""
        if not self._project.reads_files:  # on a cluster only a build sees what has come
            return self._recorded
        feeds = {}
        for node_id, feed in self._recorded.items():
            nights = max((now() - feed.checked_at - BUILD_LEEWAY).days, 0)
            business_day = self._business_day(feed.checked_at) + timedelta(nights)
            feeds[node_id] = self._judged(node_id, feed, self.delivered(node_id), business_day)
        return feeds

    def _with_arrival(self, feed: Feed, delivered: Set[date]) -> Feed:
        """A delivery's lag is the days for which builds found it missing, so that a pause in builds adds none."""
        lags, newest = dict(feed.lags), self._newest(delivered)
        if feed.newest and newest and newest > feed.newest:
            lags[self._business_day(now())] = max((self._business_day(feed.checked_at) - newest).days + 1, 0)
        return replace(feed, checked_at=now(), newest=newest, lags=dict(sorted(lags.items())[-LAGS_REMEMBERED:]))

    def _judged(self, node_id: str, feed: Feed, delivered: Set[date], business_day: date) -> Feed:
        source = self._sources[node_id]
        assert source.files
        verdict = rhythm.judge(delivered, business_day, list(feed.lags.values()), source.files.ended)
        usual, late = (str(verdict.rhythm), verdict.late) if verdict else ("", frozenset())
        return replace(feed, source=source.name, rhythm=usual, late=late)

    def delivered(self, node_id: str) -> Set[date]:
        return self._coverage[node_id].delivered | delivered_days(self._project, self._sources[node_id])

    def _newest(self, delivered: Set[date]) -> date | None:
        business_day = self._business_day(now())
        return max((day for day in delivered if day <= business_day), default=None)

    def _business_day(self, moment: datetime) -> date:
        return self._project.config.day_of(moment) - timedelta(1)


def late_problems(project: Project, feeds: Mapping[str, Feed]) -> Iterator[Incident]:
    for node_id, feed in feeds.items():
        if feed.late and (node := project.nodes.get(node_id)):
            title, who = f"LATE FEED {feed.source} ({project.level(node)})", audience(project, [node])
            yield problem(FEED + node_id, "warning", feed.source, title, [wording.late_feed(feed)], who)
