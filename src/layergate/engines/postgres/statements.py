"""Reads and amends statements in PostgreSQL's dialect by their tokens, so that it needs to parse none of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from layergate.warehouse.statements import Statement, tokens_of

_LETS_READERS_IN = (
    *("select", "with", "insert", "update", "delete", "merge", "grant", "revoke", "comment", "analyze", "notify"),
    *("create index", "create unique index", "create statistics", "create schema", "create table", "create temp"),
    "create temporary",
)
_STARTS_QUERY = ("select", "with", "values")
_ENDS_FROM = {
    *("where", "group by", "having", "window", "order by", "limit", "offset", "fetch", "for", "returning"),
    *("union", "intersect", "except", "select", ";"),
}
_NO_ALIAS = {*_ENDS_FROM, "join", "left", "right", "inner", "full", "cross", "natural", "on", "using", ",", ")", ""}
_CONTINUES_QUERY = (")", "union", "intersect", "except", "order by", "limit")
_TEXT = (TokenType.STRING, TokenType.BYTE_STRING, TokenType.HEREDOC_STRING, TokenType.IDENTIFIER)


def locks_readers(statement: Statement) -> bool:
    """Whether it may take a table lock that a SELECT would wait for."""
    return not (statement.sets_up or statement.begins_or_commits or statement.starts_with(*_LETS_READERS_IN))


def renamed(sql: str, old: str, new: str) -> str:
    """Replaces the quoted table name `old` with `new`, except inside string literals."""
    tokens: Sequence[Token] = ()
    with suppress(TokenError):
        tokens = _tokens(sql) if re.search("['$]", sql) else ()
    strings = [range(t.start, t.end) for t in tokens if t.token_type in _TEXT and sql[t.start] in "'$eE"]
    return re.sub(
        re.escape(old) + r"(?!\w)", lambda found: old if any(found.start() in s for s in strings) else new, sql
    )


@dataclass
class _Brackets:
    is_table: bool = False
    """Whether the brackets stand where a table would."""
    holds_query: bool | None = None
    is_in_from: bool = False
    """Whether the tokens inside the brackets have reached a FROM clause."""


def with_aliases(sql: str) -> str:
    """Gives each subquery in a FROM clause an alias if it has none, as PostgreSQL demands before version 16."""
    try:
        tokens = _tokens(sql) if "(" in sql else []
    except TokenError:
        return sql
    words = ["", "", *map(_word, tokens), ""]
    open_brackets, ends = [_Brackets(holds_query=True)], []
    for token, earlier, before, word, after in zip(tokens, words, words[1:], words[2:], words[3:], strict=False):
        inner = open_brackets[-1]
        if word == "(":
            is_table = inner.is_in_from and before in ("from", "join", ",", "(") and earlier != "distinct"
            holds_query = None if after == "(" else after in _STARTS_QUERY
            open_brackets.append(_Brackets(is_table, holds_query, is_in_from=is_table and not holds_query))
        elif word == ")" and len(open_brackets) > 1:
            closed, outer = open_brackets.pop(), open_brackets[-1]
            if outer.holds_query is None:  # it begins with these brackets: a set operation, or else a join
                outer.holds_query = bool(closed.holds_query) and after in _CONTINUES_QUERY
                closed.is_table &= not outer.holds_query
            if closed.is_table and closed.holds_query and after in _NO_ALIAS:
                ends.append(token.end + 1)
        elif word == "from" and before != "distinct":
            inner.is_in_from = bool(inner.holds_query)  # and not `extract(x from ...)`
        elif word in _ENDS_FROM:
            inner.is_in_from = False
    pieces = [f"{sql[start:end]} as layergate_{end}" for start, end in pairwise([0, *ends])]
    return "".join(pieces) + sql[ends[-1] if ends else 0 :]


def _tokens(sql: str) -> Sequence[Token]:
    return tokens_of(sql, "postgres")


def _word(token: Token) -> str:
    return "text" if token.token_type in _TEXT else " ".join(token.text.lower().split())
