"""The queries behind `layergate_mirror`, `layergate_rolling` and `layergate_breakdown`."""

from abc import abstractmethod
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator
from sqlglot import exp

from layergate.partitions.sql.calls import DAY_MARK, Binding, Call, CallInput, Names
from layergate.warehouse.columns import Columns, Kind
from layergate.warehouse.tree import column, named, parsed, raw, tree

_VALIDITY = ("valid_from", "valid_to")


def _calendar(given: CallInput, otherwise: exp.Expr) -> exp.Expr:
    if given.days is None:
        return otherwise
    listed = exp.Array(expressions=[exp.convert(day) for day in given.days])
    return tree("select * from unnest($days::date[]) as listed (dt)", days=listed)


class Mirror(Call):
    every: Literal["day", "week", "month", "year"]

    def query(self, given: CallInput) -> exp.Expr:
        period_ends = tree(
            """select day::date as dt
            from (
                select unnest(generate_series(
                    min(valid_from), greatest(max(valid_from), max(nullif(valid_to, $end))), interval 1 day
                )) as day
                from $versions
            )
            where date_trunc($every, day + interval 1 day) = day + interval 1 day""",
            versions=given.rows,
            every=self.every,
            end=date.max,
        )
        kept = [tree("select versions.* exclude (valid_from, valid_to)").expressions[0]]
        if given.columns is not None:
            kept = [column(name, "versions") for name in given.columns if name.lower() not in _VALIDITY]
        return tree(
            """select days.dt, $kept from $days as days
            join $versions as versions on versions.valid_from <= days.dt and days.dt < versions.valid_to""",
            kept=kept,
            days=_calendar(given, period_ends),
            versions=given.rows,
        )

    def outline(self, rows: exp.Expr) -> exp.Expr:
        return tree(
            "select valid_from as dt, * exclude (valid_from, valid_to) from $rows where valid_from < valid_to",
            rows=rows,
        )

    def reach(self, binding: Binding) -> Binding | None:
        is_by_day = binding.column == "valid_from" and not binding.until
        return Binding("valid_from", binding.before, until="valid_to") if is_by_day else None

    def makes(self, day: date) -> bool:
        following = day + timedelta(1)
        ends = {"week": day.isoweekday() == 7, "month": following.day == 1, "year": following.year > day.year}
        return ends.get(self.every, True)


class DailySummary(Call):
    """A macro that gives rows for each day of its input's `dt`."""

    day: str | None = None
    """SQL for the day of an input row, or None until the type of `dt` is known."""

    def for_input(self, columns: Columns | None, timezone: str) -> Self:
        if not (found := columns and columns.get("dt")):
            return self
        is_moment = found.kind in (Kind.TIMESTAMP, Kind.ZONED)
        return self.model_copy(update={"day": found.day(timezone) if is_moment else "dt"})

    @property
    def signature(self) -> dict[str, Any]:
        """It names the day only if that is not `dt` itself."""
        return {name: value for name, value in super().signature.items() if (name, value) != ("day", "dt")}

    def outline(self, rows: exp.Expr) -> exp.Expr:
        return self._one_day(rows, tree("dt"))

    def traced(self, rows: exp.Expr) -> exp.Expr:
        return self._one_day(rows, exp.Anonymous(this=DAY_MARK, expressions=[tree("dt")]))

    @property
    def _day(self) -> exp.Expr:
        return parsed(self.day or "dt::date")

    @abstractmethod
    def _one_day(self, rows: exp.Expr, day: exp.Expr) -> exp.Expr:
        """The query as far as it reads only the rows of each day itself."""


def _as_dt(day: exp.Expr) -> exp.Expr:
    return day if isinstance(day, exp.Column) else exp.alias_(day, "dt")


class Rolling(DailySummary):
    sums: Names = []
    distincts: Names = []
    by: Names = []
    windows: Annotated[
        list[Annotated[int, Field(ge=1, le=3660)]],
        BeforeValidator(lambda windows: windows if isinstance(windows, list | tuple) else [windows]),
        Field(min_length=1),
    ]

    @model_validator(mode="after")
    def _has_a_measure(self) -> Self:
        if not self.sums and not self.distincts:
            raise ValueError("needs a column in `sums` or in `distincts`")
        return self

    def query(self, given: CallInput) -> exp.Expr:
        daily = given.rows
        if self.day != "dt":
            used = {name.lower(): column(name) for name in [*self.by, *self.sums, *self.distincts]}
            others = [value for name, value in used.items() if name != "dt"]
            daily = tree("select $day, $others from $rows", day=_as_dt(self._day), others=others, rows=daily)
        return tree(
            """select days.dt, $groups, $measures from $days as days
            join $daily as daily on $in_window and daily.dt <= days.dt
            group by days.dt, $groups""",
            groups=[column(name, "daily") for name in self.by],
            measures=self._measures(is_windowed=True),
            days=_calendar(given, tree("select distinct dt from $daily", daily=daily)),
            daily=daily,
            in_window=_within(max(self.windows)),
        )

    def _one_day(self, rows: exp.Expr, day: exp.Expr) -> exp.Expr:
        return tree(
            "select $day, $groups, $measures from $daily as daily group by 1, $groups",
            day=_as_dt(day),
            groups=[column(name, "daily") for name in self.by],
            measures=self._measures(is_windowed=False),
            daily=rows,
        )

    def reach(self, binding: Binding) -> Binding | None:
        return binding.widened(max(self.windows) - 1) if binding.column == "dt" and not binding.until else None

    def _measures(self, *, is_windowed: bool) -> list[exp.Expr]:
        wanted = [("coalesce(sum($value) filter (where $within), 0)", name, name) for name in self.sums]
        wanted += [("count(distinct $value) filter (where $within)", n, f"{n}_distinct") for n in self.distincts]
        return [
            named(
                tree(sql, value=column(name, "daily"), within=_within(days) if is_windowed else _unknown_window(days)),
                f"{prefix}_{days}d",
            )
            for sql, name, prefix in wanted
            for days in self.windows
        ]


def _within(days: int) -> exp.Expr:
    return tree("daily.dt > days.dt - $length", length=exp.to_interval(f"{days} day"))


def _unknown_window(days: int) -> exp.Expr:
    """Returns a dummy filter that keeps an outline's measures distinct from each other and from one-day sums."""
    return tree("layergate_window($days)", days=days)


class Breakdown(DailySummary):
    by: Names
    measures: dict[str, str] = Field(min_length=1)

    def query(self, given: CallInput) -> exp.Expr:
        return self._one_day(given.rows, self._day)

    def _one_day(self, rows: exp.Expr, day: exp.Expr) -> exp.Expr:
        buckets = [tree("coalesce(nullif(trim($value::varchar), ''), 'unknown')", value=column(n)) for n in self.by]
        return tree(
            "select $day, $buckets, $measures from $detail group by $positions",
            day=_as_dt(day),
            buckets=[named(bucket, name) for bucket, name in zip(buckets, self.by, strict=True)],
            measures=[named(raw(sql), name) for name, sql in self.measures.items()],
            detail=rows,
            positions=[exp.convert(position) for position in range(1, len(buckets) + 2)],
        )
