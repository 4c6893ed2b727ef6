"""Finds the columns of a failing check's query that hold only what it checks."""

from collections.abc import Sequence, Set

import sqlglot
from sqlglot import exp

from layergate.lineage.facts import ELSEWHERE, Shape
from layergate.lineage.models import UNREADABLE, parsed_query
from layergate.lineage.tracing import Tracer


def checked_outputs(sql: str, dialect: str, outputs: Sequence[str], allowed: Set[str]) -> set[str]:
    """The `outputs` that are made only from `allowed` columns, and from those that the query's conditions read.

    Names are compared and returned in lower case. A query that cannot be followed has no such outputs.
    """
    try:
        query = parsed_query(sql, dialect)
        tracer = _tracer()
        tracer.query(query)
        read = (tracer.values.get(id(column)) for each in _conditions(query) for column in each.find_all(exp.Column))
        checked = {name for value in read if value for node, name in value.origins if node == ELSEWHERE} - {"*"}
        shape = _tracer().query(_without_filtering_branches(query))
    except UNREADABLE:
        return set()
    safe = {(ELSEWHERE, name) for name in {*allowed, *checked}}
    return {name for name in map(str.lower, outputs) if (value := shape.get(name)) and value.origins <= safe}


def names_in(sql: str, dialect: str) -> set[str]:
    """Every word of a piece of SQL that can be a column's name, in lower case."""
    try:
        tokens = sqlglot.tokenize(sql, dialect=dialect)
    except UNREADABLE:
        return set()
    return {token.text.lower() for token in tokens if token.token_type is not sqlglot.TokenType.STRING}


def _tracer() -> Tracer:
    return Tracer(lambda table: Shape(passes=frozenset({ELSEWHERE})), labels={})


def _conditions(query: exp.Expr) -> list[exp.Expr]:
    joins = (join.args["on"] for join in query.find_all(exp.Join) if join.args.get("on"))
    return [*query.find_all(exp.Where, exp.Having, exp.Qualify), *joins]


def _without_filtering_branches(query: exp.Expr) -> exp.Expr:
    """The right side of EXCEPT or INTERSECT supplies no value, so it is replaced by the left."""
    query = query.copy()
    for operation in reversed(list(query.find_all(exp.Except, exp.Intersect))):
        left = exp.select("*").from_(operation.left.subquery("kept"))
        left.set("with_", operation.args.get("with_"))
        if operation is query:
            return left
        operation.replace(left)
    return query
