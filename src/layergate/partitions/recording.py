"""Records what the days of a load were built from."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from uuid import uuid4

from layergate.partitions.fingerprints import oldest_days_of_whole_tables
from layergate.partitions.handover import MovedInputs, SetAside
from layergate.partitions.load import Load, Written
from layergate.partitions.outlook import Outlook
from layergate.partitions.planner import DayInputs
from layergate.partitions.state import NO_DAY, NO_ROWS, Basis, Partition, StateStore, Summary
from layergate.warehouse.base import Warehouse

_MOVED = "changed while it was read"
"""Stands for the checksum of an input that did so. It equals no other, so the next build redoes the day."""


def mark_dirty(warehouse: Warehouse, load: Load) -> None:
    """Without a transaction, call this before writing rows, so that a killed build leaves the days dirty."""
    outlook, state = load.outlook, load.outlook.state
    if load.plan.writes:
        days = {*load.plan.redo, *(state.partitions.keys() - _staying(outlook).keys())}
        dirty = {day: replace(state.partitions.get(day, Partition()), is_dirty=True) for day in days}
        summary = state.summary or Summary(outlook.model.kind)
        summary = replace(summary, basis=None, revision="", checksum_version=outlook.checksum_version)
        outlook.forget_state()
        StateStore(warehouse, load.node).write(_changed(outlook, state.partitions) | dirty, summary)


def record(warehouse: Warehouse, load: Load, table: str, set_aside: SetAside, moved: MovedInputs) -> None:
    """Call it in the model's transaction, after the rows are written to `table`."""
    outlook, plan, store = load.outlook, load.plan, StateStore(warehouse, load.node)
    found = load.written(warehouse, table)
    kept = {day: _refreshed(outlook, day, was, found) for day, was in _staying(outlook).items()}
    days = {*plan.redo, *found.checksums, *set_aside.quarantined} - kept.keys() - plan.kept
    written = {day: _partition(load, day, found.checksums, set_aside, moved) for day in days}
    written = {day: p for day, p in written.items() if p.inputs or p.has_rows or p.checksum != NO_DAY}
    changed, dropped = _changed(outlook, kept), outlook.stored.partitions.keys() - kept.keys()
    summary = replace(_summary(load, moved), rows=found.rows, checksum_version=outlook.checksum_version)
    if plan.writes or changed or dropped or summary != outlook.stored.summary:
        outlook.forget_state()
        store.write(changed | written, summary, dropping={*dropped, *plan.redo})
    if plan.new_cutoff:
        outlook.forget_state()
        store.expire(plan.new_cutoff)


def _staying(outlook: Outlook) -> dict[date, Partition]:
    """The records of the days that are not written. Records of expired days stay even in a full refresh."""
    plan, state = outlook.plan, outlook.state
    cutoff = plan.new_cutoff or state.cutoff
    stays = (day for day in state.partitions if day < cutoff or not (plan.starts_empty or day in plan.redo))
    return {day: state.partitions[day] for day in stays}


def _changed(outlook: Outlook, partitions: Mapping[date, Partition]) -> dict[date, Partition]:
    return {day: now for day, now in partitions.items() if outlook.stored.partitions.get(day) != now}


def _refreshed(outlook: Outlook, day: date, was: Partition, found: Written) -> Partition:
    """Updates the record of a kept day, whose files may have new dates and whose rows a hook may have deleted."""
    landed, now = outlook.landed, outlook.current.days.get(day)
    if landed and now and now.checksums == was.inputs and day in landed.deliveries:
        was = replace(was, files=landed.deliveries[day].records)
    if day not in outlook.plan.missing and (same := was.finds_the_same(outlook.current.joined.get(day, {}))):
        tables = {**was.basis.tables, **{name: outlook.current.basis.tables[name] for name in same}}
        was = replace(was, basis=replace(was.basis, tables=tables))
    if day in outlook.plan.withheld and day in outlook.current.days_affected_by_rules:
        was = replace(was, due="rules")
    was = replace(was, lacks_rows=True) if day in outlook.plan.given_up else was
    if day in found.restamped:
        return replace(was, restamped=found.restamped[day])
    return was.holding(found.checksums[day]) if day in found.checksums else was


def _partition(
    load: Load, day: date, checksums: Mapping[date, str], set_aside: SetAside, moved: MovedInputs
) -> Partition:
    outlook = load.outlook
    now = outlook.current.days.get(day) or DayInputs(
        oldest=oldest_days_of_whole_tables(outlook.model, outlook.current.cutoffs)
    )
    delivery, was = (
        outlook.landed and outlook.landed.deliveries.get(day),
        outlook.state.partitions.get(day, Partition()),
    )
    return Partition(
        _as_read(outlook.current.basis, moved),
        {**now.checksums, **dict.fromkeys(moved.by_day.get(day, ()), _MOVED)},
        now.oldest,
        was.checksum,
        set_aside.quarantined.get(day, 0),
        tuple(set_aside.refused.get(day, ())),
        delivery.records if delivery else {},
        is_dirty=load.is_trial,
        lacks_rows=now.carries_rows and (was.lacks_rows or day in outlook.plan.given_up),
        restamped=was.restamped,
        joined={name: own for name, own in outlook.current.joined.get(day, {}).items() if name not in moved.whole},
    ).holding(checksums.get(day, NO_ROWS if now.exists else NO_DAY))


def _as_read(basis: Basis, moved: MovedInputs) -> Basis:
    tables, untraced = (
        {n: _MOVED if n in moved.whole else v for n, v in each.items()} for each in (basis.tables, basis.untraced)
    )
    return Basis(basis.sql, tables, untraced)


def _summary(load: Load, moved: MovedInputs) -> Summary:
    outlook, plan, rules = load.outlook, load.plan, load.outlook.rules
    was = (outlook.state.summary if not plan.starts_empty else None) or Summary(outlook.model.kind)
    if load.is_trial:
        return replace(was, revision=uuid4().hex)
    is_whole = not plan.missing and not (plan.discovery_window and outlook.is_windowed)
    summary = replace(
        was,
        undated=outlook.current.undated,
        rules=rules.fingerprints,
        settings=outlook.model.template.settings,
        revision=uuid4().hex if not load.is_no_op or plan.given_up or not was.revision else was.revision,
        scans=outlook.scans,
        complete_before=outlook.completion.before,
        has_feed=outlook.completion.has_feed,
    )
    if not is_whole:  # The old fingerprints stay, so that the next build still sees the work that is left.
        return summary
    return replace(
        summary,
        basis=_as_read(outlook.current.basis, moved),
        set_aside=rules.set_aside,
        lookups=rules.lookups,
        falls_back=True,
    )
