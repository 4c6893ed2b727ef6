"""What owners downstream are told of, though nothing failed."""

from collections.abc import Collection, Mapping
from datetime import date

from layergate.health.alerts import Outbox
from layergate.health.problems import LISTED, audience
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import HistoryPoint
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import day_list, shown

_SERIES = "source columns"


def tell_of_backfill(outbox: Outbox, project: Project, rewritten: Mapping[str, Collection[date]]) -> None:
    nodes = [project.nodes[node_id] for node_id in rewritten]
    who = audience(project, [*nodes, *project.downstream(nodes)])
    lines = [f"{node.name}: {day_list(rewritten[node.id])}" for node in nodes[:LISTED]]
    title = f"BACKFILL rewrote {day_list(day for days in rewritten.values() for day in days)}"
    outbox.post(title, "\n".join([*lines, *who.lines()]), who.levels, who.owners)


def tell_of_schema(outbox: Outbox, ledger: Ledger, project: Project, source: Node, columns: Mapping[str, str]) -> None:
    """A source of files only gains columns here, since each day's files can hold others."""
    known = next((point.value for point in ledger.history.points(source.id) if point.series == _SERIES), None)
    columns = {**(known or {}), **columns} if source.files else dict(columns)
    if columns == known:
        return
    if known is not None:
        changes = [f"added {name} ({kind})" for name, kind in columns.items() if name not in known]
        changes += [f"dropped {name}" for name in known if name not in columns]
        changes += [
            f"{name} was {was}, is {columns[name]}" for name, was in known.items() if columns.get(name, was) != was
        ]
        who = audience(project, [source, *project.descendants(source)])
        body = "\n".join([*(shown(change, 200) for change in changes[:LISTED]), *who.lines()])
        outbox.post(f"SCHEMA CHANGE in the source {source.name}", body, who.levels, who.owners)
    with ledger.database.transaction(write=True) as db:
        ledger.history.write(db, source.id, [HistoryPoint(_SERIES, date.min, columns, "normal")])
