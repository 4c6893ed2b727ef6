"""The shop as the test knows it: what has landed, what the buffers and seeds hold, and how the project is set."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date, timedelta

FIRST_DAY = date(2024, 2, 22)  # so that a story crosses weeks, a leap day and a month's end
DAY = timedelta(1)
POISON = -100_000  # fails the critical rules, and makes any sum that holds it negative
COLUMNS = {
    "events": {
        "event_id": "bigint",
        "visitor": "bigint",
        "order_id": "bigint",
        "channel": "varchar",
        "qty": "bigint",
        "event_day": "date",
    },
    "orders": {
        "id": "bigint",
        "product": "varchar",
        "qty": "bigint",
        "order_day": "date",
        "revision": "bigint",
        "op": "varchar",
    },
    "customers": {"id": "bigint", "tier": "varchar", "export": "bigint"},
}
PERSON = {"events": "visitor", "orders": "id", "customers": "id"}


def days_from(first, last):
    return [first + offset * DAY for offset in range((last - first).days + 1)]


@dataclass
class Feed:
    name: str
    is_undated: bool = False
    """One file that is overwritten. It is in `landed` under the day None until a build gives it one."""
    landed: dict = field(default_factory=dict)
    """For each day, the rows of each of its files."""
    loaded: dict = field(default_factory=dict)
    """The same, as the buffer has read them. Expiry removes nothing here."""
    archived: set = field(default_factory=set)
    ever_deleted: set = field(default_factory=set)
    open_from: date = FIRST_DAY
    """Earlier days may have expired. Where they were empty, the tables do not show whether they did."""

    erased: set = field(default_factory=set)
    """Values of its column in PERSON."""

    @property
    def buffer(self):
        return f"buffer_{self.name}"

    def load(self, days, business_day):
        if None in self.landed:
            self.landed[business_day] = self.landed.pop(None)
        self.loaded |= {day: deepcopy(files) for day, files in self.landed.items() if days is None or day in days}
        self.ever_deleted |= {row["id"] for row in self.rows() if row.get("op") == "D"}

    def is_loaded(self):
        return self.landed == self.loaded

    def rows(self):
        """In order of arrival. A file that repeats another of its day is a copy, and is not read."""
        return [
            row | {"dt": day}
            for day, files in sorted(self.loaded.items())
            for position, rows in enumerate(files)
            if rows not in files[:position]
            for row in rows
            if row[PERSON[self.name]] not in self.erased
        ]

    def days(self):
        return days_from(min(self.loaded), max(self.loaded))


@dataclass
class Limits:
    """The rules on a table's `qty`."""

    lowest: int = 0  # critical
    highest: int = 50  # quarantine


@dataclass
class World:
    models: dict
    """By name, inputs first."""
    feeds: dict
    seeds: dict
    lifecycles: dict
    has_files: bool
    """Otherwise the feeds land in source tables."""
    today: date = FIRST_DAY
    """The business day: the build runs early on the day after."""
    loaded_seeds: dict = field(default_factory=dict)
    factors: dict = field(default_factory=lambda: defaultdict(lambda: 1))
    """By model, a number in its SQL."""
    widened: set = field(default_factory=set)
    """The models that have gained the column `points`."""
    comments: dict = field(default_factory=dict)
    limits: dict = field(default_factory=lambda: defaultdict(Limits))
    expired: dict = field(default_factory=dict)
    """By table, the last day that `expire` has dropped."""
    frozen_events: tuple = ((), ())
    """The rows of ods_events and of its quarantine, as they were when their buffer days expired."""

    closed: dict = field(default_factory=dict)
    """By model, its last closed day and the rows that were booked."""

    def has_expired(self, name, day):
        return day <= self.expired.get(name, date.min)

    def load(self, selected, days):
        for feed in self.feeds.values():
            if feed.buffer in selected:
                feed.load(days, self.today)
        self.loaded_seeds |= {name: deepcopy(rows) for name, rows in self.seeds.items() if name in selected}
