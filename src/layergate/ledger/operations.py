"""Incidents, alerts, releases and the monitor's last results."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.records import Record, RuleResult, as_record, now
from layergate.ledger.tables import checks


class RecordStore(Generic[Record]):
    """One target's records in a table with an `id`."""

    def __init__(self, database: Database, target: str, table: sa.Table, kind: type[Record]) -> None:
        self._database, self._target, self._table = database, target, table
        self._kind: type[Record] = kind

    def where(self, **equal: Any) -> list[Record]:
        """The records with these values, oldest first. Pass `target` to read those of another target."""
        if self._database.is_absent():
            return []
        query = self._table.select().filter_by(**{"target": self._target} | equal).order_by(self._table.c.id)
        with self._database.transaction() as db:
            return [as_record(self._kind, row) for row in db.execute(query).mappings()]

    def first_target(self, **equal: Any) -> str | None:
        with self._database.transaction() as db:
            return db.scalar(sa.select(self._table.c.target).filter_by(**equal).order_by(self._table.c.id).limit(1))

    def add(self, record: Record) -> Record:
        values = {name: value for name, value in vars(record).items() if name != "id"} | {"target": self._target}
        with self._database.transaction(write=True) as db:
            key = db.execute(self._table.insert(), values).inserted_primary_key
        assert key is not None
        return replace(record, id=key[0])  # type: ignore[call-arg]

    def change(self, record: Record, **values: Any) -> Record:
        with self._database.transaction(write=True) as db:
            db.execute(self._table.update().filter_by(id=vars(record)["id"]).values(values))
        return replace(record, **values)


class Checks:
    """What `layergate monitor` last found for each rule."""

    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target

    def latest(self) -> dict[str, list[RuleResult]]:
        if self._database.is_absent():
            return {}
        with self._database.transaction() as db:
            found = db.execute(checks.select().filter_by(target=self._target))
            return {row.node_id: [as_record(RuleResult, rule) for rule in row.rules] for row in found}

    def replace(self, results: dict[str, Sequence[RuleResult]]) -> None:
        own = {"target": self._target, "checked_at": now()}
        with self._database.transaction(write=True) as db:
            db.execute(checks.delete().filter_by(target=self._target))
            for node_id, rules in results.items():
                db.execute(checks.insert(), own | {"node_id": node_id, "rules": list(map(vars, rules))})
