"""Gathers one model's recorded state and current fingerprints, and runs the planner on them."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from layergate.partitions import source_table
from layergate.partitions.adoption import adopted, digests_v1
from layergate.partitions.arguments import check_arguments, check_buffer
from layergate.partitions.checksums import Checksums, Scans, day_checksums, day_of, table_of
from layergate.partitions.dependent_days import change_tables_of, with_dependent_days
from layergate.partitions.files import Landed, scan_files
from layergate.partitions.fingerprints import empty_snapshots, fingerprints, input_days, with_empty_snapshots
from layergate.partitions.model import Model, analyse
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Fingerprints, Request, plan
from layergate.partitions.rule_changes import RuleChanges, rule_changes
from layergate.partitions.rules import ProjectRules
from layergate.partitions.sql.template import Template
from layergate.partitions.state import NO_ROWS, FileRecord, Partition, State, StateStore, Summary
from layergate.project.graph import OUR_DIALECT, Project
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse


@dataclass(frozen=True)
class Planner:
    warehouse: Warehouse
    project: Project
    rules: ProjectRules
    shared_scans: Scans = field(default_factory=dict)
    pending: Mapping[str, Set[date]] = field(default_factory=dict)
    """For a dry run, the days that each node is about to change."""

    def outlook(self, node: Node, template: Template, request: Request, *, from_scratch: bool = False) -> Outlook:
        """`from_scratch` plans as if the model had never been built."""
        warehouse, project, settings = self.warehouse, self.project, template.settings
        checksums = Checksums(warehouse, project, self.shared_scans, self.pending)
        if source := project.file_source(node):
            self._prepare_source(node, source, checksums)
        model = analyse(project, node, template, checksums.columns)
        check_arguments(model, checksums)
        stored = replace(StateStore(warehouse, node).read(), has_table=warehouse.exists(node.relation))
        stored = replace(stored, has_table=False) if from_scratch else stored
        state = self._completed(stored, model, checksums)
        checksums.earlier_scans = state.summary.scans if state.summary else {}
        landed = scan_files(project, source, state, request) if source and project.reads_files else None
        if source:
            check_buffer(model, source, landed)
        inputs = input_days(model, checksums, landed)
        emptied = empty_snapshots(project, model, checksums)
        current = with_empty_snapshots(fingerprints(model, inputs, checksums, landed), emptied)
        rules = rule_changes(warehouse, project, self.rules, model, state, checksums)
        if any(partition.inputs_v1 is not None for partition in state.partitions.values()):
            state = self._adopted(state, model, current, landed, checksums, rules)
        current = replace(current, days_affected_by_rules=rules.days)
        planned = plan(node.name, state, current, request)
        summary = state.summary
        is_set_up = summary is not None and summary.settings in (settings, "")
        is_no_op = is_set_up and not (planned.writes or rules.to_audit)
        if not is_no_op and any(hook.changes_rows for hook in node.hooks):
            planned = plan(node.name, state, current := replace(current, runs_hook=True), request)
        if planned.redo and model.keyed and any(r.relates_rows for _, r in self.rules.setting_aside(project, node)):
            planned = plan(node.name, state, replace(current, days_affected_by_rules=state.partitions.keys()), request)
        change_tables = change_tables_of(warehouse, node, landed, state, self.rules.quarantine_of)
        planned = with_dependent_days(warehouse, node, change_tables, planned, current)
        moving = (each.read.table for each in inputs if each.moves_rows and checksums.is_pending(each.read.table))
        awaited = [table.name for table in moving if state.has_table and not request.window]
        scans, is_windowed = checksums.scans, request.window is not None
        return Outlook(
            model,
            stored,
            state,
            inputs,
            current,
            planned,
            rules,
            landed,
            emptied,
            scans,
            is_windowed,
            awaited,
            change_tables,
            is_no_op,
        )

    def _prepare_source(self, node: Node, source: Node, checksums: Checksums) -> None:
        if not self.project.reads_files:
            source_table.check_table(self.warehouse, self.project, node, source)
            return
        declared = {column.name: column.type or "varchar" for column in source.columns}
        own = {node.partition or "dt": "DATE", "_file": "VARCHAR", "_change": "STRUCT"}
        checksums.describe_as(table_of(source), declared | own)

    def _completed(self, stored: State, model: Model, checksums: Checksums) -> State:
        """Fills in the state of a table that has none, such as one built another way, from the rows that it holds."""
        node, summary = model.node, stored.summary
        if not stored.has_table or (stored.partitions and (summary is None or summary.kind == model.kind)):
            return stored
        columns, blank = checksums.columns(table_of(node)), replace(stored, partitions={}, summary=None)
        cutoffs = {r.table.name: checksums.cutoff(r.table.node) for r in model.daily if r.table.node}
        if model.keyed:  # Only the rows whose changes have expired need to be kept.
            cutoff = max(cutoffs.values(), default=date.min)
            if cutoff == date.min or not columns or any(name not in columns for name in model.keyed.added_columns):
                return replace(blank, has_table=False)
            expired = Partition(oldest=dict.fromkeys(cutoffs, date.min), checksum="unknown")
            return replace(blank, partitions={cutoff - timedelta(1): expired})
        partition = columns and columns.get(node.partition or "dt")
        day = partition and day_of(partition, self.project.config.timezone)
        if not (columns and day):
            return replace(blank, has_table=False)
        files = (
            self._files_in(node, day.sql(OUR_DIALECT)) if "_file" in columns and self.project.file_source(node) else {}
        )
        partitions = {
            found: Partition(oldest=model.oldest_used(found), checksum=checksum, files=files.get(found, {}))
            for found, checksum in day_checksums(self.warehouse, node.in_sql, day, None).items()
        }
        return replace(stored, partitions=partitions, summary=summary if not partitions else None)

    def _files_in(self, node: Node, day: str) -> dict[date, dict[str, FileRecord]]:
        found = self.warehouse.rows(f"select {day}, array_agg(distinct _file) from {node.in_sql} group by 1")
        return {day: dict.fromkeys(filter(None, names), FileRecord("", "")) for day, names in found}

    def _adopted(
        self,
        state: State,
        model: Model,
        current: Fingerprints,
        landed: Landed | None,
        checksums: Checksums,
        rules: RuleChanges,
    ) -> State:
        if landed:
            delivered = {day: delivery.checksum for day, delivery in landed.deliveries.items()}
            state = adopted(state, model, current, lambda day: delivered.get(day, NO_ROWS))
        else:
            state = adopted(state, model, current, digests_v1(self.project, model, checksums))
        summary = Summary(
            model.kind, current.basis, current.undated, rules.fingerprints, rules.set_aside, rules.lookups
        )
        return replace(state, summary=summary)
