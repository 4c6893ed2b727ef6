"""Gives a model that is loaded by day its days and its landed rows, through its Jinja context."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from layergate.days.load import DayLoad
from layergate.days.plan import DayPlan
from layergate.days.planning import file_source, plan_days
from layergate.dbt.output import inform
from layergate.dbt.session import Session
from layergate.engine.warehouse import Warehouse
from layergate.project.nodes import Node

SECONDS_BETWEEN_PROGRESS = 3


def load_days(session: Session, warehouse: Warehouse, model: Any, context: dict[str, Any]) -> DayLoad:
    project, node = session.project, session.project.nodes[model.unique_id]
    plan = plan_days(warehouse, project, node, session.request(model))
    if session.is_empty or (session.is_trial and not plan.anew):  # a trial never replaces published days
        plan = DayPlan(plan.anew)
    load = DayLoad(warehouse, project, node, plan, is_trial=session.is_trial)
    if source := file_source(project, node):
        load.land(source, _progress(node))
    context["compiled_code"] = context["sql"] = load.filled(context["compiled_code"])
    context["layergate_replaced"] = load.replaced
    return load


def _progress(node: Node) -> Callable[[int, int], None]:
    last = monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last
        if monotonic() - last > SECONDS_BETWEEN_PROGRESS:
            last = monotonic()
            inform(f"{node.name}: read {done:,} of {total:,} files")

    return report
