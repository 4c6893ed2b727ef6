"""Runs the planner on a model's survey, and adds what its rules, its hooks and its lost rows call for."""

from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

from layergate.partitions.completion import completion_of
from layergate.partitions.dependent_days import change_tables_of, with_dependent_days
from layergate.partitions.joined_rows import joined_rows
from layergate.partitions.mass_deletes import with_days_set_aside
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Request, plan
from layergate.partitions.rule_changes import rule_changes
from layergate.partitions.sql.template import Template
from layergate.partitions.survey import Survey
from layergate.partitions.surveyor import Surveyor
from layergate.partitions.window import Window
from layergate.project.nodes import Node


@dataclass(frozen=True)
class Planner(Surveyor):
    def outlook(self, node: Node, template: Template, request: Request, *, from_scratch: bool = False) -> Outlook:
        """`from_scratch` plans as if the model had never been built."""
        decisions = self.known.state(self.warehouse, node).decisions
        if request.full_refresh and decisions.closed_through and not from_scratch:  # of the open days, then
            request = replace(request, window=request.window or Window(decisions.first_open), full_refresh=False)
        warehouse, found = self.warehouse, self.survey(node, template, request, from_scratch=from_scratch)
        model, state, checksums = found.model, found.state, found.checksums
        rules = rule_changes(warehouse, self.project, self.rules, model, state, checksums)
        current = replace(found.current, days_affected_by_rules=rules.days, altered=self._altered(found, request))
        planned = plan(node.name, state, current, request)
        zone = self.project.config.timezone
        if joined := joined_rows(
            warehouse, zone, model, checksums, {*planned.redo, *planned.missing, *planned.withheld}
        ):
            planned = plan(node.name, state, current := replace(current, joined=joined), request)
        completion, source = completion_of(self.project, found, planned.missing), self.project.file_source(node)
        judged_as_read = node if model.keyed else source  # and not in the table
        if completion.completed and judged_as_read and self.rules.wait(judged_as_read):
            planned = plan(node.name, state, current := replace(current, completed=completion.completed), request)
        has_overdue_rules = bool(completion.completed) and self.rules.wait(node)
        is_set_up = state.summary is not None and state.summary.settings in (template.settings, "")
        is_no_op = is_set_up and not (planned.writes or rules.to_audit or has_overdue_rules or request.finds_view)
        if not is_no_op and found.hook_writes:
            planned = plan(node.name, state, current := replace(current, runs_hook=True), request)
        if (
            planned.redo
            and model.keyed
            and any(r.relates_rows for _, r in self.rules.setting_aside(self.project, node))
        ):
            planned = plan(node.name, state, replace(current, days_affected_by_rules=state.partitions.keys()), request)
        planned = with_days_set_aside(planned, state)
        change_tables = change_tables_of(warehouse, node, found.landed, state, self.rules.quarantine_of)
        moving = (i.read.table for i in found.inputs if i.moves_rows and checksums.is_pending(i.read.table))
        return Outlook(
            model=model,
            stored=found.stored,
            state=state,
            inputs=found.inputs,
            current=current,
            plan=with_dependent_days(warehouse, node, change_tables, planned, current),
            rules=rules,
            completion=completion,
            landed=found.landed,
            emptied=found.emptied,
            scans=checksums.scans,
            is_windowed=request.window is not None,
            awaited=[table.name for table in moving if state.has_table and not request.window],
            change_tables=change_tables,
            is_no_op=is_no_op,
            checksum_version=self.checksum_version,
            accepts_loss=request.accepts_loss,
            forget_state=partial(self.known.states.pop, node.in_sql, None),
            columns={position: checksums.columns(table) for position, table in model.direct_inputs.items()},
        )

    def _altered(self, found: Survey, request: Request) -> Set[date]:
        """The days to refill. The rows of current rows and zippers come from all their days together."""
        node, state, checksums = found.model.node, found.state, found.checksums
        if not state.has_table or request.finds_view:
            return {day for day, p in found.stored.partitions.items() if state.has_table and p.has_rows}
        days = checksums.altered_days(node, state)
        if not found.model.keyed or not days:
            return days
        return set() if any(p.is_dirty for p in state.partitions.values()) else state.partitions.keys()
