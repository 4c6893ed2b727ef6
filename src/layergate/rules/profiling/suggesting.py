"""Suggests rules from a profile. Each leaves room for ordinary change, and only keys are critical."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from layergate.rules.metrics.domain import Domain, Rows
from layergate.rules.profiling.columns import ColumnProfile, Profile
from layergate.warehouse.base import ForRules
from layergate.warehouse.columns import NUMBERS, Kind

ENOUGH_ROWS = 100
"""With fewer rows than this, no rule on sets, ranges or lengths is suggested."""
_IDENTIFIER = re.compile(r"(.*_)?(id|key|uuid)", re.I)
_COUNTER_NAME = re.compile(r"(.*_)?(id|key|no|num|number|year|quarter|month|week|day|seq|version)", re.I)


@dataclass(frozen=True)
class Suggestion:
    why: str
    type: str
    kwargs: dict[str, Any]
    severity: str = "warning"


def suggest(
    warehouse: ForRules, rows: Rows, profile: Profile, key: Sequence[str], day: str | None
) -> Iterator[Suggestion]:
    """`key` is the model's unique_key, and `day` the SQL for its rows' days."""
    yield Suggestion("A column that is added, dropped or retyped.", "expect_schema_to_be_unchanged", {})
    unique = [c.name for c in profile.columns if _IDENTIFIER.fullmatch(c.name) and c.distinct == profile.rows > 1]
    key = key or unique[:1]
    if len(key) == 1:
        yield Suggestion("It looks like the key.", "expect_column_values_to_be_unique", {"column": key[0]}, "critical")
    elif key:
        yield Suggestion(
            "The model's unique_key.", "expect_compound_columns_to_be_unique", {"column_list": list(key)}, "critical"
        )
    domain = Domain(warehouse, rows)
    for column in (column for column in profile.columns if not column.name.startswith("_") or column.name in key):
        kind, present = rows.columns[column.name].kind, profile.rows - column.nulls
        yield from _presence(domain, column, column.name in key, day)
        if kind is Kind.TEXT and present:
            yield Suggestion(
                "Garbled or control characters.", "expect_column_values_to_be_clean_text", {"column": column.name}
            )
        if present >= ENOUGH_ROWS and not column.pii:
            yield from (
                _categories(column, present)
                if kind is Kind.TEXT
                else _range(domain, column, day)
                if kind in NUMBERS
                else ()
            )


def _presence(domain: Domain, column: ColumnProfile, is_key: bool, day: str | None) -> Iterator[Suggestion]:
    kind, named = "expect_column_values_to_not_be_null", {"column": column.name}
    shares = f"select count({domain.value(column.name)}) / count(*) as share from {domain.rows.source}"
    worst = domain.warehouse.value(f"select min(share) from ({shares}{f' group by {day}' if day else ''})")
    if is_key:
        yield Suggestion("A key is never null.", kind, named, "critical")
    elif column.nulls == 0:
        yield Suggestion("Never null so far. `mostly` lets a stray one pass.", kind, named | {"mostly": 0.9})
    elif worst >= 0.2:
        why = (
            f"{'On its worst day' if day else 'Today'} {worst:.0%} of the rows have a value. This allows half of that."
        )
        yield Suggestion(why, kind, named | {"mostly": math.floor(worst * 10) / 20})


def _categories(column: ColumnProfile, present: int) -> Iterator[Suggestion]:
    # If even the rarest value is common, one that has not been seen yet is unlikely.
    is_closed = column.distinct == len(column.top_values) and column.top_values[-1][1] >= max(20, present // 1000)
    if is_closed and column.distinct > 1:
        members = sorted(value for value, _ in column.top_values)
        yield Suggestion(
            "Only these so far, each of them often.",
            "expect_column_values_to_be_in_set",
            {"column": column.name, "value_set": members},
        )
    elif column.lengths[0] == column.lengths[-1] and column.distinct > 1 and not _COUNTER_NAME.fullmatch(column.name):
        yield Suggestion(
            "Every value has this length.",
            "expect_column_value_lengths_to_equal",
            {"column": column.name, "value": column.lengths[0]},
        )


def _range(domain: Domain, column: ColumnProfile, day: str | None) -> Iterator[Suggestion]:
    low, high = float(column.quartiles[0]), float(column.quartiles[-1])
    if _COUNTER_NAME.fullmatch(column.name) or not math.isfinite(high - low) or low == high:
        return
    drift = f"select abs(corr({domain.value(column.name)}::double, epoch({day}))) from {domain.rows.source}"
    if day and (domain.warehouse.value(drift) or 0) > 0.9:  # it grows with time, and would outgrow any bound
        return
    bounds = dict(zip(("min_value", "max_value"), roomy(low, high), strict=True))
    why = f"From {low:.6g} to {high:.6g} so far. This allows three times as much, and still catches a change of unit."
    yield Suggestion(why, "expect_column_values_to_be_between", {"column": column.name, **bounds, "mostly": 0.99})


def roomy(low: float, high: float) -> tuple[float, float]:
    """Bounds that include zero, and three times as much as has been seen."""
    return 0 if low >= 0 else -_rounded_up(-3 * low), _rounded_up(3 * high) if high > 0 else 0


def _rounded_up(value: float) -> float:
    """Rounds up to two significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    rounded = float(f"{math.ceil(value / step) * step:.2g}")
    return int(rounded) if rounded.is_integer() else rounded
