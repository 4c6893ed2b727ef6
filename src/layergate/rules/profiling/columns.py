"""Describes a table's columns. Of a `pii` column it reads only counts and lengths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from layergate.project.pii import Withheld
from layergate.rules.metrics.domain import Domain, Rows
from layergate.rules.metrics.quantiles import quantiles_of
from layergate.warehouse.base import ForRules
from layergate.warehouse.columns import MOMENTS, NUMBERS, Column, Kind

TOP = 12
_SHAPES = {r"[\p{Ll}\p{Lo}]+": "a", r"\p{Lu}": "A", r"\d": "9"}


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: str
    nulls: int
    distinct: int
    pii: bool
    quartiles: Sequence[Any] = ()
    """The smallest value, the three quartiles and the largest."""
    lengths: Sequence[float] = ()
    """The shortest, the median and the longest."""
    top_values: Sequence[tuple[Any, int]] = ()
    patterns: Sequence[tuple[str, int]] = ()
    """The commonest patterns, with A for a capital, a for a run of other letters and 9 for a digit."""


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: list[ColumnProfile] = field(default_factory=list)


def profile_table(warehouse: ForRules, rows: Rows, withheld: Withheld) -> Profile:
    count = warehouse.value(f"select count(*) from {rows.source}")
    return Profile(
        count, [_column(Domain(warehouse, rows), column, count, column.name in withheld) for column in rows.columns]
    )


def _interpolated(low: Any, high: Any, position: float) -> Any:
    """So the median of an even number of values is the mean of the middle two."""
    share = position % 1
    if not share or low == high or (isinstance(low, float) and not math.isfinite(high - low)):
        return low
    found = low + (high - low) * (Decimal(share) if isinstance(low, Decimal) else share)
    return int(found) if isinstance(low, int) and found.is_integer() else found


def _column(domain: Domain, column: Column, rows: int, is_pii: bool) -> ColumnProfile:
    warehouse, value = domain.warehouse, domain.value(column.name)
    values = f"(select {value} as v from {domain.rows.source} where {value} is not null)"
    [(present, distinct)] = warehouse.rows(f"select count(*), count(distinct v) from {values}")

    def commonest(sql: str) -> list[tuple[Any, int]]:
        return warehouse.rows(f"select {sql}, count(*) from {values} group by 1 order by 2 desc, 1 limit {TOP}")

    def ranked(sql: str, *shares: float) -> list[Any]:
        measure = quantiles_of(domain, sql, shares, _interpolated)
        return measure.finish(warehouse.rows(str(measure.sql))[0][1:])

    found: dict[str, Any] = {}
    if present and column.kind is Kind.TEXT:
        found["lengths"] = ranked(f"length({value})", 0, 0.5, 1)
    if present and not is_pii:
        found["top_values"] = commonest(warehouse.text(Column("v", column.type)) if column.kind is Kind.OTHER else "v")
        if column.kind in NUMBERS | MOMENTS:
            found["quartiles"] = ranked(value.sql, 0, 0.25, 0.5, 0.75, 1)
        if column.kind is Kind.TEXT:
            shape = "left(v, 40)"
            for pattern, mark in _SHAPES.items():
                shape = f"regexp_replace({shape}, '{pattern}', '{mark}', 'g')"
            found["patterns"] = commonest(shape)
    return ColumnProfile(column.name, column.type, rows - present, distinct, is_pii, **found)
