"""Derives a Canal change log from real flights: what a departures board for one airline would have written."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

CARRIER = "WN"
NEW_YORK = ZoneInfo("America/New_York")
TYPES = {"flight_id": "varchar(24)", "status": "varchar(12)", "delay_minutes": "int"}


def status_log(flights: Iterable[dict[str, str]]) -> dict[date, list[str]]:
    """Each local day's messages. The board is written every two hours, one message for each kind of change."""
    batches = defaultdict(list)
    for flight in (flight for flight in flights if flight["carrier"] == CARRIER):
        before = None
        for step, (moment, after) in enumerate(_life(flight)):
            slot = moment.astimezone(NEW_YORK).replace(minute=0, tzinfo=None)
            batches[
                slot.replace(hour=slot.hour // 2 * 2), step, "DELETE" if not after else "UPDATE" if before else "INSERT"
            ].append((before, after))
            before = after
    days = defaultdict(list)
    for number, ((slot, _, kind), changes) in enumerate(sorted(batches.items(), key=lambda batch: batch[0]), start=1):
        old = [
            {name: value for name, value in was.items() if now[name] != value} for was, now in changes if was and now
        ]
        message = {
            "database": "board",
            "table": "flight_status",
            "type": kind,
            "isDdl": False,
            "id": number,
            "es": int(slot.replace(tzinfo=NEW_YORK).timestamp() * 1000),
            "pkNames": ["flight_id"],
            "mysqlType": TYPES,
            "data": [now or was for was, now in changes],
            "old": old or None,
        }
        days[slot.date()].append(json.dumps(message, separators=(",", ":")))
    return days


def _life(flight: dict[str, str]) -> Iterator[tuple[datetime, dict[str, str | None] | None]]:
    """A flight is listed at midnight, changes as it really did, and leaves the board two days later."""
    midnight = datetime(int(flight["year"]), int(flight["month"]), int(flight["day"]), tzinfo=NEW_YORK)
    scheduled = datetime.fromisoformat(flight["time_hour"]) + timedelta(minutes=int(flight["minute"]))
    flight_id = f"{midnight:%Y%m%d}-{flight['carrier']}{flight['flight']}-{flight['origin']}"
    row = {"flight_id": flight_id, "status": "scheduled", "delay_minutes": None}
    yield midnight, row
    if flight["dep_delay"] == "NA":
        yield scheduled, row | {"status": "cancelled"}
    else:
        left, row = (
            scheduled + timedelta(minutes=int(flight["dep_delay"])),
            row | {"delay_minutes": flight["dep_delay"]},
        )
        yield left, row | {"status": "departed"}
        if flight["air_time"] != "NA":
            yield left + timedelta(minutes=int(flight["air_time"])), row | {"status": "landed"}
    yield midnight + timedelta(2), None
