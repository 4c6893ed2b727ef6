"""The record of loaded and expired days: two small tables in each database that has models loaded by day."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from layergate.engine.sql import all_of, literal, on_days, table
from layergate.engine.warehouse import Warehouse
from layergate.project.nodes import Node, Relation

NO_ROWS = "0"
_TABLES = {
    "days_v1": "model varchar, day date, inputs varchar, stamp varchar, files varchar",
    "expired_v1": "model varchar, before date",
}


@dataclass(frozen=True)
class FileRecord:
    version: str
    digest: str

    @property
    def identity(self) -> tuple[str, str]:
        """What a rename keeps and a fresh export of the same rows does not: the content and its date."""
        return self.version.rpartition(":")[0], self.digest


@dataclass(frozen=True)
class DayRecord:
    inputs: str
    """A digest of what the day was built from. The day is owed when that differs."""
    stamp: str = NO_ROWS
    """A digest of the day's rows, for the models that read them."""
    files: Mapping[str, FileRecord] = field(default_factory=dict)


class Book:
    def __init__(self, warehouse: Warehouse, node: Node) -> None:
        self._warehouse = warehouse
        self._days, self._expired = (warehouse.own_table(node.relation.database, name) for name in _TABLES)
        self._model = literal(str(node.relation).lower())

    def create(self) -> bool:
        """Returns whether it is new."""
        if self._warehouse.exists(self._expired):
            return False
        self._warehouse.create_schema(self._days)
        for relation in (self._days, self._expired):
            self._warehouse.run(f"create table if not exists {table(relation)} ({_TABLES[relation.name]})")
        return True

    def days(self) -> dict[date, DayRecord]:
        found = self._select("day, inputs, stamp, files", self._days)
        return {
            day: DayRecord(inputs, stamp, {name: FileRecord(*record) for name, record in json.loads(files).items()})
            for day, inputs, stamp, files in sorted(found)
        }

    def horizon(self) -> date:
        """The days before this one have expired."""
        return max((before for (before,) in self._select("before", self._expired)), default=date.min)

    def write(self, records: Mapping[date, DayRecord], *, anew: bool) -> None:
        if not records and not anew:
            return
        files = ({name: [f.version, f.digest] for name, f in r.files.items()} for r in records.values())
        held = self._warehouse.hold(
            day=list(records),
            inputs=[record.inputs for record in records.values()],
            stamp=[record.stamp for record in records.values()],
            files=[json.dumps(listed) for listed in files],
        )
        rows = f"(select {self._model} as model, day::date as day, inputs, stamp, files from {held})"
        replaced = "true" if anew else on_days("day", records)
        self._warehouse.replace_rows(table(self._days), all_of(f"model = {self._model}", replaced), rows)

    def expire(self, before: date) -> None:
        row = f"(select {self._model} as model, {literal(before)} as before)"
        self._warehouse.replace_rows(table(self._expired), f"model = {self._model}", row)

    def _select(self, columns: str, relation: Relation) -> list[tuple[Any, ...]]:
        if not self._warehouse.exists(relation):
            return []
        return self._warehouse.rows(f"select {columns} from {table(relation)} where model = {self._model}")
