"""The state of each model and product, as every page shows it."""

import hashlib
import re
import shlex
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import PurePosixPath

from layergate.gate.account import ONLY_WARNS, Account, declared_checks
from layergate.gate.outcomes import Score, scores
from layergate.health import wording
from layergate.health.feeds import FEED
from layergate.health.holes import Holes
from layergate.health.problems import is_skipped
from layergate.ledger.records import DeclaredCheck, Incident, ModelResult, Release, Run, Waiver, now
from layergate.lineage.models import Lineage
from layergate.project.data_tests import DataTest
from layergate.project.graph import Project
from layergate.project.nodes import LEVELS, NO_LEVEL, Node, Product, Relation, by_level
from layergate.project.pii import Withheld
from layergate.release.history import held_since
from layergate.review.findings import Finding
from layergate.rules.quarantined import Quarantined
from layergate.site.profiles import Sketch
from layergate.site.record import Record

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
    "loaded",
    "not loaded",
    "unchecked",
]
"""Worst first, and causes before their effects."""
TROUBLED = STATES[: STATES.index("late feed")]
RUNS = 100
_WARNED = ("late feed", "warning")
_LIVE = ("view", "ephemeral")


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
    compiled: Mapping[str, str]
    """By node id, the SQL of a full refresh, where it may be shown."""
    quarantines: Mapping[str, Quarantined | None]
    """None where the warehouse could not be read."""
    audit_table: Callable[[Node, str], Relation]
    flags: Sequence[str]
    """What a command needs to reach the same target."""
    is_editable: bool = False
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
        if result is None and (buffers := self.buffers(node)):
            return "loaded" if all(map(self._has_loaded, buffers)) else "not loaded"
        if result is None:
            return "not built" if node.holds_rows and node.kind != "source" else "unchecked"
        if result.status != "published":
            return result.status
        if self.revoked(node) or any(rule.blocks for rule in result.rules):  # in the published table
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

    def revocations(self, node: Node) -> list[Waiver]:
        """The revoked waivers whose rows are still published."""
        return [waiver for waiver in self.record.waivers.get(node.id, ()) if waiver.needs_audit]

    def revoked(self, node: Node) -> list[str]:
        """A sentence for each of its `revocations`."""
        return list(dict.fromkeys(wording.revoked(node.name, waiver) for waiver in self.revocations(node)))

    def buffers(self, source: Node) -> list[Node]:
        """The models that load a source's files."""
        return [child for child in self.project.children(source) if child.loads] if source.files else []

    def _has_loaded(self, buffer: Node) -> bool:
        result = self.record.results.get(buffer.id)
        return bool(result and result.status == "published" and buffer.id not in self.holes.missing)

    def is_skipped(self, node: Node) -> bool:
        return node.id in self.record.results and is_skipped(self.record.results[node.id])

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
            *(Gap(node, "missing days", self.holes.sentence(node, self.record.results)) for node in holes),
            *(Gap(node, "late feed", wording.late_feed(feeds[node.id])) for node in nodes if node.id in feeds),
        ]

    def rank(self, node: Node) -> int:
        return STATES.index(self.state(node))

    def pipeline(self, product: Product) -> list[Node]:
        ids = {node.id for node in self.project.ancestors(product)}
        return [node for node in self.nodes if node.id in ids]

    def causes(self, product: Product) -> list[Node]:
        """The nodes of its pipeline in the worst state that any is in, if that is a warning or worse."""
        pipeline = self.pipeline(product)
        worst = min(map(self.state, pipeline), key=STATES.index, default="published")
        return [node for node in pipeline if self.state(node) == worst] if worst in (*TROUBLED, *_WARNED) else []

    def product_state(self, product: Product) -> str:
        is_checked = any(node.id in self.record.results for node in self.project.ancestors(product))
        state = next(map(self.state, self.causes(product)), "published" if is_checked else "unchecked")
        if state in TROUBLED:
            return state
        if any(
            one.kind == "release" and one.subject == product.name and not one.recovered_at
            for one in self.record.incidents
        ):
            return "not released"
        return "held" if held_since(self.releases(product)) else state

    def timeliness(self, product: Product) -> str | None:
        return self.record.lateness.state(product) if self.record.lateness and product.deadline else None

    def data_date(self, thing: Node | Product) -> date | None:
        """Its newest published or delivered day. Without any of its own, that of the input that is furthest behind."""
        if isinstance(thing, Node) and (buffers := self.buffers(thing)):
            delivered = (day for buffer in buffers for day in self.record.delivered.get(buffer.id, ()))
            return max([*delivered, *filter(None, map(self.data_date, buffers))], default=None)
        if isinstance(thing, Node):
            return self._data_dates[thing.id]
        return min(filter(None, map(self.data_date, self.project.parents(thing))), default=None)

    @cached_property
    def _data_dates(self) -> dict[str, date | None]:
        dates: dict[str, date | None] = {}
        known: dict[tuple[str, datetime], date | None] = {}
        for node in self.project.in_order():
            result = self.record.results.get(node.id)
            is_whole = (
                result and result.status == "published" and node.materialized != "incremental" and node.kind != "source"
            )
            own = (result.last_day if result and is_whole else None) or self.record.newest_days.get(node.id)
            updated = self.record.updated_at
            is_current = node.materialized in _LIVE or (
                node.id in updated
                and all(
                    updated[n.id] <= updated[node.id]
                    for n in self.project.inputs(node)
                    if dates[n.id] and n.id in updated
                )
            )
            inherited = min(filter(None, (dates[parent.id] for parent in self.project.parents(node))), default=None)
            dates[node.id] = own or (inherited if is_current else self._date_at(node, self.written_at, known))
        return dates

    def _date_at(self, node: Node, moment: datetime, known: dict[tuple[str, datetime], date | None]) -> date | None:
        """Its data date at that time: the newest day that it had published, or that its inputs had at its build."""
        if (node.id, moment) not in known:
            spans = [
                s for s in self.record.spans.get(node.id, ()) if s.status == "published" and s.started_at <= moment
            ]
            kept = spans if node.materialized == "incremental" else spans[-1:]
            found = max((date.fromisoformat(last) for span in kept for _, last in span.days), default=None)
            read_at = moment if node.materialized in _LIVE else spans[-1].started_at if spans else None
            if read_at and not found:
                inputs = (self._date_at(parent, read_at, known) for parent in self.project.parents(node))
                found = min(filter(None, inputs), default=None)
            known[node.id, moment] = found
        return known[node.id, moment]

    def releases(self, product: Product) -> list[Release]:
        return [release for release in self.record.releases[::-1] if release.product == product.name]

    def incidents_of(self, thing: Node | Product) -> list[Incident]:
        """Newest first. A model's are those that began at it, and a product's are all that reached it."""
        return self._incidents.get(thing.id, [])

    @cached_property
    def _incidents(self) -> dict[str, list[Incident]]:
        found, products = defaultdict(list), {product.name: product for product in self.products}
        for incident in reversed(self.record.incidents):
            reached = [products[name] for name in incident.products if name in products]
            things: list[Node | Product] = [*self.origins(incident), *reached]
            for thing in things:
                found[thing.id].append(incident)
        return found

    def origins(self, incident: Incident) -> list[Node]:
        """The nodes at which it began: its own, a late feed's source, or those that its dbt test reads."""
        own_id, nodes = incident.key.partition(":")[2], self.project.nodes
        ids = self.tests[own_id].parents if own_id in self.tests else [own_id]
        found = [nodes[node_id] for node_id in ids if node_id in nodes]
        is_feed = incident.key.startswith(FEED)
        return [*(source for node in found if is_feed for source in self.project.inputs(node) if source.files), *found]

    @cached_property
    def misses(self) -> list[Incident]:
        return [incident for incident in self.record.incidents if incident.kind == "miss"]

    @cached_property
    def tests(self) -> dict[str, DataTest]:
        return {test.id: test for test in self.project.tests}

    @cached_property
    def runs(self) -> dict[int, Run]:
        """Those that have a page, newest first."""
        return {run.id: run for run in list(self.record.runs.values())[::-1][:RUNS]}

    def run_at(self, moment: datetime | None) -> Run | None:
        """The run that was going on."""
        place = bisect_right(self._by_start, moment, key=lambda run: run.started_at) if moment else 0
        run = self._by_start[place - 1] if place else None
        return run if run and moment and moment <= (run.finished_at or run.started_at) else None

    @cached_property
    def _by_start(self) -> list[Run]:
        return sorted(self.record.runs.values(), key=lambda run: run.started_at)

    def command(self, *words: str) -> str:
        return shlex.join([*words, *self.flags])

    def scores(self) -> dict[str, Score]:
        return scores(self._standing.values(), self.account.checks)

    def score(self, node: Node) -> Score:
        """Those of all nodes add up to `scores`, but for a test that belongs to none."""
        own = [self._standing[node.id]] if node.id in self._standing else []
        parts = scores(own, list(self.checks.get(node.id, {}).values())).values()
        return Score(*map(sum, zip(*map(astuple, parts), strict=True)))

    @cached_property
    def _standing(self) -> dict[str, ModelResult]:
        """The last results. A rule is not met while rows that a revoked waiver let past it are still published."""
        found = {}
        for node in (node for node in self.nodes if node.id in self.record.results):
            result, unmet = self.record.results[node.id], {waiver.rule_id for waiver in self.revocations(node)}
            rules = [replace(rule, success=False) if rule.id in unmet else rule for rule in result.rules]
            found[node.id] = replace(result, rules=rules)
        return found

    @cached_property
    def account(self) -> Account:
        """With the checks that layergate adds, such as those of landed files, since the pages list them too."""
        checks = {check.key: check for check in declared_checks(self.project, self.lineage.suites)}
        for node_id, rule in ((i, rule) for i, result in self._standing.items() for rule in result.rules):
            why_not = "" if rule.severity == "critical" else ONLY_WARNS
            name = f"{self.project.names[node_id]}:{rule.id}"
            checks.setdefault(
                (node_id, rule.id), DeclaredCheck(node_id, rule.id, name, why_not, dimension=rule.dimension)
            )
        return Account(list(checks.values()))

    @cached_property
    def feeds(self) -> dict[str, list[Node]]:
        """By node id, the sources of files that it is made from."""
        found: dict[str, list[Node]] = {}
        for node in self.project.in_order():
            inherited = {feed.id: feed for parent in self.project.parents(node) for feed in found[parent.id]}
            found[node.id] = [node] if node.files else list(inherited.values())
        return found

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
