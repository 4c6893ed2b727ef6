"""Decides which days of a model to rebuild, by comparing the recorded fingerprints with the current ones.

A day is current only if everything that it was built from is unchanged. Nothing here reads the warehouse.
"""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Literal

from layergate.errors import UserError
from layergate.partitions.decisions import reopening
from layergate.partitions.state import NO_ROWS, UNDATED, Basis, Partition, State
from layergate.partitions.window import Window
from layergate.text import day_list, some

Cause = Literal[
    "new", "inputs", "interrupted", "lost", "sql", "tables", "rules", "hook", "earlier", "asked", "completed", "erased"
]
Frozen = Literal["restate", "adopted", "expired", "archived", "closed"]


@dataclass(frozen=True)
class Request:
    business_day: date
    window: Window | None = None
    full_refresh: bool = False
    accepts_loss: bool = False
    """Whether to go on without rows that something else has deleted, and that cannot be built again."""
    finds_view: bool = False
    """Whether a view stands in the table's place, as `dbt clone` can leave one."""


@dataclass(frozen=True)
class DayInputs:
    checksums: Mapping[str, str] = field(default_factory=dict)
    """For each input table, the checksum of the rows that belong to this day."""
    oldest: Mapping[str, date] = field(default_factory=dict)
    exists: bool = False
    """Whether it is a day of the model even if it gets no rows."""
    is_archived: bool = False
    """Whether its files are gone, so that it cannot be built again."""
    carries_rows: bool = False
    """Whether some of its files are gone, so that only the table has their rows."""

    @property
    def has_rows(self) -> bool:
        return any(checksum != NO_ROWS for checksum in self.checksums.values())


@dataclass(frozen=True)
class Fingerprints:
    """What a model would be built from now."""

    basis: Basis
    days: Mapping[date, DayInputs]
    cutoffs: Mapping[str, date] = field(default_factory=dict)
    """For each input table, the day before which its rows have expired."""
    undated: str = NO_ROWS
    knows_all_days: bool = True
    is_cumulative: bool = False
    """Whether each day depends on the days before it, as in current rows and zippers."""
    restate_days: int | None = None
    days_affected_by_rules: Set[date] = frozenset()
    """The days on which changed rules may set aside different rows than before."""
    runs_hook: bool = False
    """Whether dbt is about to run a hook that writes to the table."""
    altered: Set[date] = frozenset()
    """The days on which the table does not have the rows that its last build left."""
    completed: Set[date] = frozenset()
    """The days whose input was unfinished when it was judged, and must be judged again."""
    joined: Mapping[date, Mapping[str, str]] = field(default_factory=dict)
    """What `Partition.joined` would be. It is taken only for the days that would otherwise be redone."""


@dataclass(frozen=True)
class Reason:
    cause: Cause
    tables: tuple[str, ...] = ()

    @property
    def is_restatement(self) -> bool:
        """Whether the day is rebuilt although its own input rows have not changed."""
        return self.cause in ("sql", "tables", "rules", "hook", "erased")

    def __str__(self) -> str:
        return {
            "new": "new",
            "inputs": f"rows of {some(self.tables)} changed",
            "interrupted": "the last build of them was not complete",
            "lost": "something other than a build deleted or added rows",
            "sql": "its SQL changed",
            "tables": f"{some(self.tables)} changed",
            "rules": "a rule that sets rows aside changed, or its waivers, or a table that it reads",
            "hook": "a hook writes to the table, and would change its old rows a second time",
            "earlier": "an earlier day changed",
            "asked": "asked for",
            "completed": "now complete, so the rules that waited can judge it",
            "erased": "rows were erased",
        }[self.cause]


@dataclass(frozen=True)
class Plan:
    redo: Mapping[date, Reason] = field(default_factory=dict)
    kept: Set[date] = frozenset()
    """The known days that are left alone, for whatever reason."""
    missing: Set[date] = frozenset()
    """The kept days that are out of date, but lie outside the days that were asked for."""
    frozen: Mapping[date, Frozen] = field(default_factory=dict)
    """The kept days that cannot be rebuilt, or that the user has chosen not to rebuild, each with the reason."""
    discovery_window: Window | None = None
    """A range in which the build also writes any unknown day that the SQL returns."""
    checks_undated: bool = False
    """Whether the build must check that the model returns no row without a day, and delete any that the table has."""
    starts_empty: bool = False
    """Whether the table does not exist yet, or gets a full refresh."""
    replaces_table: bool = False
    """Whether every published row is replaced."""
    new_cutoff: date | None = None
    """A new retention cutoff, for a table that was dropped and whose first days cannot be built again."""
    given_up: Set[date] = frozenset()
    """The days that have lost rows for good, as the user has accepted."""

    @property
    def writes(self) -> bool:
        return bool(self.redo or self.discovery_window or self.checks_undated or self.starts_empty)

    @property
    def withheld(self) -> set[date]:
        """The closed days that a build would otherwise change."""
        return {day for day, why in self.frozen.items() if why == "closed"}

    def frozen_by_reason(self) -> dict[Frozen, set[date]]:
        return {why: {day for day, own in self.frozen.items() if own == why} for why in set(self.frozen.values())}

    def by_reason(self) -> dict[Reason, list[date]]:
        days = defaultdict(list)
        for day, reason in self.redo.items():
            days[reason].append(day)
        return dict(days)


def plan(name: str, state: State, current: Fingerprints, request: Request) -> Plan:
    """Plans one build. `name` is the model's name, for the error that refuses a request which would lose rows."""
    _refuse_lost_closed_days(name, state, current)
    recorded, first_open = state.partitions if state.has_table else {}, state.decisions.first_open
    days = sorted(day for day in {*recorded, *current.days, *(current.altered - {UNDATED})} if day >= state.cutoff)
    window = request.window
    asked = Window(window.first) if window and current.is_cumulative else window
    restated_from = _restated_from(days, current.restate_days, request.business_day)
    redo: dict[date, Reason] = {}
    frozen: dict[date, Frozen] = {}
    missing, lost, given_up = set(), {}, set()
    for day in days:
        was, now = recorded.get(day), current.days.get(day, DayInputs())
        reason = _reason(day, was, now, current)
        is_asked = (day in asked if asked else request.full_refresh) and day >= first_open
        has_rows = was is not None and was.has_rows
        held_back = _reason_to_keep(was, reason, current, may_restate=day >= restated_from)
        gone = _why_unbuildable(was, now, current.cutoffs)
        if reason and reason.cause == "erased" and (gone or day < first_open):  # the rows have been taken out
            reason = held_back = None
        if day in current.altered and (gone or now.carries_rows):
            given_up.add(day)
        if gone:
            if has_rows and (is_asked or request.full_refresh):
                lost[day] = gone
            if (has_rows or now.has_rows) and (gone == "expired" or reason or held_back):
                frozen[day] = gone if gone == "expired" or not (was and was.is_adopted) else "adopted"
        elif is_asked:
            redo[day] = reason or Reason("asked")
        elif request.full_refresh and has_rows:
            raise UserError(
                f"A full refresh of {name} for some days only would drop its others. Choose one or the other."
            )
        elif held_back:
            frozen[day] = held_back
        elif day < first_open:
            if reason and reason.cause not in ("hook", "completed") and (has_rows or now.has_rows):
                frozen[day] = "closed"
        elif reason and window and not (current.is_cumulative or current.runs_hook):
            missing.add(day)
        elif reason:
            redo[day] = reason
    if given_up and not request.accepts_loss:
        raise UserError(_cannot_refill(name, given_up, current))
    if lost:
        raise UserError(_refusal(name, lost, current))
    if current.is_cumulative and redo:
        redo = {day: redo.get(day, Reason("earlier")) for day in days if day >= min(redo)}
        frozen = {day: why for day, why in frozen.items() if day not in redo}

    starts_empty, kept = request.full_refresh or not state.has_table, set(days) - set(redo)
    has_looked = state.summary is not None and state.summary.basis == current.basis
    looks = not current.knows_all_days and (not has_looked or starts_empty or window is not None)
    first = max(asked.first if asked else date.min, state.cutoff, first_open)
    discovery_window = Window(first, asked.last if asked else None) if looks else None
    was_checked = has_looked and state.summary is not None and state.summary.undated == current.undated
    checks_undated = (current.undated != NO_ROWS and not was_checked) or UNDATED in current.altered
    writes = bool(redo or discovery_window)
    return Plan(
        redo,
        kept,
        missing,
        frozen,
        discovery_window,
        checks_undated,
        starts_empty,
        replaces_table=starts_empty or (writes and not any(day in recorded and recorded[day].has_rows for day in kept)),
        new_cutoff=None if state.has_table else _new_cutoff(state, current, redo),
        given_up=given_up,
    )


def _refuse_lost_closed_days(name: str, state: State, current: Fingerprints) -> None:
    """Nothing proves that building a closed day again would give what was booked."""
    is_closed = state.decisions.is_closed
    closed = [day for day, was in state.partitions.items() if is_closed(day) and was.has_rows and day >= state.cutoff]
    if closed and current.is_cumulative:
        problem = f"{name} has closed days, so it cannot become current rows or a zipper. Undo that, or run"
        raise UserError(f"{problem}: {reopening(name, min(closed))}")
    if lost := [day for day in current.altered - {UNDATED} if is_closed(day)] if state.has_table else closed:
        raise UserError(
            f"Something other than a build deleted or added rows of {name} on {day_list(lost)}, which are closed. "
            f"Restore the table. Or, to build them from today's inputs: {reopening(name, min(lost))}"
        )


def _reason(day: date, was: Partition | None, now: DayInputs, current: Fingerprints) -> Reason | None:
    if was and was.is_dirty:
        return Reason("interrupted")
    if day in current.altered or (was and was.lacks_rows and not now.carries_rows):
        return Reason("lost")
    if was is None:
        return Reason("new")
    if changed := _changed(was.inputs, now.checksums):
        return Reason("inputs", changed)
    if day in current.completed and not now.is_archived:
        return Reason("completed")
    if was.is_adopted and not current.is_cumulative:
        return None
    if changed := _changed(was.basis.untraced, current.basis.untraced):
        return Reason("inputs", changed)
    if day in current.days_affected_by_rules or was.due == "rules":
        return Reason("rules")
    if was.basis.sql != current.basis.sql:
        return Reason("sql")
    same = was.finds_the_same(current.joined.get(day, {}))
    if changed := tuple(name for name in _changed(was.basis.tables, current.basis.tables) if name not in same):
        return Reason("tables", changed)
    return Reason("hook") if current.runs_hook else Reason("erased") if was.due else None


def _changed(was: Mapping[str, str], now: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in {*was, *now} if was.get(name) != now.get(name)))


def _reason_to_keep(
    was: Partition | None, reason: Reason | None, current: Fingerprints, *, may_restate: bool
) -> Frozen | None:
    """Why a day stays as it was loaded, though it may differ from a build from scratch."""
    if reason and reason.cause in ("sql", "tables", "hook", "erased") and not may_restate:
        return "restate"
    return "adopted" if was and was.is_adopted and not reason else None


def _why_unbuildable(was: Partition | None, now: DayInputs, cutoffs: Mapping[str, date]) -> Frozen | None:
    """Returns why a day cannot be built, or None if it can."""
    used = [*(was.oldest.items() if was else ()), *now.oldest.items()]
    if any(oldest < cutoffs.get(name, date.min) for name, oldest in used):
        return "expired"
    return "archived" if now.is_archived else None


def _restated_from(days: list[date], restate_days: int | None, business_day: date) -> date:
    """Returns the first day to restate, counting back from the newest. A stray date such as 2099 is ignored."""
    if restate_days is None or not days:
        return date.min
    if restate_days == 0:
        return date.max
    newest = max((day for day in days if day <= business_day + timedelta(1)), default=days[-1])
    return date.fromordinal(max(newest.toordinal() - restate_days + 1, 1))


def _new_cutoff(state: State, current: Fingerprints, redo: Mapping[date, Reason]) -> date | None:
    first = min(redo, default=date.min)
    for day, was in state.partitions.items():
        is_gone = _why_unbuildable(was, DayInputs(), current.cutoffs) or (was.files and day not in current.days)
        if state.cutoff <= day < first and was.has_rows and is_gone:
            return first
    return None


def _refusal(name: str, lost: Mapping[date, Frozen], current: Fingerprints) -> str:
    if archived := [day for day, why in lost.items() if why == "archived"]:
        why = f"the files of {day_list(archived)} are gone (to empty a day, land its file again with no rows)"
    else:
        why = f"it holds {day_list(lost)}, but the days of {expired_inputs(current.cutoffs)} have expired"
    return lost_history(name, why, max(lost) + timedelta(1))


def _cannot_refill(name: str, days: Set[date], current: Fingerprints) -> str:
    if all(day in current.days and current.days[day].carries_rows for day in days):
        why = "their files are gone. Put the files back, or restore the table"
    else:
        why = f"the days of {expired_inputs(current.cutoffs)} have expired. Restore the table"
    return (
        f"Something other than a build deleted or added rows of {name}. {day_list(days)} cannot be built again: "
        f"{why}. Or go on with what is left: {accepting_loss(name)}"
    )


def accepting_loss(name: str) -> str:
    return f"layergate build --accept-loss -s {name}+"


def expired_inputs(cutoffs: Mapping[str, date]) -> str:
    return some([f"{name} before {day}" for name, day in cutoffs.items() if day > date.min])


def lost_history(name: str, why: str, first: date | None = None) -> str:
    rest = f" To rebuild the days that remain: layergate build --from {first} -s {name}" if first else ""
    return f"Rebuilding {name} would lose history: {why}. It is unchanged.{rest}"
