"""The rule that finds missing hours and days."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from layergate.errors import UserError
from layergate.rules.metrics.domain import Domain, Measure
from layergate.rules.ours.base import LayergateExpectation, Metrics, Needs, listed
from layergate.text import count
from layergate.warehouse.columns import MOMENTS, Kind
from layergate.warehouse.sql import all_of, days_after, instant, literal, local_time, numbers, on_days, quote

MAX_DAYS = 40_000
_DAY, _SLOT = quote("layergate day"), quote("layergate slot")


class ExpectNoTimeGaps(LayergateExpectation):
    """Each hour or day must have a row, for each group. A local day has 23 or 25 hours when the clocks change."""

    column: str
    interval: Literal["hour", "day"] = "day"
    group_by: list[str] = []

    _listed = listed("group_by")

    def needs(self, domain: Domain) -> Needs:
        rows, column = domain.rows, domain.rows.columns[self.column]
        day = column.day(rows.timezone)
        if not day or (self.interval == "hour" and column.kind not in MOMENTS - {Kind.DATE}):
            raise UserError(f"It needs {'timestamps' if day else 'dates'}, and `{self.column}` is {column.type}.")
        groups = [quote(rows.columns[name].name) for name in self.group_by]
        judged = [day for day in rows.days if day]
        recent = on_days(rows.day, {day - timedelta(ago) for day in judged for ago in (0, 1)}) if rows.day else "true"
        present = all_of(domain.within, recent, f"{day} between {literal(date.min)} and {literal(date.max)}")
        seen = domain.warehouse.cache(
            f"select distinct {', '.join([*groups, f'{day} as {_DAY}', f'{self._slot(domain, day)} as {_SLOT}'])} "
            f"from {rows.whole or rows.source} where {present}"
        )
        days = self._whole_days(seen, groups, judged) if rows.day else self._first_to_last(domain, seen, groups)
        expected = self._slots(domain, days)
        in_range = (
            f"{_SLOT} <= {literal(self._last_ended(domain))}"
            if rows.day
            else f"{_SLOT} between layergate_first and layergate_last"
        )
        names = ", ".join([*groups, _DAY, _SLOT])
        missing = domain.warehouse.cache(
            f"select {names} from ({expected}) where {in_range} except select {names} from {seen}"
        )
        tallies = f"select {_DAY if rows.day else 'null::date'}, count(*) from {missing} group by 1"
        shown = _SLOT if self.interval == "day" or column.kind is Kind.TIMESTAMP else local_time(_SLOT, rows.timezone)
        evidence = f"select {', '.join([f'{shown} as missing_{self.interval}', *groups])} from {missing}"
        return Needs({"missing": Measure(tallies, lambda n: n or 0, is_query=True)}, evidence=evidence)

    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        missing = metrics["missing"]
        note = f"{count(missing, self.interval)} missing"
        return missing == 0, {"observed_value": missing, "unexpected_count": missing, "note": note}

    def says(self, words: Mapping[str, str]) -> str:
        grouped = f", for each {', '.join(self.group_by)}" if self.group_by else ""
        return f"{self.column} must have every {self.interval}{grouped}"

    def _is_zoned(self, domain: Domain) -> bool:
        return self.interval == "hour" and domain.rows.columns[self.column].kind is Kind.ZONED

    def _last_ended(self, domain: Domain) -> date:
        """The latest start that a slot can have, if it is over by now."""
        local = datetime.now(ZoneInfo(domain.rows.timezone))
        if self.interval == "day":
            return local.date() - timedelta(1)
        return (local.astimezone(UTC) if self._is_zoned(domain) else local.replace(tzinfo=None)) - timedelta(hours=1)

    def _slot(self, domain: Domain, day: str) -> str:
        """The start of each row's hour or day. For a zoned column an instant, so the repeated hour counts twice."""
        name = quote(domain.rows.columns[self.column].name)
        if self.interval == "day":
            return day
        if not self._is_zoned(domain):
            return f"date_trunc('hour', {name})::timestamp"
        local = local_time(name, domain.rows.timezone)
        return f"to_timestamp(floor(epoch({name})) - 60 * minute({local}) - second({local}))"

    def _slots(self, domain: Domain, days: str) -> str:
        """A query of days, with a row for each of their slots."""
        if self.interval == "day":
            return f"select *, {_DAY} as {_SLOT} from ({days})"
        zone = domain.rows.timezone
        first, end = (f"epoch({instant(day, zone)})::bigint" for day in (_DAY, days_after(_DAY, 1)))
        second = f"{first} + 3600 * layergate_hour"
        slot = f"to_timestamp({second})" if self._is_zoned(domain) else local_time(f"to_timestamp({second})", zone)
        hours = f"(select layergate_n as layergate_hour from ({numbers(25)}) where layergate_n < 25)"
        return f"select *, {slot} as {_SLOT} from ({days}) cross join {hours} where {second} < {end}"

    def _whole_days(self, seen: str, groups: list[str], judged: list[Any]) -> str:
        """Judged day by day, a group is due all day if it has rows on that day or on the one before."""
        if not groups:
            first, last = min(judged, default=date.min), max(judged, default=date.min)
            length = (last - first).days
            span = f"select {days_after(literal(first), 'layergate_n')} as {_DAY} from ({numbers(length + 1)})"
            return f"select * from ({span} where layergate_n <= {length}) where {on_days(_DAY, judged)}"
        both = " union ".join(
            f"select {', '.join(groups)}, {days_after(_DAY, n)} as {_DAY} from {seen}" for n in (0, 1)
        )
        return f"select * from ({both}) where {on_days(_DAY, judged)}"

    def _first_to_last(self, domain: Domain, seen: str, groups: list[str]) -> str:
        length = f"date_diff('day', min({_DAY}), max({_DAY}))"
        if (longest := domain.warehouse.value(f"select {length} from {seen}") or 0) > MAX_DAYS:
            raise UserError(
                f"`{self.column}` spans over {MAX_DAYS:,} days. Leave placeholder dates out with a `row_condition`."
            )
        ends = [f"min({_DAY}) as layergate_start", f"{length} as layergate_length"]
        ends += [f"min({_SLOT}) as layergate_first", f"max({_SLOT}) as layergate_last"]
        spans = f"select {', '.join([*groups, *ends])} from {seen}" + (f" group by {', '.join(groups)}" * bool(groups))
        return (
            f"select *, {days_after('layergate_start', 'layergate_n')} as {_DAY} from ({spans}) "
            f"cross join ({numbers(int(longest) + 1)}) where layergate_n <= layergate_length"
        )
