"""Finds the rows of a table that a build wrote, whatever SQL it wrote them with."""

from collections.abc import Sequence
from dataclasses import replace

from layergate.engine.columns import Column
from layergate.engine.sql import all_of, any_of, quote, quote_all
from layergate.engine.warehouse import Warehouse
from layergate.rules.domain import Domain, Rows
from layergate.rules.rule import Rule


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


def sharing_a_key(warehouse: Warehouse, table: Rows, written: Rows, rule: Rule) -> Rows:
    """The table's rows whose key this build wrote: far cheaper to judge than all of them, and old faults pass."""
    domain = Domain(warehouse, written, is_sql=rule.is_sql)
    keys = {f'"layergate key {i}"': domain.value(name).sql for i, name in enumerate(rule.columns)}
    same = "=" if len(keys) == 1 else "is not distinct from"
    selected = ", ".join(f"{key} as {alias}" for alias, key in keys.items())
    matched = all_of(*(f"{key} {same} {alias}" for alias, key in keys.items()))
    sent = f"(select distinct {selected} from {written.source})"
    return replace(table, source=f"(select * from {table.source} where exists (select 1 from {sent} where {matched}))")
