"""Makes an expectation from a rule's arguments."""

import re
import warnings
from datetime import date, datetime, time
from typing import Any

from great_expectations.expectations import Expectation

_BOUNDS = ("min_value", "max_value")


def instantiate(kind: type[Expectation], **kwargs: Any) -> Expectation:
    times = {name: found for name in _BOUNDS if (found := _time_of_day(kwargs.get(name)))}
    with warnings.catch_warnings(action="ignore"):  # GX warns of each row condition given as text
        expectation = kind(**kwargs | as_timestamps(times))
    return expectation.copy(update=times) if times else expectation


def time_bounds(expectation: Expectation) -> dict[str, time]:
    return {name: bound for name in _BOUNDS if isinstance(bound := getattr(expectation, name, None), time)}


def as_timestamps(times: dict[str, time]) -> dict[str, datetime]:
    """GX refuses a time of day as a bound, so these stand in wherever it checks a rule's arguments."""
    return {name: datetime.combine(date.min, bound) for name, bound in times.items()}


def _time_of_day(bound: object) -> time | None:
    match = re.fullmatch(r"([01]?\d|2[0-3])(:[0-5]\d(:[0-5]\d(\.\d+)?)?)", bound) if isinstance(bound, str) else None
    return time.fromisoformat(match[1].zfill(2) + match[2]) if match else None
