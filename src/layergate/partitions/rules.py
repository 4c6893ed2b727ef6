"""A project's rules as the planner and the gate both need them: which of them decide what rows a model holds."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from datetime import date

from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.project.words import words
from layergate.rules.queries import models_read, without_places
from layergate.rules.rule import Rule, Suite

Waivers = Mapping[str, Mapping[str, Mapping[date, str]]]
"""The reason for each waiver, by node, rule and day."""
_ADDED_COLUMNS = frozenset({"_first_dt", "valid_from", "valid_to"})
"""A change does not have these yet."""


@dataclass(frozen=True)
class ProjectRules:
    suites: Mapping[str, Suite]
    waivers: Waivers
    quarantine_of: Callable[[Node], Relation]
    resolve_deferred: Callable[[Node], Node] = lambda node: node
    """Returns a node as `ref` resolves it, which under --defer can be in another schema."""
    revoked: Set[tuple[str, str]] = frozenset()
    """The node and rule of each revoked waiver under which rows were published."""

    def of(self, node: Node) -> list[Rule]:
        return [rule for rule in self.suites.get(node.id, Suite()).rules if not rule.after_publish]

    def wait(self, node: Node) -> bool:
        """Whether any of its rules waits for a day to be complete."""
        return any(rule.waits for rule in self.of(node))

    def setting_aside(self, project: Project, node: Node) -> list[tuple[Node, Rule]]:
        """The rules that decide which rows a model holds, each with the model that it is written for."""
        if node.loads != "keys":
            return [(node, rule) for rule in self.of(node) if rule.quarantine]
        owners = [node, *project.current_rows_beside(node)]
        return [(owner, rule) for owner in owners for rule in self.of(owner) if judges_changes(rule) and refuses(rule)]

    def lookups(self, project: Project, node: Node) -> list[Node]:
        """The tables that are read by the rules which set the model's rows aside."""
        return [other for _, rule in self.setting_aside(project, node) for other in tables_read(project, rule)]


def judges_changes(rule: Rule) -> bool:
    """Whether, for current rows and zippers, the rule judges each change before it is applied."""
    is_of_one_row = rule.judges == "rows" and not rule.relates_rows and not rule.table_scope
    return rule.quarantine or (is_of_one_row and _reads_no_added_column(rule))


def _reads_no_added_column(rule: Rule) -> bool:
    """Only SQL can read a column without naming it. A user's own expectation can name one in any argument."""
    from layergate.rules.expressions import names_read  # imports sqlglot

    in_sql = names_read(without_places(getattr(rule.expectation, "condition", "") or "true"))
    arguments = [*rule.columns, getattr(rule.expectation, "row_condition", "")]
    arguments += [] if rule.type == rule.base_type else list(rule.kwargs.values())
    return in_sql is not None and _ADDED_COLUMNS.isdisjoint([*in_sql, *words(str(arguments))])


def refuses(rule: Rule) -> bool:
    """Whether a change that fails the rule can be set aside."""
    return rule.quarantine or rule.severity == "critical"


def tables_read(project: Project, rule: Rule) -> Iterator[Node]:
    names = {name for name, _ in models_read(rule.expectation)}
    return (node for node in project.nodes.values() if names and node.name in names)
