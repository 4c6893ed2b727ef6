"""Refuses to start a model afresh beside a table that it seems to replace, and whose days it cannot build again."""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from datetime import date

from layergate.errors import UserError
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import accepting_loss
from layergate.partitions.renaming import former_names
from layergate.partitions.state import PARTITIONS, Partition, State, StateStore, model_key
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from layergate.text import day_list
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import table


def refuse_lost_history(
    warehouse: Warehouse, project: Project, outlook: Outlook, ever_built: Callable[[], Set[str]]
) -> None:
    """`ever_built` names the models that this target has published."""
    if outlook.stored.has_table or outlook.stored.partitions or outlook.accepts_loss:
        return
    node = outlook.model.node
    for orphan in _orphans(warehouse, project, node, ever_built):
        state = StateStore(warehouse, replace(node, relation=orphan)).read()
        lost = _lost_days(outlook, state, _names_today(warehouse, project, node))
        if lost and warehouse.exists(orphan):
            name = orphan.name if orphan.schema == node.relation.schema else str(orphan)
            raise UserError(
                f"{node.name} has no table yet, and cannot build {day_list(lost)} as {orphan} holds them. That table "
                f"was loaded from the same input, and is no model's any more. If {node.name} takes its place, give it "
                f"`meta: {{renamed_from: {name}}}`. To start afresh without those days, drop {orphan} or run: "
                f"{accepting_loss(node.name)}"
            )


def _orphans(
    warehouse: Warehouse, project: Project, node: Node, ever_built: Callable[[], Set[str]]
) -> Iterator[Relation]:
    """The recorded tables that no model has. Targets can share a record, so another target's are left out."""
    database, built = node.relation.database, [n for n in project.nodes.values() if n.kind != "source"]
    partitions = warehouse.own_table(database, PARTITIONS)
    keys = {key for (key,) in warehouse.rows(f"select distinct model from {table(partitions)}")}
    keys -= set(map(model_key, built))
    schemas = {str(n.relation.schema).lower(): n.relation.schema for n in built}
    names = {name.lower(): name for name in (ever_built() - {n.name for n in built if n is not node} if keys else ())}
    for schema, _, name in (key.partition(".") for key in sorted(keys)):
        if schema in schemas or name in names:
            yield Relation(database, schemas.get(schema, schema), names.get(name, name))


def _names_today(warehouse: Warehouse, project: Project, node: Node) -> dict[str, str]:
    former = former_names(warehouse, node.relation.database)
    return {name: each.name for each in project.inputs(node) for name in former.get(model_key(each), ())}


def _lost_days(outlook: Outlook, orphan: State, today: dict[str, str]) -> list[date]:
    model, current = outlook.model, outlook.current
    days = {day: p for day, p in orphan.partitions.items() if p.has_rows and day >= orphan.cutoff}
    read = {today.get(name, name) for p in days.values() for name in [*p.inputs, *p.basis.untraced]}
    is_alike = orphan.summary is None or orphan.summary.kind == model.kind
    if not (is_alike and read & {each.table.name for each in model.daily}):
        return []

    def is_lost(day: date, was: Partition) -> bool:
        if outlook.landed:
            delivery = outlook.landed.deliveries.get(day)
            present = {record.digest for record in delivery.records.values()} if delivery else set()
            return any(
                r.digest not in present and not (delivery and n in delivery.records) for n, r in was.files.items()
            )
        has_expired = any(first < current.cutoffs.get(today.get(n, n), date.min) for n, first in was.oldest.items())
        is_kept_as_loaded = (
            model.restate_days is not None and orphan.summary is not None and was.basis != orphan.summary.basis
        )
        return has_expired or is_kept_as_loaded

    return [day for day, was in days.items() if orphan.decisions.is_closed(day) or is_lost(day, was)]
