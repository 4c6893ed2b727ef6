"""`layergate rule`, and the same for the site's editor."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from layergate.dbt.connection import opened_warehouse
from layergate.dbt.invoke import parse_project
from layergate.dbt.parsed import Parsed
from layergate.errors import UserError, did_you_mean
from layergate.gate.job import Command, History, Job
from layergate.gate.journal import waivers_by_node
from layergate.gate.trial import CannotBeEvaluated, Trial, try_rule
from layergate.ledger.ledger import Ledger
from layergate.project.config import load_config
from layergate.project.nodes import Node
from layergate.project.pii import Withheld
from layergate.project.place import Place
from layergate.project.words import words
from layergate.rules.registry import expectation_types
from layergate.rules.rule import Rule, Suite
from layergate.rules.suites.loading import load_suites
from layergate.scaffold.suite_edits import Edit, Settings, SuiteFile


@dataclass(frozen=True)
class ModelRules:
    parsed: Parsed
    ledger: Ledger
    node: Node
    suite: Suite
    """All its rules, with those of its layer."""
    file: SuiteFile

    def adding(self, kind: str, settings: Settings) -> Edit:
        return self.file.adding(_type(kind), settings)

    def find(self, name: str, settings: Settings) -> Rule:
        """`name` is a rule's id, or a type that only one of the rules with these settings has."""
        rules, file = self.file.rules, self.file
        found = [rule for rule in rules if rule.id == name] or [
            rule for rule in rules if rule.type == _type(name) and settings.items() <= file.settings(rule).items()
        ]
        if len(found) == 1:
            return found[0]
        shared = (rule for rule in self.suite.rules if rule.is_shared and name in (rule.id, rule.type))
        if not found and (other := next(shared, None)):
            raise UserError(f"That rule comes from {other.where or 'its unique_key'}, and not from {file.path}.")
        ids = [rule.id for rule in found or rules]
        hint = f" Give one of these ids: {', '.join(ids)}." if ids else ""
        raise UserError(f"{self.node.name} has {'several such rules' if found else 'no such rule'} of its own.{hint}")

    def tried(self, rule: Rule) -> Trial:
        project, ledger, last = self.parsed.project, self.ledger, self.ledger.latest().get(self.node.id)
        if self.node.files:
            raise UserError(f"{self.node.name} has no table of its own. Try the rule on the buffer that loads it.")
        with ledger.locks.reading():
            if self.parsed.engine.has_one_writer and ledger.locks.is_building():
                raise UserError("A build has the warehouse. Try again when it ends.")
            with opened_warehouse() as warehouse:
                withheld = self.parsed.privacy.withheld(self.node) | Withheld.of(last.pii if last else ())
                job = Job(
                    Command(project, "try", project.config.yesterday()),
                    self.node,
                    self.node.relation,
                    lambda: withheld,
                    Suite((*self.suite.rules, rule)),
                    history=History(waivers=waivers_by_node(ledger).get(self.node.id, {})),
                    complete_before=(last and last.complete_before) or date.max,
                )
                return try_rule(warehouse, job, rule)

    def save(self, edit: Edit, *, is_removal: bool = False) -> None:
        """Refuses a rule that would block the next build because it cannot be evaluated."""
        project, schemas = self.parsed.project, self.ledger.schemas.where(node_id=self.node.id)
        known = [*schemas[-1].columns] if schemas and not is_removal else []
        written = {word for node in [self.node, *project.ancestors(self.node)] for word in words(node.code)}
        for name in edit.rule.columns if known and edit.rule.type != "expect_column_to_exist" else ():
            if name.lower() not in map(str.lower, known) and not written.issuperset(words(name)):
                raise UserError(f"{self.node.name} has no column `{name}`.{did_you_mean(name, known)}")
        if known and {name.lower() for name in edit.rule.columns} <= {name.lower() for name in known}:
            try:
                self.tried(edit.rule)
            except CannotBeEvaluated:
                raise
            except UserError:  # it cannot be tried just now
                pass
        self.file.save(edit)


@contextmanager
def rules_of(place: Place, model: str) -> Iterator[ModelRules]:
    config = load_config(place.root)
    parsed = parse_project(place, config)
    project = parsed.project
    node = project.nodes.get(model) or project.named(model)
    with Ledger.of(place, config) as ledger:
        yield ModelRules(parsed, ledger, node, load_suites(project).get(node.id, Suite()), SuiteFile(project, node))


def _type(name: str) -> str:
    return name if name in expectation_types() or name.startswith("expect_") else f"expect_{name}"
