"""Brings a loaded model's columns in step with its batch. dbt would lose precisions, enums and arrays' types."""

from collections.abc import Iterator
from contextlib import suppress

from layergate.engines.postgres.warehouse import Postgres
from layergate.errors import UserError
from layergate.warehouse.base import QueryError
from layergate.warehouse.sql import among, literal, quote

_SPARE = quote("layergate retyped")
_ATTACHED = """
select 1 from pg_attribute where attrelid = {table}::regclass and {named} and (
    attnotnull or attacl is not null or col_description(attrelid, attnum) is not null
    or exists (select 1 from pg_depend where (refobjid, refobjsubid) = (attrelid, attnum))
    or exists (select 1 from pg_inherits where attrelid in (inhrelid, inhparent))
    or exists (select 1 from pg_partitioned_table where partrelid = attrelid)
)
"""


def alterations(warehouse: Postgres, table: str, batch: str, staying: str | None) -> Iterator[str]:
    """Yields the statements that give `table` the columns of `batch`.

    `staying` is the condition for the rows that are kept, or None if none is. All three are in PostgreSQL's dialect.
    """
    held, brought = warehouse.exact_types(table, batch)
    for name in _misplaced(warehouse, table, list(held), list(brought)) if staying is None else ():
        yield f"alter table {table} drop column {quote(name)}"
        del held[name]
    for name, kind in brought.items():
        column = quote(name)
        if name not in held:
            yield f"alter table {table} add column {column} {kind}"
        elif held[name] != kind:
            _refuse_loss(warehouse, table, name, held[name], kind, staying or "false")
            value = f"{column}::{kind}"
            # The view must then be dropped, as it would be in plain dbt.
            if _is_read_by_a_view(warehouse, table, name):
                yield f"alter table {table} add column {_SPARE} {kind}; update {table} set {_SPARE} = {value}"
                yield f"alter table {table} drop column {column} cascade"
                yield f"alter table {table} rename {_SPARE} to {column}"
            else:
                yield f"alter table {table} alter column {column} type {kind} using {value}"
    yield from (f"alter table {table} drop column {quote(name)} cascade" for name in held if name not in brought)


def _misplaced(warehouse: Postgres, table: str, held: list[str], wanted: list[str]) -> list[str]:
    """The columns to make again for the table to get the `wanted` order. There are none if that would lose anything."""
    staying = [name for name in held if name in wanted]
    moving = [name for position, name in enumerate(staying) if staying[: position + 1] != wanted[: position + 1]]
    attached = _ATTACHED.format(table=literal(table), named=among("attname", map(literal, moving)))
    return moving if moving and not warehouse.server.execute(attached) else []


def _refuse_loss(warehouse: Postgres, table: str, name: str, old: str, new: str, staying: str) -> None:
    changed = f"{quote(name)}::{new}::{old} is distinct from {quote(name)}"
    with suppress(QueryError):  # a value that cannot be cast at all fails when the column is changed
        if warehouse.server.execute(f"select 1 from {table} where ({staying}) and {changed} limit 1"):
            raise UserError(
                f"`{name}` was {old} and is now {new}, which would round or cut its values on days that are not being "
                "rebuilt. Rebuild them with `layergate build --from` if you can, or undo the change."
            )


def _is_read_by_a_view(warehouse: Postgres, table: str, name: str) -> bool:
    reading = "pg_depend join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid)"
    own = f"classid = 'pg_rewrite'::regclass and refobjid = {literal(table)}::regclass and attname = {literal(name)}"
    return bool(warehouse.server.execute(f"select 1 from {reading} where {own} limit 1"))
