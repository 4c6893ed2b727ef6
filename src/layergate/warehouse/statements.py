"""What a user's statements can do, as far as their text proves it. A statement that is not listed can do anything."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

_TEXT = (TokenType.STRING, TokenType.BYTE_STRING, TokenType.HEREDOC_STRING, TokenType.RAW_STRING)
_INERT = (
    *("grant", "revoke", "comment", "analyze", "analyse", "vacuum", "checkpoint", "force checkpoint", "reindex"),
    *("cluster", "lock", "notify", "begin", "start transaction", "commit", "end", "create schema", "show"),
    *("describe", "savepoint", "release", "deny", "security label", "refresh table"),
    *("create index", "create unique index", "alter index", "drop index", "create statistics", "drop statistics"),
    *("create policy", "alter policy", "drop policy", "alter default privileges", "alter publication"),
)
"""The first words of the statements that change no row, and nothing that a later query's result depends on."""
_INERT_ALTERATIONS = (
    *("add constraint", "add primary key", "add unique", "add foreign key", "add check", "drop constraint"),
    *("validate constraint", "enable row", "disable row", "force row", "no force row", "owner to", "replica identity"),
    *("cluster on", "set (", "reset (", "set tablespace", "set logged", "set unlogged", "set properties"),
    *("set authorization", "execute optimize", "execute expire_snapshots", "execute remove_orphan_files"),
    *(
        "execute drop_extended_stats",
        "cluster by",
        "set tag",
        "set tags",
        "set tblproperties",
        "modify comment",
        "comment column",
    ),
)
_INERT_FOR_A_COLUMN = ("set not null", "drop not null", "set statistics", "set storage", "set compression")
_SETS_UP = ("set", "reset", "use", "install", "load", "attach", "detach", "alter session", "alter warehouse")
_BEFORE_A_KIND = ("or", "replace", "temp", "temporary", "persistent")
_DEFINITIONS = ("macro", "function", "procedure", "type", "sequence", "secret", "extension")
_GIVES_UP = ("rollback", "abort", "prepare transaction", "?")
_NEVER_IN_A_TRANSACTION = (
    *("vacuum", "checkpoint", "force checkpoint", "create index concurrently", "create unique index concurrently"),
    *("drop index concurrently", "reindex schema", "reindex database", "reindex system"),
)
_GIVES_NO_ROWS = ("create", "drop", "alter", "insert", "update", "delete", "truncate", "copy", "export", *_SETS_UP)
_REACHES_OTHER_TABLES = {"cascade", "attach", "detach", "inherit", "schema"}
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.TruncateTable, exp.Create, exp.Drop, exp.Into)

# sqlglot would print each statement that it cannot parse, with any secret in it.
logging.getLogger("sqlglot").addFilter(lambda record: "unsupported syntax" not in record.getMessage())


@dataclass(frozen=True)
class Statement:
    sql: str
    words: Sequence[str]
    """Its tokens in lower case, without comments. Each string is `'`, and a quoted name keeps a leading `"`."""
    dialect: str

    def starts_with(self, *beginnings: str) -> bool:
        return _starts_with(self.words, beginnings)

    @property
    def is_inert(self) -> bool:
        """Whether it changes no row, and nothing that a later query's result depends on."""
        if not self.starts_with("alter table", "alter view"):
            return self.starts_with(*_INERT)
        return all(map(_is_inert_alteration, _alterations(self.words)))

    @property
    def sets_up(self) -> bool:
        """Whether it changes the session, and no table."""
        return self.starts_with(*_SETS_UP)

    @property
    def defines(self) -> bool:
        """Whether it creates something that holds no rows, such as a function. Later statements can use that."""
        kind = next((word for word in self.words[1:] if word not in _BEFORE_A_KIND), None)
        return self.starts_with("create") and kind in _DEFINITIONS

    @property
    def commits(self) -> bool:
        return self.starts_with("commit", "end")

    @property
    def begins_or_commits(self) -> bool:
        return self.commits or self.starts_with("begin", "start transaction")

    @property
    def may_end_transaction(self) -> bool:
        """Whether it begins, commits, rolls back or prepares a transaction, or cannot be read."""
        return self.begins_or_commits or self.starts_with(*_GIVES_UP)

    @property
    def is_readable(self) -> bool:
        return not self.starts_with("?")

    @property
    def needs_no_transaction(self) -> bool:
        """Whether it is inert, and an engine may refuse to run it inside a transaction."""
        is_concurrent = self.starts_with("reindex") and "concurrently" in self.words
        return is_concurrent or self.starts_with(*_NEVER_IN_A_TRANSACTION)

    @property
    def may_return_rows(self) -> bool:
        if self.is_inert:
            return self.starts_with("show", "describe")
        return "returning" in self.words or not self.starts_with(*_GIVES_NO_ROWS)

    @property
    def altered(self) -> exp.Table | None:
        """The table that an `alter table` names."""
        if not self.starts_with("alter table"):
            return None
        return _table(_name_and_rest(self.words[2:])[0])

    @property
    def drops_a_column(self) -> bool:
        drops = (action for action in _alterations(self.words) if action[:1] == ["drop"])
        return self.altered is not None and not all(map(_is_inert_alteration, drops))

    def mentions(self, name: str) -> bool:
        """Whether a name stands anywhere in it, even inside a string, where it can be looked up or run."""
        if not self.is_readable:
            return True
        wanted = name.lower()
        tokens = ((token.token_type in _TEXT, token.text.lower()) for token in tokens_of(self.sql, self.dialect))
        return any(wanted in text if is_string else wanted == text for is_string, text in tokens)

    @property
    def tree(self) -> exp.Expr | None:
        """It is shared, so never change it. None if sqlglot cannot parse the statement."""
        return _parsed(self.sql, self.dialect)

    @property
    def written(self) -> list[exp.Table] | None:
        """The tables whose rows or columns it changes, or None if that can be any.

        It leaves out what the engine does besides: a function that the statement calls, a trigger, or a cascade.
        """
        if self.is_inert or self.sets_up or self.starts_with("export database"):
            return []
        if self.starts_with("select") and "into" not in self.words:
            return []
        if self.starts_with("refresh materialized view"):
            return [_table(_name_and_rest(self.words[3:])[0])]
        if altered := self.altered:
            if _REACHES_OTHER_TABLES.intersection(self.words):
                return None
            action = _name_and_rest(self.words[2:])[1]
            return [altered, _table(action[2:][-1:])] if action[:2] == ["rename", "to"] else [altered]
        tree = self.tree
        if isinstance(tree, exp.Copy) and not tree.args.get("kind") and not tree.find(*_WRITES):  # to a file
            return []
        if not isinstance(tree, (*_WRITES, exp.Alter, exp.Query)):
            return None
        targets = [
            _targets(write)
            for write in tree.find_all(*_WRITES, exp.Alter)
            if not write.find_ancestor(exp.Merge, exp.Alter)
        ]
        return [table for tables in targets for table in tables] if all(targets) else None

    def may_write(self, schema: str | None, name: str, database: str | None = None) -> bool:
        """Whether the statement itself may change this table. A name without a schema may be in any."""
        written = self.written
        return written is None or any(self._may_be(table, database, schema, name) for table in written)

    def _may_be(self, table: exp.Table, database: str | None, schema: str | None, name: str) -> bool:
        if table.catalog and database and table.catalog.lower() != database.lower():
            return False
        follows_database = bool(database) and not table.catalog and is_named(table, database, name)  # in some engines
        return follows_database or is_named(table, schema, name)


def statements(sql: str, dialect: str) -> list[Statement]:
    """Splits SQL at its semicolons. SQL that cannot be read is one statement, of which nothing is known."""
    try:
        tokens = tokens_of(sql, dialect)
    except SqlglotError:
        return [Statement(sql, ["?"], dialect)]
    ends = [-1, *_semicolons(tokens), len(tokens)]
    parts = (part for start, end in pairwise(ends) if (part := tokens[start + 1 : end]))
    return [Statement(sql[p[0].start : p[-1].end + 1], [w for t in p for w in _words(t)], dialect) for p in parts]


def called_names(sql: str, dialect: str) -> set[str]:
    """Every name that stands before an opening bracket, as written. The functions that the SQL calls are among them.

    sqlglot's tree would not do, since it renames the functions that it takes for built in.
    """
    words = (statement.words for statement in statements(sql, dialect))
    pairs = (pair for each in words for pair in pairwise(each))
    return {name.removeprefix('"') for name, after in pairs if after == "(" and (name[0].isalpha() or name[0] in '_"')}


def is_named(table: exp.Table, schema: str | None, name: str) -> bool:
    return table.name.lower() == name.lower() and (not (table.db and schema) or table.db.lower() == schema.lower())


@lru_cache(maxsize=16)
def tokens_of(sql: str, dialect: str) -> Sequence[Token]:
    """A statement is read several times on its way to the engine."""
    return _tokenizer(dialect)(dialect=dialect).tokenize(sql)


@cache
def _tokenizer(dialect: str) -> Any:
    """sqlglot's own would take the rest of a `do` or a `call` for one string."""
    return type("Tokenizer", (sqlglot.Dialect.get_or_raise(dialect).tokenizer_class,), {"COMMANDS": set()})


def _semicolons(tokens: Sequence[Token]) -> Iterator[int]:
    """Finds those that end a statement. One in brackets, or in a function's `begin atomic ... end`, does not."""
    brackets = blocks = start = 0
    for i, token in enumerate(tokens):
        kind = token.token_type
        brackets += (kind == TokenType.L_PAREN) - (kind == TokenType.R_PAREN)
        if blocks:
            blocks += (kind == TokenType.CASE) - (kind == TokenType.END)
        elif kind == TokenType.BEGIN and not brackets:
            head, body = ([w for t in part for w in _words(t)] for part in (tokens[start:i][:4], tokens[i + 1 : i + 2]))
            blocks = head[:1] == ["create"] and bool({"function", "procedure"} & {*head}) and body == ["atomic"]
        if kind == TokenType.SEMICOLON and brackets <= 0 and not blocks:
            start = i + 1
            yield i


def _words(token: Token) -> list[str]:
    if token.token_type == TokenType.IDENTIFIER:
        return ['"' + token.text.lower()]
    return ["'"] if token.token_type in _TEXT else token.text.lower().split()


def _starts_with(words: Sequence[str], beginnings: Sequence[str]) -> bool:
    return any(list(words[: len(beginning.split())]) == beginning.split() for beginning in beginnings)


def _name_and_rest(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Splits words that begin with a table's name into the parts of that name, and the words after it."""
    rest, parts = list(words), list[str]()
    for optional in ("if", "exists", "only", "concurrently"):
        rest = rest[rest[:1] == [optional] :]
    while rest[1:2] == ["."]:
        parts, rest = [*parts, rest[0]], rest[2:]
    return [*parts, *rest[:1]], rest[1:]


def _table(parts: Sequence[str]) -> exp.Table:
    names = (exp.to_identifier(part.removeprefix('"'), quoted=True) for part in reversed(parts))
    return exp.Table(**dict(zip(("this", "db", "catalog"), names, strict=False)))


def _alterations(words: Sequence[str]) -> Iterator[list[str]]:
    """Yields the words of each action of an `alter table`."""
    depth, action = 0, list[str]()
    for word in [*_name_and_rest(words[2:])[1], ","]:
        depth += (word == "(") - (word == ")")
        if word == "," and not depth and not _starts_with(action, ["set properties"]):
            yield action
            action = []
        else:
            action.append(word)
    yield from [action] if action else ()


def _is_inert_alteration(action: list[str]) -> bool:
    if action[:1] == ["alter"]:
        return _starts_with(action[2 + (action[1:2] == ["column"]) :], _INERT_FOR_A_COLUMN)
    return _starts_with(action, _INERT_ALTERATIONS)


@cache
def _parsed(sql: str, dialect: str) -> exp.Expr | None:
    parser = sqlglot.Dialect.get_or_raise(dialect).parser()
    try:
        [tree] = parser.parse(sqlglot.tokenize(sql, dialect), sql)
    except (SqlglotError, RecursionError, ValueError):
        return None
    return None if tree is None or tree.find(exp.Command) else tree


def _targets(write: exp.Expr) -> list[exp.Table]:
    """The tables that one write changes. It is empty where it changes something else, or may reach further."""
    if write.args.get("cascade") or write.text("option").upper() == "CASCADE":
        return []
    if isinstance(write, exp.Create | exp.Drop | exp.Alter) and write.text("kind").upper() not in ("TABLE", "VIEW"):
        return []
    named = write.expressions if isinstance(write, exp.TruncateTable) else write.args.get("tables") or [write.this]
    renamed = [action.this for action in write.args.get("actions") or () if isinstance(action, exp.AlterRename)]
    tables = [each.this if isinstance(each, exp.Schema) else each for each in [*named, *renamed]]
    return tables if all(isinstance(table, exp.Table) for table in tables) else []
