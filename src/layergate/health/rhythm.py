"""Learns from a feed's delivered days when it delivers, and says which days are late. Nothing here does I/O."""

from calendar import monthrange
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

MIN_HISTORY = timedelta(14)
MIN_DELIVERIES = 4
WEEKS_REMEMBERED = 6
MONTHS_REMEMBERED = 6
MIN_SHARE_DELIVERED = 0.85
"""A schedule is accepted only if a file came on at least this share of the days that it predicts."""
MIN_SHARE_ON_SCHEDULE = 0.75
"""A schedule is accepted only if at least this share of the deliveries follow it."""
_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")


@dataclass(frozen=True)
class Weekly:
    weekdays: frozenset[int]
    """Monday is 0."""

    def due_after(self, last: date, until: date) -> Iterator[date]:
        return (day for day in _each_day(last + timedelta(1), until) if day.weekday() in self.weekdays)

    def __str__(self) -> str:
        if len(self.weekdays) == len(_WEEKDAYS):
            return "every day"
        if self.weekdays == set(range(5)):
            return "on weekdays"
        *others, final = (_WEEKDAYS[weekday] for weekday in sorted(self.weekdays))
        return f"on {', '.join(others)} and {final}" if others else f"on {final}"


@dataclass(frozen=True)
class Monthly:
    day: int
    """The latest day of the month on which the feed has delivered. In a shorter month it is due on the last day."""

    def due_after(self, last: date, until: date) -> Iterator[date]:
        for first in (day for day in _each_day(last + timedelta(1), until) if day.day == 1):
            if (due := first.replace(day=min(self.day, monthrange(first.year, first.month)[1]))) <= until:
                yield due

    def __str__(self) -> str:
        return "once a month"


@dataclass(frozen=True)
class Verdict:
    rhythm: Weekly | Monthly
    late: frozenset[date]


def judge(
    delivered: Set[date], business_day: date, lags: Sequence[int] = (), ended: date | None = None
) -> Verdict | None:
    """None for a feed that has too little history or no rhythm.

    Only days after the newest delivery can be late: a day that the feed has passed over was a holiday. `lags` says
    how many days behind its recent deliveries were, and a lag that has occurred twice is taken for a habit.
    """
    history = sorted(day for day in delivered if day <= business_day)
    rhythm = (_weekly(history) or _monthly(history)) if history else None
    if rhythm is None:
        return None
    usual_lag = timedelta(sorted([0, 0, *lags])[-2])
    return Verdict(rhythm, frozenset(rhythm.due_after(history[-1], min(business_day - usual_lag, ended or date.max))))


def _weekly(history: Sequence[date]) -> Weekly | None:
    """A weekday belongs to the rhythm if it has had two deliveries, and has gone without one at most once."""
    last = history[-1]
    recent = [day for day in history if last - day < timedelta(weeks=WEEKS_REMEMBERED)]
    if last - recent[0] + timedelta(1) < MIN_HISTORY:
        return None
    came = Counter(day.weekday() for day in recent)
    chances = Counter(day.weekday() for day in _each_day(recent[0], last))
    weekdays = frozenset(weekday for weekday, times in came.items() if times >= max(chances[weekday] - 1, 2))
    kept, promised = (sum(counts[weekday] for weekday in weekdays) for counts in (came, chances))
    is_regular = kept >= max(MIN_DELIVERIES, MIN_SHARE_DELIVERED * promised, MIN_SHARE_ON_SCHEDULE * len(recent))
    return Weekly(weekdays) if is_regular else None


def _monthly(history: Sequence[date]) -> Monthly | None:
    """A feed is monthly after three deliveries a month apart. One other interval is allowed, for a skipped month."""
    recent = history[-MONTHS_REMEMBERED:]
    intervals = [(later - earlier).days for earlier, later in pairwise(recent)]
    months = sum(25 <= interval <= 35 for interval in intervals)
    return Monthly(max(day.day for day in recent)) if months >= max(len(intervals) - 1, 2) else None


def _each_day(first: date, last: date) -> Iterator[date]:
    return (first + timedelta(offset) for offset in range((last - first).days + 1))
