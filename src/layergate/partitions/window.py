"""Ranges of business days, and the gaps between days."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

LONGEST_GAP = 366
"""Days further apart than this have no missing days between them: one of the two is a stray date."""


@dataclass(frozen=True)
class Window:
    """The business days that `layergate build` was asked for."""

    first: date
    last: date | None = None
    """The last day, or None if the range has no end."""

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= (self.last or date.max)

    def flags(self) -> list[str]:
        if self.first == self.last:
            return ["--date", str(self.first)]
        return ["--from", str(self.first), *(["--to", str(self.last)] if self.last else [])]


def missing_days(ordered: Sequence[date]) -> Iterator[date]:
    for earlier, later in pairwise(ordered):
        if (gap := (later - earlier).days) <= LONGEST_GAP:
            yield from (earlier + timedelta(offset) for offset in range(1, gap))
