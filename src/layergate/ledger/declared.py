"""The rules and tests that the last invocation found, and the results that they got outside a gate."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.records import DeclaredCheck, RuleResult, as_record, now
from layergate.ledger.tables import declared_checks


class DeclaredChecks:
    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target

    def latest(self) -> list[DeclaredCheck]:
        if self._database.is_absent():
            return []
        with self._database.transaction() as db:
            return self._read(db)

    def _read(self, db: sa.Connection) -> list[DeclaredCheck]:
        query = declared_checks.select().filter_by(target=self._target).order_by(declared_checks.c.id)
        return [
            as_record(DeclaredCheck, {**row, "result": row["result"] and as_record(RuleResult, row["result"])})
            for row in db.execute(query).mappings()
        ]

    def replace(self, checks: Iterable[DeclaredCheck], results: dict[tuple[str, str], RuleResult | None]) -> None:
        """`results` is keyed by node id and check id. A check that is not in it keeps its earlier result."""
        moment = now()

        def row(check: DeclaredCheck) -> dict[str, Any]:
            was = earlier.get(check.key, check)
            result, checked_at = (results[check.key], moment) if check.key in results else (was.result, was.checked_at)
            return vars(check) | {"target": self._target, "result": result and vars(result), "checked_at": checked_at}

        with self._database.transaction(write=True) as db:
            earlier = {check.key: check for check in self._read(db)}
            rows = list(map(row, checks))
            db.execute(declared_checks.delete().filter_by(target=self._target))
            if rows:
                db.execute(declared_checks.insert(), rows)
