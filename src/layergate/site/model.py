"""What one model's page shows beyond its state and its rules: why it was skipped, its columns and its past."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any

from layergate.gate.quarantine import QUARANTINE
from layergate.health import wording
from layergate.ledger.records import Coverage, Incident, Span
from layergate.project.nodes import ColumnDoc, Node
from layergate.site.charts import Axis
from layergate.site.findings import Findings
from layergate.site.offers import offers
from layergate.site.overview import Site
from layergate.site.rules import Rules, RuleView
from layergate.warehouse.columns import Column, schema_changes
from layergate.warehouse.sql import table

RECENT_BUILDS, EARLIER_STOPS = 7, 20


@dataclass(frozen=True)
class Blocker:
    """A model upstream that stopped the build in which another was skipped."""

    node: Node
    status: str
    causes: list[str]
    """Empty if it has been built again since."""


class ModelView:
    def __init__(self, site: Site, node: Node) -> None:
        self._site, self.node, record = site, node, site.record
        self.findings = Findings(site, node)
        self.result, self.withheld = self.findings.last, self.findings.withheld
        self.spans, self._schemas = record.spans.get(node.id, ()), record.schemas.get(node.id, ())
        self.coverage = record.coverage.get(node.id, Coverage())

    @property
    def was_marked_since(self) -> bool:
        last = self.findings.published if self.result and self.result.status == "skipped" else self.result
        return last is not None and self.findings.is_hidden(last)

    @cached_property
    def rules(self) -> list[RuleView]:
        return Rules(self._site, self.node, self.findings).views()

    @cached_property
    def axis(self) -> Axis | None:
        """Shared by all its strips and charts."""
        days = [day for rule in self.rules for day in (*rule.verdicts, *(reading.day for reading in rule.readings))]
        return Axis.of(days) if days else None

    def last_build(self) -> Span | None:
        """The last one that ran."""
        return next((span for span in reversed(self.spans) if span.status != "skipped"), None)

    def builds(self) -> list[Span]:
        """The last few, and the last that stopped at this model before those. Newest first."""
        spans = list(reversed(self.spans))
        stops = [span for span in spans[RECENT_BUILDS:] if span.status not in ("published", "skipped")]
        return [*spans[:RECENT_BUILDS], *stops[:EARLIER_STOPS]]

    def failed_in(self, span: Span) -> list[str]:
        """The rules that a build did not meet, without what they found."""
        failures = self._site.record.judged.failures
        unmet = (rule for rule in self.rules if (one := failures.get((span.id, rule.result.id))) and not one.success)
        return [rule.result.sentence for rule in unmet]

    def in_words(self, rule_id: str) -> str:
        return next((rule.result.sentence for rule in self.rules if rule.result.id == rule_id), rule_id)

    def quarantine_query(self) -> str:
        return f"select * from {table(self._site.audit_table(self.node, QUARANTINE))}"

    def blockers(self) -> list[Blocker]:
        site, found = self._site, []
        for node in site.project.ancestors(self.node) if self.spans else ():
            spans = site.record.spans.get(node.id, ())
            span = next((span for span in reversed(spans) if span.run_id == self.spans[-1].run_id), None)
            if span and span.status in ("blocked", "error") and not (span is spans[-1] and site.is_skipped(node)):
                causes = Findings(site, node).why_it_stopped() if spans[-1].status == span.status else []
                found.append(Blocker(node, span.status, causes))
        return found

    def incidents_upstream(self) -> list[Incident]:
        """The open blocks and failures."""
        upstream = (one for node in self._site.project.ancestors(self.node) for one in self._site.incidents_of(node))
        return list({one.id: one for one in upstream if one.key.startswith("model:") and not one.recovered_at}.values())

    @cached_property
    def columns(self) -> list[ColumnDoc]:
        documented = {column.name.lower(): column for column in self.node.columns}
        traced = dict.fromkeys(name for name, _ in self._site.lineage.as_input(self.node).columns if name)
        stored = self._schemas[-1].columns if self._schemas and not self.withheld.everything else {}
        found = {name.lower(): (name, kind) for name, kind in (stored or traced).items()}
        found |= {key: (column.name, column.type) for key, column in documented.items() if key not in found}
        docs = [(documented.get(key, ColumnDoc(name)), name, kind) for key, (name, kind) in found.items()]
        return [
            replace(doc, name=name, type=kind or doc.type, pii=name.lower() in self.withheld.names)
            for doc, name, kind in docs
        ]

    def schema_changes(self) -> list[tuple[datetime, list[str]]]:
        steps = pairwise(() if self.withheld.everything else self._schemas)
        return [(new.seen_at, found) for old, new in steps if (found := schema_changes(old.columns, new.columns))][::-1]

    def code_changed_at(self) -> datetime | None:
        """When a build first ran its present SQL, if any ran another."""
        return max((new.seen_at for old, new in pairwise(self._schemas) if old.code != new.code), default=None)

    def left_alone(self) -> list[str]:
        return list(wording.left_alone(self.node.name, self.coverage))

    def decisions(self) -> list[str]:
        """Newest first. A source has the erasures of its buffers."""
        site = self._site
        of_buffers = (site.record.coverage.get(buffer.id, Coverage()).decisions for buffer in site.buffers(self.node))
        found = {*self.coverage.decisions, *(each for own in of_buffers for each in own if each.action == "erase")}
        return [wording.decided(each, site.project.config) for each in sorted(found, key=lambda d: d.at, reverse=True)]

    def complete_through(self) -> date | None:
        """The day before its watermark, where a feed gives it one."""
        feeds, published = self._site.feeds[self.node.id], self.findings.published
        is_counted = any(not feed.files or not feed.files.ended for feed in feeds if self.node.loads or feed.ingest)
        return (
            published.complete_before - timedelta(1) if is_counted and published and published.complete_before else None
        )

    def rule_command(self, action: str) -> str:
        rules = self.findings.rules.values()
        checked = {name.lower() for rule in rules if rule.type.endswith("not_be_null") for name in rule.columns}
        column = next((column.name for column in self.columns if column.name.lower() not in checked), "a_column")
        words = ("rule", action, self.node.name, "expect_column_values_to_not_be_null", f"column={column}")
        return self._site.command("layergate", *words)

    def offers(self) -> list[tuple[str, list[dict[str, Any]]]]:
        """For each column, and last for the table."""
        profiles = sketch.columns if (sketch := self._site.sketches.get(self.node.id)) else {}
        columns = (Column(each.name, (each.type or "VARCHAR").upper()) for each in self.columns)
        return [
            *((c.name, offers(c, profiles.get(c.name, {}).get("hints", {}))) for c in columns),
            ("", offers(None, {})),
        ]
