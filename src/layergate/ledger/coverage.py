"""Stores each loaded model's current coverage and each feed's current state. Days are stored as ranges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from layergate.ledger.database import Database
from layergate.ledger.records import Coverage, Decision, Feed
from layergate.ledger.tables import coverage, feeds
from layergate.text import spans

_DECISIONS = TypeAdapter(list[Decision])


class _RowPerNode:
    """One target's rows in a table that is always replaced whole."""

    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target

    def _read(self, table: sa.Table) -> Sequence[sa.Row[Any]]:
        if self._database.is_absent():
            return []
        with self._database.transaction() as db:
            return db.execute(table.select().filter_by(target=self._target).order_by(table.c.node_id)).all()

    def _write(self, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        with self._database.transaction(write=True) as db:
            db.execute(table.delete().filter_by(target=self._target))
            if rows:
                db.execute(table.insert(), [row | {"target": self._target} for row in rows])


class CoverageStore(_RowPerNode):
    def latest(self) -> dict[str, Coverage]:
        return {
            row.node_id: Coverage(
                _days(row.missing),
                {reason: _days(stored) for reason, stored in row.frozen.items()},
                {rule_id: date.fromisoformat(since) for rule_id, since in row.spared.items()},
                _days(row.delivered),
                row.missing_since,
                row.closed_through,
                _DECISIONS.validate_python(row.decisions),
            )
            for row in self._read(coverage)
        }

    def readers(self) -> dict[str, list[str]]:
        """For each model in which a hole begins, the ids of the nodes downstream. `status` has no other lineage."""
        return {row.node_id: row.readers for row in self._read(coverage) if row.readers}

    def replace(self, records: Mapping[str, Coverage], readers: Mapping[str, Sequence[str]]) -> None:
        rows = [
            {
                "node_id": node_id,
                "missing": as_spans(record.missing),
                "frozen": {reason: as_spans(days) for reason, days in record.frozen.items() if days},
                "spared": {rule_id: str(since) for rule_id, since in record.spared.items()},
                "delivered": as_spans(record.delivered),
                "missing_since": record.missing_since,
                "closed_through": record.closed_through,
                "decisions": _DECISIONS.dump_python(list(record.decisions), mode="json"),
                "readers": readers.get(node_id, []),
            }
            for node_id, record in records.items()
        ]
        self._write(coverage, rows)

    def change(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Sets some fields of some nodes' records. Call it inside `locks.closing`."""
        records = self.latest()
        records |= {i: replace(records.get(i, Coverage()), **values) for i, values in changes.items()}
        self.replace(records, self.readers())


class FeedStore(_RowPerNode):
    def latest(self) -> dict[str, Feed]:
        """Each feed's state, by the id of the model that loads it."""
        return {
            row.node_id: Feed(
                row.source,
                row.checked_at,
                row.newest,
                {date.fromisoformat(day): lag for day, lag in row.lags.items()},
                row.rhythm,
                _days(row.late),
            )
            for row in self._read(feeds)
        }

    def replace(self, records: Mapping[str, Feed]) -> None:
        rows = [
            vars(feed)
            | {"node_id": node_id, "lags": {str(day): n for day, n in feed.lags.items()}, "late": as_spans(feed.late)}
            for node_id, feed in records.items()
        ]
        self._write(feeds, rows)


def as_spans(days: Iterable[date]) -> list[list[str]]:
    """Runs of consecutive days for JSON, each as its first and last day."""
    return [[str(first), str(last)] for first, last in spans(days)]


def _days(stored: Iterable[Sequence[str]]) -> frozenset[date]:
    bounds = (map(date.fromisoformat, span) for span in stored)
    return frozenset(first + timedelta(n) for first, last in bounds for n in range((last - first).days + 1))
