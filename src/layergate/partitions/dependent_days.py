"""A Debezium update can leave a value out, to be taken from an earlier change. Such days are redone together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date

from layergate.landing.feed import Feed
from layergate.partitions.planner import Fingerprints, Plan, Reason
from layergate.partitions.state import State
from layergate.project.nodes import Node, Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import literal, quote, table

LEAVES_OUT = "contains(_change.digest, '[')"


def change_tables_of(
    warehouse: Warehouse, node: Node, landed: Feed | None, state: State, quarantine_of: Callable[[Node], Relation]
) -> list[str]:
    """Returns the tables that hold a Debezium buffer's changes. Quarantined changes count: they did happen."""
    if not (landed and landed.source.files and landed.source.files.format == "debezium" and state.has_table):
        return []
    tables = [node.in_sql, *([table(quarantine_of(node))] if warehouse.exists(quarantine_of(node)) else [])]
    return [name for name in tables if all(c in warehouse.columns(name) for c in ("_change", node.partition or "dt"))]


def with_dependent_days(
    warehouse: Warehouse, node: Node, change_tables: Sequence[str], plan: Plan, current: Fingerprints
) -> Plan:
    """Also redoes the later days that took values from earlier ones."""
    first, day = min(plan.redo, default=date.max), quote(node.partition or "dt")
    later = {
        kept
        for kept in plan.kept
        if kept > first and kept in current.days and not current.days[kept].is_archived
        if plan.frozen.get(kept) != "expired"
    }
    days = set()
    for change_table in change_tables if later else ():
        query = f"select distinct {day}::date from {change_table} where {day} > {literal(first)} and {LEAVES_OUT}"
        days |= {found for (found,) in warehouse.rows(query)} & later
    if not days:
        return plan
    return replace(
        plan,
        redo=dict(sorted({**plan.redo, **dict.fromkeys(days, Reason("earlier"))}.items())),
        kept=set(plan.kept) - days,
        missing=set(plan.missing) - days,
        frozen={frozen: why for frozen, why in plan.frozen.items() if frozen not in days},
    )
