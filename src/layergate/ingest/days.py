"""The day under which a change is landed."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class OpenDays:
    """The days that one load may add to. Those before `first` are complete, and stay as they are."""

    first: date
    today: date
    zone: ZoneInfo

    @property
    def last(self) -> date:
        """It is after today only if the clock or the zone has been set back."""
        return max(self.first, self.today)

    @property
    def undated(self) -> date:
        """The day of a change that has no time. The first load after midnight closes yesterday."""
        return max(self.first, self.today - timedelta(1))

    def midnights(self) -> dict[date, datetime]:
        """When each day after the first begins, newest first."""
        days = (self.last - timedelta(ago) for ago in range((self.last - self.first).days))
        return {day: datetime.combine(day, time(), self.zone) for day in days}

    def of_epoch(self, milliseconds: float) -> date:
        ended = datetime.combine(self.last, time(12), self.zone).timestamp()
        return max(datetime.fromtimestamp(min(max(milliseconds / 1000, 0), ended), self.zone).date(), self.first)
