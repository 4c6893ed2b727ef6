"""Our SQL as it goes through an adapter. Tables are named as dbt names them."""

from collections.abc import Callable, Mapping, Set
from typing import Any

import sqlglot
from sqlglot import exp

from layergate.dbt.levels import lacks
from layergate.engines.generic.capabilities import Capabilities
from layergate.engines.generic.portable import reduce
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.warehouse.transpiler import RAW, Transpiler, construct_of, parsed

_SPOKEN_AS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "fabricspark": "spark"}
_PLAIN = (
    *(exp.Select, exp.From, exp.Where, exp.Group, exp.Limit, exp.Subquery, exp.Table, exp.Column, exp.Identifier),
    *(exp.Star, exp.Count, exp.Max, exp.Coalesce, exp.Between, exp.And, exp.Or, exp.Not, exp.In, exp.Paren),
    *(exp.Literal, exp.Boolean, exp.Cast, exp.DataType, exp.Union, exp.Is, exp.Null, exp.EQ),
)


class AdapterDialect(Transpiler):
    def __init__(self, adapter: Any, name: str) -> None:
        super().__init__(name)
        self._adapter = adapter
        self.rendered: Mapping[Relation, str] = {}
        """How dbt writes the table of each node. A source can be quoted otherwise than the project."""
        self.rewrites(exp.Table)(self._table)
        self.rewrites(exp.Subquery)(_with_alias)

    def relation(self, ours: Relation, kind: str | None = None) -> Any:
        """As dbt's own class."""
        quoting = self._adapter.config.quoting
        return self._adapter.Relation.create(ours.database, ours.schema, ours.name or None, kind, quote_policy=quoting)

    def _table(self, table: exp.Table) -> exp.Expr | None:
        if not table.db:
            return None
        name = exp.Var(this=self.rendered.get(ours := relation_of(table)) or self.relation(ours).render())
        return exp.Table(this=name, alias=table.args.get("alias"), joins=table.args.get("joins"))


class PlainDialect(AdapterDialect):
    """For an adapter that has no row. It takes only the plain queries that every warehouse answers alike."""

    def __init__(self, adapter: Any) -> None:
        name = _SPOKEN_AS.get(adapter.type(), adapter.type())
        super().__init__(adapter, name if sqlglot.Dialect.get(name) else "")
        self.rewrites(exp.Column)(self._column)

    def transpile(self, sql: str) -> str:
        root = parsed(sql)
        if not all(isinstance(node, _PLAIN) for node in root.walk()):
            raise UserError(lacks("do this"))
        return self.translated(root)

    def _column(self, column: exp.Column) -> exp.Expr | None:
        is_quoted = isinstance(column.this, exp.Identifier) and column.this.quoted
        return exp.Var(this=self._adapter.quote(column.name)) if is_quoted else None


class KnownDialect(AdapterDialect):
    def __init__(self, adapter: Any, known: Capabilities) -> None:
        super().__init__(adapter, str(known.dialect))
        self._known = known
        self.spells(known.functions)
        self.rewrites(exp.DataType)(self._type)

    def transpile(self, sql: str, admit: Callable[[Set[str]], None] = lambda constructs: None) -> str:
        """`admit` gets the constructs that the SQL uses, and can refuse them."""
        reduce(root := parsed(sql))
        admit({construct_of(node) for node in root.walk() if isinstance(node, exp.Func | exp.Binary | exp.Except)})
        for node in list(root.walk()):
            self._prepare(node)
        return self._known.string(self.translated(root))

    def _prepare(self, node: exp.Expr) -> None:
        """Rewrites what must be seen together with its children, before those become text."""
        known = self._known
        match node:
            case exp.RegexpLike() | exp.RegexpReplace():
                node.set("expression", exp.Literal.string(known.regex(node.expression.name)))
            case exp.Like(expression=pattern) if known.escapes_like:
                escape = node.parent if isinstance(node.parent, exp.Escape) else None
                pattern.set("this", _with_backslashes(pattern.name, escape.expression.name if escape else None))
                if escape:
                    escape.replace(node)
            case exp.Exists(this=query) if known.finds_keys:
                node.replace(self._among(query))
            case exp.Anonymous(name="hash_of_row"):
                node.set("expressions", [exp.Var(this=", ".join(each.sql(self.name) for each in node.expressions))])

    def _among(self, query: exp.Select) -> exp.Expr:
        """Our only `exists` on this level is that of `has_key_in`."""
        pairs = list(query.args["where"].find_all(exp.NullSafeEQ))
        ours, theirs = (
            ", ".join(self.translated(exp.Paren(this=pair.args[side].copy())) for pair in pairs)
            for side in ("this", "expression")
        )
        rows = self.translated(exp.Paren(this=query.args["from_"].this.copy()))
        return exp.Var(this=str(self._known.finds_keys).format(ours, theirs, rows))

    def _type(self, kind: exp.DataType) -> exp.Expr | None:
        own = self._known.casts.get(kind.this.name)
        return exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=exp.Var(this=own), nullable=False) if own else None


def named_by(source: str) -> Relation | None:
    """The table that a piece of our SQL names, if it is no more than that."""
    if source.startswith(("(", RAW)):
        return None
    return relation_of(parsed(f"select 1 from {source}").this.args["from_"].this)


def relation_of(table: exp.Table) -> Relation:
    return Relation(table.catalog or None, table.db, table.name)


def _with_alias(query: exp.Subquery) -> exp.Expr | None:
    if query.alias or not isinstance(query.parent, exp.From | exp.Join):
        return None
    return query.as_(
        f"layergate_rows{query.parent.index or 0}" if isinstance(query.parent, exp.Join) else "layergate_rows"
    )


def _with_backslashes(pattern: str, escape: str | None) -> str:
    """A LIKE pattern that has this escape character, or none, with a backslash as that instead."""
    characters, written = iter(pattern), []
    for character in characters:
        plain = next(characters, "") if character == escape else character if character == "\\" else None
        written.append(character if plain is None else f"\\{plain}" if plain in "%_\\" else plain)
    return "".join(written)
