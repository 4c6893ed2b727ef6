"""Plans the load of a model that uses the layer macros, and says what it will redo."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from layergate.dbt.output import inform
from layergate.dbt.rendering import template_to_plan
from layergate.dbt.session import Session
from layergate.landing.feed import Feed
from layergate.ledger.renaming import published_names
from layergate.partitions.load import Load
from layergate.partitions.loads import load_of
from layergate.partitions.orphans import refuse_lost_history
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import Plan
from layergate.partitions.state import DECISIONS, StateStore
from layergate.partitions.state_tables import create_decisions_table
from layergate.project.nodes import Node
from layergate.text import day_list
from layergate.warehouse.base import Warehouse

SECONDS_BETWEEN_PROGRESS = 3


def plan_load(session: Session, warehouse: Warehouse, model: Any) -> Load:
    project, node = session.project, session.project.nodes[model.unique_id]
    template = template_to_plan(model, session.dbt_config, session.manifest)
    existing = session.engine.adapter.get_relation(model.database, model.schema, model.alias)
    request = replace(session.request(model), finds_view=bool(existing and existing.is_view))
    outlook = session.planner(warehouse).outlook(node, template, request)
    refuse_lost_history(warehouse, project, outlook, partial(published_names, session.ledger))
    if outlook.landed and outlook.landed.erasures:
        _guard_erasures(session, warehouse, outlook, outlook.landed)
    if session.is_empty or (session.is_trial and not outlook.plan.starts_empty):  # a trial replaces no published day
        starts_empty, days = outlook.plan.starts_empty, {*outlook.plan.redo, *outlook.plan.kept}
        outlook = replace(
            outlook,
            plan=Plan(kept=days, starts_empty=starts_empty, replaces_table=starts_empty),
            is_no_op=not starts_empty,
        )
    if outlook.rewritten or any(reason.cause == "lost" for reason in outlook.plan.redo.values()):
        reasons = (f"{day_list(days)} ({reason})" for reason, days in outlook.plan.by_reason().items())
        inform(f"{node.name} builds {'; '.join(reasons)}")
    return load_of(warehouse, project, outlook, _progress(node), is_trial=session.is_trial)


def _guard_erasures(session: Session, warehouse: Warehouse, outlook: Outlook, feed: Feed) -> None:
    """The warehouse and the folder each get the erasures that only the other has."""
    node, decisions = outlook.model.node, outlook.state.decisions
    feed.guard_erasures()
    if feed.erasures != decisions.erasures:
        with session.schema_lock, warehouse.scratch():
            create_decisions_table(warehouse, node.relation.database)
            StateStore(warehouse, node).decide(replace(decisions, erasures=feed.erasures))
        outlook.forget_state()
        session.known.own_tables[warehouse.own_table(node.relation.database, DECISIONS)] = True


def _progress(node: Node) -> Callable[[str], None]:
    last = monotonic()

    def report(done: str) -> None:
        nonlocal last
        if monotonic() - last > SECONDS_BETWEEN_PROGRESS:
            last = monotonic()
            inform(f"{node.name}: {done}")

    return report
