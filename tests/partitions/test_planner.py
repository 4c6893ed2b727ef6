"""The planner, from recorded fingerprints and today's to the days and their reasons."""

from dataclasses import replace
from datetime import date

import pytest

from layergate.errors import UserError
from layergate.partitions.planner import DayInputs, Fingerprints, Request, plan
from layergate.partitions.state import Basis, Partition, State, Summary
from layergate.partitions.window import Window


def march(day):
    return date(2024, 3, day)


def inputs(day, checksum="a", **more):
    return DayInputs({"orders": checksum}, {"orders": march(day)}, exists=True, **more)


BASIS = Basis("select 1", {"products": "p"})
TODAY = Fingerprints(BASIS, {march(day): inputs(day) for day in (1, 2, 3)})
RECORDED = State(
    {day: Partition(BASIS, now.checksums, now.oldest, "rows") for day, now in TODAY.days.items()},
    Summary("Days", BASIS),
)


def day_is(day, now):
    return lambda current: replace(current, days={**current.days, march(day): now})


def rows_changed(day):
    return day_is(day, inputs(day, "b"))


def day_gone(day):
    return lambda current: replace(current, days={d: now for d, now in current.days.items() if d != march(day)})


def having(**fields):
    return lambda current: replace(current, **fields)


def recorded(days=(1, 2, 3), **fields):
    changed = {march(day): replace(RECORDED.partitions[march(day)], **fields) for day in days}
    return replace(RECORDED, partitions={**RECORDED.partitions, **changed})


NEW_SQL = having(basis=replace(BASIS, sql="select 2"))
NEW_PRODUCTS = having(basis=replace(BASIS, tables={"products": "q"}))
UNTRACED = having(basis=replace(BASIS, untraced={"orders": "x"}))
EXPIRED = having(cutoffs={"orders": march(2)})
ARCHIVED = day_is(1, inputs(1, is_archived=True))
KEYED, NEVER, TWO_DAYS = having(is_cumulative=True), having(restate_days=0), having(restate_days=2)
ADOPTED = recorded(is_adopted=True)


def planned(changes, state=RECORDED, **request):
    current = TODAY
    for change in changes:
        current = change(current)
    return plan("sales", state, current, Request(march(9), **request))


def causes(found):
    return {day.day: reason.cause for day, reason in found.redo.items()}


def every(cause):
    return dict.fromkeys((1, 2, 3), cause)


CASES = {
    "nothing changed": (RECORDED, [], {}, {}),
    "a new day": (RECORDED, [day_is(4, inputs(4))], {4: "new"}, {}),
    "a corrected day": (RECORDED, [rows_changed(2)], {2: "inputs"}, {}),
    "a day that its input no longer has": (RECORDED, [day_gone(2)], {2: "inputs"}, {}),
    "a joined dimension": (RECORDED, [NEW_PRODUCTS], every("tables"), {}),
    "a dimension that is no longer read": (RECORDED, [having(basis=Basis("select 1"))], every("tables"), {}),
    "the SQL": (RECORDED, [NEW_SQL], every("sql"), {}),
    "a quarantine rule": (RECORDED, [having(days_affected_by_rules={march(1)})], {1: "rules"}, {}),
    "a hook that writes": (RECORDED, [having(runs_hook=True), rows_changed(3)], {1: "hook", 2: "hook", 3: "inputs"}, {}),
    "an interrupted build": (recorded([3], is_dirty=True), [], {3: "interrupted"}, {}),
    "lost rows come back, on a frozen day too": (RECORDED, [NEVER, having(altered={march(2), march(5)})], {2: "lost", 5: "lost"}, {}),
    "a dropped table": (replace(RECORDED, has_table=False), [], every("new"), {}),
    "its own expired days stay away": (replace(RECORDED, cutoff=march(3)), [NEW_SQL], {3: "sql"}, {}),
    "restate none": (RECORDED, [NEVER, NEW_SQL], {}, every("restate")),
    "restate none yields to own rows": (RECORDED, [NEVER, NEW_PRODUCTS, rows_changed(1)], {1: "inputs"}, {2: "restate", 3: "restate"}),
    "restate none yields to a computed day": (RECORDED, [NEVER, UNTRACED], every("inputs"), {}),
    "restate none yields to a repaired quarantine": (RECORDED, [NEVER, having(days_affected_by_rules={march(1)})], {1: "rules"}, {}),
    "restate 2d": (RECORDED, [TWO_DAYS, NEW_SQL], {2: "sql", 3: "sql"}, {1: "restate"}),
    "restate 2d counts from no stray date": (RECORDED, [TWO_DAYS, NEW_SQL, day_is(31, inputs(31))], {2: "sql", 3: "sql", 31: "new"}, {1: "restate"}),
    "expiry is no change": (RECORDED, [EXPIRED, day_gone(1)], {}, {1: "expired"}),
    "an expired day outlasts new SQL": (RECORDED, [EXPIRED, NEW_SQL], {2: "sql", 3: "sql"}, {1: "expired"}),
    "a day that used an expired one": (recorded([3], oldest={"orders": march(1)}), [EXPIRED, rows_changed(3)], {}, {1: "expired", 3: "expired"}),
    "archiving is no change": (RECORDED, [ARCHIVED], {}, {}),
    "an archived day outlasts new SQL": (RECORDED, [ARCHIVED, NEW_SQL], {2: "sql", 3: "sql"}, {1: "archived"}),
    "adopted days": (ADOPTED, [NEW_SQL, NEW_PRODUCTS, having(days_affected_by_rules={march(1)})], {}, every("adopted")),
    "an adopted day's own rows": (ADOPTED, [rows_changed(2)], {2: "inputs"}, {1: "adopted", 3: "adopted"}),
    "keys are replayed from a correction on": (RECORDED, [KEYED, rows_changed(2)], {2: "inputs", 3: "earlier"}, {}),
    "adopted keys follow their SQL": (ADOPTED, [KEYED, NEW_SQL], every("sql"), {}),
    "keys are replayed from what has not expired": (RECORDED, [KEYED, EXPIRED, NEW_SQL], {2: "sql", 3: "sql"}, {1: "expired"}),
}  # fmt: skip


@pytest.mark.parametrize(("state", "changes", "redone", "frozen"), CASES.values(), ids=CASES)
def test_a_plan_redoes_what_a_change_reaches(state, changes, redone, frozen):
    found = planned(changes, state)
    assert causes(found) == redone
    assert {day.day: why for day, why in found.frozen.items()} == frozen
    assert (found.missing, found.writes) == (set(), bool(redone))


@pytest.mark.parametrize(
    ("changes", "window", "redone", "missing"),
    [
        pytest.param([], (2, 2), {2: "asked"}, set(), id="a current day is redone"),
        pytest.param([rows_changed(1), day_is(4, inputs(4))], (2, 3), {2: "asked", 3: "asked"}, {1, 4}, id="others are a hole"),
        pytest.param([having(runs_hook=True)], (2, 2), {1: "hook", 2: "hook", 3: "hook"}, set(), id="a hook sees every day"),
        pytest.param([having(altered={march(1)})], (2, 2), {2: "asked"}, {1}, id="lost rows are a hole"),
        pytest.param([NEVER, NEW_SQL], (1, 1), {1: "sql"}, set(), id="frozen days are none"),
        pytest.param([KEYED, rows_changed(1)], (2, 2), {1: "inputs", 2: "asked", 3: "asked"}, set(), id="keys catch up"),
    ],
)  # fmt: skip
def test_a_backfill_redoes_its_days(changes, window, redone, missing):
    found = planned(changes, window=Window(*map(march, window)))
    assert (causes(found), {day.day for day in found.missing}) == (redone, missing)


@pytest.mark.parametrize(
    ("changes", "request_", "said"),
    [
        ([EXPIRED], {"full_refresh": True}, "the days of orders before 2024-03-02 have expired.*--from 2024-03-02 -s sales"),
        ([EXPIRED], {"window": Window(march(1))}, "it holds 2024-03-01"),
        ([ARCHIVED], {"full_refresh": True}, "the files of 2024-03-01 are gone"),
        ([], {"full_refresh": True, "window": Window(march(2))}, "would drop its others"),
    ],
)  # fmt: skip
def test_a_request_that_would_lose_rows_is_refused(changes, request_, said):
    with pytest.raises(UserError, match=said):
        planned(changes, **request_)


@pytest.mark.parametrize(
    ("state", "changes", "replaces"),
    [
        pytest.param(RECORDED, [NEW_SQL], True, id="every day"),
        pytest.param(RECORDED, [NEW_SQL, EXPIRED], False, id="a frozen day has rows"),
        pytest.param(recorded([1], checksum="0"), [rows_changed(2), rows_changed(3)], True, id="the other day is empty"),
        pytest.param(recorded([1], checksum="0", held=1), [rows_changed(2), rows_changed(3)], False, id="it holds rows in quarantine"),
    ],
)  # fmt: skip
def test_the_table_is_replaced_only_if_no_row_stays(state, changes, replaces):
    assert planned(changes, state).replaces_table == replaces


def test_a_model_that_can_have_other_days_looks_for_them_when_a_whole_table_changes():
    anywhere = having(knows_all_days=False)
    assert planned([anywhere, rows_changed(1)]).discovery_window is None
    found = planned([anywhere, NEVER, NEW_PRODUCTS])
    assert (found.discovery_window, found.redo, found.kept) == (Window(date.min), {}, set(TODAY.days))


def test_new_rows_without_a_day_make_the_model_run():
    assert planned([having(undated="u")]).writes
    assert not planned([having(undated="u")], replace(RECORDED, summary=Summary("Days", BASIS, "u"))).writes


def test_readers_take_the_lost_days_of_a_dropped_table_as_expired():
    assert planned([EXPIRED], replace(RECORDED, has_table=False)).new_cutoff == march(2)
    assert planned([], replace(RECORDED, has_table=False)).new_cutoff is None


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        pytest.param(EXPIRED, {}, id="its input has expired"),
        pytest.param(day_is(1, inputs(1, is_archived=True, carries_rows=True)), {}, id="its files are gone"),
        pytest.param(day_is(1, inputs(1, carries_rows=True)), {1: "lost"}, id="one of its files is gone"),
    ],
)
def test_lost_rows_that_cannot_come_back_must_be_given_up(change, redone):
    changes = [change, having(altered={march(1)})]
    with pytest.raises(UserError, match=r"2024-03-01 cannot be built again.*layergate build --accept-loss -s sales\+"):
        planned(changes)
    found = planned(changes, accepts_loss=True)
    assert (causes(found), found.given_up) == (redone, {march(1)})


def test_rows_without_a_day_are_checked_again_when_a_dimension_changes():
    state = replace(RECORDED, summary=replace(RECORDED.summary, undated="u"))
    assert not planned([having(undated="u")], state).checks_undated
    assert planned([having(undated="u"), NEW_PRODUCTS], state).checks_undated
