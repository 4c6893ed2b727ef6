"""Gives the columns of a qualified query their types, where those are certain.

sqlglot's own annotator also guesses, and a date that is really a timestamp with a time zone can fall on another day.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import cache

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from layergate.partitions.sql.calls import DAY_MARK
from layergate.project.graph import OUR_DIALECT

_Type = exp.DataType.Type
_KEY = "layergate_holds"
_MAKE_LISTS = (exp.Array, exp.ArrayAgg, exp.GenerateSeries, exp.RegexpExtractAll, exp.RegexpSplit, exp.Split)


class Holds(Enum):
    DATES = auto()
    TIMESTAMPS = auto()
    INSTANTS = auto()
    """Timestamps with a time zone."""
    TEXT = auto()
    INTEGERS = auto()
    LISTS = auto()
    UNKNOWN = auto()


LOCAL = frozenset({Holds.DATES, Holds.TIMESTAMPS})
ZONELESS = LOCAL | {Holds.TEXT, Holds.INTEGERS}
_BY_TYPE = {
    _Type.DATE: Holds.DATES,
    **dict.fromkeys((_Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.DATETIME), Holds.TIMESTAMPS),
    **dict.fromkeys((_Type.TIMESTAMP_S, _Type.TIMESTAMP_MS, _Type.TIMESTAMP_NS), Holds.TIMESTAMPS),
    **dict.fromkeys((_Type.TIMESTAMPTZ, _Type.TIMESTAMPLTZ), Holds.INSTANTS),
    **dict.fromkeys(exp.DataType.TEXT_TYPES, Holds.TEXT),
    **dict.fromkeys(exp.DataType.INTEGER_TYPES, Holds.INTEGERS),
    **dict.fromkeys((_Type.ARRAY, _Type.LIST), Holds.LISTS),
}


def annotate(query: exp.Expr, tables: Mapping[str, Mapping[str, str]], otherwise: Holds) -> None:
    """`tables` has each stored table's types by column. `otherwise` stands in for a type that is not certain."""
    for scope in traverse_scope(query):  # each comes after those that it reads
        for column in scope.find_all(exp.Column):
            source, found = scope.sources.get(column.table), Holds.UNKNOWN
            if isinstance(source, Scope):
                found = output(source.expression, column.name)
            elif isinstance(source, exp.Table) and not source.alias_column_names:
                found = _named(tables.get(source.name, {}).get(column.name, "unknown"))
            column.meta[_KEY] = otherwise if found is Holds.UNKNOWN else found


def holds(node: exp.Expr) -> Holds:
    node = node.unalias().unnest()
    if isinstance(node, exp.Column):
        return node.meta.get(_KEY, Holds.UNKNOWN)
    if isinstance(node, exp.Cast):
        return _BY_TYPE.get(node.to.this, Holds.UNKNOWN)
    if isinstance(node, exp.Date | exp.CurrentDate):
        return Holds.DATES
    if isinstance(node, exp.Coalesce | exp.Min | exp.Max):
        return common(map(holds, node.iter_expressions()))
    if isinstance(node, exp.Add | exp.Sub) and (start := holds(node.this)) in LOCAL:
        step = node.expression.unnest()
        return Holds.TIMESTAMPS if isinstance(step, exp.Interval) else start if step.is_int else Holds.UNKNOWN
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and not node.args.get("zone"):
        return Holds.TIMESTAMPS if holds(node.this) is Holds.TIMESTAMPS else Holds.UNKNOWN
    if (marked := marked_day(node)) is not None:
        return Holds.DATES if (given := holds(marked)) in (Holds.TIMESTAMPS, Holds.INSTANTS) else given
    return Holds.LISTS if isinstance(node, (*_MAKE_LISTS, exp.StringToArray)) else Holds.UNKNOWN


def marked_day(node: exp.Expr) -> exp.Expr | None:
    """Returns the column if this stands for its day, as a summary's outline writes that."""
    return node.expressions[0] if isinstance(node, exp.Anonymous) and node.name.lower() == DAY_MARK else None


def common(kinds: Iterable[Holds]) -> Holds:
    """The type that values get when they share a column, if that leaves each of them on its day."""
    found = set(kinds)
    return found.pop() if len(found) == 1 else Holds.TIMESTAMPS if found == LOCAL else Holds.UNKNOWN


def output(query: exp.Expr, name: str) -> Holds:
    if isinstance(query, exp.Subquery | exp.Lateral) and isinstance(query.this, exp.Query):
        return Holds.UNKNOWN if query.alias_column_names else output(query.this, name)
    if isinstance(query, exp.SetOperation):
        other = second_name(query, name)
        return common([output(query.this, name), output(query.expression, other)]) if other else Holds.UNKNOWN
    if isinstance(query, exp.Values) and query.alias_column_names.count(name) == 1:
        position = query.alias_column_names.index(name)
        return common(holds(cell) for row in query.expressions for cell in row.expressions[position : position + 1])
    found = [each for each in query.expressions if each.alias == name] if isinstance(query, exp.Select) else []
    return holds(found[0]) if len(found) == 1 else Holds.UNKNOWN


def second_name(union: exp.SetOperation, name: str) -> str | None:
    """Returns the name that a column of a union has in its second query, where columns match by position."""
    if not (isinstance(union.this, exp.Query) and isinstance(union.expression, exp.Query)):
        return None
    first, second = _names(union.this), _names(union.expression)
    if union.args.get("by_name") or first == second == ["*"]:
        return name
    if first.count(name) != 1 or len(first) != len(second) or "*" in [*first, *second]:
        return None
    other = second[first.index(name)]
    return other if other and second.count(other) == 1 else None


def _names(query: exp.Expr) -> list[str]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        first = _names(query.this)
        added = _names(query.expression) if query.args.get("by_name") else []
        return first + [name for name in added if name not in first]
    return [each.alias_or_name for each in query.expressions] if isinstance(query, exp.Select) else ["*", "*"]


@cache
def parsed_type(spelling: str) -> exp.DataType:
    try:
        return exp.DataType.build(spelling, dialect=OUR_DIALECT)
    except (SqlglotError, ValueError):
        return exp.DataType.build("unknown")


def _named(spelling: str) -> Holds:
    return _BY_TYPE.get(parsed_type(spelling).this, Holds.UNKNOWN)
