"""Plans several models before any of them is built."""

from collections.abc import Callable, Set
from dataclasses import replace
from datetime import date

from layergate.errors import UserError
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Request
from layergate.partitions.planning import Planner
from layergate.partitions.sql.template import Template
from layergate.project.nodes import Node


def forecast(
    planner: Planner, template_of: Callable[[Node], Template], selected: Set[str], request: Request
) -> dict[str, Outlook | UserError]:
    """Plans each selected model, assuming that every rebuilt day changes the same day of the models downstream."""
    pending: dict[str, set[date]] = {}
    planner, project = replace(planner, pending=pending), planner.project
    outlooks: dict[str, Outlook | UserError] = {}
    for node in project.in_order():
        if node.id not in selected and node.materialized != "view":
            continue
        if not node.loads:
            pending[node.id] = {day for parent in project.inputs(node) for day in pending.get(parent.id, ())}
            continue
        try:
            outlooks[node.id] = outlook = planner.outlook(node, template_of(node), request)
            pending[node.id] = set(outlook.plan.redo)
        except UserError as refusal:
            outlooks[node.id] = refusal
    return outlooks
