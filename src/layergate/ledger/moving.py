"""Copies a target's records from a ledger in a file to the one in its warehouse. The file stays as it is."""

from typing import Any

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.tables import incidents, metadata, model_results, nodes, releases, rule_results, runs, waivers

ROWS_AT_ONCE = 5_000


def copy_records(old: Database, new: Database, target: str) -> None:
    """It does nothing once `new` has records of the target. Rows keep their ids, which name releases.

    The runs and releases of other targets come too, since they say which target releases a product.
    """
    if not new.is_absent():
        with new.transaction() as db:
            if _has_records(db, target):
                return
    with old.transaction() as source:
        if not _has_records(source, target):
            return
        with new.transaction(write=True) as db:
            if _has_records(db, target) or _has_other_runs(db, source):
                return
            for table in metadata.sorted_tables:
                _copy(source, db, table, target)


def _has_records(db: sa.Connection, target: str) -> bool:
    return any(
        db.scalar(sa.select(sa.exists().where(table.c.target == target))) for table in (nodes, waivers, incidents)
    )


def _has_other_runs(db: sa.Connection, source: sa.Connection) -> bool:
    """Whether an id in the file stands for another run here. Another target may have moved from the same file."""
    query = sa.select(runs.c.id, runs.c.invocation_id)
    there = {run.id: run.invocation_id for run in source.execute(query)}
    return any(there.get(run.id, run.invocation_id) != run.invocation_id for run in db.execute(query))


def _copy(source: sa.Connection, db: sa.Connection, table: sa.Table, target: str) -> None:
    query = table.select()
    if table in (model_results, rule_results):
        joined = table.join(runs) if table is model_results else table.join(model_results).join(runs)
        query = query.select_from(joined).where(runs.c.target == target)
    elif table not in (runs, releases):
        query = query.filter_by(target=target)
    serial = table.autoincrement_column
    taken: set[Any] = set(db.scalars(sa.select(serial))) if serial is not None else set()
    for part in source.execute(query).mappings().partitions(ROWS_AT_ONCE):
        if rows := [dict(row) for row in part if serial is None or row[serial.name] not in taken]:
            db.execute(table.insert(), rows)
    if serial is not None and (last := max({*taken, source.scalar(sa.func.max(serial)) or 0})):
        db.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, serial.name), last)))
