"""The days that a model owes to its inputs: those on which they have changed since it read them."""

from collections.abc import Mapping
from datetime import date, timedelta

from layergate.days.book import NO_ROWS, Book, DayRecord
from layergate.days.plan import DayPlan, Request, lost_history
from layergate.days.stamps import Stamps
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import day_list, digest, some

_ENDS_A_PERIOD = {
    None: lambda day: True,
    "week": lambda day: day.isoweekday() == 7,
    "month": lambda day: (day + timedelta(1)).day == 1,
    "year": lambda day: (day.month, day.day) == (12, 31),
}


def plan_from_inputs(warehouse: Warehouse, project: Project, node: Node, stamps: Stamps, request: Request) -> DayPlan:
    inputs = _inputs_by_day(project, node, stamps)
    book, exists = Book(warehouse, node), warehouse.exists(node.relation)
    held, own_horizon = book.days() if exists else {}, book.horizon()
    horizons = {project.nodes[name].name: stamps.horizon(project.nodes[name]) for name in inputs}
    plan = DayPlan(anew=request.full_refresh or not exists, input_horizon=max(horizons.values(), default=date.min))
    reach = [timedelta(offset) for offset in range(node.days_before + 1)]
    days = {day for by_day in inputs.values() for day in by_day if day < date.max} | set(held)

    window, frozen, unbuildable = request.window, [], []
    for day in sorted(day for day in days if day >= own_horizon and _ENDS_A_PERIOD[node.every](day)):
        read = [
            (name, ago.days, by_day[day - ago])
            for name, by_day in inputs.items()
            for ago in reach
            if day - ago in by_day
        ]
        was, now = held.get(day), DayRecord(digest(sorted(part for part in read if part[2] != NO_ROWS)))
        is_chosen = window is None or day in window
        has_rows = was is not None and was.stamp != NO_ROWS
        if plan.input_horizon > date.min and day - reach[-1] < plan.input_horizon:
            if has_rows and (plan.anew or (window and is_chosen)):
                unbuildable.append(day)
            elif (plan.anew and read) or (was and was.inputs != now.inputs and day >= plan.input_horizon):
                frozen.append(day)
        elif is_chosen and (plan.anew or window or not was or was.inputs != now.inputs):
            plan.owed[day] = now
            plan.rewritten |= {day} if has_rows else set()
        elif plan.anew and has_rows:
            raise UserError(
                f"A full refresh of {node.name} for some days only would drop its others. Choose one or the other."
            )
    expired = some([f"{name} before {day}" for name, day in horizons.items() if day > date.min])
    if unbuildable:
        raise UserError(
            lost_history(
                node.name,
                f"it holds {day_list(unbuildable)}, but the days of {expired} have expired",
                plan.input_horizon + reach[-1],
            )
        )
    plan.keeps_other_days = any(record.stamp != NO_ROWS for day, record in held.items() if day not in plan.owed)
    if frozen:
        plan.notes.append(f"Cannot build {day_list(frozen)}: the days of {expired} have expired.")
    return plan


def refuse_lossy_refresh(warehouse: Warehouse, project: Project, node: Node) -> None:
    """For a full refresh of an incremental model that is not loaded by day, and so has no record of its days."""
    if not any(ancestor.lifecycle_days for ancestor in project.ancestors(node)) or not warehouse.exists(node.relation):
        return
    stamps = Stamps(warehouse, project)
    day = stamps.day(node)
    oldest = warehouse.value(f"select min({day}) from {node.in_sql}") if day else date.min
    for parent in project.inputs(node):
        if oldest and oldest < (horizon := stamps.horizon(parent)):
            raise UserError(lost_history(node.name, f"the days of {parent.name} before {horizon} have expired"))


def _inputs_by_day(project: Project, node: Node, stamps: Stamps) -> Mapping[str, Mapping[date, str]]:
    """Where some inputs are loaded by day, the others (a calendar, say) do not decide which days there are."""
    every = project.inputs(node)
    by_day = [parent for parent in every if parent.loads == "days"] if node.loads == "keys" else []
    loaded = by_day or [p for p in every if p.kind == "source" or any(n.loads for n in [p, *project.ancestors(p)])]
    for candidates in (loaded, every):
        if found := {parent.id: stamped for parent in candidates if (stamped := stamps.of(parent)) is not None}:
            return found
    if all(stamps.is_built(parent) for parent in every):
        raise UserError(
            f"{node.name} is loaded by day, but none of its inputs has a `dt` column or a `meta.partition`."
        )
    return {}
