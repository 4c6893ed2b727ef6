"""Closing, reopening and erasing: each gives its command, and tells the world what is to follow from it."""

from nights.models import with_inputs
from nights.world import DAY, FIRST_DAY, PERSON, days_from

REASON = ("--reason", "The story says so")


def close(random, world, tables):
    names = [name for name, model in world.models.items() if "days(" in model.sql or "dws_" in name]
    if not (names := [name for name in names if name != "ods_events" and name not in world.closed]):
        return None
    name, through = random.choice(names), world.today - random.choice([0, 0, 1, 3]) * DAY
    world.closed[name] = through, [row for row in tables[name] if row[world.models[name].day] <= through]
    return "close", "-s", name, "--through", through, *REASON


def reopen(random, world, tables):
    if not world.closed:
        return None
    name = random.choice(sorted(world.closed))
    (through, booked), day = world.closed.pop(name), world.models[name].day
    first = random.choice([FIRST_DAY - 40 * DAY, *days_from(through - 2 * DAY, through)])
    if left := [row for row in booked if row[day] < first]:
        world.closed[name] = first - DAY, left
    elif not booked or first > FIRST_DAY - 40 * DAY:
        first = FIRST_DAY - 40 * DAY  # all of them, or the model's first days would stay closed while they are empty
    return "reopen", "-s", name, "--from", first, *REASON


def erase(random, world, tables):
    if not world.has_files:
        return None
    feed, value = world.feeds[random.choice(sorted(world.feeds))], random.randint(2, 6)
    feed.erased.add(value)
    for name, (through, booked) in world.closed.items():
        world.closed[name] = through, [row for row in booked if not is_erased(world, name, row)]
    world.frozen_events = tuple(
        [r for r in rows if not is_erased(world, "ods_events", r)] for rows in world.frozen_events
    )
    return "erase", f"shop.{feed.name}.{PERSON[feed.name]}", value, "--yes", *REASON


def is_erased(world, name, row):
    feeds = (feed for feed in world.feeds.values() if feed.erased and feed.buffer in with_inputs([name]))
    return any(row.get(PERSON[feed.name]) in feed.erased for feed in feeds)
