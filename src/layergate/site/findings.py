"""What a build found, as the site may show it today: a column can have become `pii` since."""

import re
from dataclasses import replace

from layergate.gate.results import has_private_arguments
from layergate.ledger.records import ModelResult, RuleResult
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.rules.rule import Rule, Suite
from layergate.rules.sentences import sentence
from layergate.site.overview import Site
from layergate.site.record import last_published


class Findings:
    """Of one model."""

    def __init__(self, site: Site, node: Node) -> None:
        self._site, self._node, record = site, node, site.record
        self.last = record.results.get(node.id)
        self.withheld = site.withheld(node) | Withheld.of(self.last.pii if self.last else ())
        self.rules = {rule.id: rule for rule in site.lineage.suites.get(node.id, Suite()).rules}
        self._columns = [name for schema in record.schemas.get(node.id, ())[-1:] for name in schema.columns]

    @property
    def published(self) -> ModelResult | None:
        """The result of the build whose rows are in the table."""
        if self.last and self.last.status == "published":
            return self.last
        span = last_published(self._site.record.spans.get(self._node.id, ()))
        return self._site.record.earlier.get(span.id) if span else None

    def is_hidden(self, result: ModelResult | None) -> bool:
        """Whether it may have been recorded before a column became `pii`, and so can hold that column's values."""
        known, names = Withheld.of(result.pii if result else ()), [*self._columns, *self.withheld.names]
        if self.withheld.everything != known.everything:
            return self.withheld.everything
        return any(name in self.withheld and name not in known for name in names)

    def shown(self, result: ModelResult | None) -> list[RuleResult]:
        if result is None or not self.is_hidden(result):
            has_samples = self._site.project.config.samples != "none"  # which an earlier build may have recorded
            return [rule if has_samples else replace(rule, sample=()) for rule in (result.rules if result else ())]
        said = {rule_id: self.sentence(rule) for rule_id, rule in self.rules.items()}
        return [replace(r, sentence=said.get(r.id, r.id), detail="", sample=(), rows_query="") for r in result.rules]

    def message(self, result: ModelResult | None) -> str:
        return result.message if result and not self.is_hidden(result) else ""

    def sections(self) -> dict[str, list[str]]:
        """What the message of the last build's block says is kept, and says to do next."""
        found = re.findall(r"^  (Kept|Next) +(.*(?:\n {12}.*)*)", self.message(self.last), re.M)
        return {label: [line.strip() for line in lines.splitlines()] for label, lines in found}

    def why_it_stopped(self) -> list[str]:
        lines = [in_words(rule) for rule in self.shown(self.last) if rule.blocks]
        return lines or [line for line in [" ".join(self.message(self.last).split())[:400]] if line]

    def warnings(self) -> list[RuleResult]:
        """Those that stand against the published rows."""
        return [rule for rule in self.shown(self.published) if rule.warns]

    def sentence(self, rule: Rule) -> str:
        is_private = self.withheld.everything or has_private_arguments(rule, self.withheld, self._columns)
        return sentence(rule, withhold=is_private)


def in_words(rule: RuleResult) -> str:
    return f"{rule.sentence}: {' '.join(rule.detail.split())}" if rule.detail else rule.sentence
