"""Plans one model's days, or, for a dry run, those of a whole build."""

from collections.abc import Set
from datetime import date

from layergate.days.fromfiles import plan_from_files
from layergate.days.frominputs import plan_from_inputs
from layergate.days.fromtable import check_table
from layergate.days.plan import DayPlan, Request
from layergate.days.stamps import Stamps
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.project.graph import Project
from layergate.project.nodes import Node


def file_source(project: Project, node: Node) -> Node | None:
    sources = [parent for parent in project.inputs(node) if parent.files]
    if sources and (len(sources) > 1 or node.loads != "days"):
        raise UserError(
            f"{node.name} must read landed files as `from {{{{ layergate_files(source(...)) }}}}`, one source a model."
        )
    return sources[0] if sources else None


def plan_days(
    warehouse: Warehouse, project: Project, node: Node, request: Request, stamps: Stamps | None = None
) -> DayPlan:
    if source := file_source(project, node):
        if project.reads_files:
            return plan_from_files(warehouse, project, node, source, request)
        check_table(warehouse, project, node, source)
    return plan_from_inputs(warehouse, project, node, stamps or Stamps(warehouse, project), request)


def forecast(
    warehouse: Warehouse, project: Project, selected: Set[str], request: Request
) -> dict[str, DayPlan | UserError]:
    """The most that a build would do: it takes every day that is written to come out different."""
    pending: dict[str, set[date]] = {}
    stamps = Stamps(warehouse, project, pending)
    plans: dict[str, DayPlan | UserError] = {}
    for node in project.in_order():
        if node.id not in selected and node.materialized != "view":
            continue
        if not node.loads:
            pending[node.id] = {day for parent in project.inputs(node) for day in pending.get(parent.id, ())}
            continue
        try:
            plans[node.id] = plan = plan_days(warehouse, project, node, request, stamps)
            pending[node.id] = set(plan.owed)
        except UserError as refusal:
            plans[node.id] = refusal
    return plans
