"""Which warehouse each run built."""

import os
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from layergate.ledger.database import Database
from layergate.ledger.records import Origin, as_record
from layergate.ledger.tables import model_results, runs


class Origins:
    def __init__(self, database: Database, target: str) -> None:
        self._database, self._target = database, target

    def find(self, **equal: Any) -> Origin | None:
        """The newest run with these values, of any target."""
        if self._database.is_absent():
            return None
        with self._database.transaction() as db:
            row = db.execute(runs.select().filter_by(**equal).order_by(runs.c.id.desc()).limit(1)).first()
        return as_record(Origin, row._mapping) if row else None

    def has_warehouse(self) -> bool:
        """Whether a run of this target has recorded its warehouse."""
        with self._database.transaction() as db:
            return bool(db.scalar(sa.select(sa.func.count(runs.c.warehouse)).where(runs.c.target == self._target)))

    def is_copy_of(self, warehouse: str, location: str | None) -> bool:
        """Whether the warehouse at `location` must be taken for a copy of that one, and not for that one moved.

        One that holds the ledger is itself at an address that it has had before, or until it restarts.
        """
        if self._database.schema is None:
            last = self.find(warehouse=warehouse)
            return last is not None and last.location != location and self._has_file_at(last.location)
        with self._database.transaction() as db:
            earlier: list[str] = list(db.scalars(sa.select(runs.c.location).filter_by(warehouse=warehouse).distinct()))
            return {part for each in earlier for part in str(each).split()}.isdisjoint(str(location).split())

    def record(self, run: Origin) -> None:
        """Records the run's warehouse.

        A target's first recorded warehouse is also assigned to its earlier runs, such as those of 0.2.0.
        """
        own, is_first = runs.c.target == self._target, not self.has_warehouse()
        with self._database.transaction(write=True) as db:
            change = runs.update().values(warehouse=run.warehouse, location=run.location)
            db.execute(change.where(own if is_first else runs.c.id == run.id))

    def built_elsewhere(self, run: Origin) -> set[str]:
        """The nodes whose last result is about another warehouse than this run's."""
        results = model_results.c
        newest = sa.select(sa.func.max(results.id)).join(runs).where(runs.c.target == self._target)
        query = sa.select(results.node_id, runs.c.warehouse).join(runs)
        with self._database.transaction() as db:
            found = db.execute(query.where(results.id.in_(newest.group_by(results.node_id).correlate(None))))
            return {row.node_id for row in found if row.warehouse != run.warehouse}

    def location_of(self, file: Path) -> str:
        """The file's path, relative to the ledger if that is a file too, so that a project can move with both."""
        ledger = self._database.file
        return os.path.relpath(file.resolve(), ledger.resolve().parent) if ledger else str(file.resolve())

    def _has_file_at(self, location: str | None) -> bool:
        """Whether a warehouse file still exists there.

        A ledger on a server cannot tell, as the path may be on any machine.
        """
        ledger = self._database.file
        return bool(ledger and location and (ledger.resolve().parent / location).exists())
