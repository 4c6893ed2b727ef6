"""Reads a model's record, brought up to date, and takes the fingerprints of its inputs as they are now."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from layergate.landing.feed import Feed, Loading
from layergate.partitions import source_table
from layergate.partitions.arguments import check_arguments, check_buffer
from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.contents import checksum_version
from layergate.partitions.decisions import Decisions
from layergate.partitions.fingerprints import empty_snapshots, fingerprints, input_days, with_empty_snapshots
from layergate.partitions.known import Known
from layergate.partitions.migrations.records import migrated, with_misread_days
from layergate.partitions.migrations.restamping import (
    with_proof_on_record,
)
from layergate.partitions.model import Model, analyse
from layergate.partitions.planner import Request
from layergate.partitions.renaming import former_names
from layergate.partitions.respelling import respelled
from layergate.partitions.rules import ProjectRules
from layergate.partitions.sql.template import Template
from layergate.partitions.state import (
    State,
    StateStore,
    model_key,
    models_with_other_checksums,
)
from layergate.partitions.surroundings import SETTINGS, function_fingerprints, settings_fingerprint, stored_functions
from layergate.partitions.survey import Survey
from layergate.partitions.unrecorded import completed
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.base import ENCODING, Warehouse


@dataclass(frozen=True)
class Surveyor:
    warehouse: Warehouse
    project: Project
    rules: ProjectRules
    known: Known = field(default_factory=Known)
    pending: Mapping[str, Set[date]] = field(default_factory=dict)
    """For a dry run, the days that each node is about to change."""

    def outdated(self) -> list[Node]:
        """The models whose checksums were taken in another way than today's."""
        loaded = [node for node in self.project.in_order() if node.loads]
        databases = {node.relation.database for node in loaded}
        keys = {
            k for each in databases for k in models_with_other_checksums(self.warehouse, each, self.checksum_version)
        }
        return [node for node in loaded if model_key(node) in keys]

    def migrate(self, node: Node, template: Template, request: Request) -> None:
        """Stores a model's record with today's checksums, unless an input is missing and so cannot be compared."""
        found = self.survey(node, template, request)
        if found.state.summary and found.state.has_table and all(map(found.checksums.columns, found.model.tables)):
            with self.warehouse.scratch(), self.warehouse.transaction():
                StateStore(self.warehouse, node).write(found.state.partitions, found.state.summary)
            del self.known.states[node.in_sql]

    @property
    def checksum_version(self) -> str:
        self.known.checksum_version = self.known.checksum_version or checksum_version(self.warehouse)
        return self.known.checksum_version

    def survey(self, node: Node, template: Template, request: Request, *, from_scratch: bool = False) -> Survey:
        warehouse, project, source = self.warehouse, self.project, self.project.file_source(node)
        checksums = self._checksums(node, ENCODING)
        model = analyse(project, node, template, checksums.columns, self._macros)
        check_arguments(model, checksums)
        has_table = not from_scratch and bool(checksums.columns(table_of(node)) or warehouse.exists(node.relation))
        stored = replace(checksums.state(node), has_table=has_table)
        if from_scratch:
            stored = replace(stored, decisions=Decisions(erasures=stored.decisions.erasures))
        state = completed(warehouse, project, self._respelled(stored, model, checksums), model, checksums)
        model = with_proof_on_record(project, model, state)
        version = self.checksum_version
        is_up_to_date = state.summary is not None and state.summary.checksum_version == version
        checksums.earlier_scans = state.summary.scans if state.summary and is_up_to_date else {}
        landed = _feed(project, source, state, request) if source and project.reads_files else None
        if source:
            check_buffer(model, source, landed)
        inputs, emptied = input_days(model, checksums, landed), empty_snapshots(project, model, checksums)
        others, hook_writes = self._surroundings(model, landed)
        current = with_empty_snapshots(fingerprints(model, inputs, checksums, landed, others), emptied)
        found = Survey(model, checksums, stored, state, landed, inputs, emptied, current, others, hook_writes)
        if not is_up_to_date:
            first = partial(self._checksums, node, encoding=1)
            state = migrated(warehouse, project, self.rules, found, first, version)
        return replace(found, state=state if request.full_refresh else with_misread_days(state, landed))

    def _respelled(self, stored: State, model: Model, checksums: Checksums) -> State:
        database, known = model.node.relation.database, self.known.former_names
        if stored.partitions and database not in known:
            known[database] = former_names(self.warehouse, database)
        return respelled(self.project, self.rules, model, stored, known.get(database, {}), checksums)

    def _macros(self, names: Set[str]) -> list[str]:
        return [body for found in stored_functions(self.warehouse, self.known, names).values() for body in found.pasted]

    def _surroundings(self, model: Model, landed: Feed | None) -> tuple[dict[str, str], bool]:
        """Fingerprints what a model depends on besides its SQL and tables, and says whether a hook may write to it."""
        warehouse, used, hooks = self.warehouse, model.surroundings, model.hooks
        of_hooks = stored_functions(warehouse, self.known, hooks.calls - hooks.defines)
        found = dict(
            function_fingerprints(stored_functions(warehouse, self.known, used.calls - hooks.defines) | of_hooks)
        )
        if used.computes:
            found[SETTINGS] = settings_fingerprint(warehouse, self.known, used.asked)
        declared = {(column.type or "").upper() for column in (landed.source.columns if landed else ())}
        if any("TIMESTAMPTZ" in kind or "WITH TIME ZONE" in kind for kind in declared):  # local times are read in it
            found[f"{SETTINGS} of layergate.yml"] = self.project.config.timezone
        if landed and landed.erased:
            found[f"what is erased from {landed.source.name}"] = landed.erased
        return found, hooks.writes or not all(function.is_pure for function in of_hooks.values())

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


def _feed(project: Project, source: Node, state: State, request: Request) -> Feed:
    records = {day: partition.files for day, partition in state.partitions.items()}
    loading = Loading(
        records,
        state.has_table,
        state.cutoff,
        request.business_day,
        request.full_refresh,
        lambda day: request.window is not None and day in request.window,
    )
    return Feed.scan(project, source, loading, state.decisions.erasures)
