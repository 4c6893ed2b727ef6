"""Publishes in one Iceberg commit, in the place of dbt-trino's materialization."""

from contextlib import suppress
from typing import Any

from layergate.engines.generic.increment import FIX, Increment
from layergate.engines.generic.own_commit import OwnCommit
from layergate.engines.trino.warehouse import Trino
from layergate.errors import UserError
from layergate.warehouse.base import QueryError
from layergate.warehouse.sql import quote, table

_OF_THE_TARGET = ("properties", "on_table_exists", "file_format", "table_format")


def keeps(config: str) -> bool:
    return config not in _OF_THE_TARGET


class IcebergCommit(OwnCommit):
    _warehouse: Trino

    def open(self) -> None:
        self._keeps_table &= self._kind != "seed"
        super().open()

    def _replace_table(self, rows: str) -> None:
        replace_table(self._dbt.context, self._warehouse.transpile(rows))

    def _write(self, change: Increment) -> None:
        warehouse, target = self._warehouse, self._target
        if change.keys:
            self._check_keys(change)
            warehouse.merge(target, change.rows, change.gone, change.keys)
        elif change.leaves != "false":
            warehouse.merge_where(target, change.leaves, change.rows)
        else:
            warehouse.run(f"insert into {target} select * from {change.rows}")

    def _check(self, change: Increment) -> None:
        """Asks Trino whether the batch can be inserted, since our casts accept more, such as text for a number."""
        assert self._candidate
        warehouse, batch = self._warehouse, table(self._candidate)
        for brought, kept in change.narrowed:
            column = quote(brought.name)
            insert = f"explain (type validate) insert into {self._target} ({column}) select {column} from {batch}"
            lost = f"select 1 from {batch} where {column} is not null and try_cast({column} as {kept.type}) is null"
            with suppress(QueryError):
                if warehouse.rows(warehouse.raw_sql(insert)) and not warehouse.rows(f"{lost} limit 1"):
                    continue
            raise UserError(f"`{brought.name}` is now {brought.type}, and does not fit the table's {kept.type}. {FIX}")

    def _check_keys(self, change: Increment) -> None:
        """Refuses a batch that has several rows for one published key, as Trino's own MERGE would."""
        keys = ", ".join(f"layergate_k{i}" for i in range(len(change.keys)))
        repeated = f"select {keys} from ({change.gone}) group by {keys} having count(*) > 1"
        matching = f"select 1 from {self._target} join ({repeated}) on {change.same_key} limit 1"
        if self._model.config.incremental_strategy == "merge" and self._warehouse.rows(matching):
            raise UserError("The batch has several rows for one published row's `unique_key`. Select one of them.")


def replace_table(context: dict[str, Any], rows: str) -> None:
    """Replaces the table in one commit that keeps its history and grants. `rows` follows `from` in Trino's SQL."""
    existing = context["load_cached_relation"](context["this"])
    if existing and not existing.is_table:
        context["adapter"].drop_relation(existing)
    settings = f"{context['comment'](context['model'].get('description'))} {context['properties']()}"
    context["adapter"].execute(f"create or replace table {context['this']} {settings} as select * from {rows}")
