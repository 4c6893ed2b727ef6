"""Migrates a model's record when checksums are taken in a new way: in another encoding, or by another hash.

Whatever still matches under the old way is stamped afresh, and the rest stays as it is, and so counts as changed. Where
the old way is gone, the days are marked such that they are redone, unless they are frozen.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from layergate.partitions.contents import count_rows, day_contents, day_of
from layergate.partitions.model import Model
from layergate.partitions.planner import DayInputs, Fingerprints
from layergate.partitions.rule_changes import RuleChanges
from layergate.partitions.sql.fingerprint import sql_fingerprint
from layergate.partitions.state import NO_DAY, NO_ROWS, Basis, Partition, RowCounts, State
from layergate.partitions.surroundings import SETTINGS, SIGNATURE
from layergate.project.graph import Project
from layergate.text import digest
from layergate.warehouse.base import Warehouse

_UNCHECKED = "what cannot be compared with its old checksums may have"
_WROTE_ITS_TABLE = re.compile(r"\b(update|into|delete\s+from|alter\s+table)\s+\{\{-?\s*this\b", re.I)
"""How 0.4.0 chose the post-hooks that were part of a model's fingerprint."""


@dataclass(frozen=True)
class Taken:
    """Everything that a model is compared by, in one encoding."""

    fingerprints: Fingerprints
    rules: RuleChanges


def sql_fingerprint_v2(project: Project, model: Model) -> str:
    """The fingerprint that 0.4.0 took of the model, from its hooks as they are written."""
    node, template = model.node, model.template
    hooks = [hook.sql for hook in node.hooks if hook.is_before or _WROTE_ITS_TABLE.search(hook.sql)]
    inputs = template.resolve_deferred(project.inputs(node))
    return sql_fingerprint(template, node, inputs, [*hooks, template.hook_variables] if hooks else [])


def with_proof_on_record(project: Project, model: Model, state: State) -> Model:
    """Keeps `restate` in force for SQL whose day an earlier proof traced, and that today's no longer takes.

    Otherwise any row could belong to any day, and the next change of an input would redo the frozen days.
    """
    basis = state.summary and state.summary.basis
    if model.is_understood or model.restate_days is None or not basis or basis.untraced:
        return model
    is_same_sql = basis.sql in (model.fingerprint, sql_fingerprint_v2(project, model))
    return replace(model, traces_day=True) if is_same_sql else model


def with_own_rows(warehouse: Warehouse, project: Project, model: Model, state: State) -> tuple[State, bool]:
    """Restamps the record of the table's own rows. Also returns whether its old checksums can still be taken."""
    assert state.summary
    node, summary, columns = model.node, state.summary, warehouse.columns(model.node.in_sql)
    is_first_encoding, timezone = not summary.checksum_version, project.config.timezone
    if not (dated := columns.get(model.day_column)) or not (day := day_of(dated, timezone)):
        return state, is_first_encoding
    counts, partitions = count_rows(warehouse, node.in_sql, warehouse.sql(day)), dict(state.partitions)
    filled = {d: p for d, p in partitions.items() if d >= state.cutoff and p.checksum not in (NO_ROWS, NO_DAY)}
    if model.keyed:
        doubtful, can_compare = {d for d, p in filled.items() if not (counts or p.is_adopted)}, is_first_encoding
    else:
        old = day_contents(warehouse, node.in_sql, day, None, encoding=1) if is_first_encoding else {}
        doubtful = {d for d, p in filled.items() if d in old and old[d].checksum != p.checksum}
        can_compare = is_first_encoding and not (doubtful and doubtful == old.keys() & filled.keys())
        counts = {d: counts.get(d, 1) for d in filled}  # 0.4.0 kept no count, but these days had rows
        for found, contents in day_contents(warehouse, node.in_sql, day, filled).items():
            partitions[found] = replace(filled[found], restamped=contents.checksum)
    partitions |= {d: replace(partitions[d], basis=_unchecked(partitions[d].basis)) for d in doubtful}
    rows = summary.rows or RowCounts(dated.name, counts, digest(columns.types))
    return replace(state, partitions=partitions, summary=replace(summary, rows=rows)), can_compare


def with_inputs(state: State, old: Taken, new: Taken, *, can_compare: bool) -> State:
    """Restamps the record of the inputs. Without `can_compare`, `old` shows only which values rest on a hash."""
    assert state.summary
    summary, was, now = state.summary, old.fingerprints, new.fingerprints
    is_from_0_4 = not summary.checksum_version

    def value(stored: str, then: str | None, today: str | None) -> str:
        is_same = stored == then if can_compare else then != today
        return today if is_same and today is not None else stored

    def values(stored: Mapping[str, str], then: Mapping[str, str], today: Mapping[str, str]) -> dict[str, str]:
        return {name: value(each, then.get(name), today.get(name)) for name, each in stored.items()}

    def basis(stored: Basis) -> Basis:
        unrecorded = {n: v for n, v in now.basis.tables.items() if is_from_0_4 and n.startswith((SETTINGS, SIGNATURE))}
        return Basis(
            now.basis.sql if stored.sql == was.basis.sql else stored.sql,
            unrecorded | values(stored.tables, was.basis.tables, now.basis.tables),
            values(stored.untraced, was.basis.untraced, now.basis.untraced),
        )

    def partition(day: date, stored: Partition) -> Partition:
        then, today = (each.days.get(day, DayInputs()).checksums for each in (was, now))
        found = replace(stored, basis=basis(stored.basis), inputs=values(stored.inputs, then, today))
        is_sure = can_compare or (found.basis, found.inputs, lookups) == (stored.basis, stored.inputs, summary.lookups)
        return found if is_sure else replace(found, basis=_unchecked(found.basis))

    lookups = value(summary.lookups, old.rules.lookups, new.rules.lookups)
    return replace(
        state,
        partitions={day: partition(day, stored) for day, stored in state.partitions.items()},
        summary=replace(
            summary,
            basis=basis(summary.basis) if summary.basis and can_compare else None,
            undated=value(summary.undated, was.undated, now.undated) if can_compare else summary.undated,
            rules=values(summary.rules, old.rules.fingerprints, new.rules.fingerprints)
            if can_compare
            else summary.rules,
            lookups=lookups,
            scans={},
        ),
    )


def _unchecked(basis: Basis) -> Basis:
    return replace(basis, tables={**basis.tables, _UNCHECKED: "unknown"})
