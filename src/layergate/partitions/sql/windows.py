"""Proves how many earlier days a window function reads."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from layergate.partitions.sql.comparisons import days_in, term

OBEY_THEIR_FRAME: tuple[type[exp.Expr], ...] = (
    *(exp.Count, exp.CountIf, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.ArgMin, exp.ArgMax, exp.AnyValue),
    *(exp.LogicalAnd, exp.LogicalOr, exp.BitwiseAndAgg, exp.BitwiseOrAgg, exp.BitwiseXorAgg),
    *(exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop, exp.Corr, exp.CovarPop, exp.CovarSamp),
    *(exp.Median, exp.Mode, exp.Quantile, exp.PercentileCont, exp.PercentileDisc, exp.ApproxDistinct),
    *(exp.ArrayAgg, exp.GroupConcat, exp.First, exp.Last, exp.FirstValue, exp.LastValue, exp.NthValue),
)
"""Others, such as `row_number` and `lag`, take a frame and still read their whole partition."""


def windows_of(select: exp.Select) -> Iterator[exp.Window]:
    inner = select.walk(prune=lambda node: node is not select and isinstance(node, exp.Select | exp.With))
    return (node for node in inner if isinstance(node, exp.Window) and node.arg_key != "windows")


def days_back(window: exp.Window, select: exp.Select, is_day: Callable[[exp.Expr], bool]) -> int | None:
    """How many earlier days a window reads, or None if that is not proven."""
    parts = _with_definitions(window, select)
    if any(is_day(key) for part in parts for key in part.args.get("partition_by") or ()):
        return 0
    orders, frames = ([part.args[key] for part in parts if part.args.get(key)] for key in ("order", "spec"))
    function = window.this
    while isinstance(function, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
        function = function.this
    is_nested = any(inner is not part for part in parts for inner in part.find_all(exp.Window))
    if type(function) in OBEY_THEIR_FRAME and not is_nested and len(orders) == len(frames) == 1:
        return _range_in_days(frames[0]) if _is_by_day(orders[0], is_day) else None
    return None


def _with_definitions(window: exp.Window, select: exp.Select) -> list[exp.Window]:
    """The window, the named window that it extends, and so on."""
    definitions, parts = {each.name: each for each in select.args.get("windows") or ()}, [window]
    while parts[-1].alias in definitions:
        parts.append(definitions.pop(parts[-1].alias))
    return parts


def _is_by_day(order: exp.Order, is_day: Callable[[exp.Expr], bool]) -> bool:
    key, *others = order.expressions
    found = term(key.this)
    return (
        not others and not key.args.get("desc") and found is not None and found.is_ordered_by_day and is_day(key.this)
    )


def _range_in_days(frame: exp.WindowSpec) -> int | None:
    def preceding(edge: str) -> int | None:
        length = frame.args.get(edge)
        return (
            days_in(length)
            if isinstance(length, exp.Expr) and frame.text(f"{edge}_side").upper() == "PRECEDING"
            else None
        )

    ends_by_now = str(frame.args.get("end") or "current row").upper() == "CURRENT ROW" or preceding("end") is not None
    return preceding("start") if frame.text("kind").upper() == "RANGE" and ends_by_now else None
