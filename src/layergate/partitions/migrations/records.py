"""Chooses the migration for a model's record. The build that follows stores the result, so each runs once."""

from collections.abc import Callable
from dataclasses import replace

from layergate.landing.feed import Feed
from layergate.partitions.checksums import Checksums
from layergate.partitions.fingerprints import fingerprints, input_days, with_empty_snapshots
from layergate.partitions.migrations.format_1 import adopted, digests_v1
from layergate.partitions.migrations.restamping import (
    Taken,
    sql_fingerprint_v2,
    with_inputs,
    with_own_rows,
)
from layergate.partitions.rule_changes import rule_fingerprints
from layergate.partitions.rules import ProjectRules
from layergate.partitions.state import NO_ROWS, State, Summary
from layergate.partitions.survey import Survey
from layergate.project.graph import Project
from layergate.warehouse.base import Warehouse

_MISREAD = "read wrongly"
"""Stands for the checksum of a day's files that an earlier version loaded so. It equals no other."""


def migrated(
    warehouse: Warehouse,
    project: Project,
    rules: ProjectRules,
    found: Survey,
    first: Callable[[], Checksums],
    version: str,
) -> State:
    """The record under today's checksum `version`. `first` gives the checksums in their first encoding."""
    if any(partition.inputs_v1 is not None for partition in found.state.partitions.values()):
        state = _from_format_1(warehouse, project, rules, found, first())
    elif found.state.summary and found.state.has_table:
        state = _from_format_2(warehouse, project, rules, found, first())
    else:
        return found.state
    assert state.summary
    return replace(state, summary=replace(state.summary, checksum_version=version))


def with_misread_days(state: State, landed: Feed | None) -> State:
    """Has a buffer load the days again whose files an earlier reader got wrong."""
    misread = landed.misread_days(state.cutoff) if landed and state.has_table else ()
    again = {
        d: replace(p, inputs=dict.fromkeys(p.inputs, _MISREAD)) for d, p in state.partitions.items() if d in misread
    }
    return replace(state, partitions={**state.partitions, **again})


def _from_format_1(
    warehouse: Warehouse, project: Project, rules: ProjectRules, found: Survey, first: Checksums
) -> State:
    model, current = found.model, found.current
    own = rule_fingerprints(project, rules, model, found.checksums)
    if found.landed:
        delivered = {day: delivery.checksum for day, delivery in found.landed.deliveries.items()}
        state = adopted(found.state, model, current, lambda day: delivered.get(day) or NO_ROWS)
    else:
        state = adopted(found.state, model, current, digests_v1(project, model, first))
    summary = Summary(model.kind, current.basis, current.undated, own.fingerprints, own.set_aside, own.lookups)
    state = replace(state, summary=summary)
    return with_own_rows(warehouse, project, model, state)[0] if state.has_table else state


def _from_format_2(
    warehouse: Warehouse, project: Project, rules: ProjectRules, found: Survey, first: Checksums
) -> State:
    model = found.model
    new = Taken(found.current, rule_fingerprints(project, rules, model, found.checksums))
    state, can_compare = with_own_rows(warehouse, project, model, found.state)
    then = replace(model, fingerprint=sql_fingerprint_v2(project, model))
    was = fingerprints(then, input_days(model, first, found.landed), first, found.landed, found.others)
    old = Taken(with_empty_snapshots(was, found.emptied), rule_fingerprints(project, rules, model, first))
    return with_inputs(state, old, new, can_compare=can_compare)
