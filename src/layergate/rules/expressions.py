"""What an SQL expression that a user wrote can read, as far as its syntax tree proves it."""

from functools import cache

import sqlglot
from sqlglot import exp

from layergate.project.graph import OUR_DIALECT

_OF_ITS_ROW = frozenset(
    {
        *(exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.Not, exp.And, exp.Or),
        *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is, exp.In),
        *(exp.Between, exp.Like, exp.ILike, exp.Neg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Abs),
        *(exp.Cast, exp.DataType, exp.DataTypeParam, exp.Case, exp.If, exp.Coalesce, exp.Nullif),
        *(exp.Lower, exp.Upper, exp.Trim, exp.Length, exp.Concat, exp.DPipe),
    }
)
_CLOCK_WORDS = ("now", "today", "tomorrow", "yesterday")
"""An engine may read these strings as dates."""
_UNNAMED_COLUMNS = (exp.Columns, exp.PositionalColumn, exp.Star)


def depends_only_on_its_row(sql: str) -> bool:
    """Whether the expression gives a row the same value in every build."""
    tree = _parsed(sql)
    if tree is None or any(type(part) not in _OF_ITS_ROW for part in tree.walk()):
        return False
    return not any(word in _CLOCK_WORDS for text in tree.find_all(exp.Literal) for word in text.name.lower().split())


def names_read(sql: str) -> set[str] | None:
    """The lower-case names in an expression, or None if it may read a column of its row without naming it."""
    tree = _parsed(sql)
    if tree is None:
        return None
    if any(not isinstance(part.parent, exp.Select | exp.Count) for part in tree.find_all(*_UNNAMED_COLUMNS)):
        return None
    return {name.name.lower() for name in tree.find_all(exp.Identifier)}


def tables_named(sql: str) -> set[str] | None:
    """The tables that a query or an expression reads, or None if it cannot be parsed."""
    tree = _parsed(sql)
    if tree is None:
        return None
    return {table.name for table in tree.find_all(exp.Table)} - {cte.alias for cte in tree.find_all(exp.CTE)}


@cache
def _parsed(sql: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(sql, dialect=OUR_DIALECT)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
