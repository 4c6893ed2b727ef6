"""Keeps a change of columns from destroying values on the days that a build does not rewrite."""

from layergate.errors import UserError
from layergate.project.nodes import Node
from layergate.text import folded, some
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns, schema_changes
from layergate.warehouse.sql import quote


def follow_renames(warehouse: Warehouse, node: Node, source: Node) -> None:
    """Renames a buffer's column, keeping its values, if the source now lists the old name as an alias."""
    held = warehouse.columns(node.in_sql)
    declared = {column.name.lower() for column in source.columns}
    for column in (column for column in source.columns if column.name not in held):
        names = {folded(name) for name in [column.name, *column.reading.aliases]}
        if old := next((name for name in held.names if folded(name) in names and name.lower() not in declared), None):
            warehouse.run(f"alter table {node.in_sql} rename column {quote(old)} to {quote(column.name)}")


def refuse_lost_values(
    warehouse: Warehouse, node: Node, batch: Columns, kept: str, *, from_files: bool, is_closed: bool = False
) -> None:
    """Refuses a change of columns that would lose values in the rows that meet the condition `kept`.

    Dropping a column counts as intended, except in a buffer, on closed days, or when another is added.
    """
    held = warehouse.columns(node.in_sql)
    may_be_renamed = any(name not in held for name in batch.names)
    for column in held:
        name, new = quote(column.name), batch.get(column.name)
        if new is None and (from_files or is_closed or may_be_renamed):
            lost, harm, change = f"{name} is not null", "erase", f"drop column {name}"
        elif new and new.type != column.type:
            lost = f"try_cast(try_cast({name} as {new.type}) as {column.type}) is distinct from {name}"
            harm, change = "round or erase", f"alter column {name} type {new.type}"
        else:
            continue
        if warehouse.rows(f"select 1 from {node.in_sql} where ({kept}) and {lost} limit 1"):
            first = "Put their files back" if from_files else "Rebuild them with `layergate build --from` if you can"
            first = "Reopen the closed ones with `layergate reopen`" if is_closed else first
            raise UserError(
                f"This change to `{column.name}` would {harm} its values on days that are not being rebuilt. {first}, "
                f"or undo the change, or accept the loss by running: alter table {node.relation} {change}"
            )


def refuse_any_change(warehouse: Warehouse, node: Node, batch: Columns) -> None:
    if changes := schema_changes(warehouse.columns(node.in_sql).types, batch.types):
        raise UserError(
            f"It has `on_schema_change: fail`, and its columns have changed: {some(changes)}. "
            "Build it with --full-refresh, or remove that setting."
        )
