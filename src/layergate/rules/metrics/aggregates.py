"""GX's table and column metrics in SQL."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from layergate.rules.metrics.domain import Domain, Measure, Unsupported, Value, counted, known, listed
from layergate.rules.metrics.operands import member_of
from layergate.rules.metrics.quantiles import between, nearest, quantiles_of
from layergate.warehouse.columns import MOMENTS, NUMBERS, Kind
from layergate.warehouse.sql import all_of

Builder = Callable[..., Measure]
AGGREGATES: dict[str, Builder] = {}
LISTED = 20
"""How many of the values that fail a set rule are named."""


def aggregate(name: str) -> Callable[[Builder], Builder]:
    """Register a function of (domain, the metric's domain and value arguments)."""

    def register(builder: Builder) -> Builder:
        AGGREGATES[name] = builder
        return builder

    return register


def judged(domain: Domain, column: str, *kinds: Kind) -> Value:
    """The column, with NULL in the rows that the rule's condition leaves out."""
    value = domain.value(column)
    if kinds:
        value.require(*kinds)
    return value if domain.within == "true" else Value(f"case when {domain.within} then {value} end", value.kind)


def number(domain: Domain, column: str) -> Value:
    value = judged(domain, column, *NUMBERS, Kind.BOOLEAN)
    return Value(f"({value})::integer", Kind.INTEGER) if value.kind is Kind.BOOLEAN else value


def summed(value: Value) -> str:
    return f"sum(({value})::double)" if value.kind is Kind.FLOAT else f"sum({value})"


def plain(value: Any) -> Any:
    """A suite's bounds are floats. Decimal('0.3') is above 0.3, but its float is not."""
    if isinstance(value, list):
        return [plain(member) for member in value]
    return float(value) if isinstance(value, Decimal) else value


def _as_stored(sql: str, value: Value) -> str:
    """A 32-bit 0.1 is reported as 0.1, not as 0.10000000149."""
    return f"({sql})::varchar::double" if value.kind is Kind.FLOAT else sql


@aggregate("table.row_count")
def row_count(domain: Domain, *, table: str | None = None, **_: Any) -> Measure:
    if table:
        rows = domain.warehouse.value(f"select count(*) from {domain.rows.tables(table).sql}")
        held = domain.warehouse.value(f"select count(*) from {domain.rows.held}") if domain.rows.held else 0
        return known(rows - held)  # the rows in quarantine are accounted for
    return counted(domain.within)


@aggregate("table.columns")
def column_names(domain: Domain, **_: Any) -> Measure:
    return known(domain.rows.columns.names)


@aggregate("table.column_count")
def column_count(domain: Domain, **_: Any) -> Measure:
    return known(len(domain.rows.columns.names))


@aggregate("column.min")
def smallest(domain: Domain, *, column: str, **_: Any) -> Measure:
    value = judged(domain, column, *NUMBERS, *MOMENTS, Kind.TEXT, Kind.BOOLEAN, Kind.TIME)
    return Measure(f"bool_and({value})" if value.kind is Kind.BOOLEAN else _as_stored(f"min({value})", value), plain)


@aggregate("column.max")
def largest(domain: Domain, *, column: str, **_: Any) -> Measure:
    value = judged(domain, column, *NUMBERS, *MOMENTS, Kind.TEXT, Kind.BOOLEAN, Kind.TIME)
    return Measure(f"bool_or({value})" if value.kind is Kind.BOOLEAN else _as_stored(f"max({value})", value), plain)


@aggregate("column.sum")
def total(domain: Domain, *, column: str, **_: Any) -> Measure:
    return Measure(summed(number(domain, column)), lambda value: 0 if value is None else plain(value))


@aggregate("column.mean")
def mean(domain: Domain, *, column: str, **_: Any) -> Measure:
    return Measure(f"avg({number(domain, column)})", plain)


@aggregate("column.median")
def median(domain: Domain, *, column: str, **_: Any) -> Measure:
    value = number(domain, column)
    middle = quantiles_of(domain, _as_stored(value.sql, value), [0.5], between)
    return replace(middle, finish=lambda found: plain(middle.finish(found)[0]))


@aggregate("column.standard_deviation")
def deviation(domain: Domain, *, column: str, **_: Any) -> Measure:
    value = f"({number(domain, column)})::double"
    finite = f"stddev_samp(case when isfinite({value}) then {value} end)"  # DuckDB raises on infinity
    return Measure(f"case when count({value}) > 1 and not bool_or(isinf({value})) then {finite} end")


@aggregate("column.quantile_values")
def quantiles(
    domain: Domain, *, column: str, quantiles: Sequence[float], allow_relative_error: Any, **_: Any
) -> Measure:
    if allow_relative_error not in (None, False, "nearest"):
        raise Unsupported
    value = judged(domain, column, *NUMBERS)
    ranked = quantiles_of(domain, _as_stored(value.sql, value), quantiles, nearest)
    return replace(ranked, finish=lambda found: plain(ranked.finish(found)))


@aggregate("column.non_null_count")
def non_null_count(domain: Domain, *, column: str, **_: Any) -> Measure:
    return Measure(f"count({judged(domain, column)})", lambda n: n or 0)


@aggregate("column.distinct_values.count")
def distinct_count(domain: Domain, *, column: str, **_: Any) -> Measure:
    return Measure(f"count(distinct {judged(domain, column)})", lambda n: n or 0)


@aggregate("column.unique_proportion")
def unique_share(domain: Domain, *, column: str, **_: Any) -> Measure:
    value = judged(domain, column)
    return Measure(f"count(distinct {value}) / nullif(count({value}), 0)", lambda share: share or 0)


@aggregate("column.non_null_proportion")
def non_null_share(domain: Domain, *, column: str, **_: Any) -> Measure:
    return Measure(
        f"count({judged(domain, column)}) / nullif({counted(domain.within).sql}, 0)", lambda share: share or 0
    )


@aggregate("column.most_common_value")
def most_common(domain: Domain, *, column: str, **_: Any) -> Measure:
    value = judged(domain, column, *NUMBERS, *MOMENTS, Kind.TEXT, Kind.BOOLEAN, Kind.TIME)
    pairs = f"select {domain.rows.day_or_null} as day, {_as_stored(value.sql, value)} as v from {domain.rows.source}"
    tallies = f"select day, v, count(*) as n from ({pairs}) where v is not null group by day, v"
    top = f"select day, v from (select *, max(n) over (partition by day) as most from ({tallies})) where n = most"
    return listed(top, plain)


def _distinct(domain: Domain, value: str, condition: str) -> str:
    return f"select distinct {domain.rows.day_or_null} as day, {value} as v from {domain.rows.source} where {condition}"


def _outside_set(domain: Domain, column: str, value_set: Sequence[Any] | None) -> tuple[Value, str]:
    value = judged(domain, column)
    return value, all_of(f"{value} is not null", f"not ({member_of(value, value_set or [])})")


@aggregate("column.distinct_values.not_in_set.count")
def outside_set_count(domain: Domain, *, column: str, value_set: Sequence[Any] | None, **_: Any) -> Measure:
    value, is_outside = _outside_set(domain, column, value_set)
    return Measure(f"count(distinct {value}) filter ({is_outside})", lambda n: n or 0)


@aggregate("column.distinct_values.not_in_set")
def values_outside_set(domain: Domain, *, column: str, value_set: Sequence[Any] | None, **_: Any) -> Measure:
    value, is_outside = _outside_set(domain, column, value_set)
    place = "row_number() over (partition by day order by v) as place"
    ranked = f"select *, {place} from ({_distinct(domain, value.sql, is_outside)})"
    return listed(f"select day, v from ({ranked}) where place <= {LISTED}", plain)


def _absent(
    domain: Domain, column: str, value_set: Sequence[Any] | None, finish: Callable[[list[Any]], Any]
) -> Measure:
    value, members = judged(domain, column), list(dict.fromkeys(value_set or []))
    seen = _distinct(domain, _as_stored(value.sql, value), member_of(value, members))
    return listed(seen, lambda found: finish([m for m in members if m not in set(plain(found))]))


@aggregate("column.distinct_values.missing_from_column.count")
def absent_count(domain: Domain, *, column: str, value_set: Sequence[Any] | None, **_: Any) -> Measure:
    return _absent(domain, column, value_set, len)


@aggregate("column.distinct_values.missing_from_column")
def absent(domain: Domain, *, column: str, value_set: Sequence[Any] | None, **_: Any) -> Measure:
    return _absent(domain, column, value_set, lambda members: members[:LISTED])
