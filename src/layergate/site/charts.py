"""Coordinates for the charts in templates/charts.html. Both axes run from 0 to 100, so a chart fits any width."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from layergate.site.record import DAYS
from layergate.text import day_list, figure

SHORTEST_AXIS = 14


@dataclass(frozen=True)
class Reading:
    day: date
    value: float
    low: float | None = None
    high: float | None = None
    is_out: bool = False


@dataclass(frozen=True)
class Axis:
    """The days that the strips and charts of one page share."""

    first: date
    last: date

    @classmethod
    def of(cls, days: Collection[date]) -> "Axis":
        last = max(days)
        length = min(max((last - min(days)).days + 1, SHORTEST_AXIS), DAYS, last.toordinal())
        return cls(last - timedelta(length - 1), last)

    @property
    def length(self) -> int:
        return (self.last - self.first).days + 1

    def x(self, day: date, within: float = 0.5) -> float:
        return scaled((day - self.first).days + within, 0, self.length)


@dataclass(frozen=True)
class Line:
    points: Sequence[tuple[float, float, Reading]]
    band: str
    """A path, empty where nothing bounds the values."""
    bottom: float
    top: float


@dataclass(frozen=True)
class Strip:
    runs: Sequence[tuple[int, int, str]]
    """Each run of days with one verdict: where it starts, how long it is, and the verdict."""
    days: Mapping[str, str]
    """By verdict, its days in words."""


def scaled(value: float, low: float, high: float) -> float:
    return round(100 * (value - low) / (high - low), 1) if high > low else 50


def line(readings: Sequence[Reading], axis: Axis) -> Line | None:
    readings = [reading for reading in readings if reading.day >= axis.first and math.isfinite(reading.value)]
    values = [v for r in readings for v in (r.value, r.low, r.high) if v is not None and math.isfinite(v)]
    if not values:
        return None
    bottom, top = min(values), max(values)

    def y(value: float | None, otherwise: float = 0) -> float:
        is_known = value is not None and math.isfinite(value)
        return round(92 - 0.84 * scaled(value, bottom, top), 1) if value is not None and is_known else otherwise

    bounded = [reading for reading in readings if reading.low is not None or reading.high is not None]
    edges = [(axis.x(r.day, 0), axis.x(r.day, 1), y(r.high), y(r.low, 100)) for r in bounded]
    band = "".join(f"M{left} {upper}H{right}V{lower}H{left}z" for left, right, upper, lower in edges)
    return Line([(axis.x(r.day), y(r.value), r) for r in readings], band, bottom, top)


def allowed(reading: Reading) -> str:
    if reading.low is None or reading.high is None:
        bounds = {"at least": reading.low, "at most": reading.high}
        return next((f"{word} {figure(bound)}" for word, bound in bounds.items() if bound is not None), "")
    return f"{figure(reading.low)} to {figure(reading.high)}"


def strip(verdicts: Mapping[date, str], axis: Axis) -> Strip:
    runs = []
    days: dict[str, list[date]] = defaultdict(list)
    for verdict, group in groupby((axis.first + timedelta(n) for n in range(axis.length)), verdicts.get):
        if verdict:
            run = list(group)
            runs.append(((run[0] - axis.first).days, len(run), verdict))
            days[verdict] += run
    return Strip(runs, {verdict: day_list(listed, DAYS) for verdict, listed in days.items()})
