"""Learns from earlier months whether a metric is different on a month's first day, or on its last."""

from calendar import monthrange
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median

MONTHS = 5
MONTHS_NEEDED = 2
_NEARBY = [timedelta(weeks=weeks) for weeks in (-3, -2, -1, 1, 2, 3)]

Calendar = Callable[[date], date]
"""Maps any day of a month to the special day of that month, such as its last working day."""


def _first_day(day: date) -> date:
    return day.replace(day=1)


def _last_day(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])


def _first_working_day(day: date) -> date:
    first = _first_day(day)
    return first + timedelta(7 - first.weekday() if first.weekday() > 4 else 0)


def _last_working_day(day: date) -> date:
    last = _last_day(day)
    return last - timedelta(max(last.weekday() - 4, 0))


@dataclass(frozen=True)
class Instance:
    """The metric on one month's special day."""

    value: float
    ordinary: float
    """The median of the same weekday in the weeks around it."""


@dataclass(frozen=True)
class Pattern:
    calendars: Sequence[Calendar]
    """This holds both the calendar day and the working day, until a weekend has shown which the metric follows."""
    instances: Sequence[Instance]

    def may_fall_on(self, day: date) -> bool:
        return any(calendar(day) == day for calendar in self.calendars)

    def falls_on(self, day: date) -> bool:
        return all(calendar(day) == day for calendar in self.calendars)

    def expected(self, ordinary: float) -> list[float]:
        """Gives up to three estimates: the special day may set the value, add to the usual one, or multiply it."""
        found = [median(one.value for one in self.instances)]
        found.append(ordinary + median(one.value - one.ordinary for one in self.instances))
        if all(one.ordinary for one in self.instances):
            found.append(ordinary * median(one.value / one.ordinary for one in self.instances))
        return found


def patterns(value_on: Callable[[date], float | None], day: date, margin: Callable[[float], float]) -> list[Pattern]:
    """A day is different if in most months it was further than `margin` from an ordinary one, in one direction."""
    found = []
    for pair in ((_first_day, _first_working_day), (_last_day, _last_working_day)):
        different = {calendar: _different(list(_instances(value_on, day, calendar)), margin) for calendar in pair}
        if most := max(different.values(), key=len):
            found.append(Pattern([calendar for calendar in pair if len(different[calendar]) == len(most)], most))
    return found


def _instances(value_on: Callable[[date], float | None], day: date, calendar: Calendar) -> Iterator[Instance]:
    month = day
    for _ in range(MONTHS):
        month = _first_day(month) - timedelta(1)
        earlier = calendar(month)
        nearby = [found for step in _NEARBY if (found := value_on(earlier + step)) is not None]
        if (value := value_on(earlier)) is not None and nearby:
            yield Instance(value, median(nearby))


def _different(instances: Sequence[Instance], margin: Callable[[float], float]) -> list[Instance]:
    sides = ([one for one in instances if sign * (one.value - one.ordinary) > margin(one.ordinary)] for sign in (1, -1))
    most = max(sides, key=len)
    return most if len(most) >= MONTHS_NEEDED and 2 * len(most) > len(instances) else []
