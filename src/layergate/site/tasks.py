"""What needs doing, worst first: one task for each root cause, whether or not it has an incident yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from layergate.health import wording
from layergate.health.feeds import FEED
from layergate.health.holes import HOLE
from layergate.health.incidents import WARNING_KINDS
from layergate.health.problems import audience
from layergate.health.revocations import WAIVER
from layergate.ledger.records import Incident
from layergate.project.nodes import NO_LEVEL, Node, Product
from layergate.release.history import held_since
from layergate.site.deadlines import missed
from layergate.site.findings import Findings, in_words
from layergate.site.incidents import DEADLINE_KINDS, IncidentView, happened
from layergate.site.overview import TROUBLED, Site
from layergate.text import count, day_list, some

BEHIND = ("late", "at risk", "not ready")
_STOPPED = {"blocked": "is blocked", "error": "failed to build", "interrupted": "was interrupted"}
_AFTER_FAILURES = ("at risk", "late feed", "not built", "warning", "to review")


@dataclass(frozen=True)
class Task:
    state: str
    subject: Node | Product | str
    predicate: str
    causes: Sequence[str]
    steps: Sequence[str]
    """Sentences and commands."""
    products: Sequence[Product] = ()
    owners: Sequence[str] = ()
    level: str = NO_LEVEL
    since: datetime | None = None
    incidents: Sequence[Incident] = ()
    """Its own comes first."""


class Tasks:
    def __init__(self, site: Site) -> None:
        self._site, self._build = site, site.command("dbt", "build")
        self._unclaimed = {one.key: one for one in site.record.incidents if not one.recovered_at}
        stops = list(self._stops())
        stopped = [task.subject for task in stops if isinstance(task.subject, Node)]
        tasks = [*stops, *self._failed_checks(), *self._holes(stopped), *self._late_feeds(), *self._warnings()]
        tasks += [*self._other_incidents(), *self._held()]
        tasks += self._waiting(tasks)
        self.listed = sorted([*self._with_deadlines(tasks), *self._reviews()], key=self._place)

    def of(self, incident: Incident) -> Task | None:
        return next((task for task in self.listed if any(one.id == incident.id for one in task.incidents)), None)

    def headline(self) -> str:
        site = self._site
        troubled = [
            product
            for product in site.products
            if site.product_state(product) in (*TROUBLED, "not released", "held") or site.timeliness(product) in BEHIND
        ]
        if not site.record.run:
            return "No build yet"
        if troubled:
            return f"{len(troubled)} of {count(len(site.products), 'product')} {_need(len(troubled))} attention"
        if models := sum(site.state(node) in TROUBLED for node in site.nodes):
            return f"{count(models, 'model')} {_need(models)} attention"
        if failed := len(site.record.failed_tests):
            return f"{count(failed, 'test')} failed"
        if late := len(site.record.late_feeds):
            return f"{count(late, 'feed')} {'is' if late == 1 else 'are'} late"
        if others := sum(task.state not in _AFTER_FAILURES for task in self.listed):
            return f"{count(others, 'incident')} {_need(others)} attention"
        warned = sum(site.state(node) == "warning" for node in site.nodes)
        return "Everything is published" + (f", {count(warned, 'model')} with warnings" if warned else "")

    def _place(self, task: Task) -> tuple[object, ...]:
        makes_late = _holds_up(task) and any(self._site.timeliness(product) == "late" for product in task.products)
        kind = _AFTER_FAILURES.index(task.state) if task.state in _AFTER_FAILURES and not makes_late else -1
        return kind, task.level, not makes_late, task.since or self._site.written_at

    def _task(self, task: Task, nodes: Sequence[Node], *keys: str) -> Task:
        """With who is concerned, and with the open incidents that have these keys."""
        incidents = [self._unclaimed.pop(key) for key in keys if key in self._unclaimed]
        who, since = audience(self._site.project, nodes), min((one.opened_at for one in incidents), default=task.since)
        owners = list(dict.fromkeys(node.owner for node in nodes if node.owner)) or who.owners
        return replace(
            task, products=who.products, owners=owners, level=who.levels[0], since=since, incidents=incidents
        )

    def _stops(self) -> Iterator[Task]:
        site = self._site
        for node in (node for node in site.nodes if site.state(node) in _STOPPED and not site.is_skipped(node)):
            findings, result = Findings(site, node), site.record.results[node.id]
            selector = f"source:{node.name}+" if node.kind == "source" else f"+{node.name}+"
            again = ["Fix the cause, then run:", site.command("dbt", "build", "-s", selector)]
            steps = [self._build] if result.status == "interrupted" else findings.sections().get("Next", again)
            causes = findings.why_it_stopped() or ["The build ended before this model did."] * (steps == [self._build])
            if days := site.holes.missing.get(node.id):
                causes = [*causes[:2], f"It has not loaded its input for {day_list(days)}.", *causes[2:]]
            task = Task(result.status, node, _STOPPED[result.status], causes, steps, since=result.started_at)
            yield self._task(task, [node], f"model:{node.id}")

    def _failed_checks(self) -> Iterator[Task]:
        site, again = self._site, "Fix the data or the check, then run:"
        for node in (node for node in site.nodes if site.state(node) == "failed"):
            findings = Findings(site, node)
            keys = [f"check:{node.id}", *(f"model:{rule.id}" for rule in findings.shown(findings.last) if rule.blocks)]
            steps = [again, site.command("dbt", "build", "-s", f"+{node.name}+")]
            steps += [site.command("layergate", "monitor")] if keys[0] in self._unclaimed else []
            causes = [*findings.why_it_stopped(), *site.revoked(node)]
            task = Task("failed", node, "is published, but fails a check", causes, steps)
            yield self._task(task, [node], *keys, WAIVER + node.id)
        for check in site.record.failed_tests:
            causes, steps = [check.result.detail] if check.result else [], [again, self._build]
            nodes = [site.project.nodes[check.node_id]] if check.node_id in site.project.nodes else []
            task = Task("failed", check.name, "failed", causes, steps, since=check.checked_at)
            yield self._task(task, nodes, f"model:{check.test_id}")

    def _holes(self, stopped: Sequence[Node]) -> Iterator[Task]:
        """Those that no block explains. One that a block has left keeps that block's incident."""
        site = self._site
        for node in site.holes.origins:
            line = [node, *site.project.ancestors(node)]
            if not any(one in line for one in stopped):
                causes = [wording.hole(node.name, site.holes.missing[node.id])]
                task = Task("missing days", node, "is missing days", causes, [self._build])
                yield self._task(task, [node], HOLE + node.id, *(f"model:{one.id}" for one in line))

    def _late_feeds(self) -> Iterator[Task]:
        site, steps = self._site, ["Ask its sender for the file. Once it has come, run:", self._build]
        for node in (node for node in site.nodes if node.id in site.record.late_feeds):
            feed = site.record.late_feeds[node.id]
            task = Task("late feed", site.by_name.get(feed.source, node), "is late", [wording.late_feed(feed)], steps)
            yield self._task(task, [node], FEED + node.id)

    def _warnings(self) -> Iterator[Task]:
        site = self._site
        for node in (node for node in site.nodes if node.id in site.record.results):
            if warnings := Findings(site, node).warnings():
                steps = ["Fix the data or change the rule, then run:"]
                steps.append(site.command("dbt", "build", "-s", f"+{node.name}+"))
                predicate = "has a warning" if len(warnings) == 1 else f"has {len(warnings)} warnings"
                task = Task("warning", node, predicate, list(map(in_words, warnings)), steps)
                check = self._unclaimed.get(f"check:{node.id}")
                keys = [check.key] if check and check.kind == "warning" else []
                yield self._task(task, [node], f"warning:{node.id}", *keys)

    def _held(self) -> Iterator[Task]:
        site = self._site
        for product in site.products:
            if since := held_since(site.releases(product)):
                causes, owners = ["It was rolled back, and no build releases it."], [*filter(None, [product.owner])]
                steps = ["Repair the data and build. Then run:", site.command("layergate", "resume", product.name)]
                yield Task("held", product, "is held", causes, steps, [product], owners, product.level, since)

    def _other_incidents(self) -> list[Task]:
        site, tasks = self._site, []
        for incident in (one for one in self._unclaimed.values() if one.kind not in DEADLINE_KINDS):
            command = {"ingest": "ingest", "check": "monitor"}.get(incident.key.partition(":")[0])
            step = site.command("layergate", command) if command else self._build
            state = (
                "warning"
                if incident.kind in WARNING_KINDS
                else "not released"
                if incident.kind == "release"
                else "open"
            )
            tasks.append(self._of_incident(incident, state, ["Fix the cause, then run:", step]))
        return tasks

    def _of_incident(self, incident: Incident, state: str, steps: Sequence[str]) -> Task:
        view = IncidentView(self._site, incident)
        causes = [f"It was held up because {one.subject} {happened(one)}." for one in view.causes()]
        causes += view.lines() if causes else []
        causes = causes or [in_words(rule) for rule, _, _ in view.rules()] or view.lines()[:3]
        task = Task(state, view.subject or incident.subject, happened(incident), causes, steps, view.products)
        level = min(incident.levels)
        return replace(task, owners=incident.owners, level=level, since=incident.opened_at, incidents=[incident])

    def _waiting(self, tasks: Sequence[Task]) -> list[Task]:
        """The models that are behind though nothing above them is wrong now."""
        site, stopping = self._site, [task for task in tasks if _holds_up(task)]
        origins = [task.subject for task in stopping if isinstance(task.subject, Node)]
        origins += [node for task in stopping for one in task.incidents for node in site.origins(one)]
        explained = {node.id for node in [*origins, *site.project.downstream(origins)]}
        nodes = [node for node in site.nodes if site.state(node) in TROUBLED and node.id not in explained]
        if not nodes or not site.record.run:
            return []
        causes = [f"Not built, skipped or built on old data: {some([node.name for node in nodes])}."]
        subject, verb = (nodes[0], "waits") if len(nodes) == 1 else (count(len(nodes), "model"), "wait")
        return [self._task(Task("not built", subject, f"{verb} for a build", causes, [self._build]), nodes)]

    def _with_deadlines(self, tasks: list[Task]) -> list[Task]:
        """A missed deadline joins the task that causes it, and is a task of its own only where none does."""
        site, tasks = self._site, list(tasks)
        for product in site.products:
            state = site.timeliness(product)
            own = [one for one in site.incidents_of(product) if one.kind in DEADLINE_KINDS and not one.recovered_at]
            causing = [i for i, task in enumerate(tasks) if _holds_up(task) and product in task.products]
            for i in causing:
                tasks[i] = replace(tasks[i], incidents=[*tasks[i].incidents, *own])
            if not causing and (own or state in BEHIND):
                tasks.append(self._of_deadline(product, state if state in BEHIND else "at risk", own))
        return tasks

    def _of_deadline(self, product: Product, state: str | None, incidents: Sequence[Incident]) -> Task:
        lateness = self._site.record.lateness
        assert lateness and state
        cycle = lateness.outlook(product).cycle.shifted(-1 if state == "late" else 0)
        causes = (
            missed(self._site, product, cycle.due, None, is_explained=False) if state == "late" else lateness.why(cycle)
        )
        task = Task(state, product, f"is {state}", causes, [self._build], [product], level=product.level)
        since = min((one.opened_at for one in incidents), default=cycle.due if state == "late" else None)
        return replace(task, owners=[product.owner] if product.owner else [], since=since, incidents=incidents)

    def _reviews(self) -> Iterator[Task]:
        for incident in (one for one in self._site.record.incidents if one.state == "to review"):
            notes = [
                *(() if incident.cause else ("--cause", "WHY")),
                *(() if incident.prevention else ("--prevention", "HOW")),
            ]
            steps = ["It is repaired. To close it, record its cause and its prevention:"]
            steps.append(self._site.command("layergate", "incidents", str(incident.id), *notes))
            yield self._of_incident(incident, "to review", steps)


def _holds_up(task: Task) -> bool:
    return task.state not in ("warning", "to review")


def _need(number: int) -> str:
    return "needs" if number == 1 else "need"
