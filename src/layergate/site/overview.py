"""The state of each model and product, as every page shows it."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import PurePosixPath

from layergate.gate.account import Account, declared_checks
from layergate.gate.outcomes import scores
from layergate.health import wording
from layergate.health.deadlines import Cycle
from layergate.health.holes import Holes
from layergate.ledger.records import DeclaredCheck, Incident, Release, now
from layergate.lineage.models import Lineage
from layergate.project.graph import Project
from layergate.project.nodes import LEVELS, NO_LEVEL, Node, Product, by_level
from layergate.project.pii import Withheld
from layergate.review.findings import Finding
from layergate.site.profiles import Sketch
from layergate.site.record import DAYS, Record
from layergate.text import count

STATES = [
    "blocked",
    "error",
    "interrupted",
    "failed",
    "skipped",
    "missing days",
    "incomplete",
    "stale",
    "not built",
    "late feed",
    "warning",
    "published",
    "unchecked",
]
"""Worst first, and causes before their effects."""
_TROUBLED = STATES[: STATES.index("late feed")]
_WARNED = ("late feed", "warning")


@dataclass(frozen=True)
class Gap:
    """A hole or a late feed."""

    node: Node
    state: str
    sentence: str


@dataclass(frozen=True)
class Site:
    project: Project
    record: Record
    lineage: Lineage
    findings: Mapping[str, Sequence[Finding]]
    sketches: Mapping[str, Sketch]
    withheld: Callable[[Node], Withheld]
    written_at: datetime = field(default_factory=now)

    def page(self, thing: Node | Product) -> str:
        """A plain name is the file's name. Any other gets a digest, so that no two collide on any file system."""
        plain = re.sub(r"[^a-z0-9_.]", "-", thing.name.lower())[:100]
        is_own = plain == thing.name and thing.id.split(".")[1] == self.project.name
        name = plain if is_own else f"{plain}-{hashlib.sha256(thing.id.encode()).hexdigest()[:8]}"
        return f"{'products' if isinstance(thing, Product) else 'models'}/{name}.html"

    @cached_property
    def nodes(self) -> list[Node]:
        return self.project.by_layer(self.project.nodes.values())

    @cached_property
    def products(self) -> list[Product]:
        return by_level(self.project.products)

    @cached_property
    def by_name(self) -> dict[str, Node | Product]:
        things: list[Node | Product] = [*self.products, *self.nodes]
        return {thing.name: thing for thing in things}

    def business(self, node: Node) -> str:
        """The folder below its layer's, or else the second word of its name."""
        if node.kind == "source":
            return node.name.partition(".")[0]
        folders, words = PurePosixPath(node.path).parent.parts, node.name.split("_")
        below = folders[folders.index(node.layer) + 1 :] if node.layer in folders else ()
        return below[0] if below else words[1] if len(words) > 2 and words[0] == node.layer else ""

    def state(self, node: Node) -> str:
        result = self.record.results.get(node.id)
        if result is None:
            return "not built" if node.holds_rows and node.kind != "source" else "unchecked"
        if result.status != "published":
            return result.status
        if any(rule.blocks for rule in result.rules):  # in the published table
            return "failed"
        if node.id in self.holes.upstream:
            return "incomplete"
        if node.id in self.holes.missing:
            return "missing days"
        if result.stale_from:
            return "stale"
        if node.id in self.record.late_feeds:
            return "late feed"
        return "warning" if any(rule.warns for rule in result.rules) else "published"

    @cached_property
    def holes(self) -> Holes:
        return Holes(self.project, self.record.coverage)

    def gaps(self, thing: Node | Product | None = None) -> list[Gap]:
        """The holes and late feeds in it or upstream of it, or else in the whole project."""
        missing, feeds = self.holes.missing, self.record.late_feeds
        if not missing and not feeds:
            return []
        own = [thing] if isinstance(thing, Node) else []
        nodes = [*self.project.ancestors(thing)[::-1], *own] if thing else self.nodes
        holes = [node for node in nodes if node.id in missing and (node in own or node.id not in self.holes.upstream)]
        if isinstance(thing, Node) and thing.files:  # a feed's incident links to its source
            nodes = self.project.children(thing)
        return [
            *(Gap(node, "missing days", wording.hole(node.name, missing[node.id])) for node in holes),
            *(Gap(node, "late feed", wording.late_feed(feeds[node.id])) for node in nodes if node.id in feeds),
        ]

    def rank(self, node: Node) -> int:
        return STATES.index(self.state(node))

    def headline(self) -> str:
        troubled = [
            p
            for p in self.products
            if self.product_state(p) in (*_TROUBLED, "not released")
            or self.timeliness(p) in ("late", "at risk", "not ready")
        ]
        models = [node for node in self.nodes if self.state(node) in _TROUBLED]
        if not self.record.run:
            return "No build yet"
        if troubled:
            verb = "needs" if len(troubled) == 1 else "need"
            return f"{len(troubled)} of {count(len(self.products), 'product')} {verb} attention"
        if models:
            return f"{count(len(models), 'model')} {'needs' if len(models) == 1 else 'need'} attention"
        if failed := len(self.record.failed_tests):
            return f"{count(failed, 'test')} failed"
        if late := len(self.record.late_feeds):
            return f"{count(late, 'feed')} {'is' if late == 1 else 'are'} late"
        warned = sum(self.state(node) == "warning" for node in self.nodes)
        return "Everything is published" + (f", {count(warned, 'model')} with warnings" if warned else "")

    def pipeline(self, product: Product) -> list[Node]:
        ids = {node.id for node in self.project.ancestors(product)}
        return [node for node in self.nodes if node.id in ids]

    def causes(self, product: Product) -> list[Node]:
        """The nodes of its pipeline in the worst state that any is in, if that is a warning or worse."""
        pipeline = self.pipeline(product)
        worst = min(map(self.state, pipeline), key=STATES.index, default="published")
        return [node for node in pipeline if self.state(node) == worst] if worst in (*_TROUBLED, *_WARNED) else []

    def product_state(self, product: Product) -> str:
        is_checked = any(node.id in self.record.results for node in self.project.ancestors(product))
        state = next(map(self.state, self.causes(product)), "published" if is_checked else "unchecked")
        if state in _TROUBLED:
            return state
        if any(
            one.kind == "release" and one.subject == product.name and not one.recovered_at
            for one in self.record.incidents
        ):
            return "not released"
        return state

    def timeliness(self, product: Product) -> str | None:
        return self.record.lateness.state(product) if self.record.lateness and product.deadline else None

    def data_date(self, thing: Node | Product) -> date | None:
        """Its newest published day. Without days of its own, that of the input which is furthest behind."""
        if isinstance(thing, Node):
            return self._data_dates[thing.id]
        return min(filter(None, map(self.data_date, self.project.parents(thing))), default=None)

    @cached_property
    def _data_dates(self) -> dict[str, date | None]:
        dates: dict[str, date | None] = {}
        for node in self.project.in_order():
            result = self.record.results.get(node.id)
            is_whole = (
                result and result.status == "published" and node.materialized != "incremental" and node.kind != "source"
            )
            own = (result.last_day if result and is_whole else None) or self.record.newest_days.get(node.id)
            updated = self.record.updated_at
            is_current = node.materialized in ("view", "ephemeral") or (
                node.id in updated
                and all(
                    updated[n.id] <= updated[node.id]
                    for n in self.project.inputs(node)
                    if dates[n.id] and n.id in updated
                )
            )
            inherited = min(filter(None, (dates[parent.id] for parent in self.project.parents(node))), default=None)
            dates[node.id] = own or (inherited if is_current else None)
        return dates

    def margins(self, product: Product) -> list[tuple[date, float]]:
        """Minutes between being ready and being due, by day. A day that never became ready is left out."""
        if not self.record.lateness or not product.deadline or not self.record.runs:
            return []
        first = min(run.started_at for run in self.record.runs.values())
        last = Cycle.last(self.project, product, self.record.lateness.past, self.written_at)
        cycles = [cycle for ago in range(DAYS, -2, -1) if (cycle := last.shifted(-ago)).due > first]
        return [(cycle.day, (cycle.due - at).total_seconds() / 60) for cycle in cycles if (at := cycle.ready_at())]

    def releases(self, product: Product) -> list[Release]:
        return [release for release in self.record.releases[::-1] if release.product == product.name]

    @cached_property
    def open_incidents(self) -> list[Incident]:
        found = [incident for incident in self.record.incidents if incident.state != "closed"]
        return sorted(
            found,
            key=lambda one: (
                bool(one.recovered_at),
                one.kind == "warning",
                one.kind == "miss",
                min(one.levels),
                -one.id,
            ),
        )

    def scores(self) -> dict[str, tuple[int, int]]:
        return scores(self.record.results[node.id] for node in self.nodes if node.id in self.record.results)

    @cached_property
    def account(self) -> Account:
        return Account(declared_checks(self.project, self.lineage.suites))

    @cached_property
    def checks(self) -> dict[str, dict[str, DeclaredCheck]]:
        """By node and check."""
        found: dict[str, dict[str, DeclaredCheck]] = {}
        for check in self.account.checks:
            found.setdefault(check.node_id, {})[check.check_id] = check
        return found

    def coverage(self) -> dict[str, tuple[int, int]]:
        """By level, the models that have rules and all the models."""
        models = [node for node in self.nodes if node.kind == "model" and node.holds_rows]
        gated = {i for i, suite in self.lineage.suites.items() if any(not rule.after_publish for rule in suite.rules)}
        gated |= self.project.gating.tests.keys()
        at = {level: [n.id in gated for n in models if self.project.level(n) == level] for level in (*LEVELS, NO_LEVEL)}
        return {level: (sum(found), len(found)) for level, found in at.items() if found}
