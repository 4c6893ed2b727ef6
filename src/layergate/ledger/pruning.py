"""Drops the results of old runs. A run's own row stays, since releases and destinations name it."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.tables import model_results, rule_results, runs
from layergate.ledger.timeline import RECENT_RUNS


def prune(database: Database, target: str, before: datetime, *, dry_run: bool) -> int:
    """Returns how many results it drops. The last few runs keep theirs, however old they are."""
    if database.is_absent():
        return 0
    results, own = model_results.c, runs.c.target == target
    with database.transaction(write=not dry_run) as db:
        recent: Iterable[int] = db.scalars(
            sa.select(runs.c.id).where(own, ~runs.c.is_trial).order_by(runs.c.id.desc()).limit(RECENT_RUNS)
        )
        old = sa.select(results.id).join(runs).where(own, runs.c.started_at < before, runs.c.id.not_in(list(recent)))
        dropped = sorted({*db.scalars(old)} - _results_to_keep(db, target))
        for start in range(0, 0 if dry_run else len(dropped), 500):
            part = dropped[start : start + 500]
            db.execute(rule_results.delete().where(rule_results.c.model_result_id.in_(part)))
            db.execute(model_results.delete().where(results.id.in_(part)))
    return len(dropped)


def _results_to_keep(db: sa.Connection, target: str) -> set[int]:
    """The ids of the results that must be kept.

    For each node and kind of result, these are the last one, the one with the newest business day, and the one with the
    newest data.
    """
    results = model_results.c
    kind = (results.node_id, results.status, results.is_idle, runs.c.is_trial, results.last_day.is_(None))
    kept: set[int] = set()
    for newest in (results.id, runs.c.business_day, results.last_day):
        place = sa.func.row_number().over(partition_by=kind, order_by=(newest.desc(), results.id.desc()))
        ranked = sa.select(results.id, place.label("place")).join(runs).where(runs.c.target == target).subquery()
        kept.update(db.scalars(sa.select(ranked.c.id).where(ranked.c.place == 1)))
    return kept
