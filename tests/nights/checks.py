"""What must be true of the warehouse after each command."""

from collections import Counter, defaultdict
from datetime import date

from nights.decisions import is_erased
from nights.keyed import grouped, without
from nights.models import from_scratch, judged_events, order_history, with_inputs
from nights.world import DAY

RULED = {"ods_events": "ods_events", "ods_orders": "ods_orders", "dwd_orders_zip": "ods_orders"}
"""Each table, and the model whose critical rule guards it."""
QUARANTINES = {"ods_events__quarantine": ("event_id", "_day"), "ods_orders__quarantine": ("id", "_day")}


def blocking_rows(world):
    """By feed, the loaded rows that keep its ODS from publishing."""
    blocking = {}
    if "ods_events" in world.models:
        kept = [row for row in judged_events(world)[0] if not world.has_expired("ods_events", row["dt"])]
        blocking["events"] = [row for row in kept if row["qty"] < world.limits["ods_events"].lowest]
    if "ods_orders" in world.models:
        blocking["orders"] = order_history(world).blocking
    return blocking


def exit_statuses(world, selected, days, published):
    """Those that a build of these models may have. `days` is None unless it is a backfill."""
    blocking = blocking_rows(world)
    if blocking.get("orders") and {"ods_orders", "dwd_orders_zip"} & set(selected):
        return {1}
    if "ods_events" not in selected:
        return {0}
    if any(days is None or row["dt"] in days for row in blocking["events"]):
        return {1}
    # A backfill need not notice that a stricter rule fails a published row of another day.
    is_doubtful = days and any(row["qty"] < world.limits["ods_events"].lowest for row in published["ods_events"])
    return {0, 1} if is_doubtful else {0}


def check_nothing_leaked(world, before, after):
    for name in world.models.keys() & after.keys() - {feed.buffer for feed in world.feeds.values()}:
        leaked = [row for row in after[name] if any(isinstance(value, int) and value < 0 for value in row.values())]
        if name in RULED:  # a rule that was made stricter leaves its old rows, and blocks
            key = "event_id" if name == "ods_events" else "revision"
            known = grouped(before.get(name, []), key, "qty")
            failing = [row for row in after[name] if row["qty"] < world.limits[RULED[name]].lowest]
            leaked += [row for row in failing if (row[key], row["qty"]) not in known]
        assert not leaked, f"{name} shows rows that fail a critical rule:\n{_listed(map(_comparable, leaked))}"


def check_decisions(world, tables):
    """These hold after any command, whatever came of it."""
    for name, (through, booked) in world.closed.items():
        difference = _difference(name, booked, [row for row in tables[name] if row[world.models[name].day] <= through])
        assert not difference, f"closed days have changed\n{difference}"
    for name, rows in tables.items():
        back = [row for row in rows if is_erased(world, name.removesuffix("__quarantine"), row)]
        assert not back, f"{name} shows erased rows:\n{_listed(map(_comparable, back))}"


def check_expiry(world, before, after, *, is_caught_up):
    """Also tells the world which days went."""
    events = judged_events(world) if "ods_events" in world.models else ((), ())
    for name, rows in before.items():
        if name.removesuffix("__quarantine") in world.lifecycles and not _is_read_whole(world, name):
            rows = _within_lifecycle(world, name, rows, after[name], is_caught_up=is_caught_up)
        difference = _difference(name, rows, after[name])
        assert not difference, f"expire changed what it should keep\n{difference}"
    world.frozen_events = tuple(
        [row for row in rows if world.has_expired("buffer_events", row["dt"])] for rows in events
    )


def _within_lifecycle(world, name, rows, left, *, is_caught_up):
    """`expire` may keep more than the lifecycle, for a reader that is behind or has a window."""
    model = name.removesuffix("__quarantine")
    feed, span = world.feeds[model.partition("_")[2]], (world.lifecycles[model] - 1) * DAY
    kept_from = min([max(feed.loaded) - span, *map(_day, left)])
    if name == feed.buffer:
        feed.open_from = max(feed.open_from, kept_from)
        is_overdue = is_caught_up and left and kept_from < max(map(_day, left)) - span
        assert not is_overdue, f"{name} still has {kept_from}, though every reader has caught up"
    if dropped := [day for day in map(_day, rows) if day < kept_from]:
        world.expired[name] = max(dropped)
    return [row for row in rows if _day(row) >= kept_from]


def _day(row):
    return row.get("_day") or row["dt"]


def _is_read_whole(world, name):
    return any(model.mixes_days and name in model.inputs for model in world.models.values())


class Comparison:
    """Every table against a build from scratch, but for what expiry has put beyond one."""

    def __init__(self, world):
        self.world = world
        self.may_reorder = False
        """A column that is added while only some days are redone goes last."""
        self._last = {}
        self._left_behind = defaultdict(set)
        """By table, the days whose input had expired when a change would have reached them."""

    def check(self, found):
        expected = from_scratch(self.world)
        self._note_frozen_days(expected)
        differences = []
        for name, rows in expected.items():
            differences.append(
                _difference(name, self._promised(name, rows), self._promised(name, found.get(name, []), is_found=True))
            )
            is_ordered = name in self.world.models and not (self.may_reorder or self.world.expired)
            if is_ordered and rows and found.get(name) and list(rows[0]) != list(found[name][0]):
                differences.append(f"{name} should have the columns {list(rows[0])}, and has {list(found[name][0])}")
        assert not any(differences), "\n".join(filter(None, differences))

    def _note_frozen_days(self, expected):
        last, self._last = self._last, expected
        if not (expired := self.world.expired.get("ods_events")):
            return
        for name, model in self.world.models.items():
            if name != "ods_events" and "ods_events" in with_inputs([name]):
                was, now = (
                    Counter((row[model.day], _comparable(row)) for row in rows[name]) for rows in (last, expected)
                )
                changed = {day for day, _ in (was - now) + (now - was)}
                self._left_behind[name] |= {
                    day for day in changed if day - model.before * DAY <= self._possibly_expired(expired)
                }

    def _possibly_expired(self, expired):
        """Empty days after the last one that was seen to go may have gone too."""
        return min([row["dt"] for row in self._last["ods_events"] if row["dt"] > expired], default=date.max) - DAY

    def _promised(self, name, rows, *, is_found=False):
        world = self.world
        if name in QUARANTINES:
            rows = [{column: row[column] for column in QUARANTINES[name]} for row in rows]
        if name in world.expired and not is_found:
            rows = [row for row in rows if not world.has_expired(name, _day(row))]
        if name == "ods_orders":  # the first day of a deleted key is known only from its changes
            feed = world.feeds["orders"]
            unknown = feed.ever_deleted & {
                row["id"] for row in feed.rows() if world.has_expired(feed.buffer, row["dt"])
            }
            rows = [without(row, "_first_dt") if row["id"] in unknown else row for row in rows]
        if days := self._left_behind[name]:
            rows = [row for row in rows if row[world.models[name].day] not in days]
        return rows


def _comparable(row):
    """A frozen day has NULL in a column that was added later, where the oracle's row has no such column."""
    return tuple(sorted((column, value) for column, value in row.items() if value is not None))


def _listed(rows):
    return "\n".join(sorted("    " + ", ".join(f"{column}={value}" for column, value in row) for row in rows))


def _difference(name, expected, found):
    expected, found = (Counter(map(_comparable, rows)) for rows in (expected, found))
    sides = {"lacks": expected - found, "should not have": found - expected}
    return "\n".join(f"{name} {side}:\n{_listed(rows.elements())}" for side, rows in sides.items() if rows)
