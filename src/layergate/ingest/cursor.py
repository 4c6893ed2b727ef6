"""Which rows a load by cursor asks for.

It starts a little before the highest value that it has seen, because rows share that value, and because a slow
transaction commits rows behind it. The rows that it gets twice are told by their digests.
"""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from layergate.errors import UserError
from layergate.ingest.days import OpenDays
from layergate.project.durations import parse_duration

LOOKBACK = {datetime: "2h", date: "1d", int: "10000"}


class Cursor:
    def __init__(
        self, connection: sa.Connection, column: sa.Column[Any], lookback: str | None, last: str | None
    ) -> None:
        """`last` is the previous load's `next_start`, as text."""
        self._kind = kind = _kind(column)
        self.column = column
        # One row dated 9999 must not carry the cursor past all those that are still to come.
        is_past = sa.true() if kind is int else column <= sa.func.now()
        highest = connection.scalar(sa.select(sa.func.max(column)).where(is_past))
        self.since: Any = None if last is None else int(last) if kind is int else kind.fromisoformat(last)
        if isinstance(highest, Decimal):
            highest = int(highest)
        if not isinstance(highest, kind):  # there is no row, or only MySQL's zero date
            highest = None
        if self.since is not None and highest is not None and highest < self.since:  # the table has started again
            self.since = None
        reached = [] if highest is None else [highest - self._length(lookback or LOOKBACK[kind])]
        self.next_start: Any = max([*reached, *([] if self.since is None else [self.since])], default=None)
        """Where the next load starts."""

    @property
    def wanted(self) -> sa.ColumnElement[bool]:
        return self._from(self.since)

    @property
    def read_again_next_time(self) -> sa.ColumnElement[bool]:
        return self._from(self.next_start)

    def day(self, days: OpenDays, value: Any = None) -> sa.ColumnElement[int]:
        """The ordinal of the day of each row's change, or of one whose cursor has this value."""
        value, kind = self.column if value is None else value, self.column.type
        if self._kind is int:
            return sa.literal(days.undated.toordinal())

        def comparable(midnight: datetime) -> Any:
            if self._kind is date:
                return midnight.date()
            if isinstance(kind, mysql.TIMESTAMP):  # which the session gives in UTC
                return midnight.astimezone(UTC).replace(tzinfo=None)
            return midnight if getattr(kind, "timezone", False) else midnight.replace(tzinfo=None)

        later = [(value >= comparable(midnight), day.toordinal()) for day, midnight in days.midnights().items()]
        return sa.case((value.is_(None), days.undated.toordinal()), *later, else_=days.first.toordinal())

    def _from(self, start: Any) -> sa.ColumnElement[bool]:
        return sa.true() if start is None else (self.column >= start) | self.column.is_(None)

    def _length(self, lookback: str) -> Any:
        try:
            return abs(int(lookback)) if self._kind is int else parse_duration(lookback)
        except ValueError:
            example = "a number" if self._kind is int else "a length of time such as 6h"
            raise UserError(f"For the cursor `{self.column.name}`, `lookback` should be {example}.") from None


def _kind(column: sa.Column[Any]) -> Any:
    for sql, python in ((sa.DateTime, datetime), (sa.Date, date), (sa.Integer, int)):
        if isinstance(column.type, sql):
            return python
    raise UserError(f"The cursor `{column.name}` must hold timestamps, dates or whole numbers.")
