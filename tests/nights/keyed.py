"""What current rows and a zipper should hold, worked out key by key and day by day."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date


@dataclass
class History:
    versions: list = field(default_factory=list)
    current: list = field(default_factory=list)
    set_aside: list = field(default_factory=list)
    blocking: list = field(default_factory=list)


def grouped(rows, *columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return groups


def without(row, *columns):
    return {column: value for column, value in row.items() if column not in columns}


def is_delete(change):
    return change.get("op") == "D"


def replay(changes, is_critical=lambda _: False, is_quarantined=lambda _: False):
    """`changes` are in order of arrival."""
    history = History()
    for of_key in grouped(changes, "id").values():
        day_ends, first_day = {}, None
        for (day,), of_day in grouped(of_key, "dt").items():
            upsert = next((change for change in reversed(of_day) if not is_delete(change)), None)
            if upsert and is_critical(upsert) and upsert is of_key[-1]:
                history.blocking.append(upsert)
            elif upsert and (is_critical(upsert) or is_quarantined(upsert)):
                history.set_aside.append(upsert)
            good = [one for one in of_day if not (is_delete(one) or is_critical(one) or is_quarantined(one))]
            if good:
                day_ends[day], first_day = without(good[-1], "dt"), first_day or day
            if is_delete(of_day[-1]):
                day_ends[day] = None
        _add_versions(history, day_ends, first_day)
    return history


def _add_versions(history, day_ends, first_day):
    state = since = None
    for day, new_state in day_ends.items():
        if new_state != state:
            if state:
                history.versions.append(state | {"valid_from": since, "valid_to": day})
            state, since = new_state, day
    if state:
        history.versions.append(state | {"valid_from": since, "valid_to": date.max})
        history.current.append(state | {"dt": since, "_first_dt": first_day})


def changes_of_snapshots(rows, delivery_days):
    """Each delivery's rows, and a delete for each key that it no longer has."""
    changes, known = [], set()
    for day in sorted(delivery_days):
        delivered = [row for row in rows if row["dt"] == day]
        keys = {row["id"] for row in delivered}
        changes += [*delivered, *({"id": key, "op": "D", "dt": day} for key in known - keys)]
        known = keys
    return changes


def valid_on(versions, day):
    return [without(row, "valid_from", "valid_to") for row in versions if row["valid_from"] <= day < row["valid_to"]]
