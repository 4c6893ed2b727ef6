"""Moves a table and its record to a model's new name, and keeps the names that it had."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from layergate.partitions.state import DECISIONS, EXPIRED, PARTITIONS, model_key
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import among, literal, quote_all, table

RENAMES = "renames_v1"

FormerNames = Mapping[str, Sequence[str]]
"""The names that each model has had, newest first, by the key of its table."""


def former_names(warehouse: Warehouse, database: str | None) -> FormerNames:
    renames, found = warehouse.own_table(database, RENAMES), defaultdict(list)
    if warehouse.exists(renames):
        for model, name in warehouse.rows(f"select model, former from {table(renames)} order by turn desc"):
            found[model].append(name)
    return dict(found)


def create_renames_table(warehouse: Warehouse, database: str | None) -> None:
    renames = warehouse.own_table(database, RENAMES)
    if not warehouse.exists(renames):
        warehouse.create_schema(renames)
        warehouse.create_table(renames, "model varchar, former varchar, turn integer")


def add_former_name(warehouse: Warehouse, node: Node, name: str) -> None:
    turn = len(former_names(warehouse, node.relation.database).get(model_key(node), ()))
    renames = table(warehouse.own_table(node.relation.database, RENAMES))
    warehouse.run(
        f"insert into {renames} (model, former, turn) values ({literal(model_key(node))}, {literal(name)}, {turn})"
    )


def move_record(warehouse: Warehouse, old: Relation, node: Node) -> None:
    """Gives `node` all that is on record of `old`. Doing it again changes nothing."""
    was, now = literal(str(old).lower()), literal(model_key(node))
    for relation in (warehouse.own_table(old.database, name) for name in (PARTITIONS, EXPIRED, DECISIONS, RENAMES)):
        held = f"from {table(relation)} where model = {was}"
        if was != now and warehouse.exists(relation) and warehouse.rows(f"select 1 {held} limit 1"):
            others = quote_all(name for name in warehouse.columns(table(relation)).names if name != "model")
            rows = warehouse.create_temp_table(f"select {now}::varchar as model, {others} {held}")
            warehouse.replace_rows(table(relation), among("model", [was, now]), rows)
