"""Transpiles our SQL with sqlglot. An engine adds a rewrite for whatever sqlglot leaves or gets wrong."""

from collections.abc import Callable, Mapping, Set

import sqlglot
from sqlglot import exp
from sqlglot.dialects import DuckDB
from sqlglot.errors import ParseError, UnsupportedError

from layergate.warehouse.base import QueryError
from layergate.warehouse.dialect import Dialect, is_only_read

Rewrite = Callable[..., exp.Expr | None]
"""Returns the node's replacement, or None to keep the node."""

RAW = "layergate_raw_"


class Untranslatable(QueryError):
    pass


class _Ours(DuckDB):
    class Tokenizer(DuckDB.Tokenizer):
        IDENTIFIERS = ['"', "`"]


class Transpiler(Dialect):
    def __init__(self, name: str, same: Set[str] = frozenset()) -> None:
        """`same` names the functions that sqlglot does not know, and that the engine has as DuckDB does."""
        self.name, self._same = name, same
        self._rewrites: dict[type, Rewrite] = {exp.Identifier: _unpacked}
        self._templates: dict[str, str] = {}

    def rewrites(self, *kinds: type) -> Callable[[Rewrite], Rewrite]:
        """Registers a rewrite. A node's children have been rewritten by the time that it is called."""

        def register(rewrite: Rewrite) -> Rewrite:
            self._rewrites |= dict.fromkeys(kinds, rewrite)
            return rewrite

        return register

    def spells(self, templates: Mapping[str, str]) -> None:
        """Registers a `native` template for each function, by its `construct_of`."""
        self._templates |= templates

    def native(self, template: str, *parts: exp.Expr) -> exp.Expr:
        """Makes a node from a template in the engine's dialect, with one of `parts` in each `{}`."""
        return exp.Var(this=template.format(*map(self._written, parts)))

    def raw(self, sql: str) -> str:
        """Encodes the SQL as an unquoted identifier. Users' names are always quoted, so none is mistaken for one."""
        return RAW + sql.encode().hex()

    def transpile(self, sql: str) -> str:
        return self.translated(parsed(sql))

    def translated(self, root: exp.Paren) -> str:
        """It changes the tree."""
        for node in reversed(list(root.this.dfs())):
            if template := self._templates.get(construct_of(node)):
                node.replace(self.native(template, *arguments_of(node)))
            elif (rewrite := self._rewrites.get(type(node))) and (rewritten := rewrite(node)):
                node.replace(rewritten)
        return self._written(root.this)

    def _written(self, node: exp.Expr) -> str:
        """sqlglot would pass on a function that it does not know, which can be a user's own or mean something else."""
        if is_only_read.get():
            return node.sql(self.name, unsupported_level=sqlglot.ErrorLevel.IGNORE)
        for call in node.find_all(exp.Anonymous):
            if construct_of(call) not in self._same:
                raise Untranslatable(f"layergate has no `{call.name}` for {self.name}.")
        try:
            return node.sql(self.name, unsupported_level=sqlglot.ErrorLevel.RAISE)
        except UnsupportedError as error:
            raise Untranslatable(f"layergate cannot write this for {self.name}: {error}") from None


def parsed(sql: str) -> exp.Paren:
    """The brackets let a rewrite replace the root too. dbt can quote a table's name with backticks."""
    try:
        return exp.Paren(this=sqlglot.parse_one(sql, dialect=_Ours))
    except ParseError as error:
        raise Untranslatable(f"layergate cannot translate a name or a type: {error.errors[0]['highlight']}") from None


def construct_of(node: exp.Expr) -> str:
    """A function's own name, or else sqlglot's key for the kind of node."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else node.key


def arguments_of(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Anonymous) else list(node.iter_expressions())


def _unpacked(name: exp.Identifier) -> exp.Expr | None:
    if name.quoted or not name.name.startswith(RAW):
        return None
    return exp.Var(this=bytes.fromhex(name.name.removeprefix(RAW)).decode())
