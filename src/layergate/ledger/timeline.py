"""When models were built, and how long they took."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.records import RuleResult, Run, Span, as_record
from layergate.ledger.tables import model_results, rule_results, runs

RECENT_RUNS = 30


@dataclass(frozen=True)
class Judged:
    first: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By node and rule, the id of the first span that ran it."""
    failures: Mapping[tuple[int, str], RuleResult] = field(default_factory=dict)
    """The results that failed or were not judged, by span id and rule id."""
    observed: Mapping[tuple[int, str], Any] = field(default_factory=dict)
    """The observed values, by span id and rule id."""


class Timeline:
    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target

    def runs(self, since: datetime) -> list[Run]:
        """The runs since that time, and at least the last `RECENT_RUNS`, oldest first."""
        with self._database.transaction() as db:
            found = db.execute(runs.select().where(self._recent(since)).order_by(runs.c.id))
            return [as_record(Run, row) for row in found.mappings()]

    def spans(self, since: datetime) -> dict[str, list[Span]]:
        """Each node's builds in the runs that `runs` returns."""
        c = model_results.c
        query = sa.select(c.node_id, *(c[member.name] for member in fields(Span))).join(runs)
        found = defaultdict(list)
        with self._database.transaction() as db:
            for row in db.execute(query.where(self._recent(since)).order_by(c.id)):
                found[row.node_id].append(Span(*tuple[Any, ...](row)[1:]))
        return dict(found)

    def published_at(self, *, with_news: bool = False) -> dict[str, datetime]:
        """When each node last published.

        `with_news` leaves out the builds in which a model that is loaded by day had nothing to write.
        """
        c = model_results.c
        query = sa.select(c.node_id, sa.func.max(c.finished_at)).join(runs)
        query = query.where(runs.c.target == self._target, c.status == "published", ~runs.c.is_trial)
        with self._database.transaction() as db:
            return {
                row[0]: row[1]
                for row in db.execute((query.where(~c.is_idle) if with_news else query).group_by(c.node_id))
            }

    def last_result(self) -> int:
        with self._database.transaction() as db:
            return db.scalar(sa.select(sa.func.max(model_results.c.id))) or 0

    def recorded_after(self, result: int) -> set[str]:
        """The nodes that have a later result."""
        query = sa.select(model_results.c.node_id).join(runs).where(runs.c.target == self._target)
        with self._database.transaction() as db:
            return set(db.scalars(query.where(model_results.c.id > result)))

    def newest_days(self) -> dict[str, date]:
        c = model_results.c
        query = sa.select(c.node_id, sa.func.max(c.last_day)).join(runs).group_by(c.node_id)
        query = query.where(runs.c.target == self._target, c.status == "published", c.last_day.is_not(None))
        with self._database.transaction() as db:
            return {row[0]: row[1] for row in db.execute(query)}

    def judged(self, since: datetime, measuring: Sequence[str]) -> Judged:
        """Reads in full only the results that did not pass.

        `measuring` lists the rule types whose observed values are wanted.
        """
        rule, joined = rule_results.c, rule_results.join(model_results).join(runs)
        own = (self._recent(since), ~rule.skipped)
        keys = (model_results.c.node_id, rule.id)
        first = (
            sa.select(*keys, sa.func.min(rule.model_result_id).label("span"))
            .select_from(joined)
            .where(*own)
            .group_by(*keys)
        )
        failures = sa.select(rule_results).select_from(joined).where(*own, ~rule.success | ~rule.judged)
        observed = sa.select(rule.model_result_id, rule.id, rule.observed_value).select_from(joined)
        with self._database.transaction() as db:
            return Judged(
                {(row.node_id, row.id): row.span for row in db.execute(first)},
                {(r["model_result_id"], r["id"]): as_record(RuleResult, r) for r in db.execute(failures).mappings()},
                {
                    (r.model_result_id, r.id): r.observed_value
                    for r in db.execute(observed.where(*own, rule.type.in_(measuring)))
                },
            )

    def _recent(self, since: datetime) -> sa.ColumnElement[bool]:
        own = (runs.c.target == self._target) & ~runs.c.is_trial
        last = sa.select(runs.c.id).where(own).order_by(runs.c.id.desc()).limit(RECENT_RUNS).subquery()
        return own & (runs.c.id.in_(sa.select(last.c.id)) | (runs.c.started_at >= since))
