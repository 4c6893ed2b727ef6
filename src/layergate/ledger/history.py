"""Each rule's metric by day, and the waivers."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.records import HistoryPoint, Waiver, as_record, now
from layergate.ledger.tables import metric_history, model_results, rule_results, runs, waivers

DAYS_AT_ONCE = 500


class History:
    def __init__(self, database: Database, target: str) -> None:
        self._database = database
        self._target = target

    def points(self, node_id: str, *, newest: int | None = None) -> list[HistoryPoint]:
        """With `newest`, returns only that many days, counted back from the node's last day."""
        query = metric_history.select().filter_by(target=self._target, node_id=node_id).order_by(metric_history.c.day)
        with self._database.transaction() as db:
            if newest and (
                last := db.scalar(query.with_only_columns(sa.func.max(metric_history.c.day)).order_by(None))
            ):
                query = query.where(metric_history.c.day > date.fromordinal(max(last.toordinal() - newest, 1)))
            return [as_record(HistoryPoint, row) for row in db.execute(query).mappings()]

    def write(self, db: sa.Connection, node_id: str, points: Iterable[HistoryPoint]) -> None:
        """Stores the points. A value from a blocked build never replaces a published one."""
        by_series: dict[str, dict[date, HistoryPoint]] = defaultdict(dict)
        for point in points:
            by_series[point.series][point.day] = point
        for series, by_day in by_series.items():
            own = {"target": self._target, "node_id": node_id, "series": series}
            held: dict[date, str] = dict(
                db.execute(sa.select(metric_history.c.day, metric_history.c.state).filter_by(**own)).all()
            )
            new = [
                point
                for day, point in by_day.items()
                if point.state != "blocked" or held.get(day, "blocked") == "blocked"
            ]
            replaced = [point.day for point in new if point.day in held]
            for start in range(0, len(replaced), DAYS_AT_ONCE):
                days = metric_history.c.day.in_(replaced[start : start + DAYS_AT_ONCE])
                db.execute(metric_history.delete().filter_by(**own).where(days))
            if new:
                db.execute(metric_history.insert(), [vars(point) | own for point in new])

    def expire(self, node_id: str, before: date, *, dry_run: bool) -> int:
        """Returns how many values are dropped. A schema, which is kept under `date.min`, never expires."""
        if self._database.is_absent():
            return 0
        columns = metric_history.c
        old = (columns.target == self._target, columns.node_id == node_id, columns.day < before, columns.day > date.min)
        with self._database.transaction(write=not dry_run) as db:
            if dry_run:
                return db.scalar(sa.select(sa.func.count()).where(*old)) or 0
            return db.execute(metric_history.delete().where(*old)).rowcount

    def waive(self, waiver: Waiver) -> None:
        with self._database.transaction(write=True) as db:
            db.execute(self._changing(waiver).values(needs_audit=False))
            db.execute(waivers.insert(), vars(waiver) | {"target": self._target})

    def waivers(self, *, with_revoked: bool = False) -> list[Waiver]:
        if self._database.is_absent():
            return []
        with self._database.transaction() as db:
            rows = db.execute(waivers.select().filter_by(target=self._target).order_by(waivers.c.id)).mappings()
            return [as_record(Waiver, row) for row in rows if with_revoked or not row["revoked_at"]]

    def has_let_rows_in(self, waiver: Waiver) -> bool:
        """Whether a build has published the waiver's day while its rule was critical and failed."""
        rule, result = rule_results.c, model_results.c
        query = sa.select(rule.failed_days).select_from(rule_results.join(model_results).join(runs))
        query = query.where(runs.c.target == self._target, result.node_id == waiver.node_id, rule.id == waiver.rule_id)
        query = query.where(result.status == "published", rule.severity == "critical", rule.waiver != "")
        with self._database.transaction() as db:
            return any(not row.failed_days or str(waiver.day) in row.failed_days for row in db.execute(query))

    def revoke(self, waiver: Waiver, by: str, *, needs_audit: bool) -> None:
        """Revokes the waiver, and any other that is in force for the same rule and day."""
        in_force = self._changing(waiver).filter_by(revoked_at=None)
        with self._database.transaction(write=True) as db:
            db.execute(in_force.values(revoked_at=now(), revoked_by=by, needs_audit=needs_audit))

    def revocations(self) -> list[Waiver]:
        """The revoked waivers whose rows have yet to pass, one for each rule and day."""
        found = (waiver for waiver in self.waivers(with_revoked=True) if waiver.needs_audit)
        return list({(waiver.node_id, waiver.rule_id, waiver.day): waiver for waiver in found}.values())

    def mark_audited(self, waiver: Waiver) -> None:
        with self._database.transaction(write=True) as db:
            db.execute(self._changing(waiver).filter_by(revoked_at=waiver.revoked_at).values(needs_audit=False))

    def _changing(self, waiver: Waiver) -> sa.Update:
        own = {"node_id": waiver.node_id, "rule_id": waiver.rule_id, "day": waiver.day}
        return waivers.update().filter_by(target=self._target, **own)
