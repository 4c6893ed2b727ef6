"""Plays one seed's nights. It changes the folder and the clock, and loads dbt, so it needs a process of its own."""

import os
from datetime import UTC, datetime, time
from functools import partial
from random import Random

import time_machine

from nights import checks, decisions
from nights.scheduled import ShopInContainers
from nights.shop import Shop, ShopWithoutFiles
from nights.story import Story, new_world
from nights.world import DAY, FIRST_DAY, days_from


class Player:
    def __init__(self, engine, seed, folder, bucket):
        random = Random(seed)
        self.world = new_world(random, has_files=engine.reads_files)
        kind = partial(ShopInContainers, bucket=bucket, seed=seed) if bucket else Shop
        self.shop = (kind if engine.reads_files else ShopWithoutFiles)(folder, self.world, engine)
        self.story = Story(random, self.world, self.shop)
        self.comparison = checks.Comparison(self.world)
        self.comparison.may_reorder = engine.name == "spark"  # where a partition column comes last
        self.tables, self.counts = {}, self.shop.counts
        self._deciding = Random(-seed - 1)  # its own, so that each seed keeps its story
        os.environ["LAYERGATE_ERASURE_KEY"] = "a secret of the test"

    def night(self):
        self.story.day(checks.blocking_rows(self.world) if self.tables else {})
        build = self.story.build()
        if build.is_full:
            self.story.lose_rows(self.tables)
        is_caught_up = self._build(build) and build.is_full
        if is_caught_up:
            self.comparison.check(self.tables)
            self.story.is_edited = False
            self.counts["green comparisons"] += 1
            self._decide()
        if self.story.expires(is_caught_up):
            self._expire(is_caught_up)
        self.counts["nights"] += 1

    def _decide(self):
        events = {decisions.close: 3, decisions.reopen: 2, decisions.erase: 1, None: 4}
        [event] = self._deciding.choices(list(events), list(events.values()))
        if not (command := event and event(self._deciding, self.world, self.tables)):
            return
        status = self._run("layergate", *command)
        self.counts[command[0]] += 1
        self.comparison.may_reorder |= bool(self.world.closed)
        if event is decisions.erase:  # which exits with 1 for the landed files, and builds what it reaches
            self.comparison.check(self.tables)
        else:
            assert status == 0

    def _build(self, build):
        """Whether it was green."""
        world = self.world
        selected = build.selected or [*world.seeds, *world.models]
        days = build.first and days_from(build.first, build.last or world.today)
        world.load(selected, days)
        expected = checks.exit_statuses(world, selected, days, self.tables)
        before, status = self.tables, self._run(*build.command())
        checks.check_nothing_leaked(world, before, self.tables)
        assert status in expected, f"it should exit with {expected}; failing rows: {checks.blocking_rows(world)}"
        self.comparison.may_reorder |= bool(days and world.widened)
        self.counts["blocks"] += status
        return status == 0

    def _expire(self, is_caught_up):
        before = self.tables
        assert self._run("layergate", "expire") == 0, "expire failed"
        checks.check_expiry(self.world, before, self.tables, is_caught_up=is_caught_up)
        self.counts["expiries"] += before != self.tables

    def _run(self, *command):
        status = self.shop.command(*command)
        self.story.tell(f"$ {' '.join(map(str, command))}  (exit {status})")
        assert status in (0, 1), "the command did not run"
        assert "Traceback" not in self.shop.output
        assert "Unhandled error" not in self.shop.output
        self.tables = self.shop.everything()
        checks.check_decisions(self.world, self.tables)
        return status


def play(engine, seed, nights, folder, bucket=None):
    """Counts of what happened, and an account of the first failure if there was one."""
    player = Player(engine, seed, folder, bucket)
    for night in range(nights):
        player.world.today = FIRST_DAY + night * DAY
        try:
            with time_machine.travel(datetime.combine(player.world.today + DAY, time(3), UTC)):
                player.night()
        except AssertionError as error:
            account = [
                f"Seed {seed}, night {night + 1}, in {folder}",
                f"Models: {', '.join(player.world.models)}. Lifecycles: {player.world.lifecycles}",
                "\n".join(player.story.lines),
                player.shop.output,
                str(error),
            ]
            return player.counts, "\n\n".join(account)
    return player.counts, None
