"""What owners downstream are told of, though nothing failed."""

from collections.abc import Collection, Mapping
from datetime import date

from layergate.days.plan import digest
from layergate.engine.columns import schema_changes
from layergate.health.alerts import Outbox
from layergate.health.problems import LISTED, audience
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Schema
from layergate.project.graph import Project
from layergate.text import day_list


def tell_of_backfill(outbox: Outbox, project: Project, rewritten: Mapping[str, Collection[date]]) -> None:
    nodes = [project.nodes[node_id] for node_id in rewritten]
    who = audience(project, [*nodes, *project.downstream(nodes)])
    lines = [f"{node.name}: {day_list(rewritten[node.id])}" for node in nodes[:LISTED]]
    title = f"BACKFILL rewrote {day_list(day for days in rewritten.values() for day in days)}"
    outbox.post(title, "\n".join([*lines, *who.lines()]), who.levels, who.owners)


def record_schemas(outbox: Outbox, ledger: Ledger, project: Project, seen: Mapping[str, Mapping[str, str]]) -> None:
    """`seen` has the columns of what a build wrote and read. A change in a source's is announced."""
    last = {schema.node_id: schema for schema in ledger.schemas.where()}
    for node_id, found in seen.items():
        node, known = project.nodes[node_id], last.get(node_id)
        # A source of files only gains columns here, since each day's files can hold others.
        columns, code = {**(known.columns if known and node.files else {}), **found}, digest(node.code)
        if known and node.kind == "source" and (changes := schema_changes(known.columns, columns)):
            who = audience(project, [node, *project.descendants(node)])
            body = "\n".join([*changes[:LISTED], *who.lines()])
            outbox.post(f"SCHEMA CHANGE in the source {node.name}", body, who.levels, who.owners)
        if not known or (known.columns, known.code) != (columns, code):
            ledger.schemas.add(Schema(node_id, columns, code))
