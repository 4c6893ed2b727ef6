"""Every place in the ledger that can quote data, for an erasure to read and rewrite. It covers all targets."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from layergate.ledger import tables
from layergate.ledger.database import Database

_RULE = ("detail", "observed_value", "sample")
_QUOTING = {
    tables.model_results: ("message", "notes"),
    tables.rule_results: _RULE,
    tables.checks: ("rules",),
    tables.declared_checks: ("result",),
    tables.metric_history: ("value",),
    tables.waivers: ("reason",),
    tables.releases: ("waivers",),
    tables.incidents: ("title", "body", "cause", "prevention"),
    tables.alerts: ("title", "body"),
}
Sample = list[list[str]]


def rewrite(database: Database, of_text: Callable[[str], str], of_sample: Callable[[str, Sample], Sample]) -> int:
    """Passes each text and each node's samples through these functions. Returns how many records they change."""
    if database.is_absent():
        return 0

    def cleaned(value: Any, node_id: str) -> Any:
        if isinstance(value, dict):
            value = value | {"sample": of_sample(node_id, value["sample"])} if value.get("sample") else value
            return {k: cleaned(v, node_id) if k in _RULE or "sample" not in value else v for k, v in value.items()}
        if isinstance(value, list):
            return [cleaned(member, node_id) for member in value]
        return of_text(value) if isinstance(value, str) else value

    with database.transaction() as db:
        changes = [
            table.update().filter_by(**key).values(new)
            for table, names in _QUOTING.items()
            for key, node_id, old in _records(db, table, names)
            if (new := cleaned(old, node_id)) != old
        ]
    with database.transaction(write=True) as db:
        for change in changes:
            db.execute(change)
    return len(changes)


def _records(db: sa.Connection, table: sa.Table, names: tuple[str, ...]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    is_rule = table is tables.rule_results
    nodes = tables.model_results if is_rule else table
    owner = nodes.c.node_id if "node_id" in nodes.c else sa.literal("")
    query = sa.select(*table.primary_key, owner.label("owner"), *(table.c[name] for name in names))
    for row in db.execute(query.select_from(table.join(tables.model_results) if is_rule else table)).mappings():
        yield {each.name: row[each.name] for each in table.primary_key}, row["owner"], {n: row[n] for n in names}


def compact(database: Database) -> None:
    """SQLite leaves deleted text in its file."""
    if database.file and database.file.exists():
        with closing(sqlite3.connect(database.file, timeout=10)) as connection:
            connection.executescript("vacuum; pragma wal_checkpoint(truncate)")
