"""What each model's quarantine holds now."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from layergate.engine.sql import table
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.project.nodes import Relation


@dataclass(frozen=True)
class Quarantined:
    relation: Relation
    counts: Sequence[tuple[date, str, int]] | None
    """By day and rule, newest first. None if the warehouse could not be read."""

    @property
    def rows(self) -> int | None:
        return None if self.counts is None else sum(rows for _, _, rows in self.counts)

    @property
    def query(self) -> str:
        return f"select * from {table(self.relation)}"


def quarantined(warehouse: Warehouse | None, relation: Relation) -> Quarantined:
    counting = f"select _day, _rule, count(*) from {table(relation)} group by 1, 2 order by 1 desc, 2"
    with suppress(QueryError):
        if warehouse:
            return Quarantined(relation, warehouse.rows(counting) if warehouse.exists(relation) else [])
    return Quarantined(relation, None)
