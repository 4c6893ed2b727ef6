"""Gathers one model's recorded state and current fingerprints, and runs the planner on them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from layergate.errors import UserError, did_you_mean
from layergate.landing.problems import Problem
from layergate.partitions import source_table
from layergate.partitions.adoption import adopted, digests_v1
from layergate.partitions.checksums import Checksums, Scans, day_checksums, day_of, table_of
from layergate.partitions.files import Landed, scan_files
from layergate.partitions.fingerprints import InputDays, empty_snapshots, fingerprints, input_days, with_empty_snapshots
from layergate.partitions.model import Model, analyse
from layergate.partitions.planner import Fingerprints, Plan, Request, expired_inputs, plan
from layergate.partitions.rule_changes import RuleChanges, rule_changes
from layergate.partitions.rules import ProjectRules
from layergate.partitions.sql.calls import Days, Files
from layergate.partitions.sql.obstacles import explained
from layergate.partitions.sql.summaries import Mirror
from layergate.partitions.sql.template import Template
from layergate.partitions.state import NO_ROWS, FileRecord, Partition, State, StateStore, Summary
from layergate.partitions.unchanged_values import change_tables_of, with_dependent_days
from layergate.project.graph import OUR_DIALECT, Project
from layergate.project.nodes import Node
from layergate.text import day_list
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import MissingColumn


@dataclass(frozen=True)
class Outlook:
    """What the next build of one model would do, with the state and fingerprints that the plan was made from."""

    model: Model
    stored: State
    """The partition state exactly as it is stored in the warehouse."""
    state: State
    """The stored state, completed where version 0.2.0 wrote it or nothing was recorded."""
    inputs: Sequence[InputDays]
    current: Fingerprints
    plan: Plan
    rules: RuleChanges
    landed: Landed | None
    emptied: Sequence[date]
    """The days of the empty snapshots among its changes."""
    scans: Scans
    is_windowed: bool
    """Whether the user asked for a range of days."""
    awaited: Sequence[str]
    """In a dry run, the inputs that are about to change, where the affected days cannot be known yet."""
    change_tables: Sequence[str]
    """For a buffer of Debezium files, the tables in which to look up the values that an update leaves out."""
    is_no_op: bool
    """Whether there is no row to write or to audit, and nothing else for dbt to do to the table."""

    @property
    def rewritten(self) -> set[date]:
        """The days to redo that hold rows now."""
        recorded = self.state.partitions if self.state.has_table else {}
        return {day for day in self.plan.redo if day in recorded and recorded[day].has_rows}

    @property
    def problems(self) -> list[Problem]:
        if not self.landed:
            return []
        redone = [delivery for day, delivery in self.landed.deliveries.items() if day in self.plan.redo]
        return [*self.landed.problems, *(problem for delivery in redone for problem in delivery.problems)]

    @property
    def notes(self) -> list[str]:
        plan, current, deliveries = self.plan, self.current, self.landed.deliveries if self.landed else {}
        notes = list(self.landed.notes if self.landed else ())
        notes += [note for day, delivery in deliveries.items() if day in plan.redo for note in delivery.notes]
        causes = {name for day in self.rewritten for name in plan.redo[day].tables}
        notes += [explained(table.name, why) for table, why in self.model.unproven.items() if table.name in causes]
        differing = [
            day
            for day, why in plan.frozen.items()
            if why == "expired" and day in current.days and current.days[day].has_rows
            if current.days[day].checksums != self.state.partitions.get(day, Partition()).inputs
        ]
        if differing and plan.writes:
            expired = expired_inputs(current.cutoffs)
            notes.append(
                f"Cannot build {day_list(differing)}, or load late rows into them: the days of {expired} have expired."
            )
        return notes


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
        _check_arguments(model, checksums)
        stored = replace(StateStore(warehouse, node).read(), has_table=warehouse.exists(node.relation))
        stored = replace(stored, has_table=False) if from_scratch else stored
        state = self._completed(stored, model, checksums)
        checksums.earlier_scans = state.summary.scans if state.summary else {}
        landed = scan_files(project, source, state, request) if source and project.reads_files else None
        if source:
            _check_buffer(model, source, landed)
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


def _check_arguments(model: Model, checksums: Checksums) -> None:
    for position, call in enumerate(model.template.calls):
        table = model.direct_inputs.get(position)
        if isinstance(call, Days) and call.by and table and (columns := checksums.columns(table)):
            try:
                columns.partition(call.by)
            except MissingColumn:
                hint = did_you_mean(call.by, columns.names)
                raise UserError(
                    f"layergate_days has by='{call.by}', which is no column of {table.name}.{hint}"
                ) from None
        if isinstance(call, Mirror) and table and (columns := checksums.columns(table)) and "valid_to" not in columns:
            raise UserError(f"layergate_mirror reads a zipper, and {table.name} has no `valid_from` and `valid_to`.")
        if isinstance(call, Files) and not (table and table.node and table.node.files):
            raise UserError(f"{model.node.name} calls layergate_files on a source that has no `meta.files`.")


def _check_buffer(model: Model, source: Node, landed: Landed | None) -> None:
    """Files can be archived, so a buffer must be able to build one day from that day's files alone."""
    node, reads = model.node, [read for read in model.daily if read.table.node and read.table.node.id == source.id]
    if not reads or not all(isinstance(model.template.calls[read.call], Files) for read in reads):
        raise UserError(f"{node.name} must read landed files as `from {{{{ layergate_files(source(...)) }}}}`.")
    day, elsewhere = (node.partition or "dt").lower(), "Do that in a model that reads the buffer with layergate_days."
    if model.is_parsed and not (model.traces_day and all(read.binding.column == day for read in reads)):
        raise UserError(f"A buffer must keep its files' day in `{day}`, and {node.name} does not. {elsewhere}")
    is_archived = landed and any(delivery.is_archived for delivery in landed.deliveries.values())
    if is_archived and model.is_parsed and model.restate_days != 0 and (why := model.unproven.get(reads[0].table)):
        raise UserError(f"{node.name} needs files that are gone, because {why}. {elsewhere}")
