"""Reduces our SQL to what nearly every warehouse has, and names each construct that they all write differently.

The names are those of functions that exist nowhere. A row of `known/` has a template for each.
"""

from datetime import UTC, datetime

from sqlglot import exp

from layergate.warehouse.transpiler import construct_of
from layergate.warehouse.tree import tree

Type = exp.DataType.Type


def reduce(root: exp.Paren) -> None:
    """A pattern is matched on the tree as it was written, so from the top down."""
    waiting = [root.this]
    while waiting:
        node = waiting.pop()
        while reduced := _reduced(node):
            node = node.replace(reduced)
        waiting += node.iter_expressions()


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _reduced(node: exp.Expr) -> exp.Expr | None:
    match node:
        case exp.Paren(this=exp.Paren() | exp.Literal() as inner):  # ClickHouse casts ((1.5)) to NULL
            return inner
        case exp.Filter(this=aggregate, expression=where):
            return _filtered(aggregate, where.this)
        case exp.CountIf(this=condition):
            return _filtered(exp.Count(this=exp.Star()), condition)
        case exp.Avg(this=value) | exp.Div(this=value) if not value.is_type(Type.DOUBLE):  # some would round a decimal
            node.set("this", exp.Cast(this=value, to=exp.DataType.build("double")))
        case exp.Nullif(this=value, expression=exp.Cast(name="nan")):
            return _call("without_nan", value)
        case exp.Anonymous(expressions=[zone, moment]) if construct_of(node) == "timezone":
            return (
                _call("local_time", moment.this, zone)
                if moment.is_type(Type.TIMESTAMPTZ)
                else _call("instant", moment, zone)
            )
        case exp.Anonymous(expressions=values) if construct_of(node) == "row":
            return exp.Struct(expressions=values)
        case exp.TimestampTrunc(this=moment) if node.text("unit").lower() == "hour":
            return _call("start_of_hour", moment)
        case exp.ArrayToString(this=exp.ArraySort(this=exp.ArrayAgg(this=text))):
            return _call("joined_in_order", text)
        case exp.Cast():
            return _converted(node)
    return None


def _filtered(aggregate: exp.Expr, condition: exp.Expr) -> exp.Expr:
    value = aggregate.this.expressions[0] if isinstance(aggregate.this, exp.Distinct) else aggregate.this
    value.replace(exp.Case().when(condition, exp.convert(1) if isinstance(value, exp.Star) else value.copy()))
    return aggregate


def _converted(cast: exp.Cast) -> exp.Expr | None:
    match cast.this.unnest(), cast.to.this:
        case exp.Cast() as text, Type.DATE if isinstance(cast, exp.TryCast) and text.is_type(*exp.DataType.TEXT_TYPES):
            return _call("text_to_date", text)
        case exp.Anonymous(expressions=[text, _]) as call, Type.DATE if construct_of(call) == "try_strptime":
            return _call("digits_to_date", text)  # its format is only ever that of 20240301
        case exp.Add(this=day, expression=exp.Mul(this=days, expression=exp.Interval())), Type.DATE:
            return _call("days_after", day, days)
        case exp.Literal(name=text), Type.TIMESTAMPTZ:
            in_utc = datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)
            return _call("instant", tree("$moment::timestamp", moment=str(in_utc)), exp.convert("UTC"))
    return None
