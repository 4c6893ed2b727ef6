"""Exact quantiles. Trino's own are estimates, and DuckDB's cut a decimal to its scale, so both rank the values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from layergate.rules.metrics.domain import Domain, Measure
from layergate.warehouse.sql import literal

Blend = Callable[[Any, Any, float], Any]
"""A quantile from the values on either side of it, and its position among all the values, counted from 0."""


def nearest(low: Any, high: Any, position: float) -> Any:
    return low if round(position) == math.floor(position) else high


def between(low: Any, high: Any, position: float) -> Any:
    share = position - math.floor(position)
    return low if low == high else (low + high) / 2 if share == 0.5 else low + (high - low) * share


def quantiles_of(domain: Domain, value: str, shares: Sequence[float], blend: Blend) -> Measure:
    """Measures a list of quantiles for each day. Its members are None for a day without values."""
    rows = domain.rows
    values = f"select {rows.day_or_null} as day, {value} as v from {rows.source}"
    tallies = f"select day, v, count(*) as n from ({values}) where v is not null group by day, v"
    ranked = (
        "select day, v, sum(n) over (partition by day order by v) as reached, "
        f"sum(n) over (partition by day) as total from ({tallies})"
    )
    sides = [
        f"min(v) filter (reached > {side}({literal(float(share))} * (total - 1)))"
        for share in shares
        for side in ("floor", "ceil")
    ]

    def finish(found: Sequence[Any] | None) -> list[Any]:
        if found is None:
            return [None] * len(shares)
        total, *ends = found
        return [blend(ends[2 * i], ends[2 * i + 1], share * (total - 1)) for i, share in enumerate(shares)]

    return Measure(f"select day, max(total), {', '.join(sides)} from ({ranked}) group by day", finish, is_query=True)


def fences(domain: Domain, number: str, multiplier: float) -> tuple[str, str]:
    """SQL for the values that lie `multiplier` interquartile ranges beyond the quartiles of each row's day."""
    judged = f"case when {domain.within} and isfinite({number}) then {number} end"
    measure, by_day = quantiles_of(domain, judged, (0.25, 0.75), between), {}
    for day, *found in domain.warehouse.rows(str(measure.sql)):
        low, high = measure.finish(found)
        by_day[day] = (low - multiplier * (high - low), high + multiplier * (high - low))

    def fence(side: int) -> str:
        dated = [f"when {literal(day)} then {literal(both[side])}" for day, both in by_day.items() if day]
        undated = literal(by_day[None][side]) if None in by_day else "null::double"
        return f"(case {domain.rows.day} {' '.join(dated)} else {undated} end)" if dated else undated

    return fence(0), fence(1)
