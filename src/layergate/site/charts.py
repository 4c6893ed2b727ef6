"""Coordinates for the charts in templates/charts.html. Both axes run from 0 to 100, so a chart fits any width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from layergate.site.record import DAYS
from layergate.text import day_list

SHORTEST_STRIP = 14


@dataclass(frozen=True)
class Reading:
    day: date
    value: float
    low: float | None = None
    high: float | None = None
    is_out: bool = False


@dataclass(frozen=True)
class Line:
    points: str
    band: str
    """A path, empty where nothing bounds the values."""
    outliers: Sequence[tuple[float, float, Reading]]
    bottom: float
    top: float


@dataclass(frozen=True)
class Strip:
    first: date
    last: date
    length: int
    runs: Sequence[tuple[int, int, str, str]]
    """Each run of days with one verdict: where it starts, how long it is, the verdict, and its days in words."""
    summary: str


def scaled(value: float, low: float, high: float) -> float:
    return round(100 * (value - low) / (high - low), 1) if high > low else 50


def line(readings: Sequence[Reading]) -> Line:
    values = [v for r in readings for v in (r.value, r.low, r.high) if v is not None and math.isfinite(v)]
    bottom, top = min(values), max(values)
    first, days = readings[0].day, (readings[-1].day - readings[0].day).days + 1

    def x(reading: Reading, within: float = 0.5) -> float:
        return scaled((reading.day - first).days + within, 0, days)

    def y(value: float | None, otherwise: float = 0) -> float:
        return (
            round(94 - 0.88 * scaled(value, bottom, top), 1)
            if value is not None and math.isfinite(value)
            else otherwise
        )

    bounded = [reading for reading in readings if reading.low is not None or reading.high is not None]
    band = "".join(f"M{x(r, 0)} {y(r.high)}H{x(r, 1)}V{y(r.low, 100)}H{x(r, 0)}z" for r in bounded)
    points = " ".join(f"{x(reading)},{y(reading.value)}" for reading in readings)
    return Line(points, band, [(x(r), y(r.value), r) for r in readings if r.is_out], bottom, top)


def margins(minutes: Sequence[tuple[date, float]]) -> list[Reading]:
    return [Reading(day, round(margin), 0, None, margin < 0) for day, margin in minutes]


def strip(verdicts: Mapping[date, str]) -> Strip:
    last = max(verdicts)
    length = min(max((last - min(verdicts)).days + 1, SHORTEST_STRIP), DAYS)
    days = [last - timedelta(ago) for ago in range(length - 1, -1, -1)]
    runs = []
    for verdict, group in groupby(days, verdicts.get):
        run = list(group)
        runs += [((run[0] - days[0]).days, len(run), verdict, day_list(run))] if verdict else []
    failing = [day for day in days if verdicts.get(day, "passed") != "passed"]
    return Strip(
        days[0], last, length, runs, f"not met on {day_list(failing, 3)}" if failing else "met on each day judged"
    )
