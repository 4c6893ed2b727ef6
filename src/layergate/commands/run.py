"""`layergate run`: rounds of ingest, build, release and monitor, in one process."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from time import monotonic

from layergate import storage
from layergate.commands.build import SELECTING, only
from layergate.commands.ingest import NOTHING_NEW, ingest
from layergate.commands.monitor import monitor
from layergate.dbt.warm import WarmProject
from layergate.errors import UserError
from layergate.landing.feed import revision
from layergate.ledger.ledger import Ledger
from layergate.ledger.pruning import thin
from layergate.ledger.records import now
from layergate.project.config import load_config
from layergate.project.place import Place
from layergate.release.destinations import is_emptied
from layergate.release.history import releases_to_keep

BUILD_AT_LEAST_EVERY = timedelta(hours=1)
RETRY_AFTER = MONITOR_EVERY = timedelta(minutes=1)


class Rounds:
    def __init__(self, place: Place, flags: Sequence[str], say: Callable[[str], None], *, repeats: bool) -> None:
        self._place, self._flags, self._say, self._repeats = place, flags, say, repeats
        self._warm = WarmProject(place, only(flags, "--vars"), only(flags, *SELECTING))
        self._project = project = self._warm.parsed.project
        selected = [project.nodes[node_id] for node_id in self._warm.selected & project.nodes.keys()]
        read = {source.id for node in selected for source in project.inputs(node) if source.kind == "source"}
        self._sources = [node for node in project.nodes.values() if node.id in read]
        self._started = self._build_at = self._monitor_at = now()
        self._built_from: object = None
        self._said: dict[str, str] = {}
        self._has_failed: dict[str, bool] = {}

    def has_changed(self) -> bool:
        return self._warm.has_changed()

    def play(self) -> int:
        """Plays one round, and returns its exit status. A step that fails does not stop the next."""
        try:
            return max(self._ingest(), self._build(), self._monitor())
        finally:
            storage.forget_copies()

    def _ingest(self) -> int:
        sources, status = [source for source in self._sources if source.ingest], 0
        for done in ingest(self._place, self._project, sources, appends=self._repeats) if sources else ():
            status |= done.has_failed
            is_idle = self._repeats and done.text().endswith(NOTHING_NEW)
            is_idle &= not self._has_failed.get(done.source.id)  # say that it is back
            self._has_failed[done.source.id] = done.has_failed
            self._tell(done.source.id, "" if is_idle else done.text(), is_news=not done.has_failed)
        return status

    def _build(self) -> int:
        inputs, started = self._inputs(), monotonic()
        if inputs == self._built_from and now() < self._build_at:
            return 0
        status = self._warm.build(self._flags)
        self._built_from, self._build_at = inputs, now() + (RETRY_AFTER if status else BUILD_AT_LEAST_EVERY)
        if self._repeats:
            self._say(f"The build {'failed' if status else 'passed'} in {monotonic() - started:.1f} s.")
            self._thin()
        return status

    def _inputs(self) -> object:
        """It equals the last round's only if no new row can have come. Of a source table, only a build can tell."""
        project = self._project
        feeds = (revision(project, s) if s.files and project.reads_files else object() for s in self._sources)
        return project.config.today(), *feeds

    def _thin(self) -> None:
        config = self._project.config
        with suppress(UserError), Ledger.of(self._place, config) as ledger, ledger.locks.closing():
            since, kept = max(self._started, now() - timedelta(1)), releases_to_keep(ledger.releases.where(), config)
            thin(ledger.database, ledger.target, since, kept)  # a ledger that is down has been reported by the build

    def _monitor(self) -> int:
        if now() < self._monitor_at:
            return 0
        self._monitor_at = now() + MONITOR_EVERY
        if self._repeats and self._has_lost_a_release():
            self._build_at = now()
        done = monitor(self._place, self._warm.parsed)
        self._tell("monitor", "\n".join([*(problem.title for problem in done.problems), *done.notes]))
        return int(done.fails)

    def _has_lost_a_release(self) -> bool:
        """A cache can come back empty, and only a build fills it."""
        with suppress(UserError):
            project = replace(self._project, config=load_config(self._place.root, "destinations"))
            products = (product for product in project.products if not self._warm.selected.isdisjoint(product.parents))
            return any(is_emptied(project, product, name) for product in products for name in product.release_to)
        return False

    def _tell(self, subject: str, text: str, *, is_news: bool = False) -> None:
        """A problem that lasts is printed once."""
        if text and (is_news or self._said.get(subject) != text):
            self._say(text)
        self._said[subject] = text
