"""Asks the planner what a build has left undone."""

from collections.abc import Set
from datetime import date

from layergate.days.book import NO_ROWS, Book
from layergate.days.plan import DayPlan, Request
from layergate.days.planning import file_source, forecast
from layergate.dbt.session import Session
from layergate.engine.warehouse import Warehouse
from layergate.landing.folder import day_in
from layergate.ledger.records import Coverage
from layergate.project.graph import Project
from layergate.project.nodes import Node


def coverage(session: Session, warehouse: Warehouse) -> dict[str, Coverage]:
    """By node id, for each loaded model that this build built or that lies downstream of something that it built."""
    project, recorded = session.project, session.journal.recorded
    built = [project.nodes[node_id] for node_id in recorded if project.nodes[node_id].kind != "source"]
    reached = {node.id: node for node in [*built, *project.downstream(built)]}
    caught_up = {node.id for node in built if recorded[node.id].status == "published" and not session.window}
    plans = forecast(warehouse, project, reached.keys() - caught_up, Request(project.config.yesterday()))
    found = {}
    for node in (node for node in reached.values() if node.loads):
        plan = plans.get(node.id, DayPlan(anew=False))
        if isinstance(plan, DayPlan):  # a model that cannot be planned keeps its earlier record
            missing = frozenset(() if plan.anew else plan.owed)
            found[node.id] = Coverage(missing, delivered=_delivered(warehouse, project, node, plan))
    return found


def _delivered(warehouse: Warehouse, project: Project, node: Node, plan: DayPlan) -> Set[date]:
    if not file_source(project, node):
        return frozenset()
    loaded = Book(warehouse, node).days()
    if not project.reads_files:  # a day that is pending between two others may have no rows, but the last one has
        return {day for day, record in loaded.items() if record.stamp != NO_ROWS} | set(sorted(plan.owed)[-1:])
    return {day for day, record in (loaded | plan.owed).items() if any(map(day_in, record.files))}
