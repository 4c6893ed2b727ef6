"""Proves which rows of each table one day of a model needs, by pushing that day down through its query.

It takes only a query made of what `syntax.py` lists. In any other, and wherever the day cannot be followed, a table is
needed whole. So a gap in this proof costs time, and never a row.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from layergate.partitions.sql.calls import Binding
from layergate.partitions.sql.column_types import ZONELESS, Holds, annotate, holds, output, parsed_type, second_name
from layergate.partitions.sql.obstacles import COMPUTED, LIMIT, NOT_JOINED, SUBQUERY, UNREADABLE
from layergate.partitions.sql.pushdown import Need, push, simplify_using, sources_of
from layergate.partitions.sql.syntax import is_understood, mark_conditions
from layergate.partitions.sql.tables import may_be_a_cte, stored_sources, stored_tables
from layergate.partitions.sql.template import marked_call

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
    stored = stored_tables(query, dialect)
    tables = {f"layergate_table_{position}": table for position, table in enumerate(stored)}
    types = {name: {key.lower(): kind for key, kind in types_of(table).items()} for name, table in tables.items()}
    if is_understood(query) and not any(may_be_a_cte(source) or source.this.find(exp.Query) for source in stored):
        with suppress(SqlglotError, RecursionError):
            if proof := _by_day(_renamed(query, dialect), day, tables, types, dialect):
                return proof
    walk = _Walk(tables)
    written = normalize_identifiers(_renamed(query, dialect), dialect=dialect)
    walk.query(written, {}, Need(None, UNREADABLE, gives_day=True), None)
    unreached = (table for table in tables.values() if not any(read.table is table for read in walk.reads))
    return Proof([*walk.reads, *(Read(table, Need(None, UNREADABLE), None) for table in unreached)], traces_day=False)


def _renamed(query: exp.Expr, dialect: str) -> exp.Expr:
    """Returns a copy in which each stored table has a plain name of its own."""
    renamed = query.copy()
    for position, source in enumerate(stored_sources(renamed, dialect)):
        name = exp.to_identifier(f"layergate_table_{position}")
        alias = source.args.get("alias") or exp.TableAlias(this=exp.to_identifier(source.name or name, quoted=True))
        if isinstance(source, exp.Lateral):
            source.replace(exp.Table(this=name, alias=alias))
            continue
        for part, value in {"this": name, "alias": alias, "db": None, "catalog": None}.items():
            source.set(part, value)
    return renamed


def _by_day(
    query: exp.Expr, day: str, tables: Mapping[str, exp.Table], types: Mapping[str, Mapping[str, str]], dialect: str
) -> Proof | None:
    """Where a table's columns or types are not given, as in a review, it takes them to be what suits a day best."""
    is_typed = all(columns and "unknown" not in columns.values() for columns in types.values())
    schema: dict[str, Any] = {
        name: {exp.to_identifier(key, quoted=True).sql(): parsed_type(kind) for key, kind in columns.items()}
        for name, columns in types.items()
        if columns
    }
    mark_conditions(query)
    query = qualify(
        query,
        schema=MappingSchema(schema, dialect=dialect),
        dialect=dialect,
        validate_qualify_columns=False,
        quote_identifiers=False,
    )
    annotate(query, types, Holds.UNKNOWN if is_typed else Holds.DATES)
    for select in list(query.find_all(exp.Select)):
        if is_typed and any(map(_may_be_many_columns, select.expressions)):
            return None
        simplify_using(select)
    walk = _Walk(tables, is_typed=is_typed)
    walk.query(query, {}, Need(Binding(day.lower()), gives_day=True), None)
    return Proof(walk.reads, walk.traces_day)


def _may_be_many_columns(projection: exp.Expr) -> bool:
    """`unnest` turns a struct into columns, whose names and number `qualify` would get wrong."""
    value = projection.unalias().unnest()
    return type(value) is exp.Explode and holds(value.this) is not Holds.LISTS


@dataclass(frozen=True)
class _Cte:
    query: exp.Expr
    ctes: Ctes
    is_recursive: bool


def _with(own: exp.With, outer: Ctes) -> Ctes:
    """Returns the CTEs that a query can read."""
    visible = dict(outer)
    for cte in own.expressions:
        repeats = bool(own.args.get("recursive")) and any(t.name == cte.alias for t in cte.this.find_all(exp.Table))
        readable = dict(visible)
        visible[cte.alias] = _Cte(cte.this, readable, repeats)
        readable |= {cte.alias: visible[cte.alias]} if repeats else {}
    return visible


class _Walk:
    def __init__(self, tables: Mapping[str, exp.Table], *, is_typed: bool = False) -> None:
        self.tables, self.is_typed = tables, is_typed
        self.reads: list[Read] = []
        self.traces_day = True
        self._seen: set[tuple[int, Need, int | None]] = set()

    def query(self, node: exp.Expr, ctes: Ctes, need: Need, call: int | None) -> None:
        if (id(node), need, call) in self._seen:
            return
        self._seen.add((id(node), need, call))
        self.traces_day &= bool(need.binding) or not need.gives_day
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
            need, second = _through_union(node, need, is_typed=self.is_typed)
            return [(node.this, need), (node.expression, second)]
        if not isinstance(node, exp.Select):
            return []
        if self.is_typed and need.binding and any(projection.is_star for projection in node.expressions):
            need = need.without_binding(UNREADABLE)  # it stands for columns whose names we do not know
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
        elif cte := ctes.get(table.name):
            is_followed = not cte.is_recursive and not table.alias_column_names
            self.query(cte.query, cte.ctes, need if is_followed else need.without_binding(UNREADABLE), call)
        else:
            self.traces_day &= not need.gives_day


def _through_union(union: exp.SetOperation, need: Need, *, is_typed: bool) -> tuple[Need, Need]:
    """Returns what is needed of a union's two queries, whose day columns can differ in name and in type."""
    second = need
    if binding := need.binding:
        name = second_name(union, binding.column)
        kinds = {output(union.this, binding.column), output(union.expression, name or "")}
        if binding.until:
            need = second = need.without_binding(NOT_JOINED)
        elif not name or (is_typed and not (binding.is_cast or kinds <= ZONELESS or kinds == {Holds.INSTANTS})):
            need = second = need.without_binding(COMPUTED)
        else:
            second = replace(need, binding=replace(binding, column=name))
    return need, replace(second, gives_day=need.gives_day and isinstance(union, exp.Union))
