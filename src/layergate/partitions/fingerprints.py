"""Takes the current fingerprints of everything that a model's days are built from."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import pairwise
from operator import itemgetter
from uuid import uuid4

from layergate.landing.feed import Delivery, Feed
from layergate.partitions.checksums import Checksums
from layergate.partitions.model import DailyInput, Model, Table
from layergate.partitions.planner import DayInputs, Fingerprints
from layergate.partitions.state import NO_ROWS, Basis
from layergate.project.graph import Project
from layergate.text import digest

_Part = tuple[date, str | None, bool, str]
"""An input's day, its checksum, whether the input has the model's own day, and those three as text."""


@dataclass(frozen=True)
class InputDays:
    """One input's checksums, for each day of the model that reads it."""

    read: DailyInput
    days: Collection[date]
    checksum: Callable[[date], str | None]
    """Returns a day's checksum, or None if the input does not have that day."""
    oldest: Callable[[date], date | None]
    undated: str = NO_ROWS
    is_partitioned_by_day: bool = True
    """Whether the table is partitioned by day. If not, we cannot tell which rows an expiry upstream removes."""
    moves_rows: bool = False
    """Whether writing one day of this input can change any day of the model."""
    rows: Mapping[date, int] = field(default_factory=dict)


def input_days(model: Model, checksums: Checksums, landed: Feed | None) -> list[InputDays]:
    return [days_of(model, read, checksums, landed) for read in model.daily]


def input_rows(inputs: Collection[InputDays]) -> dict[date, dict[str, int]]:
    """How many rows of each input are proven to belong to each day."""
    found: dict[date, dict[str, int]] = {}
    for each in (each for each in inputs if each.read.gives_days):
        for day, rows in each.rows.items():
            found.setdefault(day, {})[each.read.table.name] = rows
    return found


def days_of(
    model: Model, read: DailyInput, checksums: Checksums, landed: Feed | None, only: Set[date] | None = None
) -> InputDays:
    """With `only`, the other days may be left out."""
    binding, table = read.binding, read.table
    if _is_landed(table, landed):
        assert landed
        delivered = {day: delivery.checksum or NO_ROWS for day, delivery in landed.deliveries.items()}
        return InputDays(read, delivered, delivered.get, lambda day: None)
    if binding.until:
        versions, call = checksums.versions(table, binding), model.template.calls[read.call]
        days = (
            [day for day in checksums.days_of_versions(table, versions) if call.makes(day)] if read.gives_days else []
        )
        return InputDays(read, set(days), versions.on, lambda day: None, is_partitioned_by_day=False)
    name = (table.node.partition or "dt") if table.node and table.node.files else binding.column
    daily = checksums.by_day(table, name, is_cast=binding.is_cast, only=only)
    oldest = (lambda day: day) if daily.oldest is None else daily.oldest.get
    is_partitioned_by_day = checksums.partition(table) is not None
    moves_rows = daily.oldest is not None or (table.node is not None and table.node.loads == "keys")
    return InputDays(
        read, daily.checksums, daily.checksums.get, oldest, daily.undated, is_partitioned_by_day, moves_rows, daily.rows
    )


def fingerprints(
    model: Model, inputs: Collection[InputDays], checksums: Checksums, landed: Feed | None, others: Mapping[str, str]
) -> Fingerprints:
    """`others` are the fingerprints of what it depends on besides its SQL and tables."""
    tables = {*model.whole, *(each.read.table for each in inputs)}
    cutoffs = {table.name: checksums.cutoff(table.node) for table in tables if table.node}
    existing = {day for each in inputs if each.read.gives_days for day in each.days}
    days = set(existing)
    for each in () if model.knows_all_days else inputs:  # any day that an input reaches may turn out to have rows
        reach = range(each.read.binding.before + 1)
        days |= {day + timedelta(n) for day in each.days for n in reach if n <= (date.max - day).days}
    whole_from = oldest_days_of_whole_tables(model, cutoffs)
    deliveries = landed.deliveries if landed else {}
    undated = [each.undated for each in inputs if each.undated != NO_ROWS]
    windows = [_Windows(each, sorted(days)) for each in inputs]
    return Fingerprints(
        _basis(model, inputs, checksums, landed, others),
        {day: _day_inputs(day, windows, whole_from, day in existing, deliveries.get(day)) for day in sorted(days)},
        cutoffs,
        digest(undated) if undated else NO_ROWS,
        model.knows_all_days,
        is_cumulative=model.keyed is not None,
        restate_days=model.restate_days,
    )


def empty_snapshots(project: Project, model: Model, checksums: Checksums) -> list[date]:
    """The days on which the feed of current rows or a zipper delivered the whole table, and it was empty."""
    found = []
    for node in (read.table.node for read in model.daily if model.keyed and read.table.node):
        while not project.file_source(node) and node.loads != "keys" and len(project.inputs(node)) == 1:
            [node] = project.inputs(node)
        if (source := project.file_source(node)) and source.files and source.files.snapshot:
            found += [day for day, p in checksums.state(node).partitions.items() if p.files and not p.has_rows]
    return sorted(set(found))


def with_empty_snapshots(current: Fingerprints, days: Collection[date]) -> Fingerprints:
    """Gives the days of empty snapshots their own checksum, so that they differ from days with no delivery."""
    marked = {day: now for day, now in current.days.items() if day in days}
    marked = {day: replace(now, checksums=dict.fromkeys(now.checksums, "empty")) for day, now in marked.items()}
    return replace(current, days={**current.days, **marked})


def tables_needed_whole(model: Model) -> list[Table]:
    """The tables that must keep all their days for this model to stay right."""
    return [t for t in model.whole if model.restate_days != 0 or (not model.traces_day and t in model.unproven)]


def oldest_days_of_whole_tables(model: Model, cutoffs: Mapping[str, date]) -> dict[str, date]:
    """Returns the oldest day that is used of each table that is read whole, which is its retention cutoff."""
    return {table.name: cutoffs[table.name] for table in tables_needed_whole(model) if table.node}


def _basis(
    model: Model, inputs: Collection[InputDays], checksums: Checksums, landed: Feed | None, others: Mapping[str, str]
) -> Basis:
    def whole(table: Table) -> str:
        if landed and _is_landed(table, landed):
            return digest([(day, delivery.checksum or NO_ROWS) for day, delivery in landed.deliveries.items()])
        return checksums.whole(table)

    untraced = {} if model.traces_day else {table.name: whole(table) for table in model.unproven}
    tables = {table.name: whole(table) for table in model.whole if table.name not in untraced}
    for table in (each.read.table for each in inputs if not _is_landed(each.read.table, landed)):
        columns = checksums.columns(table)
        tables[f"the columns of {table.name}"] = digest(columns and columns.types)
    if model.reads_unknown:
        tables["something that its SQL or hooks read may have"] = uuid4().hex
    return Basis(model.fingerprint, {**tables, **others}, untraced)


class _Windows:
    """What each day reads of one input. A long window would repeat the work, so each day is looked at once."""

    def __init__(self, each: InputDays, days: Sequence[date]) -> None:
        self.input, self._before = each, each.read.binding.before
        spans = pairwise([0, *map(date.toordinal, days)])
        reached = [
            date.fromordinal(n) for was, last in spans for n in range(max(last - self._before, was + 1), last + 1)
        ]
        found = [(day, checksum) for day in reached if (checksum := each.checksum(day)) not in (None, NO_ROWS)]
        used = [(day, first) for day in reached if (first := each.oldest(day))]
        self._found_on, self._used_on = ([day.toordinal() for day, _ in pairs] for pairs in (found, used))
        self._parts = {own: [(*part, own, repr((*part, own))) for part in found] for own in (False, True)}
        self._oldest = [first for _, first in used]

    def parts(self, day: date) -> list[_Part]:
        return self._parts[day in self.input.days][self._window(self._found_on, day)]

    def oldest(self, day: date) -> date | None:
        return min(self._oldest[self._window(self._used_on, day)], default=None)

    def _window(self, ordinals: Sequence[int], day: date) -> slice:
        return slice(bisect_left(ordinals, day.toordinal() - self._before), bisect_right(ordinals, day.toordinal()))


class _Spelled(str):
    """A list, as `repr` has spelled it."""

    __repr__ = str.__str__


def _day_inputs(
    day: date, inputs: Collection[_Windows], whole_from: Mapping[str, date], exists: bool, delivery: Delivery | None
) -> DayInputs:
    parts: dict[str, list[_Part]] = {}
    oldest = dict(whole_from)
    for each in inputs:
        name = each.input.read.table.name
        if (found := each.parts(day)) or day in each.input.days:
            parts[name] = sorted({*parts[name], *found}) if name in parts else found
        if first := each.oldest(day):
            oldest[name] = min(first, oldest.get(name, date.max))
    spelled = {name: ", ".join(map(itemgetter(-1), found)) for name, found in parts.items()}
    checksums = {name: digest(_Spelled(f"[{text}]")) if text else NO_ROWS for name, text in spelled.items()}
    return DayInputs(
        checksums, oldest, exists, bool(delivery and delivery.is_archived), bool(delivery and delivery.carried)
    )


def _is_landed(table: Table, landed: Feed | None) -> bool:
    return landed is not None and table.node is not None and table.node.id == landed.source.id
