"""SQL as sqlglot trees. They are written in DuckDB's dialect, and transpiled for the engine that runs them."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache

import sqlglot
from sqlglot import exp

from layergate.project.graph import OUR_DIALECT
from layergate.text import spans
from layergate.warehouse.dialect import Dialect

Part = exp.Expr | Sequence[exp.Expr] | date | int | str
_RANGES_AT_MOST = 20


def tree(template: str, /, **parts: Part) -> exp.Expr:
    """The template's tree, with a part in place of each `$name`. A date, a number or a string becomes a literal.

    A subquery is shared and not copied, or each level of nesting would copy all those within it. So never change a
    tree in place.
    """
    root = exp.Paren(this=_parsed(template).copy())
    for placeholder in list(root.find_all(exp.Placeholder)):
        part = parts[placeholder.name]
        if isinstance(part, list | tuple):
            placeholder.replace([member.copy() for member in part])
        elif isinstance(part, exp.Query) and isinstance(placeholder.parent, exp.Table):
            placeholder.replace(exp.Subquery(this=part))
        else:
            node = exp.convert(part, copy=True)
            placeholder.replace(exp.Paren(this=node) if isinstance(node, exp.Connector) else node)
    return root.this.pop()


@cache
def _parsed(template: str) -> exp.Expr:
    return sqlglot.parse_one(template, dialect=OUR_DIALECT)


def parsed(sql: str) -> exp.Expr:
    """Parses an expression or a table name that our own code has written as text."""
    return sqlglot.parse_one(sql, dialect=OUR_DIALECT)


def raw(sql: str) -> exp.Expr:
    """Wraps a user's SQL as a node that is never parsed or changed, since it is in the engine's own dialect."""
    node = exp.Var(this=sql)
    node.meta["raw"] = True
    return node


def column(name: str, table: str | None = None) -> exp.Column:
    return exp.column(exp.to_identifier(name, quoted=True), table=table)


def named(value: exp.Expr, name: str) -> exp.Expr:
    return exp.Alias(this=value.copy(), alias=exp.to_identifier(name, quoted=True))


def among_days(day: exp.Expr, days: Iterable[date]) -> exp.Expr:
    """Returns a condition for these days, written as ranges so that the engine can skip other days' blocks."""
    listed = sorted(days)
    runs = spans(listed)
    if not runs:
        return exp.false()
    overall = day.between(listed[0], listed[-1])
    if len(runs) > _RANGES_AT_MOST:
        return exp.and_(overall, day.isin(*listed))
    return exp.and_(overall, exp.or_(*(day.between(*run) for run in runs))) if len(runs) > 1 else overall


def as_text(query: exp.Expr, protect: Callable[[str], str] = str) -> str:
    """Renders a tree in DuckDB's dialect. `protect` wraps each piece of a user's SQL against later transpiling."""
    root = exp.Paren(this=query.copy())
    for node in root.find_all(exp.Var):
        if node.meta.get("raw"):
            node.set("this", protect(node.name))
    for day in root.find_all(exp.DateStrToDate):  # sqlglot writes the year 1 as `1`, which PostgreSQL takes for 2001
        day.this.set("this", day.name.zfill(10))
    return root.this.sql(OUR_DIALECT, copy=False)


def transpiled(query: exp.Expr, dialect: Dialect) -> str:
    """Renders a tree in an engine's dialect, so that it can be embedded in a user's SQL."""
    return dialect.assembled(dialect.transpile(as_text(query, dialect.raw)))
