"""Drops the results of old runs, and the runs that only repeat the one before."""

from collections.abc import Iterable, Set
from datetime import datetime
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.tables import model_results, releases, rule_results, runs
from layergate.ledger.timeline import RECENT_RUNS


def prune(database: Database, target: str, before: datetime, *, dry_run: bool) -> int:
    """Returns how many results it drops. The last few runs keep theirs, however old they are.

    A run's own row stays, since releases and destinations name it.
    """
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


def thin(database: Database, target: str, since: datetime, kept_releases: Set[int]) -> None:
    """Drops each run that ended as the one before it did, within the same hour. The last few all stay."""
    with database.transaction(write=True) as db:
        own = (runs.c.target == target, runs.c.started_at >= since)
        found = db.execute(runs.select().where(*own).order_by(runs.c.id)).all()[:-RECENT_RUNS]
        repeats = [
            run.id
            for earlier, run in pairwise(found)
            if run.status in ("passed", "failed") and _outcome(run) == _outcome(earlier)
        ]
        if not repeats:
            return
        needed = (
            sa.select(releases.c.run_id)
            .where(releases.c.id.in_(kept_releases))
            .union(sa.select(model_results.c.run_id).where(model_results.c.id.in_(_results_to_keep(db, target))))
        )
        dropped = set(repeats).difference(db.scalars(needed))
        results = sa.select(model_results.c.id).where(model_results.c.run_id.in_(dropped))
        db.execute(rule_results.delete().where(rule_results.c.model_result_id.in_(results)))
        for table in (model_results, releases):
            db.execute(table.delete().where(table.c.run_id.in_(dropped)))
        db.execute(runs.delete().where(runs.c.id.in_(dropped)))


def _outcome(run: Any) -> tuple[Any, ...]:
    hour = run.started_at.replace(minute=0, second=0, microsecond=0)
    return run.command, run.status, run.incomplete, run.warehouse, run.business_day, hour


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
