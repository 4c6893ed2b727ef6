"""Notifies downstream owners of events that are not failures, such as backfills and schema changes."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date

from layergate.health.alerts import Outbox
from layergate.health.problems import LISTED, audience
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Schema
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import day_list, digest
from layergate.warehouse.columns import schema_changes


def notify_backfill(outbox: Outbox, project: Project, rewritten: Mapping[str, Collection[date]]) -> None:
    nodes = [project.nodes[node_id] for node_id in rewritten]
    who = audience(project, [*nodes, *project.downstream(nodes)])
    lines = [f"{node.name}: {day_list(rewritten[node.id])}" for node in nodes[:LISTED]]
    title = f"BACKFILL rewrote {day_list(day for days in rewritten.values() for day in days)}"
    outbox.post(title, "\n".join([*lines, *who.lines()]), who.levels, who.owners)


def notify_downstream(outbox: Outbox, project: Project, node: Node, title: str, lines: Sequence[str]) -> None:
    who = audience(project, [node, *project.descendants(node)])
    outbox.post(title, "\n".join([*lines[:LISTED], *who.lines()]), who.levels, who.owners)


def notify_schema_change(outbox: Outbox, project: Project, source: Node, changes: Sequence[str]) -> None:
    notify_downstream(outbox, project, source, f"SCHEMA CHANGE in the source {source.name}", changes)


def record_schemas(outbox: Outbox, ledger: Ledger, project: Project, seen: Mapping[str, Mapping[str, str]]) -> None:
    """`seen` has the columns of what a build wrote and read. A change in a source's is announced."""
    last = {schema.node_id: schema for schema in ledger.schemas.where()}
    for node_id, found in seen.items():
        node, known = project.nodes[node_id], last.get(node_id)
        # A source of files only gains columns here, since each day's files can hold others.
        columns, code = (
            {**(known.columns if known and node.files and project.reads_files else {}), **found},
            digest(node.code),
        )
        if known and node.kind == "source" and (changes := schema_changes(known.columns, columns)):
            notify_schema_change(outbox, project, node, changes)
        if not known or (known.columns, known.code) != (columns, code):
            ledger.schemas.add(Schema(node_id, columns, code))
