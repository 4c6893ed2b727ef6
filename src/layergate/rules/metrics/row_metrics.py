"""GX's map metrics in SQL. Each says once which rows are unexpected."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from layergate.errors import UserError
from layergate.rules.metrics.domain import POSITION, Domain, Unsupported, Value, comparable, sql_column
from layergate.rules.metrics.operands import member_of, moment, operand
from layergate.rules.metrics.quantiles import fences
from layergate.rules.metrics.regex import to_re2
from layergate.rules.metrics.row_tests import RowTest, fails, outside
from layergate.warehouse.columns import MOMENTS, NUMBERS, Kind
from layergate.warehouse.sql import all_of, any_of, literal

Condition = Callable[..., str]


@dataclass(frozen=True)
class RowMetric:
    condition: Condition
    window: bool
    """The condition uses window functions, which see the considered rows only."""
    sees_missing: bool


ROW_METRICS: dict[str, RowMetric] = {}


def unexpected_rows(*names: str, window: bool = False, sees_missing: bool = False) -> Callable[[Condition], Condition]:
    """Register a function of (domain, each column's value, the metric's arguments)."""

    def register(condition: Condition) -> Condition:
        ROW_METRICS.update(dict.fromkeys(names, RowMetric(condition, window, sees_missing)))
        return condition

    return register


def considered_rows(domain: Domain, name: str, kwargs: Mapping[str, Any]) -> tuple[list[Value], str]:
    """A map metric's values, and the condition for the rows that it judges at all."""
    names = kwargs.get("column_list") or [kwargs[key] for key in ("column", "column_A", "column_B") if kwargs.get(key)]
    values = [domain.value(column) for column in names]
    present = [f"{value} is not null" for value in values]
    match kwargs.get("ignore_row_if"):
        case "both_values_are_missing" | "all_values_are_missing":
            return values, all_of(domain.within, any_of(*present))
        case "either_value_is_missing" | "any_value_is_missing":
            return values, all_of(domain.within, *present)
        case None if not ROW_METRICS[name].sees_missing:
            return values, all_of(domain.within, *present)
    return values, domain.within


def row_test(domain: Domain, name: str, kwargs: Mapping[str, Any], arguments: Mapping[str, Any]) -> RowTest:
    metric = ROW_METRICS[name]
    values, considered = considered_rows(domain, name, kwargs)
    unexpected = metric.condition(domain, *values, **arguments)
    narrowed = "true"
    if metric.condition is repeated:
        narrowed = domain.warehouse.maybe_repeated(domain.rows.source, considered, [value.sql for value in values])
        if narrowed == "false":
            return RowTest(domain, values, considered, "false", window=False)
    is_text = len(values) == 1 and values[0].kind is Kind.TEXT and sql_column(values[0].sql) is not None
    by_value = is_text and domain.within == "true" and not (metric.window or metric.sees_missing)
    return RowTest(domain, values, considered, unexpected, metric.window, by_value, shortcut=narrowed)


def as_text(value: Value) -> str:
    value.require(Kind.TEXT, Kind.INTEGER, Kind.DATE)  # pandas spells other types differently
    return value.sql if value.kind is Kind.TEXT else f"{value}::varchar"


@unexpected_rows("column_values.nonnull", sees_missing=True)
def missing(domain: Domain, value: Value, **_: Any) -> str:
    return f"{value} is null"


@unexpected_rows("column_values.null", sees_missing=True)
def present(domain: Domain, value: Value, **_: Any) -> str:
    return f"{value} is not null"


@unexpected_rows("column_values.unique", "compound_columns.unique", window=True)
def repeated(domain: Domain, *values: Value, **_: Any) -> str:
    """Every row of a repeated value counts, whichever day its twin is on, unless the days are kept apart."""
    day = [domain.rows.day] if domain.rows.keeps_days_apart and domain.rows.day else []
    return f"count(*) over (partition by {', '.join([*day, *map(str, values)])}) > 1"


@unexpected_rows("column_values.between")
def out_of_range(
    domain: Domain, value: Value, *, min_value: Any, max_value: Any, strict_min: bool, strict_max: bool, **_: Any
) -> str:
    value.require(*NUMBERS, *MOMENTS, Kind.TIME)
    if min_value is not None and max_value is not None and min_value > max_value:
        raise Unsupported  # GX reports it
    low, high = (None if bound is None else operand(bound, value) for bound in (min_value, max_value))
    return outside(value.sql, low, high, strict_min, strict_max)


@unexpected_rows("column_values.in_set")
def outside_set(domain: Domain, value: Value, *, value_set: Sequence[Any] | None, **_: Any) -> str:
    if value_set is None:  # GX reads a missing set as "anything goes"
        return "false"
    return f"not ({member_of(value, value_set)})"


@unexpected_rows("column_values.not_in_set")
def inside_set(domain: Domain, value: Value, *, value_set: Sequence[Any] | None, **_: Any) -> str:
    return member_of(value, value_set or [])


@unexpected_rows("column_values.value_length.between")
def wrong_length(
    domain: Domain, value: Value, *, min_value: Any, max_value: Any, strict_min: bool, strict_max: bool, **_: Any
) -> str:
    length = Value(f"length({as_text(value)})", Kind.INTEGER)
    low, high = (None if bound is None else operand(bound, length) for bound in (min_value, max_value))
    return outside(length.sql, low, high, strict_min, strict_max)


@unexpected_rows("column_values.value_length.equals")
def other_length(domain: Domain, column: Value, *, value: Any, **_: Any) -> str:
    length = Value(f"length({as_text(column)})", Kind.INTEGER)
    return f"{length} <> {operand(value, length)}"


def _regex(domain: Domain, regex: str) -> str:
    try:
        return to_re2(regex)
    except Unsupported:
        if domain.warehouse.knows_python_regexes:
            return regex
        raise


def _matches(domain: Domain, value: Value, arguments: Mapping[str, Any]) -> list[str]:
    """One condition for each regex or LIKE pattern of a rule."""
    if "regex" in arguments or "regex_list" in arguments:
        regexes = arguments["regex_list"] if "regex_list" in arguments else [arguments["regex"]]
        return [f"regexp_matches({as_text(value)}, {literal(_regex(domain, regex))})" for regex in regexes]
    patterns = arguments["like_pattern_list"] if "like_pattern_list" in arguments else [arguments["like_pattern"]]
    escape = f" escape {literal(arguments['escape'])}" if arguments.get("escape") else ""
    return [f"{value}::varchar like {literal(pattern)}{escape}" for pattern in patterns]


_PATTERNS = ("match_regex", "match_regex_list", "match_like_pattern", "match_like_pattern_list")


@unexpected_rows(*(f"column_values.{name}" for name in _PATTERNS))
def unmatched(domain: Domain, value: Value, **arguments: Any) -> str:
    return f"not ({(all_of if arguments.get('match_on') == 'all' else any_of)(*_matches(domain, value, arguments))})"


@unexpected_rows(*(f"column_values.not_{name}" for name in _PATTERNS))
def matched(domain: Domain, value: Value, **arguments: Any) -> str:
    return any_of(*_matches(domain, value, arguments))


def _out_of_order(domain: Domain, value: Value, operator: str, strictly: bool) -> str:
    if domain.warehouse.is_distributed:
        raise UserError(
            f"Rows have no order on {domain.warehouse.name}. Use expect_rows_to_satisfy, with lag() over an order."
        )
    value.require(*NUMBERS, *MOMENTS, Kind.TEXT)
    return f"{value} {operator}{'=' if strictly else ''} lag({value}) {domain.over(POSITION)}"


@unexpected_rows("column_values.increasing", window=True)
def falling(domain: Domain, value: Value, *, strictly: bool, **_: Any) -> str:
    return _out_of_order(domain, value, "<", strictly)


@unexpected_rows("column_values.decreasing", window=True)
def rising(domain: Domain, value: Value, *, strictly: bool, **_: Any) -> str:
    return _out_of_order(domain, value, ">", strictly)


def _finite_number(domain: Domain, value: Value) -> str:
    """Statistics over an infinite value are NaN in pandas and an error in DuckDB, so pandas gets those."""
    value.require(*NUMBERS)
    number = f"{value}::double"
    if domain.warehouse.value(f"select bool_or(isinf({number})) from {domain.rows.source}"):
        raise Unsupported
    return number


@unexpected_rows("column_values.z_score.under_threshold", window=True)
def high_z_score(domain: Domain, value: Value, *, threshold: float, double_sided: bool, **_: Any) -> str:
    number, over = _finite_number(domain, value), domain.over()
    deviation = f"case when count({number}) {over} > 1 then nullif(stddev_samp({number}) {over}, 0) end"
    score = f"({number} - avg({number}) {over}) / {deviation}"
    return f"abs({score}) >= {literal(abs(threshold))}" if double_sided else f"{score} >= {literal(threshold)}"


@unexpected_rows("column_values.not_outliers", window=True)
def outlying(domain: Domain, value: Value, *, method: str, multiplier: float, **_: Any) -> str:
    number, over = _finite_number(domain, value), domain.over()
    if method == "iqr":
        return outside(number, *fences(domain, number, multiplier), strict_min=False, strict_max=False)
    distance = f"abs({number} - avg({number}) {over})"
    return f"{distance} >= {literal(multiplier)} * stddev_samp({number}) {over} and {distance} > 0"


@unexpected_rows("column_pair_values.a_greater_than_b")
def not_greater(domain: Domain, a: Value, b: Value, *, or_equal: bool, **_: Any) -> str:
    comparable([a, b])
    return fails(f"{a} {'>=' if or_equal else '>'} {b}")


@unexpected_rows("column_pair_values.equal")
def unequal(domain: Domain, a: Value, b: Value, **_: Any) -> str:
    comparable([a, b])
    return fails(f"{a} = {b}")


@unexpected_rows("column_pair_values.in_set")
def outside_pairs(domain: Domain, a: Value, b: Value, *, value_pairs_set: Sequence[Sequence[Any]], **_: Any) -> str:
    def holds(value: Value, member: Any) -> str:
        fit = moment(member, value.kind, domain.rows.timezone)
        return f"{value} is null" if member is None else member_of(value, [fit])

    return fails(any_of(*(all_of(holds(a, left), holds(b, right)) for left, right in value_pairs_set)))


@unexpected_rows("multicolumn_sum.equal")
def other_sum(domain: Domain, *values: Value, sum_total: float, **_: Any) -> str:
    for value in values:
        value.require(*NUMBERS)
    exact = all(value.kind in (Kind.INTEGER, Kind.DECIMAL) for value in values)
    wide = {Kind.INTEGER: "::hugeint"} if exact else dict.fromkeys(NUMBERS, "::double")
    total = Value(" + ".join(f"{v}{wide.get(v.kind, '')}" for v in values), Kind.DECIMAL if exact else Kind.DOUBLE)
    return fails(f"{total} = {operand(sum_total, total)}")


@unexpected_rows("multicolumn_values.equal")
def not_all_equal(domain: Domain, *values: Value, **_: Any) -> str:
    comparable(values)
    return any_of(*(f"{values[0]} is distinct from {other}" for other in values[1:]))


@unexpected_rows("select_column_values.unique.within_record")
def repeated_in_row(domain: Domain, *values: Value, **_: Any) -> str:
    comparable(values)
    return any_of(*(f"{a} is not distinct from {b}" for a, b in combinations(values, 2)))
