"""What users have decided about a loaded model's past: which days are closed, and which values are erased."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from layergate.landing.feed import Erasure
from layergate.ledger.records import Decision

InputRows = Mapping[date, Mapping[str, int]]
"""How many rows each input has on each day."""


@dataclass(frozen=True)
class Decisions:
    closings: Sequence[Decision] = ()
    closed_through: date | None = None
    booked: InputRows = field(default_factory=dict)
    """The inputs as they stood when each day was closed."""
    erasures: Sequence[Erasure] = ()
    """Only a buffer has any."""

    def is_closed(self, day: date) -> bool:
        return self.closed_through is not None and day <= self.closed_through

    @property
    def first_open(self) -> date:
        return self.closed_through + timedelta(1) if self.closed_through else date.min

    @property
    def history(self) -> list[Decision]:
        return sorted([*self.closings, *(each.decision for each in self.erasures)], key=lambda each: each.at)

    def closed(self, decision: Decision, rows: InputRows) -> "Decisions":
        assert decision.day
        booked = {day: now for day, now in rows.items() if self.first_open <= day <= decision.day}
        closings = [*self.closings, decision]
        return replace(self, closings=closings, closed_through=decision.day, booked={**self.booked, **booked})

    def reopened(self, decision: Decision, first_day: date) -> "Decisions":
        """From the model's `first_day`, nothing stays closed."""
        assert decision.day
        through = decision.day - timedelta(1) if decision.day > first_day else None
        booked = {day: rows for day, rows in self.booked.items() if through and day <= through}
        return replace(self, closings=[*self.closings, decision], closed_through=through, booked=booked)

    def rows_gone(self, rows: InputRows, cutoffs: Mapping[str, date]) -> dict[date, int]:
        """How many fewer rows the inputs have on each closed day, other than by expiry."""
        gone = {
            day: sum(
                max(count - rows.get(day, {}).get(name, 0), 0)
                for name, count in booked.items()
                if day >= cutoffs.get(name, date.max)
            )
            for day, booked in self.booked.items()
        }
        return {day: count for day, count in gone.items() if count}


def reopening(name: str, day: date) -> str:
    return f'layergate reopen -s {name} --from {day} --reason "..."'
