"""Works out what a build must redo after a change to a model's rules, or to a table that they read."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date

from layergate.partitions.change_log import all_upserts
from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.handover import MASS_DELETE
from layergate.partitions.model import Model
from layergate.partitions.rules import ProjectRules, tables_read
from layergate.partitions.state import State
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.rules.evaluation.judging import judge
from layergate.rules.metrics.domain import OtherTable, Rows
from layergate.rules.rule import Rule
from layergate.text import digest
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.sql import table


@dataclass(frozen=True)
class RuleChanges:
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    set_aside: str = ""
    lookups: str = ""
    to_audit: Sequence[Rule] = ()
    """The rules that the published rows have yet to pass."""
    days: Set[date] = frozenset()
    """The days on which the rules may now set aside different rows."""


def rule_fingerprints(project: Project, rules: ProjectRules, model: Model, checksums: Checksums) -> RuleChanges:
    """The fingerprints of the rules and of what they read, with no work to do yet."""
    node = model.node

    def with_tables(rule: Rule) -> str:
        return digest(
            rule.fingerprint,
            [checksums.whole(table_of(rules.resolve_deferred(other))) for other in tables_read(project, rule)],
        )

    own, aside = rules.of(node), rules.setting_aside(project, node)
    fingerprints = {rule.id: with_tables(rule) if rule.table_scope else rule.fingerprint for rule in own}
    waivers = [sorted(rules.waivers.get(n.id, {}).get(r.id, ())) for n, r in aside] if model.keyed else []
    owners = [node, *project.current_rows_beside(node)]
    waivers += filter(None, [sorted(rules.waivers.get(owner.id, {}).get(MASS_DELETE, ())) for owner in owners])
    set_aside = digest(sorted((owner.name, rule.id, rule.fingerprint) for owner, rule in aside), waivers)
    lookups = digest(
        [checksums.whole(table_of(rules.resolve_deferred(other))) for other in rules.lookups(project, node)]
    )
    return RuleChanges(fingerprints, set_aside, lookups)


def rule_changes(
    warehouse: Warehouse, project: Project, rules: ProjectRules, model: Model, state: State, checksums: Checksums
) -> RuleChanges:
    node, summary, now = model.node, state.summary, rule_fingerprints(project, rules, model, checksums)
    if summary is None or not state.has_table:  # every day is to be built, or is adopted as it stands
        return now
    own, aside = rules.of(node), rules.setting_aside(project, node)
    fingerprints, set_aside, lookups = now.fingerprints, now.set_aside, now.lookups
    passed = {i: fingerprint for i, fingerprint in summary.rules.items() if (node.id, i) not in rules.revoked}
    to_audit = [r for r in own if passed.get(r.id) != fingerprints[r.id] or r.type == "expect_data_to_be_fresh"]
    days: Set[date] = frozenset()
    if (set_aside, lookups) != (summary.set_aside, summary.lookups):
        probe = _Probe(warehouse, project, [rule for _, rule in aside], rules.resolve_deferred)
        try:
            is_same_rules = set_aside == summary.set_aside
            days = _days_affected(probe, rules, model, state, checksums, is_same_rules=is_same_rules)
        except (QueryError, _CannotTell):
            days = state.partitions.keys()
    if model.keyed and not summary.falls_back:
        days = {*days, *(day for day, p in state.partitions.items() if p.refused)}
    return RuleChanges(fingerprints, set_aside, lookups, to_audit, days)


def _days_affected(
    probe: "_Probe", rules: ProjectRules, model: Model, state: State, checksums: Checksums, *, is_same_rules: bool
) -> set[date]:
    """Returns the days with a published row that now fails, or a quarantined row that may now pass."""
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
    resolve_deferred: Callable[[Node], Node]

    def failing(self, source: str, day: str) -> dict[date, int]:
        """Counts, for each day, the rows that fail at least one of the rules."""
        if not self.rules:
            return {}

        def other(name: str) -> OtherTable:
            node = self.resolve_deferred(self.project.named(name))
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
