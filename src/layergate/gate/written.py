"""Finds the rows of a table that a build wrote, whatever SQL it wrote them with."""

from collections.abc import Sequence

from layergate.engine.columns import Column
from layergate.engine.sql import any_of, quote, quote_all
from layergate.engine.warehouse import Warehouse
from layergate.rules.domain import Rows


class Fingerprint:
    """A table's rows before the build changes it, as a count for each row hash."""

    def __init__(self, warehouse: Warehouse, table: str, columns: Sequence[Column]) -> None:
        self._warehouse = warehouse
        self._table = table
        self._columns = columns
        self._hash = f"hash({quote_all(column.name for column in columns) or 0})"
        self._tally = f"select {self._hash} as h, count(*) as n from {table} group by 1"
        self._before = warehouse.keep(self._tally)

    def written(self, batch: Rows) -> str:
        """The condition for a row of the table to be new, changed, or sent again in `batch`."""
        now = self._warehouse.columns(self._table)
        if not self._columns or any(now.get(column.name) != column for column in self._columns):
            return "true"
        grown = (
            f"select h from ({self._tally}) now left join {self._before} was using (h) where now.n > coalesce(was.n, 0)"
        )
        as_stored = (
            f"try_cast({quote(c.name) if c.name in batch.columns else 'null'} as {c.type})" for c in self._columns
        )
        resent = f"select hash({', '.join(as_stored)}) from {batch.source}"
        filled = [f"{quote(column.name)} is not null" for column in now if column not in self._columns]
        return any_of(f"{self._hash} in ({grown} union all {resent})", *filled)
