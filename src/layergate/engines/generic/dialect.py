"""The few plain queries that we send through any adapter. Names are quoted as dbt quotes them."""

from typing import Any

import sqlglot
from sqlglot import exp

from layergate.dbt.levels import lacks
from layergate.errors import UserError
from layergate.project.graph import OUR_DIALECT
from layergate.project.nodes import Relation
from layergate.warehouse.transpiler import RAW, Transpiler

_SPOKEN_AS = {"sqlserver": "tsql", "synapse": "tsql", "glue": "spark", "fabricspark": "spark"}
_PLAIN = (
    *(exp.Select, exp.From, exp.Where, exp.Group, exp.Limit, exp.Subquery, exp.Table, exp.Column, exp.Identifier),
    *(exp.Star, exp.Count, exp.Max, exp.Coalesce, exp.Between, exp.And, exp.Or, exp.Not, exp.In, exp.Paren),
    *(exp.Literal, exp.Boolean, exp.Cast, exp.DataType),
)


class AdapterDialect(Transpiler):
    def __init__(self, adapter: Any) -> None:
        name = _SPOKEN_AS.get(adapter.type(), adapter.type())
        super().__init__(name if sqlglot.Dialect.get(name) else "")
        self._adapter = adapter
        self.rewrites(exp.Table)(self._table)
        self.rewrites(exp.Column)(self._column)
        self.rewrites(exp.Subquery)(_with_alias)

    def transpile(self, sql: str) -> str:
        if not all(isinstance(node, _PLAIN) for node in sqlglot.parse_one(sql, dialect=OUR_DIALECT).walk()):
            raise UserError(lacks("do this"))
        return super().transpile(sql)

    def relation(self, ours: Relation, kind: str | None = None) -> Any:
        """As dbt's own class."""
        quoting = self._adapter.config.quoting
        return self._adapter.Relation.create(ours.database, ours.schema, ours.name or None, kind, quote_policy=quoting)

    def _table(self, table: exp.Table) -> exp.Expr | None:
        return exp.Var(this=self.relation(relation_of(table)).render()) if table.db else None

    def _column(self, column: exp.Column) -> exp.Expr | None:
        is_quoted = isinstance(column.this, exp.Identifier) and column.this.quoted
        return exp.Var(this=self._adapter.quote(column.name)) if is_quoted else None


def named_by(source: str) -> Relation | None:
    """The table that a piece of our SQL names, if it is no more than that."""
    if source.startswith(("(", RAW)):
        return None
    return relation_of(exp.to_table(source, dialect=OUR_DIALECT))


def relation_of(table: exp.Table) -> Relation:
    return Relation(table.catalog or None, table.db, table.name)


def _with_alias(query: exp.Subquery) -> exp.Expr | None:
    return query.as_("layergate_rows") if isinstance(query.parent, exp.From) else None
