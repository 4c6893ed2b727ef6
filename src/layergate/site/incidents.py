"""One incident's page: what was found then, what it led to, and how it ended."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

from layergate.health.feeds import FEED
from layergate.health.incidents import WARNING_KINDS
from layergate.ledger.records import Incident, RuleResult
from layergate.project.nodes import Node, Product
from layergate.site.deadlines import missed
from layergate.site.findings import Findings
from layergate.site.overview import Site
from layergate.site.record import first_failures, spans_during
from layergate.site.rules import state_of
from layergate.text import day_list

DEADLINE_KINDS = ("miss", "at risk")
STOPS_LISTED = 5
_HAPPENED = {
    "block": "was blocked",
    "error": "failed",
    "warning": "raised a warning",
    "check": "failed a rule after it was published",
    "hole": "was missing days",
    "release": "was not released",
    "miss": "missed its deadline",
    "at risk": "was at risk of missing its deadline",
    "no build": "had no build",
}
_HAPPENED_BY_KEY = {"feed": "was late", "ingest": "was not ingested", "waiver": "had a waiver revoked"}


@dataclass(frozen=True)
class Event:
    at: datetime
    what: str
    run_id: int | None = None
    incident: Incident | None = None


def happened(incident: Incident) -> str:
    """What follows its subject in a sentence."""
    family = incident.key.partition(":")[0]
    return _HAPPENED_BY_KEY.get(family) or _HAPPENED.get(incident.kind, incident.kind)


def worst_first(incidents: Sequence[Incident]) -> list[Incident]:
    """Those that are not closed, and then the others, newest first."""

    def place(one: Incident) -> tuple[object, ...]:
        if one.state == "closed":
            return (2, -one.id)
        return (bool(one.recovered_at), one.kind == "warning", one.kind == "miss", min(one.levels), -one.id)

    return sorted(incidents, key=place)


def named_rules(views: Iterable["IncidentView"]) -> dict[str, tuple[Node | Product | str, str]]:
    """Each rule's model and sentence, by the name that `summary` gives it."""
    return {
        f"{view.incident.subject} {rule_id}": (view.subject or view.incident.subject, said)
        for view in views
        for rule_id, said in zip(view.incident.rules, view.sentences, strict=True)
    }


class IncidentView:
    def __init__(self, site: Site, incident: Incident) -> None:
        self._site, self.incident = site, incident
        self._spans = spans_during(incident, site.record.spans)
        node = site.project.nodes.get(incident.key.partition(":")[2])
        self._findings = Findings(site, node) if node else None

    @property
    def subject(self) -> Node | Product | None:
        named = [node for node in self._site.origins(self.incident) if node.name == self.incident.subject]
        products = [product for product in self.products if product.name == self.incident.subject]
        return named[0] if named else products[0] if products else None

    @property
    def products(self) -> list[Product]:
        return [product for product in self._site.products if product.name in self.incident.products]

    @property
    def days(self) -> str:
        return day_list(map(date.fromisoformat, self.incident.days))

    @property
    def is_hidden(self) -> bool:
        """Whether its text can hold values of a column that has become `pii`."""
        if not self._findings or not (self.incident.rules or self.incident.key.startswith("model:")):
            return False
        return self._findings.is_hidden(self._site.record.earlier.get(self._spans[0].id) if self._spans else None)

    def rules(self) -> list[tuple[RuleResult, str, int]]:
        """Each as the first build that failed it found it, with its state and that run's id."""
        record, findings = self._site.record, self._findings
        if not findings or not self.incident.key.startswith(("model:", "warning:")):  # no build found the others
            return []
        return [
            (rule, state_of(rule), span.run_id)
            for rule_id, span in first_failures(self.incident, self._spans, record.judged).items()
            for rule in findings.shown(record.earlier[span.id])
            if rule.id == rule_id
        ]

    @cached_property
    def sentences(self) -> list[str]:
        """Its rules in words, or by their ids where the ledger no longer says more."""
        rules = self._findings.rules if self._findings else {}
        said = {i: self._findings.sentence(rules[i]) for i in self.incident.rules if self._findings and i in rules}
        said |= {rule.id: rule.sentence for rule, _, _ in self.rules()}
        return [said.get(rule_id, rule_id) for rule_id in self.incident.rules]

    def lines(self) -> list[str]:
        """What its alert said, without the products and owners. A missed deadline is told as we know it today."""
        if self.incident.kind == "miss" and isinstance(product := self.subject, Product):
            incident = self.incident
            return missed(
                self._site, product, incident.opened_at, incident.recovered_at, is_explained=bool(self.causes())
            )
        lines = [] if self.is_hidden else self.incident.body.splitlines()
        return [line for line in lines if line.strip() and not line.startswith(("Products: ", "Owners: "))]

    def skipped(self) -> list[Node]:
        site, run = self._site, self._site.run_at(self.incident.opened_at)
        below = site.project.downstream(site.origins(self.incident)) if self.incident.key.startswith("model:") else []
        spans = ((node, span) for node in site.project.by_layer(below) for span in site.record.spans.get(node.id, ()))
        return [node for node, span in spans if run and span.run_id == run.id and span.status == "skipped"]

    def misses(self) -> list[Incident]:
        return [one for one in self._site.misses if _led_to(self.incident, one)]

    def causes(self) -> list[Incident]:
        return [one for one in self._site.record.incidents if _led_to(one, self.incident)]

    def events(self) -> list[Event]:
        site, incident = self._site, self.incident
        opening, closing = site.run_at(incident.opened_at), site.run_at(incident.recovered_at)
        is_of_a_run = opening and incident.kind not in (*DEADLINE_KINDS, "check")
        events = [Event(incident.opened_at, "Opened", opening.id if opening and is_of_a_run else None)]
        stops = [span for span in self._spans if span.status in ("blocked", "error") and incident.kind != "warning"]
        again = [Event(s.started_at, "Stopped again", s.run_id) for s in stops if s.started_at > incident.opened_at]
        if len(again) > STOPS_LISTED:
            again = [again[0], replace(again[-1], what=f"Stopped {len(again) - 1:,} more times, the last")]
        events += again
        events += [Event(one.opened_at, f"{one.subject} missed its deadline", incident=one) for one in self.misses()]
        if incident.acknowledged_at:
            events.append(Event(incident.acknowledged_at, f"Acknowledged by {incident.acknowledged_by}"))
        if incident.recovered_at:
            events.append(Event(incident.recovered_at, incident.ending.capitalize(), closing.id if closing else None))
        return sorted(events, key=lambda event: event.at)


def _led_to(cause: Incident, miss: Incident) -> bool:
    """Whether it held the product up at the deadline. Of the warnings, only a late feed does."""
    holds_up = cause.kind not in (*DEADLINE_KINDS, *WARNING_KINDS) or cause.key.startswith(FEED)
    if miss.kind != "miss" or not holds_up or miss.subject not in cause.products:
        return False
    return cause.opened_at <= miss.opened_at <= (cause.recovered_at or miss.opened_at)
