"""Erases from the warehouse and the landed files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, reduce
from itertools import groupby
from operator import or_
from zoneinfo import ZoneInfo

from layergate.erasure.receipt import Receipt, Rows
from layergate.erasure.records import Removed, restamp
from layergate.erasure.tables import Edit, Finder
from layergate.erasure.traces import Traces
from layergate.errors import Location, UserError
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.report import REJECTED
from layergate.ingest.writer import forget_keys
from layergate.landing.erasures import Erasure, ErasureKey, Hashes, merged, read_erasures, write_erasures
from layergate.landing.feed import folder_of
from layergate.landing.scrubbing import Holder, LandedRows, scrub
from layergate.ledger.records import Decision
from layergate.partitions.contents import count_rows
from layergate.partitions.known import Known
from layergate.partitions.planner import Request
from layergate.partitions.planning import Planner
from layergate.partitions.sql.template import Template
from layergate.partitions.state import StateStore
from layergate.partitions.state_tables import create_decisions_table
from layergate.partitions.survey import Survey
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.text import folded, some
from layergate.warehouse.columns import Column, Kind
from layergate.warehouse.duck import embedded_beside
from layergate.warehouse.sql import table

STORED = ("table", "incremental", "snapshot")
_ERASABLE = (Kind.TEXT, Kind.INTEGER, Kind.DECIMAL, Kind.DATE)


@dataclass(frozen=True)
class Subject:
    """What is to be erased, with all that dbt had to compile for it."""

    project: Project
    source: Node
    column: str
    values: Sequence[str]
    decision: Decision
    traces: Traces
    templates: Mapping[str, Template]
    audit_table: Callable[[Node, str], Relation]

    @property
    def buffers(self) -> list[Node]:
        return [node for node in self.traces.nodes[1:] if self.project.file_source(node)]


@contextmanager
def eraser_of(planner: Planner, subject: Subject) -> Iterator["Eraser"]:
    with embedded_beside(planner.warehouse) as embedded:
        states = (StateStore(planner.warehouse, node).read() for node in subject.buffers)
        earlier = [*(each for state in states for each in state.decisions.erasures)]
        earlier = merged([*earlier, *read_erasures(folder_of(subject.project, subject.source))])
        finder = Finder(planner.warehouse, embedded, subject.traces, ErasureKey(subject.source, earlier))
        yield Eraser(planner, subject, finder, earlier)


class Eraser:
    def __init__(self, planner: Planner, subject: Subject, finder: Finder, earlier: Sequence[Erasure]) -> None:
        self._planner, self._subject, self._warehouse, self.finder = planner, subject, planner.warehouse, finder
        self.landed = LandedRows(finder.embedded, subject.project, subject.source)
        values = self._hashed_values()
        new = Erasure(subject.decision, finder.key.witness, values, self._keys(values))
        self.erasures = merged([*earlier, new])
        self.erasure = next(each for each in reversed(self.erasures) if each.values == values)

    def tables(self, node: Node) -> Iterator[Relation]:
        """The stored tables of a node: its own, its quarantine and its rejected batch."""
        own = [node.relation] if node.materialized in STORED else []
        audits = (self._subject.audit_table(node, suffix) for suffix in (QUARANTINE, REJECTED) if node.kind != "source")
        return filter(self._warehouse.exists, [*own, *audits])

    def edit(self, node: Node, relation: Relation) -> Edit:
        return self.finder.edit(node, table(relation), self.erasure)

    @cached_property
    def holders(self) -> list[Holder]:
        return self.landed.holders(self.finder.key, [self.erasure])

    def plan(self, receipt: Receipt) -> None:
        for node in self._subject.traces.nodes:
            for relation in self.tables(node):
                with self._warehouse.scratch():
                    receipt.add(str(relation), self.edit(node, relation).count(self._warehouse))
        receipt.add("files that ingest landed", Rows(sum(holder.rows for holder in self.holders if holder.places)))

    def erase(self, receipt: Receipt) -> None:
        """The rows and the record of their erasure change in one transaction, and the files after it."""
        subject, warehouse = self._subject, self._warehouse
        names = {holder.file.name for holder in self.holders}
        before = {node.id: self._survey(node) for node in subject.traces.nodes if node.loads}
        for database, nodes in groupby(subject.traces.nodes[1:], lambda node: node.relation.database):
            if any(node.relation.database == database for node in subject.buffers):
                create_decisions_table(warehouse, database)
            with warehouse.scratch(), warehouse.transaction():
                for node in nodes:
                    removed = self._remove(node, before.get(node.id), receipt)
                    if feed := before[node.id].landed if node.loads else None:
                        decisions = replace(before[node.id].state.decisions, erasures=self.erasures)
                        StateStore(warehouse, node).decide(decisions)
                        days = {day for day, delivery in feed.deliveries.items() if names & delivery.records.keys()}
                        removed = replace(removed, days={*removed.days, *days}, is_complete=True)
                    if node.loads:
                        self._restamp(before[node.id], removed)
        self._erase_from_files(receipt)

    def _erase_from_files(self, receipt: Receipt) -> None:
        project, source = self._subject.project, self._subject.source
        try:
            write_erasures(folder := folder_of(project, source), self.erasures)
        except (OSError, UserError) as error:
            receipt.unreached.append(f"The record beside the files, without which a new warehouse loads them. {error}")
            return
        before = [self._survey(node) for node in self._subject.buffers]
        for holder in (holder for holder in self.holders if holder.places):
            scrub(holder)
            receipt.add("files that ingest landed", Rows(holder.rows))
        for survey in before:
            with self._warehouse.scratch(), self._warehouse.transaction():
                self._restamp(survey, Removed())
        key = [folded(name) for name in source.files.key] if source.files and source.ingest else []
        if (name := folded(self._subject.column)) in key:
            forget_keys(folder, ZoneInfo(project.config.timezone), {key.index(name): self._subject.values})

    def _remove(self, node: Node, survey: Survey | None, receipt: Receipt) -> Removed:
        warehouse, removed, zone = self._warehouse, Removed(), self._subject.project.config.timezone
        for relation in self.tables(node):
            edit = self.edit(node, relation)
            receipt.add(str(relation), edit.count(warehouse))
            if survey and relation == node.relation:
                day = warehouse.columns(edit.table)[survey.model.day_column].day(zone)
                deleted, edited = (self._by_day(edit, each, str(day)) for each in (edit.to_delete, edit.condition))
                removed = Removed(deleted, days=edited.keys(), is_complete=edit.is_complete)
            elif survey and relation.name.endswith(QUARANTINE):
                removed = replace(removed, held=self._by_day(edit, edit.to_delete, "_day"))
            edit.apply(warehouse)
        return removed

    def _by_day(self, edit: Edit, condition: str, day: str) -> dict[date, int]:
        return count_rows(self._warehouse, f"(select * from {edit.table} where {condition})", day)

    def _survey(self, node: Node) -> Survey:
        request = Request(self._subject.project.config.yesterday())
        return replace(self._planner, known=Known()).survey(node, self._subject.templates[node.id], request)

    def _restamp(self, before: Survey, removed: Removed) -> None:
        zone = self._subject.project.config.timezone
        restamp(self._warehouse, zone, before, self._survey(before.model.node), removed)

    def _hashed_values(self) -> Hashes:
        subject, embedded = self._subject, self.finder.embedded
        column = embedded.columns(self.landed.table)[subject.column]
        if column.kind not in _ERASABLE:
            raise UserError(f"`{column.name}` is {column.type}. Erase by a column of text, whole numbers or dates.")
        given = embedded.register(place=list(range(1, len(subject.values) + 1)), text=subject.values)
        typed = f"(select *, try_cast(text as {column.type}) as value from {given})"
        as_given, as_read = (
            self.finder.key.hashed(embedded, [each], is_loose=True)
            for each in (Column("text", "VARCHAR"), Column("value", column.type))
        )
        if misfits := embedded.rows(f"select place from {typed} where {as_given} is distinct from {as_read}"):
            places = some([place for (place,) in misfits])
            raise UserError(f"`{column.name}` is {column.type}, which does not fit value number {places}.")
        return self.finder.key.hashes(embedded, f"(select value from {typed})", [column.name])

    def _keys(self, values: Hashes) -> Hashes | None:
        """The keys that have had one of the values, in a file or in a table whose files are gone."""
        subject, embedded, key = self._subject, self.finder.embedded, self._key_columns()
        if not key or [name.lower() for name in key] == [subject.column.lower()]:
            return None
        in_files = replace(self.finder, warehouse=embedded).keys(subject.source, self.landed.table, values, key)
        found = list(in_files)
        for node in subject.traces.nodes:
            for relation in self.tables(node):
                with self._warehouse.scratch():
                    found += self.finder.keys(node, table(relation), values, key)
        return reduce(or_, found)

    def _key_columns(self) -> Sequence[str]:
        """The source's own key, or else that of the current rows and zippers which apply its changes."""
        project, source, traces = self._subject.project, self._subject.source, self._subject.traces
        assert source.files
        names = {folded(name): each.name for each in source.columns for name in (*each.reading.aliases, each.name)}
        if source.files.key:
            return [names[folded(name)] for name in source.files.key]
        keys = set()
        for node in (node for buffer in self._subject.buffers for node in project.readers_by_key(buffer)):
            own = [name.strip('"') for name in (node.unique_key[:-1] if node.is_zipper else node.unique_key)]
            copied = [names.get(folded(copy.of)) for _, copy in traces.copies(node, own) if not copy.is_joined]
            keys.add(tuple(sorted(filter(None, copied))) if len(copied) == len(own) and all(copied) else ())
        if len(keys) > 1 or () in keys:
            problem = f"It is not clear which changes of {source.name} belong together. Give its `files` a `key`."
            raise UserError(problem, Location(source.path))
        return keys.pop() if keys else ()
