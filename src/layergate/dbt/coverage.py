"""Asks the planner what a build has left undone."""

from __future__ import annotations

from collections.abc import Set
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

from dbt_common.exceptions import DbtRuntimeError

from layergate.dbt.session import Session
from layergate.errors import UserError
from layergate.ledger.records import Coverage
from layergate.partitions.planner import Request
from layergate.partitions.state import NO_ROWS
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse

if TYPE_CHECKING:
    from layergate.partitions.outlook import Outlook


def coverage(session: Session, warehouse: Warehouse) -> dict[str, Coverage]:
    """Returns, by node id, which days each loaded model lacks.

    It covers the models in this build, those downstream of them, and those that the affected releases depend on.
    """
    project, recorded = session.project, session.run.journal.recorded
    built = [project.nodes[node_id] for node_id in recorded if project.nodes[node_id].kind != "source"]
    products = {product for node in built for product in project.products_of(node) if product.release_to}
    released = [node for product in products for node in project.ancestors(product)]
    found = {}
    for node in {node.id: node for node in [*built, *project.downstream(built), *released] if node.loads}.values():
        is_published = node.id in recorded and recorded[node.id].status == "published"
        with suppress(UserError, DbtRuntimeError):  # a model that cannot be planned keeps its earlier record
            outlook = session.run.loads[node.id].outlook if is_published else _outlook(session, warehouse, node)
            plan, has_table = outlook.plan, is_published or outlook.state.has_table
            missing = plan.missing if is_published else plan.redo.keys()
            found[node.id] = Coverage(
                frozenset(missing if has_table else ()),
                plan.frozen_by_reason(),
                {rule.id: rule.since for rule in session.run.rules.of(node) if rule.since},
                _delivered(session, outlook),
                closed_through=outlook.state.decisions.closed_through,
                decisions=outlook.decisions,
            )
    return found


def _outlook(session: Session, warehouse: Warehouse, node: Node) -> Outlook:
    """Plans what an ordinary build of the model would do now."""
    return session.planner(warehouse).outlook(node, session.template(node), Request(session.business_day))


def _delivered(session: Session, outlook: Outlook) -> Set[date]:
    if landed := outlook.landed:
        return {day for day, delivery in landed.deliveries.items() if delivery.is_dated}
    if not session.project.file_source(outlook.model.node):
        return frozenset()
    loaded = {day for day, partition in outlook.state.partitions.items() if NO_ROWS not in partition.inputs.values()}
    return loaded | {day for day, inputs in outlook.current.days.items() if inputs.has_rows}
