"""Proves which rows of each table one day of a model needs, by pushing that day down through its query.

Wherever the day cannot be followed, the table is needed whole. So a gap in this proof costs time, and never a row.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from layergate.partitions.sql.calls import Binding
from layergate.partitions.sql.obstacles import COMPUTED, LIMIT, NOT_JOINED, SUBQUERY, UNREADABLE
from layergate.partitions.sql.pushdown import Need, push, simplify_using, sources_of
from layergate.partitions.sql.template import marked_call
from layergate.project.graph import OUR_DIALECT

_PURE = ("range", "generate_series", "unnest")
Ctes = Mapping[str, "_Cte"]


@dataclass(frozen=True)
class Read:
    """One way in which the query reaches a table."""

    table: exp.Table
    need: Need
    call: int | None
    """The position of the layer macro call through which the table is read, or None if it is read directly."""


@dataclass(frozen=True)
class Proof:
    reads: Sequence[Read]
    traces_day: bool
    """Whether every row takes its day from a column of a table."""


def prove(query: exp.Expr, day: str, types_of: Callable[[exp.Table], Mapping[str, str]], dialect: str) -> Proof:
    """`types_of` gives a table's column types by name, or nothing if they are unknown."""
    tables, renamed = stored_tables(query), query.copy()
    schema: dict[str, Any] = {}
    for position, (original, table) in enumerate(zip(tables, stored_tables(renamed), strict=True)):
        name, alias = f"layergate_table_{position}", table.args.get("alias")
        table.set("alias", alias or exp.TableAlias(this=exp.to_identifier(table.name or name, quoted=True)))
        table.set("this", exp.to_identifier(name))
        for part in ("db", "catalog"):
            table.set(part, None)
        schema |= {name: _parsed_types(types)} if (types := types_of(original)) else {}
    walk = _Walk({f"layergate_table_{position}": table for position, table in enumerate(tables)})
    try:
        known = MappingSchema(schema, dialect=dialect)
        qualified = qualify(renamed.copy(), schema=known, dialect=dialect, validate_qualify_columns=False)
        for select in list(qualified.find_all(exp.Select)):
            simplify_using(select)
        walk.query(annotate_types(qualified, schema=known), {}, Need(Binding(day.lower()), gives_day=True), None)
    except (SqlglotError, RecursionError):
        walk = _Walk(walk.tables)
        walk.query(renamed, {}, Need(None, UNREADABLE, gives_day=True), None)
    return Proof(walk.reads, walk.traces_day)


def stored_tables(query: exp.Expr) -> list[exp.Table]:
    """Lists what the query reads from outside itself: tables, views, files and functions such as `read_csv`."""
    return [table for table in query.find_all(exp.Table) if _is_stored(table)]


def _is_stored(table: exp.Table) -> bool:
    if isinstance(table.this, exp.Func):
        is_pure = isinstance(table.this, exp.GenerateSeries | exp.Unnest) or table.this.name.lower() in _PURE
        return not is_pure and not any(column.table for column in table.this.find_all(exp.Column))
    if not isinstance(table.this, exp.Identifier | exp.Literal):
        return False
    return bool(table.db) or table.name.lower() not in {cte.alias.lower() for cte in _visible_ctes(table)}


def _visible_ctes(node: exp.Expr) -> Iterator[exp.CTE]:
    while parent := node.parent:
        if isinstance(parent, exp.With):
            yield from parent.expressions if parent.args.get("recursive") else parent.expressions[: node.index]
        elif (ctes := parent.args.get("with_")) and ctes is not node:
            yield from ctes.expressions
        node = parent


def _parsed_types(types: Mapping[str, str]) -> dict[str, exp.DataType]:
    def parsed(spelling: str) -> exp.DataType:
        try:
            return exp.DataType.build(spelling, dialect=OUR_DIALECT)
        except (SqlglotError, ValueError):
            return exp.DataType.build("unknown")

    return {exp.to_identifier(name.lower(), quoted=True).sql(): parsed(kind) for name, kind in types.items()}


@dataclass(frozen=True)
class _Cte:
    query: exp.Expr
    ctes: Ctes
    is_recursive: bool


def _with(own: exp.With, outer: Ctes) -> Ctes:
    """Returns the CTEs that a query can read. Under `with recursive`, each CTE can read all the others."""
    visible = dict(outer)
    for cte in own.expressions:
        is_recursive = any(table.name == cte.alias for table in cte.this.find_all(exp.Table))
        readable = visible if own.args.get("recursive") else dict(visible)
        visible[cte.alias.lower()] = _Cte(cte.this, readable, is_recursive)
    return visible


class _Walk:
    def __init__(self, tables: Mapping[str, exp.Table]) -> None:
        self.tables = tables
        self.reads: list[Read] = []
        self.traces_day = True
        self._seen: set[tuple[int, Need, int | None]] = set()

    def query(self, node: exp.Expr, ctes: Ctes, need: Need, call: int | None) -> None:
        if (id(node), need, call) in self._seen:
            return
        self._seen.add((id(node), need, call))
        self.traces_day &= bool(need.binding) or not need.gives_day
        if node.args.get("pivots") or (node.args.get("joins") and not isinstance(node, exp.Select)):
            need = need.without_binding(COMPUTED if need.gives_day else NOT_JOINED)
            self.traces_day &= not need.gives_day
        if any(node.args.get(clause) for clause in ("limit", "offset", "sample")):
            need = need.with_obstacle(LIMIT)
        own = node.args.get("with_")
        ctes = _with(own, ctes) if own else ctes
        if (marked := marked_call(node)) is not None:
            call = marked
        parts = self._parts(node, need)
        for part, its_need in parts:
            self.query(part, ctes, its_need, call)
        if isinstance(node, exp.Table):
            self._table(node, ctes, need, call)
        elif not parts:  # as `values` or `unnest`
            self.traces_day &= not need.gives_day
        followed = {id(part) for part, _ in parts} | {id(own)}

        def is_handled(inner: exp.Expr) -> bool:
            return inner is not node and (id(inner) in followed or isinstance(inner, exp.Query | exp.Table))

        for inner in node.walk(prune=is_handled):
            if is_handled(inner) and id(inner) not in followed:
                self.query(inner, ctes, Need(None, need.obstacle or SUBQUERY), call)

    def _parts(self, node: exp.Expr, need: Need) -> list[tuple[exp.Expr, Need]]:
        """The queries and tables that make a node's rows, each with what is needed of it."""
        if isinstance(node, exp.Subquery):
            return [(node.this, need)]
        if isinstance(node, exp.SetOperation):
            need = need.without_binding(NOT_JOINED) if need.binding and need.binding.until else need
            is_added = isinstance(node, exp.Union)
            right = replace(_by_position(node, need), gives_day=need.gives_day and is_added)
            return [(node.this, need), (node.expression, right)]
        if not isinstance(node, exp.Select):
            return []
        needs = push(node, need) if need.binding else {}
        rest = (
            Need(None, need.obstacle or NOT_JOINED)
            if needs
            else need.without_binding(COMPUTED if need.gives_day else NOT_JOINED)
        )
        return [(source, needs.get(source.alias_or_name, rest)) for source in sources_of(node)]

    def _table(self, table: exp.Table, ctes: Ctes, need: Need, call: int | None) -> None:
        if table.name in self.tables:
            if table.alias_column_names:
                need = need.without_binding(UNREADABLE)
                self.traces_day &= not need.gives_day
            self.reads.append(Read(self.tables[table.name], need, call))
        elif cte := ctes.get(table.name.lower()):
            is_followed = not cte.is_recursive and not table.alias_column_names
            self.query(cte.query, cte.ctes, need if is_followed else need.without_binding(UNREADABLE), call)
        else:
            self.traces_day &= not need.gives_day


def _by_position(union: exp.SetOperation, need: Need) -> Need:
    """Translates a need to a union's second query, whose columns match by position and can have other names."""
    first, second = union.this.named_selects, union.expression.named_selects
    if not need.binding or union.args.get("by_name") or first == second:
        return need
    names = dict(zip(first, second, strict=False)) if "*" not in [*first, *second] else {}
    column = names.get(need.binding.column)
    if not column or second.count(column) > 1:
        return need.without_binding(COMPUTED)
    return replace(need, binding=replace(need.binding, column=column))
