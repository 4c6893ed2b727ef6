"""What can happen to the shop between two builds, and which build follows. All chance is here."""

import itertools
from dataclasses import dataclass
from datetime import date
from random import Random

from nights.keyed import is_delete
from nights.models import SHAPES, with_inputs
from nights.world import COLUMNS, DAY, FIRST_DAY, POISON, Feed, World, days_from

CHANNELS, PRODUCTS = ["web", "store", "app", "phone"], ["nut", "bolt", "gear", "cog"]
"""The seeds always have the first two, and gain and lose the others."""


@dataclass(frozen=True)
class Build:
    selected: list | None = None
    first: date | None = None
    last: date | None = None

    @property
    def is_full(self):
        return not (self.selected or self.first)

    def command(self):
        selection = ["-s", *self.selected] if self.selected else []
        if not self.first:
            return ["dbt", "build", *selection]
        days = ["--date", self.first] if self.first == self.last else ["--from", self.first]
        days += ["--to", self.last] if self.last and self.last != self.first else []
        return ["layergate", "build", *days, *selection]


def new_world(random, *, has_files):
    models = with_inputs(random.sample(SHAPES, 3))
    feeds = {name: Feed(name) for name in COLUMNS if f"buffer_{name}" in models}
    if "customers" in feeds:
        feeds["customers"].is_undated = random.random() < 0.4 and has_files
    seeds = {
        "channels": [{"channel": channel, "fee": 1} for channel in CHANNELS[:3]],
        "products": [{"product": product, "category": "parts"} for product in PRODUCTS[:3]],
        "adjustments": [{"dt": FIRST_DAY - DAY, "qty": 7}],
    }
    readers = {"channels": "ods_events", "products": "ods_orders", "adjustments": "tmp_adjustments"}
    expiring = random.choice([[], ["buffer_events", "buffer_orders"], ["buffer_events", "ods_events"]])
    return World(
        models,
        feeds,
        {name: rows for name, rows in seeds.items() if readers[name] in models},
        {name: 8 if name == "ods_events" else 5 for name in expiring if name in models},
        has_files,
    )


class Story:
    def __init__(self, random, world, shop):
        self.random, self.world, self.shop = random, world, shop
        self.lines = []
        self.is_edited = False
        """Whether SQL, a seed or a rule has changed since the last green build of everything."""
        self._numbers = itertools.count(1)

    def tell(self, line):
        self.lines.append(f"{self.world.today}  {line}")

    def day(self, blocking):
        """`blocking` has the rows that fail a critical rule, by feed."""
        for name, rows in blocking.items():
            if rows and self.random.random() < 0.75:
                self._repair(self.world.feeds[name], rows)
        is_first = self.world.today == FIRST_DAY
        for feed in self.world.feeds.values():
            if is_first or self.random.random() < 0.8:
                self._new_file(feed, may_be_bad=not is_first)
        happenings = {
            self._late_file: 4,
            self._correction: 6,
            self._redelivery: 1,
            self._archiving: 2,
            self._file_for_an_expired_day: 1,
            self._sql_change: 2,
            self._seed_change: 3,
            self._rule_change: 2,
        }
        count = 0 if is_first else self.random.choice([0, 1, 1, 2, 3])
        for happen in self.random.choices(list(happenings), list(happenings.values()), k=count):
            happen()
        self.shop.write_project()

    def build(self):
        chance = self.random.random()
        if self.world.today == FIRST_DAY or chance < 0.72:
            return Build()
        names = [*self.world.seeds, *(name for name, model in self.world.models.items() if not model.is_ephemeral)]
        some = [name for name in names if self.random.random() < 0.5] or names[-1:]
        if chance < 0.87:
            return Build(some)
        # A backfill is refused where it would need files that are gone, or days that have expired.
        earliest = max(feed.open_from for feed in self.world.feeds.values())
        if "ods_events" in self.world.expired:
            earliest += 3 * DAY  # it keeps three days more than its buffer, and a window looks back six
        first = self._day_from(min(earliest, self.world.today))
        last = self.random.choice([first, None, self._day_from(first)])
        days = days_from(first, last or self.world.today)
        refused = {
            feed.buffer
            for feed in self.world.feeds.values()
            if feed.archived.intersection(days) or (feed.is_undated and first != self.world.today)
        }
        selected = [name for name in self.random.choice([names, some]) if name not in refused] or names[-1:]
        return Build(None if selected == names else selected, first, last)

    def lose_rows(self, tables):
        """Something deletes a day of a loaded table, or all of it. Only rows that can be built again go."""
        world, random = self.world, Random(len(self.lines))  # its own, so that each seed keeps its story
        archived = {feed.buffer for feed in world.feeds.values() if feed.archived or feed.is_undated}
        loaded = (name for name, model in world.models.items() if "days(" in model.sql or "layergate_" in model.sql)
        names = [name for name in loaded if tables.get(name) and name not in {*archived, *world.closed}]
        if names and not world.lifecycles and random.random() < 0.4:
            name = random.choice(names)
            column = world.models[name].day
            day = random.choice([None, random.choice(tables[name]).get(column)])
            self.shop.warehouse.rows(sql := f"delete from {name}" + (f" where {column} = date '{day}'" if day else ""))
            self.tell(sql)

    def expires(self, is_caught_up):
        world = self.world
        # Whether a file that is not loaded yet expires unread, or a keyed model can still be redone, is not promised.
        is_clear = all(feed.is_loaded() for feed in world.feeds.values())
        is_clear &= not (self.is_edited and "buffer_orders" in world.lifecycles)
        is_clear &= is_caught_up or "ods_events" not in world.lifecycles
        return bool(world.lifecycles) and is_clear and self.random.random() < 0.25

    # Rows

    def _day_from(self, first):
        return self.random.choice(days_from(first, self.world.today))

    def _business_day(self, landing_day):
        return landing_day - self.random.choice([0, 0, 0, 1, 2, 9]) * DAY

    def _measure(self, keys, may_be_bad):
        """A quantity and a key of a seed. No row fails both a critical rule and a quarantine rule."""
        kinds = [(POISON, keys[0]), (1, keys[0]), (70, keys[0]), (5, keys[2]), (5, keys[3])]
        if may_be_bad and self.random.random() < 0.22:
            return self.random.choices(kinds, [2, 2, 3, 3, 3])[0]
        return self.random.randint(2, 9), self.random.choice(keys[:2])

    def _row(self, feed, day, *, may_be_bad):
        random = self.random
        if feed.name == "events":
            qty, channel = self._measure(CHANNELS, may_be_bad)
            values = [
                next(self._numbers),
                random.randint(1, 7),
                random.randint(1, 6),
                channel,
                qty,
                self._business_day(day),
            ]
        else:
            qty, product = self._measure(PRODUCTS, may_be_bad)
            op = "D" if may_be_bad and random.random() < 0.15 else "U"
            values = [random.randint(1, 6), product, qty, self._business_day(day), next(self._numbers), op]
        return dict(zip(COLUMNS[feed.name], values, strict=True))

    def _rows(self, feed, day, *, may_be_bad):
        if feed.name == "customers":
            export = next(self._numbers) if feed.is_undated else 0
            tiers = {key: "gold" if self.random.random() < 0.15 else "plain" for key in range(1, 6)}
            return [
                {"id": key, "tier": tiers[key], "export": export}
                for key in tiers
                if key == 1 or self.random.random() < 0.85
            ]
        rows = [self._row(feed, day, may_be_bad=may_be_bad) for _ in range(self.random.randint(1, 4))]
        if feed.name == "orders" and may_be_bad and self.random.random() < 0.4:
            latest = {row["id"]: row for _, files in sorted(feed.landed.items()) for file in files for row in file}
            rows += self.random.sample(list(latest.values()), min(len(latest), 2))  # sent again, unchanged
        return rows

    def _is_fragile(self, feed):
        """Once its buffer has expired, a keyed model cannot go back to an earlier version."""
        return feed.name == "orders" and feed.buffer in self.world.expired

    # Files

    def _land(self, feed, day, files, what):
        """An archived day's other files come back with it."""
        feed.landed[day] = files
        feed.archived.discard(day)
        self.shop.deliver(feed, day, files)
        shown = " | ".join(" / ".join(",".join(map(str, row.values())) for row in rows) for rows in files)
        self.tell(f"{feed.name} of {day or 'no date'}, {what}: {shown or 'no rows'}")

    def _new_file(self, feed, *, may_be_bad):
        day = None if feed.is_undated else self.world.today
        rows = self._rows(feed, self.world.today, may_be_bad=may_be_bad)
        earlier = [row for file in feed.landed.get(day, []) for row in file] if feed.name == "orders" else []
        self._land(feed, day, [earlier + rows], "new")

    def _dated_feed(self):
        feeds = [feed for feed in self.world.feeds.values() if not feed.is_undated]
        return self.random.choice(feeds) if feeds else None

    def _landed_day(self):
        feed = self._dated_feed()
        days = sorted(day for day in feed.landed if day >= feed.open_from) if feed else []
        return feed, self.random.choice(days) if days else None

    def _late_file(self):
        if not (feed := self._dated_feed()):
            return
        days = days_from(feed.open_from, self.world.today)
        day = self.random.choice([day for day in days if day not in feed.landed] or days)
        files = feed.landed.get(day, [])
        rows = self._rows(feed, day, may_be_bad=not self._is_fragile(feed))
        if files and feed.name == "customers":
            rows = [rows[0] | {"id": 7}]  # the rest of that day's delivery
        if len(files) < 2:
            self._land(feed, day, [*files, rows], "late")

    def _correction(self):
        feed, day = self._landed_day()
        if not day:
            return
        files = [list(rows) for rows in feed.landed[day]]
        rows, is_fragile = self.random.choice(files), self._is_fragile(feed)
        kind = "a row changes" if is_fragile else self.random.choice(["a row changes"] * 3 + ["a row goes", "emptied"])
        if not self.world.has_files and (kind == "emptied" or len(rows) == 1):
            kind = "a row changes"  # in a source table, a day without rows looks like one that was cleared out
        if kind == "emptied":
            files = [[] for _ in files]
        elif feed.name == "customers":
            kind, files[0] = "exported again", self._rows(feed, day, may_be_bad=False)
        elif not rows:
            kind = "filled"
            rows += self._rows(feed, day, may_be_bad=not is_fragile)
        elif kind == "a row goes":
            rows.pop(self.random.randrange(len(rows)))
        else:
            position = self.random.randrange(len(rows))
            rows[position] = self._corrected(feed, day, rows[position], may_be_bad=not is_fragile)
        self._land(feed, day, files, f"corrected ({kind})")

    def _corrected(self, feed, day, row, *, may_be_bad):
        key = next(iter(row))
        return self._row(feed, day, may_be_bad=may_be_bad) | {key: row[key]}

    def _repair(self, feed, blocking):
        world, name = self.world, f"ods_{feed.name}"
        limits = world.limits[name]
        if limits.lowest and not self._is_fragile(feed) and any(row["qty"] > 0 for row in blocking):
            limits.lowest = 0
            self._edited(f"{name} is repaired by loosening its critical rule")
        failing = [row for row in blocking if row["qty"] < limits.lowest]
        if failing and feed.name == "orders" and (self.random.random() < 0.5 or failing[0]["dt"] < feed.open_from):
            later = [self._row(feed, world.today, may_be_bad=False) | {"id": row["id"]} for row in failing]
            later[0] |= {"op": "D"} if self.random.random() < 0.3 else {}
            self._land(feed, world.today, [later], "repaired by a later change")
            return
        for day in sorted({row["dt"] for row in failing if row["dt"] >= feed.open_from}):
            files = [
                [
                    self._corrected(feed, day, row, may_be_bad=False)
                    if row["qty"] < limits.lowest and not is_delete(row)
                    else row
                    for row in rows
                ]
                for rows in feed.landed[day]
            ]
            self._land(feed, day, files, "repaired")

    def _redelivery(self):
        feed, day = self._landed_day()
        if day:
            self._land(feed, day, feed.landed[day], "sent again")

    def _archiving(self):
        feed, day = self._landed_day()
        if day and feed.landed[day] == feed.loaded.get(day):
            feed.archived.add(day)
            self.shop.archive(feed, day)
            self.tell(f"{feed.name} of {day} is archived")

    def _file_for_an_expired_day(self):
        for feed in self.world.feeds.values():
            if day := self.world.expired.get(feed.buffer):
                self.shop.deliver(feed, day, [self._rows(feed, day, may_be_bad=True)])
                self.tell(f"{feed.name} of {day} lands, though that day has expired")

    # The project

    def _edited(self, what):
        self.is_edited = True
        self.tell(what)

    def _editable(self, names):
        fixed = ("ods_orders_changes", "ods_orders", "products") if "buffer_orders" in self.world.expired else ()
        names = [name for name in names if name not in fixed]
        return self.random.choice(names) if names else None

    def _sql_change(self):
        world = self.world
        name = self._editable(name for name, model in world.models.items() if "$factor" in model.sql)
        if not name or self.random.random() < 0.15:
            name = self.random.choice(list(world.models))
            world.comments[name] = f"-- Reviewed on {world.today}\n"
            self.tell(f"{name} gains a comment")
        elif "[[" in world.models[name].sql and name not in world.widened and self.random.random() < 0.5:
            world.widened.add(name)
            self._edited(f"{name} gains a column")
        else:
            world.factors[name] = world.factors[name] % 3 + 1
            self._edited(f"the factor in {name} becomes {world.factors[name]}")

    def _seed_change(self):
        random = self.random
        if not (name := self._editable(self.world.seeds)):
            return
        rows = self.world.seeds[name]
        if name == "adjustments":
            if len(rows) > 1 and random.random() < 0.4:
                rows.pop(random.randrange(len(rows)))
            else:
                rows.append({"dt": self._day_from(FIRST_DAY - 3 * DAY), "qty": random.randint(1, 9)})
        else:
            key, attribute = rows[0]
            keys, values = (CHANNELS, [1, 2, 3]) if name == "channels" else (PRODUCTS, ["parts", "tools", "toys"])
            chosen = random.choice(keys[1:])
            is_lost = chosen in keys[2:] and any(row[key] == chosen for row in rows)
            rows[:] = [row for row in rows if row[key] != chosen]
            rows += [] if is_lost else [{key: chosen, attribute: random.choice(values)}]
        self._edited(f"the seed {name} becomes " + " / ".join(",".join(map(str, row.values())) for row in rows))

    def _rule_change(self):
        if not (name := self._editable(name for name in ("ods_events", "ods_orders") if name in self.world.models)):
            return
        limits = self.world.limits[name]
        if self.random.random() < 0.4:
            limits.lowest = 0 if limits.lowest else 2
        else:
            limits.highest = 100 if limits.highest == 50 else 50
        self._edited(f"{name} now blocks under {limits.lowest} and quarantines over {limits.highest}")
