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
from layergate.partitions.sql.lookups import columns_read, key_pairs, through
from layergate.partitions.sql.obstacles import COMPUTED, LIMIT, NOT_JOINED, SUBQUERY, UNREADABLE
from layergate.partitions.sql.pushdown import Need, projection, push, simplify_using, sources_of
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
    lookup: "Lookup | None" = None


@dataclass(frozen=True)
class Lookup:
    """A day needs only the rows whose `key` equals the `foreign_key` of one of that day's `facts`."""

    facts: Read
    foreign_key: str
    key: str
    columns: frozenset[str]
    """All that is read of those rows."""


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


def _may_be_many_columns(selected: exp.Expr) -> bool:
    """`unnest` turns a struct into columns, whose names and number `qualify` would get wrong."""
    value = selected.unalias().unnest()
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
            is_joined = self.is_typed and call is None and isinstance(node, exp.Select) and not its_need.binding
            if is_joined and (found := self._lookup(node, part, parts, ctes)):
                self.reads.append(Read(found[0], its_need, None, found[1]))
            else:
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
        if self.is_typed and need.binding and any(each.is_star for each in node.expressions):
            need = need.without_binding(UNREADABLE)  # it stands for columns whose names we do not know
        needs = push(node, need) if need.binding else {}
        rest = (
            Need(None, need.obstacle or NOT_JOINED)
            if needs
            else need.without_binding(COMPUTED if need.gives_day else NOT_JOINED)
        )
        return [(source, needs.get(source.alias_or_name, rest)) for source in sources_of(node)]

    def _lookup(
        self, select: Any, source: exp.Expr, parts: Sequence[tuple[exp.Expr, Need]], ctes: Ctes
    ) -> tuple[exp.Table, Lookup] | None:
        by_alias = {part.alias_or_name: (part, need) for part, need in parts}
        for theirs, own in key_pairs(select, source):
            facts, read = self._origin(*by_alias[theirs.table], ctes, theirs.name, None), columns_read(select, source)
            if facts and read and (found := self._looked_up(source, ctes, own.name, read)):
                return found[0], Lookup(*facts, *found[1:])
        return None

    def _origin(self, node: exp.Expr, need: Need, ctes: Ctes, name: str, call: int | None) -> tuple[Read, str] | None:
        """The stored column whose values a column takes unchanged, if a day needs only some days of that table."""
        if not need.binding or need.obstacle or need.binding.until or _is_cut(node):
            return None
        ctes = _with(own, ctes) if (own := node.args.get("with_")) else ctes
        call = call if (marked := marked_call(node)) is None else marked
        if isinstance(node, exp.Table) and node.name in self.tables:
            return Read(self.tables[node.name], need, call), name
        if inner := _inside(node, ctes):
            return self._origin(inner[0], need, inner[1], name, call)
        if isinstance(node, exp.Select) and type(found := projection(node, name)) is exp.Column:
            parts = [part for part in self._parts(node, need) if part[0].alias_or_name == found.table]
            return self._origin(*parts[0], ctes, found.name, call) if len(parts) == 1 else None
        return None

    def _looked_up(
        self, node: exp.Expr, ctes: Ctes, key: str, read: set[str]
    ) -> tuple[exp.Table, str, frozenset[str]] | None:
        if _is_cut(node) or node.args.get("with_") or marked_call(node) is not None:
            return None
        if isinstance(node, exp.Table) and node.name in self.tables:
            return self.tables[node.name], key, frozenset(read)
        if inner := _inside(node, ctes):
            return self._looked_up(*inner, key, read)
        found = through(node, key, read) if isinstance(node, exp.Select) else None
        return self._looked_up(found[0], ctes, *found[1:]) if found else None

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


def _is_cut(node: exp.Expr) -> bool:
    """Whether it has more to it than its rows, under their own names."""
    clauses = ("limit", "offset", "sample", "pivots", "laterals", *(() if isinstance(node, exp.Select) else ["joins"]))
    return bool(node.alias_column_names or any(map(node.args.get, clauses)))


def _inside(node: exp.Expr, ctes: Ctes) -> tuple[exp.Expr, Ctes] | None:
    """The query that a subquery or a CTE's name stands for, with the CTEs that it can read."""
    if isinstance(node, exp.Subquery):
        return node.this, ctes
    cte = ctes.get(node.name) if isinstance(node, exp.Table) else None
    return (cte.query, cte.ctes) if cte and not cte.is_recursive else None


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
