"""Missing hours and days."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal

from layergate.engine.columns import MOMENTS, Kind
from layergate.engine.sql import all_of, literal, on_days, quote
from layergate.errors import UserError
from layergate.rules.domain import Domain, Measure
from layergate.rules.ours.base import Metrics, Needs, Ours, listed
from layergate.text import count

MAX_DAYS = 40_000
_DAY, _SLOT = quote("layergate day"), quote("layergate slot")


class ExpectNoTimeGaps(Ours):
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
        present = all_of(domain.within, recent, f"isfinite({day})")
        seen = domain.warehouse.keep(
            f"select distinct {', '.join([*groups, f'{day} as {_DAY}', f'{self._slot(domain, day)} as {_SLOT}'])} "
            f"from {rows.whole or rows.source} where {present}"
        )
        days = self._whole_days(seen, groups, judged) if rows.day else self._first_to_last(domain, seen, groups)
        expected = f"select distinct * from (select *, {self._slots_of_day(domain)} as {_SLOT} from ({days}))"
        in_range = (
            f"{_SLOT} + interval 1 {self.interval} <= {self._now(domain)}"
            if rows.day
            else f"{_SLOT} between first and last"
        )
        same = all_of(*(f"due.{name} is not distinct from seen.{name}" for name in [*groups, _SLOT]))
        missing = domain.warehouse.keep(f"from ({expected}) as due anti join {seen} as seen on {same} where {in_range}")
        tallies = f"select {_DAY if rows.day else 'null::date'}, count(*) from {missing} group by 1"
        shown = (
            _SLOT
            if self.interval == "day" or column.kind is Kind.TIMESTAMP
            else f"timezone({literal(rows.timezone)}, {_SLOT})"
        )
        evidence = f"select {', '.join([f'{shown} as missing_{self.interval}', *groups])} from {missing} order by all"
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

    def _now(self, domain: Domain) -> str:
        return "now()" if self._is_zoned(domain) else f"timezone({literal(domain.rows.timezone)}, now())"

    def _slot(self, domain: Domain, day: str) -> str:
        """The start of each row's hour or day. For a zoned column an instant, so the repeated hour counts twice."""
        name = quote(domain.rows.columns[self.column].name)
        if self.interval == "day":
            return day
        if not self._is_zoned(domain):
            return f"date_trunc('hour', {name})::timestamp"
        local = f"timezone({literal(domain.rows.timezone)}, {name})"
        return f"{name} - ({local} - date_trunc('hour', {local}))"

    def _slots_of_day(self, domain: Domain) -> str:
        if self.interval == "day":
            return _DAY
        zone = literal(domain.rows.timezone)
        midnights = (f"timezone({zone}, ({_DAY} + {later})::timestamp)" for later in (0, 1))
        instant = f"unnest(range({', '.join(midnights)}, interval 1 hour))"
        return instant if self._is_zoned(domain) else f"timezone({zone}, {instant})"

    def _whole_days(self, seen: str, groups: list[str], judged: list[Any]) -> str:
        """Judged day by day, a group is due all day if it has rows on that day or on the one before."""
        if not groups:
            return f"select unnest([{', '.join(map(literal, judged))}]::date[]) as {_DAY}"
        both = f"select {', '.join(groups)}, unnest([{_DAY}, {_DAY} + 1]) as {_DAY} from {seen}"
        return f"select distinct * from ({both}) where {on_days(_DAY, judged)}"

    def _first_to_last(self, domain: Domain, seen: str, groups: list[str]) -> str:
        if (domain.warehouse.value(f"select max({_DAY}) - min({_DAY}) from {seen}") or 0) > MAX_DAYS:
            raise UserError(
                f"`{self.column}` spans over {MAX_DAYS:,} days. Leave placeholder dates out with a `row_condition`."
            )
        days = f"unnest(generate_series(min({_DAY}), max({_DAY}), interval 1 day))::date as {_DAY}"
        spans = [*groups, days, f"min({_SLOT}) as first", f"max({_SLOT}) as last"]
        return f"select {', '.join(spans)} from {seen}" + (f" group by {', '.join(groups)}" if groups else "")
