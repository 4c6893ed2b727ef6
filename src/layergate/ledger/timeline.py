"""When models were built, and how long they took."""

from collections import defaultdict
from datetime import datetime

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.records import Run, Span, as_record
from layergate.ledger.tables import model_results, runs

RECENT_RUNS = 30


class Timeline:
    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target

    def runs(self, since: datetime) -> list[Run]:
        """Those since then, and at least the last few. Oldest first."""
        with self._database.transaction() as db:
            found = db.execute(runs.select().where(self._recent(since)).order_by(runs.c.id))
            return [as_record(Run, row) for row in found.mappings()]

    def spans(self, since: datetime) -> dict[str, list[Span]]:
        """Each node's builds in those runs."""
        c = model_results.c
        query = sa.select(c.node_id, c.run_id, c.status, c.stale_from, c.started_at, c.finished_at).join(runs)
        found = defaultdict(list)
        with self._database.transaction() as db:
            for row in db.execute(query.where(self._recent(since)).order_by(c.id)).mappings():
                found[row["node_id"]].append(as_record(Span, row))
        return dict(found)

    def published_at(self, *, with_news: bool = False) -> dict[str, datetime]:
        """`with_news` leaves out the builds in which a model that is loaded by day had nothing to write."""
        c = model_results.c
        query = sa.select(c.node_id, sa.func.max(c.finished_at)).join(runs)
        query = query.where(runs.c.target == self._target, c.status == "published", ~runs.c.is_trial)
        with self._database.transaction() as db:
            return dict(
                db.execute((query.where(~c.is_idle) if with_news else query).group_by(c.node_id)).tuples().all()
            )

    def _recent(self, since: datetime) -> sa.ColumnElement[bool]:
        own = (runs.c.target == self._target) & ~runs.c.is_trial
        last = sa.select(runs.c.id).where(own).order_by(runs.c.id.desc()).limit(RECENT_RUNS).subquery()
        return own & (runs.c.id.in_(sa.select(last.c.id)) | (runs.c.started_at >= since))
