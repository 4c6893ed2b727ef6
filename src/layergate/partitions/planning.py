"""Gathers one model's recorded state and current fingerprints, and runs the planner on them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from layergate.partitions import source_table
from layergate.partitions.adoption import adopted, digests_v1
from layergate.partitions.arguments import check_arguments, check_buffer
from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.contents import checksum_version, day_contents, day_of
from layergate.partitions.dependent_days import change_tables_of, with_dependent_days
from layergate.partitions.files import Landed, scan_files
from layergate.partitions.fingerprints import InputDays, empty_snapshots, fingerprints, input_days, with_empty_snapshots
from layergate.partitions.known import Known
from layergate.partitions.mass_deletes import with_days_set_aside
from layergate.partitions.model import Model, analyse
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Fingerprints, Request, plan
from layergate.partitions.renaming import former_names
from layergate.partitions.respelling import respelled
from layergate.partitions.restamping import Taken, sql_fingerprint_v2, with_inputs, with_own_rows
from layergate.partitions.rule_changes import RuleChanges, rule_changes, rule_fingerprints
from layergate.partitions.rules import ProjectRules
from layergate.partitions.sql.template import Template
from layergate.partitions.state import (
    NO_ROWS,
    FileRecord,
    Partition,
    State,
    StateStore,
    Summary,
    model_key,
    models_with_other_checksums,
)
from layergate.partitions.surroundings import SETTINGS, function_fingerprints, settings_fingerprint, stored_functions
from layergate.project.graph import OUR_DIALECT, Project
from layergate.project.nodes import Node
from layergate.warehouse.base import ENCODING, Warehouse


@dataclass(frozen=True)
class _Survey:
    """A model's record and its inputs as they are now, before anything is planned."""

    model: Model
    checksums: Checksums
    stored: State
    state: State
    landed: Landed | None
    inputs: Sequence[InputDays]
    emptied: Sequence[date]
    current: Fingerprints
    others: Mapping[str, str]
    hook_writes: bool


@dataclass(frozen=True)
class Planner:
    warehouse: Warehouse
    project: Project
    rules: ProjectRules
    known: Known = field(default_factory=Known)
    pending: Mapping[str, Set[date]] = field(default_factory=dict)
    """For a dry run, the days that each node is about to change."""

    def outlook(self, node: Node, template: Template, request: Request, *, from_scratch: bool = False) -> Outlook:
        """`from_scratch` plans as if the model had never been built."""
        warehouse, found = self.warehouse, self._survey(node, template, request, from_scratch=from_scratch)
        model, state, checksums = found.model, found.state, found.checksums
        rules = rule_changes(warehouse, self.project, self.rules, model, state, checksums)
        current = replace(found.current, days_affected_by_rules=rules.days, altered=self._altered(found, request))
        planned = plan(node.name, state, current, request)
        is_set_up = state.summary is not None and state.summary.settings in (template.settings, "")
        is_no_op = is_set_up and not (planned.writes or rules.to_audit or request.finds_view)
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
            landed=found.landed,
            emptied=found.emptied,
            scans=checksums.scans,
            is_windowed=request.window is not None,
            awaited=[table.name for table in moving if state.has_table and not request.window],
            change_tables=change_tables,
            is_no_op=is_no_op,
            checksum_version=self._checksum_version,
            accepts_loss=request.accepts_loss,
        )

    def outdated(self) -> list[Node]:
        """The models whose checksums were taken in another way than today's."""
        loaded = [node for node in self.project.in_order() if node.loads]
        databases = {node.relation.database for node in loaded}
        keys = {
            k for each in databases for k in models_with_other_checksums(self.warehouse, each, self._checksum_version)
        }
        return [node for node in loaded if model_key(node) in keys]

    def migrate(self, node: Node, template: Template, request: Request) -> None:
        """Stores a model's record with today's checksums, unless an input is missing and so cannot be compared."""
        found = self._survey(node, template, request)
        if found.state.summary and found.state.has_table and all(map(found.checksums.columns, found.model.tables)):
            with self.warehouse.scratch(), self.warehouse.transaction():
                StateStore(self.warehouse, node).write(found.state.partitions, found.state.summary)

    @property
    def _checksum_version(self) -> str:
        self.known.checksum_version = self.known.checksum_version or checksum_version(self.warehouse)
        return self.known.checksum_version

    def _survey(self, node: Node, template: Template, request: Request, *, from_scratch: bool = False) -> _Survey:
        warehouse, project, source = self.warehouse, self.project, self.project.file_source(node)
        checksums = self._checksums(node, ENCODING)
        model = analyse(project, node, template, checksums.columns, self._macros)
        check_arguments(model, checksums)
        stored = replace(checksums.state(node), has_table=not from_scratch and warehouse.exists(node.relation))
        state = self._completed(self._respelled(stored, model, checksums), model, checksums)
        is_up_to_date = state.summary is not None and state.summary.checksum_version == self._checksum_version
        checksums.earlier_scans = state.summary.scans if state.summary and is_up_to_date else {}
        landed = scan_files(project, source, state, request) if source and project.reads_files else None
        if source:
            check_buffer(model, source, landed)
        inputs, emptied = input_days(model, checksums, landed), empty_snapshots(project, model, checksums)
        others, hook_writes = self._surroundings(model, landed)
        current = with_empty_snapshots(fingerprints(model, inputs, checksums, landed, others), emptied)
        found = _Survey(model, checksums, stored, state, landed, inputs, emptied, current, others, hook_writes)
        return found if is_up_to_date else replace(found, state=self._migrated(found))

    def _respelled(self, stored: State, model: Model, checksums: Checksums) -> State:
        database, known = model.node.relation.database, self.known.former_names
        if stored.partitions and database not in known:
            known[database] = former_names(self.warehouse, database)
        return respelled(self.project, self.rules, model, stored, known.get(database, {}), checksums)

    def _macros(self, names: Set[str]) -> list[str]:
        return [body for found in stored_functions(self.warehouse, self.known, names).values() for body in found.pasted]

    def _surroundings(self, model: Model, landed: Landed | None) -> tuple[dict[str, str], bool]:
        """Fingerprints what a model depends on besides its SQL and tables, and says whether a hook may write to it."""
        warehouse, used, hooks = self.warehouse, model.surroundings, model.hooks
        of_hooks = stored_functions(warehouse, self.known, hooks.calls - hooks.defines)
        found = dict(
            function_fingerprints(stored_functions(warehouse, self.known, used.calls - hooks.defines) | of_hooks)
        )
        if used.computes:
            found[SETTINGS] = settings_fingerprint(warehouse, used.asked)
        declared = (
            warehouse.type_name(c.type)
            for c in (landed.source.columns if landed else ())
            if c.type and "time" in c.type.lower()
        )
        if any(kind and "WITH TIME ZONE" in kind for kind in declared):  # a local time in a file is read in it
            found[f"{SETTINGS} of layergate.yml"] = self.project.config.timezone
        return found, hooks.writes or not all(function.is_pure for function in of_hooks.values())

    def _altered(self, found: _Survey, request: Request) -> Set[date]:
        """The days to refill. The rows of current rows and zippers come from all their days together."""
        node, state, checksums = found.model.node, found.state, found.checksums
        if not state.has_table or request.finds_view:
            return {day for day, p in state.partitions.items() if state.has_table and p.has_rows}
        days = checksums.altered_days(node, state)
        if not found.model.keyed or not days:
            return days
        return set() if any(p.is_dirty for p in state.partitions.values()) else state.partitions.keys()

    def _migrated(self, found: _Survey) -> State:
        model, state, project = found.model, found.state, self.project
        is_v1 = any(partition.inputs_v1 is not None for partition in state.partitions.values())
        if not (is_v1 or (state.summary and state.has_table)):
            return state
        first = self._checksums(model.node, encoding=1)
        new = Taken(found.current, rule_fingerprints(project, self.rules, model, found.checksums))
        state = self._adopted(state, model, found.current, found.landed, first, new.rules) if is_v1 else state
        if state.has_table:
            state, can_compare = with_own_rows(self.warehouse, project, model, state)
        if not is_v1:
            then = replace(model, fingerprint=sql_fingerprint_v2(project, model))
            was = fingerprints(then, input_days(model, first, found.landed), first, found.landed, found.others)
            old = Taken(with_empty_snapshots(was, found.emptied), rule_fingerprints(project, self.rules, model, first))
            state = with_inputs(state, old, new, can_compare=can_compare)
        assert state.summary
        return replace(state, summary=replace(state.summary, checksum_version=self._checksum_version))

    def _checksums(self, node: Node, encoding: int) -> Checksums:
        checksums = Checksums(self.warehouse, self.project, self.known, self.pending, encoding)
        if source := self.project.file_source(node):
            self._prepare_source(node, source, checksums)
        return checksums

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
            found: Partition(oldest=model.oldest_used(found), checksum=held.checksum, files=files.get(found, {}))
            for found, held in day_contents(self.warehouse, node.in_sql, day, None).items()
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
