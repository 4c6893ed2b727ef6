"""Checks the macros that an engine pastes into a query, where the proof sees only a call."""

from collections.abc import Iterable

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from layergate.partitions.sql.syntax import is_listed


def are_plain(macros: Iterable[str], dialect: str) -> bool:
    """Whether each is as harmless as a function. Each is a macro's body, or the statement that creates it."""
    try:
        parsed = [sqlglot.parse_one(sql, dialect=dialect) for sql in macros]
    except (SqlglotError, RecursionError):
        return False
    return all(_is_plain(each.expression if isinstance(each, exp.Create) else each) for each in parsed)


def _is_plain(body: exp.Expr | None) -> bool:
    """A subquery has rows of its own, so a window in it reaches none of the caller's."""
    if body is None:
        return False
    own = body.walk(prune=lambda node: isinstance(node, exp.Query))
    return all(is_listed(node) and not isinstance(node, exp.Window | exp.Explode) for node in own)
