"""What a day's metric is compared with. Only earlier days count, and of those only the ones that were normal."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

from layergate.rules.history import month_ends
from layergate.text import count

State = Literal["normal", "anomalous", "waived", "blocked"]

ANOMALIES_SKIPPED = 4
"""After this many published anomalies in a row, the old level is no baseline any more."""
WEEKS = 8
SAME_WEEKDAYS_NEEDED = 2
NEW_LEVEL_DAYS, NEW_LEVEL_WEEKS = 7, 3
SPREADS = 5


class Point(NamedTuple):
    value: Any
    state: State = "normal"


Past = Mapping[date, Point]


@dataclass(frozen=True)
class Baseline:
    value: float
    source: str


def days_ago(past: Past, day: date, step: int, *, zero_counts: bool) -> list[Baseline]:
    """The value `step` days before, or if that day was not normal, `step` days before that.

    A waived day is offered as well: it may have been a one-off, or the first day of a new level.
    """
    found, anomalies = [], 0
    while (point := past.get(day := day - timedelta(step))) and anomalies < ANOMALIES_SKIPPED:
        if point.value is not None and point.state in ("normal", "waived") and (point.value or zero_counts):
            found.append(Baseline(point.value, str(day)))
            if point.state == "normal":
                break
        anomalies += point.state == "anomalous"
    return found[::-1]


def moving_average(past: Past, day: date, days: int, *, zero_counts: bool) -> list[Baseline]:
    """The mean of the normal days among the last `days`, then the latest waived day.

    Blocked days do not count towards the window.
    """
    values, waived, remaining = [], [], days
    while remaining:
        point = past.get(day := day - timedelta(1))
        remaining -= not point or point.state != "blocked"
        if point and point.value is not None and (point.value or zero_counts):
            values += [point.value] if point.state == "normal" else []
            waived += [Baseline(point.value, str(day))] if point.state == "waived" else []
    mean = [Baseline(fmean(values), f"the mean of {count(len(values), 'day')}")] if values else []
    return mean + waived[:1]


@dataclass(frozen=True)
class Band:
    low: float
    typical: float
    high: float


def typical_band(past: Past, day: date, least_spread: float) -> Band | None:
    """Where a value is typical for this weekday, and for the start or end of a month if that is different."""
    usable = _usable(past, day)
    if not (band := _weekday_band(usable, day, least_spread)):
        return None

    def published(earlier: date) -> float | None:
        point = past.get(earlier)
        return point.value if point and earlier < day and point.state != "blocked" else None

    noise = max(_noise(usable), least_spread)
    patterns = month_ends.patterns(published, day, lambda level: SPREADS / 2 * _spread(noise, level))
    if not patterns:
        return band
    ordinary = {d: value for d, value in usable.items() if not any(one.may_fall_on(d) for one in patterns)}
    band = _weekday_band(ordinary, day, least_spread) or band
    pattern = next((one for one in patterns if one.may_fall_on(day)), None)
    if not pattern:
        return band
    expected = pattern.expected(band.typical)
    # Noise grows with the value: at least as a count's does, and as far as the earlier months have shown.
    growth = median(abs(one.value / one.ordinary) if one.ordinary else 1 for one in pattern.instances)
    steps = [abs(a.value - b.value) for a, b in pairwise(pattern.instances)]
    reach = SPREADS * _spread(max(noise * max(growth, 1) ** 0.5, median(steps) / 2), median(expected))
    low, high = min(expected) - reach, max(expected) + reach
    if not pattern.falls_on(day):
        low, high = min(low, band.low), max(high, band.high)
    return Band(low, median(expected), high)


def _weekday_band(usable: Mapping[date, float], day: date, least_spread: float) -> Band | None:
    """The typical range for this weekday. It uses medians, so that a few odd days do not move it."""
    by_weekday = _by_weekday(usable)
    same = by_weekday.get(day.weekday(), [])
    if len(same) < SAME_WEEKDAYS_NEEDED:
        return None
    centres = {weekday: median(values) for weekday, values in by_weekday.items()}
    last_week = [value - centres[earlier.weekday()] for earlier, value in usable.items() if (day - earlier).days <= 7]
    trend = median(last_week) if len(last_week) >= 4 and any(same) else 0
    centre = centres[day.weekday()]
    spread = _spread(max(_noise(usable), least_spread), centre)
    low, high = (centre, centre) if len(same) > 3 else (min(same), max(same))  # too few for a median to be robust
    return Band(low + min(trend, 0) - SPREADS * spread, centre + trend, high + max(trend, 0) + SPREADS * spread)


def _by_weekday(usable: Mapping[date, float]) -> dict[int, list[float]]:
    by_weekday: dict[int, list[float]] = {}
    for earlier, value in usable.items():
        by_weekday.setdefault(earlier.weekday(), []).append(value)
    return by_weekday


def _noise(usable: Mapping[date, float]) -> float:
    """For normal noise, four in five week-on-week steps are within 1.8 standard deviations."""
    steps = sorted(abs(b - a) for values in _by_weekday(usable).values() for a, b in pairwise(values))
    return steps[int(0.8 * len(steps))] / 1.8


def _spread(noise: float, level: float) -> float:
    return max(noise, 0.04 * abs(level))


def _usable(past: Past, day: date) -> dict[date, float]:
    """The last weeks' normal days, oldest first. A run of published anomalies is a new level, and replaces them."""
    days = [day - timedelta(ago) for ago in range(7 * WEEKS, 0, -1)]
    known = {d: point for d in days if (point := past.get(d)) and point.value is not None and point.state != "blocked"}
    usable: dict[date, float] = {}
    for earlier, point in known.items():
        if point.state == "normal":
            usable[earlier] = point.value
            continue
        for step, length in ((1, NEW_LEVEL_DAYS), (7, NEW_LEVEL_WEEKS)):
            run = [earlier - timedelta(step * ago) for ago in range(length - 1, -1, -1)]
            if all(d in known and known[d].state != "normal" and d not in usable for d in run):
                usable = {d: v for d, v in usable.items() if step == 7 and d.weekday() != earlier.weekday()}
                usable |= {d: known[d].value for d in run}
                break
    return usable
