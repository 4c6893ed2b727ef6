"""What an incremental build would make of its table, as queries."""

from typing import Any

from layergate.engines.generic.autocommit import Autocommit
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.partitions.handover import ReplacedRows
from layergate.rules.metrics.domain import key_sql
from layergate.text import some
from layergate.warehouse.columns import Column, Columns, schema_changes
from layergate.warehouse.sql import all_of, quote, table

FIX = "Set `on_schema_change: sync_all_columns`, or build it with --full-refresh."


class Increment:
    def __init__(self, warehouse: Autocommit, job: Job, config: Any, batch: str, replaced: ReplacedRows) -> None:
        target = table(job.target)
        self._target, self._replaced = target, replaced
        self._held, self._brought = warehouse.columns(target), warehouse.columns(batch)
        self._columns = _columns_after(
            self._held, self._brought, "sync_all_columns" if job.write.syncs_columns else config.on_schema_change
        )
        self.keys = [key_sql(warehouse, self._columns, key) for key in replaced.keys]
        self.rows = self._typed(batch, self._brought)
        """The batch as it would be stored."""
        self.gone = f"select {self._key_list} from {replaced.keys_from or self.rows}"
        unchanged = _not_updated(config, self._columns) if self.keys else []
        if unchanged:
            self.rows = self._keeping(unchanged)
        self._is_as_it_came = self._brought.types == self._columns.types and not unchanged
        self.changes_columns = self._held.types != self._columns.types

    @property
    def written(self) -> str | None:
        """The rows whose stored values the first audit has not seen. A column's new type changes the old rows too."""
        if _retyped(self._held, self._columns):
            return self.outcome
        return None if self._is_as_it_came else self.rows

    @property
    def outcome(self) -> str:
        """A query for the whole table as it would be after the commit."""
        leaves = self.leaves if self.keys else f"coalesce({self.leaves}, false)"
        staying = f"select * from {self._typed(self._target, self._held)} where not {leaves}"
        return f"({staying} union all select * from {self.rows})"

    @property
    def leaves(self) -> str:
        """The condition for a published row to give way."""
        return f"exists (select 1 from ({self.gone}) where {self.same_key})" if self.keys else self._replaced.condition

    @property
    def narrowed(self) -> list[tuple[Column, Column]]:
        """Each column of the batch that is cast on its way in, with the table's."""
        return [(self._brought[name], self._columns[name]) for name in _retyped(self._brought, self._columns)]

    @property
    def _key_list(self) -> str:
        return ", ".join(f"{key} as layergate_k{i}" for i, key in enumerate(self.keys))

    @property
    def same_key(self) -> str:
        return all_of(*(f"{key} = layergate_k{i}" for i, key in enumerate(self.keys)))

    def _typed(self, source: str, own: Columns) -> str:
        def cell(column: Column) -> str:
            name, found = quote(column.name), own.get(column.name)
            return (
                name if found and found.type == column.type else f"{name if found else 'null'}::{column.type} as {name}"
            )

        return f"(select {', '.join(map(cell, self._columns))} from {source})"

    def _keeping(self, unchanged: list[str]) -> str:
        """A merge that updates only some columns leaves the others as they are published."""
        old = {name: f"layergate_old{i}" for i, name in enumerate(unchanged)}
        kept = ", ".join(f"{quote(name)} as {alias}" for name, alias in old.items())
        published = f"(select {self._key_list}, {kept} from {self._typed(self._target, self._held)})"
        cells = (
            f"if(layergate_k0 is null, {quote(name)}, {old[name]}) as {quote(name)}" if name in old else quote(name)
            for name in self._columns.names
        )
        return f"(select {', '.join(cells)} from {self.rows} left join {published} on {self.same_key})"


def _retyped(before: Columns, after: Columns) -> list[str]:
    return [column.name for column in before if (kept := after.get(column.name)) and kept.type != column.type]


def _columns_after(held: Columns, brought: Columns, on_schema_change: str | None) -> Columns:
    added = [column for column in brought if column.name not in held]
    if on_schema_change == "sync_all_columns":
        return Columns([*(brought[name] for name in held.names if name in brought), *added])
    if on_schema_change == "append_new_columns":
        return Columns([*held, *added])
    changes = schema_changes(held.types, brought.types)
    if (on_schema_change == "fail" and changes) or any(name not in brought for name in held.names):
        raise UserError(f"Its columns differ from the table's: {some(changes)}. {FIX}")
    return held


def _not_updated(config: Any, columns: Columns) -> list[str]:
    updated, excluded = (
        {name.strip('"').lower() for name in config.get(key) or ()}
        for key in ("merge_update_columns", "merge_exclude_columns")
    )
    is_merge = config.incremental_strategy == "merge"
    return [name for name in columns.names if is_merge and (name in excluded or (updated and name not in updated))]
