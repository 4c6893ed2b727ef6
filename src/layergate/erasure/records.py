"""Brings a loaded model's record up to date with an erasure, so that no frozen or closed day is redone for it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from datetime import date
from uuid import uuid4

from layergate.partitions.contents import day_contents, day_of
from layergate.partitions.fingerprints import input_rows
from layergate.partitions.planner import DayInputs
from layergate.partitions.state import NO_ROWS, Basis, Partition, StateStore
from layergate.partitions.survey import Survey
from layergate.warehouse.base import Warehouse


@dataclass(frozen=True)
class Removed:
    """What an erasure has done to a model, by day."""

    rows: Mapping[date, int] = field(default_factory=dict)
    held: Mapping[date, int] = field(default_factory=dict)
    """The rows that have left its quarantine."""
    days: Set[date] = frozenset()
    """Those with a row that was deleted or blanked."""
    is_complete: bool = True
    """Whether the table now stands for its new inputs. If not, as in a summary, the next build redoes their days."""


def restamp(warehouse: Warehouse, timezone: str, before: Survey, after: Survey, removed: Removed) -> None:
    """Each day that is touched also becomes due, in case its other rows depended on the erased ones, as ranks do."""
    model, state, store = after.model, before.state, StateStore(warehouse, after.model.node)
    if not (state.has_table and (summary := state.summary)):
        return
    partitions = dict(state.partitions)
    for day, was in partitions.items():
        now = _moved_on(was, day, before, after) if removed.is_complete else was
        now = replace(now, held=max(now.held - removed.held.get(day, 0), 0))
        is_touched = day in removed.days or now.inputs != was.inputs or (now.basis != was.basis and not after.landed)
        partitions[day] = replace(now, due=was.due or "erased") if is_touched else now
    if removed.days and not model.keyed:
        dated = day_of(warehouse.columns(model.node.in_sql)[model.day_column], timezone)
        assert dated
        found = day_contents(warehouse, model.node.in_sql, dated, removed.days)
        for day in removed.days & partitions.keys():
            partitions[day] = partitions[day].holding(found[day].checksum if day in found else NO_ROWS)
    if counts := summary.rows:
        left = {day: rows - removed.rows.get(day, 0) for day, rows in counts.by_day.items()}
        summary = replace(summary, rows=replace(counts, by_day={day: rows for day, rows in left.items() if rows}))
    changed = {day: now for day, now in partitions.items() if now != before.stored.partitions.get(day)}
    store.write(changed, replace(summary, revision=uuid4().hex))
    if booked := after.state.decisions.booked:
        then, left_over = input_rows(before.inputs), input_rows(after.inputs)
        booked = {
            day: {n: rows - then.get(day, {}).get(n, 0) + left_over.get(day, {}).get(n, 0) for n, rows in own.items()}
            for day, own in booked.items()
        }
        store.decide(replace(after.state.decisions, booked=booked))


def _moved_on(was: Partition, day: date, before: Survey, after: Survey) -> Partition:
    """Each fingerprint that was current before the erasure stays current."""
    then, now = (each.current.days.get(day, DayInputs()).checksums for each in (before, after))
    old, new = before.current.basis, after.current.basis
    tables = _followed(was.basis.tables, old.tables, new.tables)
    basis = Basis(was.basis.sql, tables, _followed(was.basis.untraced, old.untraced, new.untraced))
    return replace(was, inputs=_followed(was.inputs, then, now), basis=basis)


def _followed(recorded: Mapping[str, str], before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    names = {*recorded, *after}
    found = {name: (after if recorded.get(name) == before.get(name) else recorded).get(name) for name in sorted(names)}
    return {name: checksum for name, checksum in found.items() if checksum is not None}
