"""Finds the deliveries that delete most of a table by leaving its keys out, as an export that failed half way does.

Such a day blocks. If a later day brings the keys back, its deletes of those keys are set aside instead.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import date

from layergate.partitions.handover import MASS_DELETE, MassDelete
from layergate.partitions.planner import Fingerprints, Plan
from layergate.partitions.state import State
from layergate.project.graph import Project
from layergate.project.nodes import Node

FEWEST_KEYS = 20
_WAIVED = f"{MASS_DELETE}:waived"

Tally = tuple[date, int, int]
"""A day, its change in the number of keys, and how many keys it deletes by implication."""


def may_have_loads(project: Project, node: Node) -> bool:
    """Whether any of a model's feeds can hold full exports, or the loads of `ingest`."""
    feeds = (other.files for other in project.ancestors(node) if other.files)
    return any(files.snapshot or files.format == "parquet" for files in feeds)


def applied_days(state: State, current: Fingerprints) -> set[date]:
    """The days that were applied as they now are, and that owe that neither to a waiver nor to a later day."""
    return {
        day
        for day, was in state.partitions.items()
        if day in current.days and not {MASS_DELETE, _WAIVED} & {*was.refused}
        if (was.inputs, was.basis.untraced) == (current.days[day].checksums, current.basis.untraced)
    }


def mass_deletes(
    tallies: Sequence[Tally],
    judged: Set[date],
    waivers: Mapping[date, str],
    untouched: Callable[[], int],
    tallies_of_keys_before: Callable[[date], Sequence[Tally]],
) -> Iterator[MassDelete]:
    """Judges each day against the day before it, so it does not matter which days are built together.

    `tallies` cover the keys that the replay touches, from their beginning. `untouched` counts the others.
    """
    touched, settled = 0, date.min
    for day, step, lost in tallies:
        had, touched = touched, touched + step
        if day not in judged or day <= settled or lost * 2 <= max(had, FEWEST_KEYS - 1):
            continue
        keys = had + untouched()
        if keys < FEWEST_KEYS or lost * 2 <= keys:
            continue
        waiver = waivers.get(day, "")
        until = None if waiver else _day_of_return(tallies_of_keys_before(day), day, keys)
        settled = until or settled
        yield MassDelete(day, lost, keys, waiver, until)


def of_the_only_day(
    state: State, applied: Set[date], tallies: Sequence[Tally], waivers: Mapping[date, str]
) -> Iterator[MassDelete]:
    """A table's only day has none before it. When it is delivered again, it is judged against the published rows."""
    days = [day for day, was in state.partitions.items() if was.has_rows]
    if len(days) == 1 and days[0] not in applied and state.summary and state.summary.rows:
        keys = sum(state.summary.rows.by_day.values())
        lost = keys - sum(step for _, step, _ in tallies)
        is_redelivered = sum(step for day, step, _ in tallies if day <= days[0]) * 2 < keys
        if keys >= FEWEST_KEYS and lost * 2 > keys and is_redelivered:
            yield MassDelete(days[0], lost, keys, waivers.get(days[0], ""), None)


def _day_of_return(tallies: Sequence[Tally], first: date, keys: int) -> date | None:
    """The first day at whose end no more than half of the keys are missing."""
    missing = 0
    for day, step, _ in (tally for tally in tallies if tally[0] >= first):
        missing -= step
        if missing * 2 <= keys:
            return day
    return None


def marks(found: Sequence[MassDelete], days: Set[date]) -> dict[date, str]:
    """What to add to the record of each day that was not simply applied."""
    aside = {day: MASS_DELETE for each in found if each.until for day in days if each.day <= day < each.until}
    return aside | {each.day: _WAIVED for each in found if each.waiver}


def with_days_set_aside(plan: Plan, state: State) -> Plan:
    """What is set aside depends on the day that brought the keys back, so those days are redone with it."""
    days, first = set(), min(plan.redo, default=date.min)
    for day in sorted((day for day in plan.kept if day < first and day in state.partitions), reverse=True):
        if MASS_DELETE not in state.partitions[day].refused or day in plan.frozen:
            break
        days.add(day)
    if not days:
        return plan
    redo = dict(sorted({**plan.redo, **dict.fromkeys(days, plan.redo[first])}.items()))
    return replace(plan, redo=redo, kept=set(plan.kept) - days)
