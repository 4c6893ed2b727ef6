"""What a change to a model's rules, or to a table that they read, asks of a build."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date

from layergate.engine.sql import table
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.keyed_load import all_upserts
from layergate.partitions.model import Model
from layergate.partitions.state import State
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.rules.domain import OtherTable, Rows
from layergate.rules.judging import judge
from layergate.rules.queries import models_read
from layergate.rules.rule import Rule, Suite
from layergate.text import digest

Waivers = Mapping[str, Mapping[str, Mapping[date, str]]]
"""Reasons, by node, rule and day."""
_ADDED_COLUMN = re.compile(r"\b(_first_dt|valid_from|valid_to)\b", re.I)


@dataclass(frozen=True)
class ProjectRules:
    suites: Mapping[str, Suite]
    waivers: Waivers
    quarantine_of: Callable[[Node], Relation]
    as_read: Callable[[Node], Node] = lambda node: node
    """A node where `ref` finds it, which under --defer can be another schema."""

    def of(self, node: Node) -> list[Rule]:
        return [rule for rule in self.suites.get(node.id, Suite()).rules if not rule.after_publish]

    def setting_aside(self, project: Project, node: Node) -> list[tuple[Node, Rule]]:
        """The rules that decide which rows a model holds, each with the model that it is written for."""
        if node.loads != "keys":
            return [(node, rule) for rule in self.of(node) if rule.quarantine]
        owners = [node, *project.current_rows_beside(node)]
        return [(owner, rule) for owner in owners for rule in self.of(owner) if judges_changes(rule) and refuses(rule)]

    def lookups(self, project: Project, node: Node) -> list[Node]:
        """The tables that those rules read."""
        return [other for _, rule in self.setting_aside(project, node) for other in _tables_read(project, rule)]


@dataclass(frozen=True)
class RuleChanges:
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    set_aside: str = ""
    lookups: str = ""
    to_audit: Sequence[Rule] = ()
    """The rules that the published rows have yet to pass."""
    days: Set[date] = frozenset()
    """Those on which other rows may now be set aside."""


def judges_changes(rule: Rule) -> bool:
    """Whether current rows and zippers put each change to it, before the change is applied."""
    written = [*rule.columns, *(str(getattr(rule.expectation, key, "")) for key in ("condition", "row_condition"))]
    is_of_one_row = rule.judges == "rows" and not rule.relates_rows and not rule.table_scope
    return rule.quarantine or (is_of_one_row and not _ADDED_COLUMN.search(" ".join(written)))


def rule_changes(
    warehouse: Warehouse, project: Project, rules: ProjectRules, model: Model, state: State, checksums: Checksums
) -> RuleChanges:
    node, summary = model.node, state.summary

    def with_tables(rule: Rule) -> str:
        return digest(
            rule.fingerprint, [checksums.whole(table_of(rules.as_read(other))) for other in _tables_read(project, rule)]
        )

    own, aside = rules.of(node), rules.setting_aside(project, node)
    fingerprints = {rule.id: with_tables(rule) if rule.table_scope else rule.fingerprint for rule in own}
    waivers = [sorted(rules.waivers.get(n.id, {}).get(r.id, ())) for n, r in aside] if model.keyed else []
    set_aside = digest(sorted((owner.name, rule.id, rule.fingerprint) for owner, rule in aside), waivers)
    lookups = digest([checksums.whole(table_of(rules.as_read(other))) for other in rules.lookups(project, node)])
    if summary is None or not state.has_table:  # every day is to be built, or is adopted as it stands
        return RuleChanges(fingerprints, set_aside, lookups)
    to_audit = [r for r in own if summary.rules.get(r.id) != fingerprints[r.id] or r.type == "expect_data_to_be_fresh"]
    days: Set[date] = frozenset()
    if (set_aside, lookups) != (summary.set_aside, summary.lookups):
        probe = _Probe(warehouse, project, [rule for _, rule in aside], rules.as_read)
        try:
            is_same_rules = set_aside == summary.set_aside
            days = _days_affected(probe, rules, model, state, checksums, is_same_rules=is_same_rules)
        except (QueryError, _CannotTell):
            days = state.partitions.keys()
    return RuleChanges(fingerprints, set_aside, lookups, to_audit, days)


def _days_affected(
    probe: "_Probe", rules: ProjectRules, model: Model, state: State, checksums: Checksums, *, is_same_rules: bool
) -> set[date]:
    """Those with a row that is published and now fails, or that is held and may now pass."""
    node, holding = model.node, {day for day, p in state.partitions.items() if p.held or p.refused}
    if model.keyed:
        return holding | probe.failing(all_upserts(probe.warehouse, model), "_lg_day").keys()
    partition = checksums.partition(table_of(node))
    day = partition and partition.day(probe.project.config.timezone)
    if not day:
        raise _CannotTell
    if holding and is_same_rules:
        failing = probe.failing(table(rules.quarantine_of(node)), "_day")
        holding = {day for day in holding if failing.get(day) != state.partitions[day].held}
    return holding | probe.failing(node.in_sql, day).keys()


class _CannotTell(Exception):
    pass


@dataclass(frozen=True)
class _Probe:
    warehouse: Warehouse
    project: Project
    rules: Sequence[Rule]
    as_read: Callable[[Node], Node]

    def failing(self, source: str, day: str) -> dict[date, int]:
        """For each day, how many rows fail one of the rules or more."""
        if not self.rules:
            return {}

        def other(name: str) -> OtherTable:
            node = self.as_read(self.project.named(name))
            return OtherTable(node.in_sql, node.partition)

        if any(rule.relates_rows for rule in self.rules):
            raise _CannotTell
        warehouse, timezone = self.warehouse, self.project.config.timezone
        rows = Rows(source, warehouse.columns(source), timezone, dated_by=lambda: day, tables=other)
        with warehouse.scratch():
            verdicts = judge(warehouse, rows, self.rules)
            if any(verdict.error for verdict in verdicts):
                raise _CannotTell
            # Rows that are equal in every column fail alike, so numbering them keeps them apart in a union.
            identity = warehouse.row_hash(rows.columns)
            numbered = f"select {day} as day, {identity} as hashed, row_number() over (partition by {identity}) as copy"
            failing = " union ".join(f"{numbered} {verdict.offending}" for verdict in verdicts if verdict.unexpected)
            return dict(warehouse.rows(f"select day, count(*) from ({failing}) group by 1")) if failing else {}


def refuses(rule: Rule) -> bool:
    """Whether a change that fails it can be set aside."""
    return rule.quarantine or rule.severity == "critical"


def _tables_read(project: Project, rule: Rule) -> Iterator[Node]:
    names = {name for name, _ in models_read(rule.expectation)}
    return (node for node in project.nodes.values() if names and node.name in names)
