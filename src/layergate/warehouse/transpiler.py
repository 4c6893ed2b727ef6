"""Transpiles our SQL with sqlglot. An engine adds a rewrite for whatever sqlglot leaves or gets wrong."""

from collections.abc import Callable

import sqlglot
from sqlglot import exp

from layergate.project.graph import OUR_DIALECT
from layergate.warehouse.dialect import Dialect

Rewrite = Callable[..., exp.Expr | None]
"""Returns the node's replacement, or None to keep the node."""

RAW = "layergate_raw_"


class Transpiler(Dialect):
    def __init__(self, name: str) -> None:
        self.name = name
        self._rewrites: dict[type, Rewrite] = {exp.Identifier: _unpacked}

    def rewrites(self, *kinds: type) -> Callable[[Rewrite], Rewrite]:
        """Registers a rewrite. A node's children have been rewritten by the time that it is called."""

        def register(rewrite: Rewrite) -> Rewrite:
            self._rewrites |= dict.fromkeys(kinds, rewrite)
            return rewrite

        return register

    def native(self, template: str, *parts: exp.Expr) -> exp.Expr:
        """Makes a node from a template in the engine's dialect, with one of `parts` in each `{}`."""
        return exp.Var(this=template.format(*(part.sql(self.name) for part in parts)))

    def raw(self, sql: str) -> str:
        """Encodes the SQL as an unquoted identifier. Users' names are always quoted, so none is mistaken for one."""
        return RAW + sql.encode().hex()

    def transpile(self, sql: str) -> str:
        root = exp.Paren(this=sqlglot.parse_one(sql, dialect=OUR_DIALECT))
        for node in reversed(list(root.this.dfs())):
            if (rewrite := self._rewrites.get(type(node))) and (rewritten := rewrite(node)):
                node.replace(rewritten)
        return root.this.sql(self.name, copy=False, unsupported_level=sqlglot.ErrorLevel.IGNORE)


def _unpacked(name: exp.Identifier) -> exp.Expr | None:
    if name.quoted or not name.name.startswith(RAW):
        return None
    return exp.Var(this=bytes.fromhex(name.name.removeprefix(RAW)).decode())
