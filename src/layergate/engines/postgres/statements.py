"""Reads and amends statements in PostgreSQL's dialect by their tokens, so that it needs to parse none of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

_ENDS_TRANSACTION = ("commit", "end", "rollback", "abort")
_LOCKS_READERS = ("alter", "drop", "truncate", "lock", "cluster", "reindex", "refresh", "call", "do")
_STARTS_QUERY = ("select", "with", "values")
_ENDS_FROM = {
    *("where", "group by", "having", "window", "order by", "limit", "offset", "fetch", "for", "returning"),
    *("union", "intersect", "except", "select", ";"),
}
_NO_ALIAS = {*_ENDS_FROM, "join", "left", "right", "inner", "full", "cross", "natural", "on", "using", ",", ")", ""}
_CONTINUES_QUERY = (")", "union", "intersect", "except", "order by", "limit")
_TEXT = (TokenType.STRING, TokenType.BYTE_STRING, TokenType.HEREDOC_STRING, TokenType.IDENTIFIER)


def ends_transaction(sql: str) -> bool:
    if not re.search(rf"\b({'|'.join(_ENDS_TRANSACTION)})\b", sql, re.I):
        return False
    with suppress(TokenError):
        return any(words[0] in _ENDS_TRANSACTION for words in _statements(sql))
    return True


def locks_readers(sql: str) -> bool:
    """Whether the SQL may take a table lock that a SELECT would wait for."""
    with suppress(TokenError):
        return any(words[0] in _LOCKS_READERS or {"policy", "rule"} & set(words[:4]) for words in _statements(sql))
    return True


def runs_code(sql: str) -> bool:
    """Whether the SQL may call a function, which can read or write any table without naming it."""
    with suppress(TokenError):
        return any(words[0] in ("select", "with", "call", "do") for words in _statements(sql))
    return True


def keeps_rows(hook: str) -> bool:
    """Whether a hook, as it is written, plainly changes no row and adds no column."""
    sql = re.sub(r"\{\{-?\s*this(\.\w+)?\s*-?\}\}", "this", hook)
    with suppress(TokenError):
        return "{" not in sql and all(map(_keeps_rows, _statements(sql)))
    return False


def _keeps_rows(words: list[str]) -> bool:
    if words[0] == "alter":
        return bool({"security", "owner", "constraint", "primary key", "identity"} & set(words))
    return words[0] in ("grant", "revoke", "comment", "analyze", "set", "create", "drop")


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


def _statements(sql: str) -> Iterator[list[str]]:
    words: list[str] = []
    for word in [*map(_word, _tokens(sql)), ";"]:
        if word != ";":
            words.append(word)
        elif words:
            yield words
            words = []


class _Tokenizer(Postgres.Tokenizer):
    COMMANDS: ClassVar[set[TokenType]] = set()  # it would take the rest of a `do` or a `call` for one string


def _tokens(sql: str) -> list[Token]:
    return _Tokenizer(dialect="postgres").tokenize(sql)


def _word(token: Token) -> str:
    return "text" if token.token_type in _TEXT else " ".join(token.text.lower().split())
