"""Follows columns through one query: CTEs, `select *`, unions, joins and subqueries.

sqlglot's own lineage needs every table's columns. Sources and Python models often have none listed, so here a table
can be open: a name that is not listed is taken to come from it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

from layergate.partitions.sql.template import marked_call
from layergate.review.expressions import Evaluator
from layergate.review.facts import ANY, Origin, Shape, Value, either, origins_of
from layergate.review.guards import Guards

Ctes = Mapping[str, Shape]


@dataclass
class Scope:
    ctes: Ctes
    outer: "Scope | None"
    sources: dict[str, Shape] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    """Semi- and anti-joined sources, which give no columns."""
    shared: set[str] = field(default_factory=set)
    aliases: dict[str, Value] = field(default_factory=dict)

    def column(self, table: str, name: str) -> Value:
        if table and table not in self.sources:  # an outer query's table, or a struct's field
            is_outer = self.outer and self.outer.knows(table)
            return self.outer.column(table, name) if self.outer and is_outer else Value(self.column("", table).origins)
        shapes = [self.sources[table]] if table else list(self.sources.values())
        if listed := [value for shape in shapes if (value := shape.listed(name))]:
            return listed[0] if len(listed) == 1 else replace(listed[0], origins=origins_of(listed))
        if not table and name in self.aliases:
            return self.aliases[name]
        if not table and name in self.sources:  # the whole row
            return Value(self.sources[name].everything())
        if unlisted := [shape.unlisted(name) for shape in shapes if shape.is_open]:
            return unlisted[0] if len(unlisted) == 1 else Value(origins_of(unlisted))
        return self.outer.column(table, name) if self.outer else Value()

    def knows(self, table: str) -> bool:
        return table in self.sources or bool(self.outer and self.outer.knows(table))

    def everything(self) -> frozenset[Origin]:
        return frozenset(origin for shape in self.sources.values() for origin in shape.everything())


class Tracer:
    def __init__(self, table: Callable[[exp.Table], Shape]) -> None:
        self.values: dict[int, Value] = {}
        self.shapes: dict[int, Shape] = {}
        """Both by the id of a part of the query."""
        self._table = table

    def query(self, query: exp.Expr, ctes: Ctes | None = None, outer: Scope | None = None) -> Shape:
        known = dict(ctes or {})
        for cte in query.ctes if isinstance(query, exp.Query) else ():
            if isinstance(cte.this, exp.Union) and cte.parent and cte.parent.args.get("recursive"):
                known[cte.alias.lower()] = _renamed(self.query(cte.this.left, known, outer), cte)
            known[cte.alias.lower()] = _renamed(self.query(cte.this, known, outer), cte)
        if isinstance(query, exp.Select):
            shape = self._select(query, Scope(known, outer))
        elif isinstance(query, exp.SetOperation):
            shape = self._combined(query, known, outer)
        elif isinstance(query, exp.Subquery):
            shape = self.query(query.this, known, outer)
        else:
            shape = self._source(query, Scope(known, outer))
        self.shapes[id(query)] = shape
        return shape

    def _combined(self, query: exp.SetOperation, ctes: Ctes, outer: Scope | None) -> Shape:
        left, right = self.query(query.left, ctes, outer), self.query(query.right, ctes, outer)
        rows = left.rows | right.rows | (frozenset() if isinstance(query, exp.Union) else right.everything())
        if query.args.get("by_name") or (left.is_open and right.is_open):
            names = dict.fromkeys(name for name, _ in [*left.columns, *right.columns])
            absent = Value(null="known")
            columns = [
                (n, either([s.listed(n) or (s.unlisted(n) if s.is_open else absent) for s in (left, right)]))
                for n in names
            ]
        elif len(left.columns) == len(right.columns):
            columns = [(name, either([a, b])) for (name, a), (_, b) in zip(left.columns, right.columns, strict=True)]
        else:
            columns = [(name, Value(value.origins | right.everything())) for name, value in left.columns]
        rest = (
            (left.rest or frozenset()) | (right.rest or frozenset())
            if left.rest is not None or right.rest is not None
            else None
        )
        if left.is_open and not right.is_open and not query.args.get("by_name"):
            rest = (rest or frozenset()) | right.everything()
        shape = Shape(
            columns, left.passes | right.passes, rest, rows, left.joined_on | right.joined_on, keeps_rows=False
        )
        return replace(shape, rows=rows | shape.everything()) if query.args.get("distinct") else shape

    def _source(self, source: exp.Expr, scope: Scope) -> Shape:
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            shape = scope.ctes.get(source.name.lower()) if not source.db else None
            shape = shape or self._table(source)
        elif isinstance(source, exp.Subquery | exp.Lateral) and isinstance(
            source.this, exp.Query | exp.Table | exp.Pivot
        ):
            shape = self.query(source.this, scope.ctes, scope)
        else:  # a table function, VALUES or a pivot: any of its columns can come from anything that it reads
            tables = [self._source(table, scope) for table in source.find_all(exp.Table) if table is not source]
            read = self._evaluator(scope, is_grouped=False)(source, Guards()).origins if not tables else frozenset()
            read |= frozenset(origin for table in tables for origin in table.everything() | table.rows)
            return _renamed(Shape(rest=read, rows=read), source)
        if source.args.get("pivots"):
            shape = Shape(rest=shape.everything(), rows=shape.everything() | shape.rows, keeps_rows=False)
        return _renamed(shape, source)

    def _select(self, select: exp.Select, scope: Scope) -> Shape:
        group = select.args.get("group")
        evaluate = self._evaluator(scope, is_grouped=bool(group), select=select)
        shape, guards = self._sources(select, scope, evaluate)
        filters = [clause.this for name in ("where", "having", "qualify") if (clause := select.args.get(name))]
        for condition in filters:
            guards = guards.where(condition)
        for output in select.expressions:
            guards = guards.aliased(output.alias.lower(), output.this) if isinstance(output, exp.Alias) else guards
        for output in select.expressions:
            if output.is_star:
                self._expand(output, scope, shape, lambda expression: evaluate(expression, guards), guards)
            elif isinstance(output.unalias(), exp.Columns):
                shape.rest = (shape.rest or frozenset()) | scope.everything()
            else:
                name, value = output.output_name.lower(), evaluate(output, guards)
                shape.columns.append((name, value))
                scope.aliases.setdefault(name, value)

        deciding = [evaluate(condition, guards) for condition in filters]
        for key in [*(group.iter_expressions() if group else ()), *_ordering(select)]:
            position = int(key.name) if isinstance(key, exp.Literal) and key.is_int else 0
            deciding.append(
                shape.columns[position - 1][1] if 0 < position <= len(shape.columns) else evaluate(key, guards)
            )
        if group and group.args.get("all"):
            deciding += [self.values.get(id(e), Value()) for e in select.expressions if not e.find(exp.AggFunc)]
        shape.rows |= origins_of(deciding) | (shape.everything() if select.args.get("distinct") else frozenset())
        shape.keeps_rows &= (not filters or marked_call(select) is not None) and not select.args.get("limit")
        shape.is_grouped |= bool(group)
        return shape

    def _sources(self, select: exp.Select, scope: Scope, evaluate: Evaluator) -> tuple[Shape, Guards]:
        shape, guards = Shape(), Guards()
        first = select.args.get("from_")
        for position, join in enumerate([*([first] if first else []), *select.args.get("joins", [])]):
            source, alias = self._source(join.this, scope), join.this.alias_or_name.lower() or f"source {position}"
            earlier = list(scope.sources)
            scope.sources[alias] = source
            shape.rows, shape.joined_on = shape.rows | source.rows, shape.joined_on | source.joined_on
            shape.keeps_rows &= source.keeps_rows
            if not isinstance(join, exp.Join):
                shape.is_grouped = source.is_grouped
                continue
            shared = [name.name.lower() for name in join.args.get("using") or ()]
            shared += [
                n
                for n, _ in source.columns
                if join.method == "NATURAL" and any(scope.sources[a].listed(n) for a in earlier)
            ]
            scope.shared.update(shared)
            keys = [scope.column(table, name) for name in shared for table in [*earlier, alias]]
            for name in join.args.get("using") or ():
                self.values[id(name)] = scope.column("", name.name.lower())
            on = origins_of([*keys, *([evaluate(join.args["on"], guards)] if join.args.get("on") else [])])
            if join.side and join.kind not in ("SEMI", "ANTI"):
                shape.joined_on |= on
                for side in [*([alias] if join.side != "RIGHT" else []), *(earlier if join.side != "LEFT" else [])]:
                    scope.sources[side] = scope.sources[side].optional(on)
            else:
                shape.rows, shape.keeps_rows = shape.rows | on, False
                guards = guards.where(join.args.get("on")) if join.kind != "ANTI" else guards
                scope.hidden |= {alias} if join.kind in ("SEMI", "ANTI") else set()
        return shape, guards

    def _expand(
        self, output: exp.Expr, scope: Scope, shape: Shape, evaluate: Callable[[exp.Expr], Value], guards: Guards
    ) -> None:
        star, table = (output.this, output.table.lower()) if isinstance(output, exp.Column) else (output, "")
        left_out = {column.name.lower() for column in star.args.get("except_") or ()}
        replaced = {column.alias.lower(): evaluate(column) for column in star.args.get("replace") or ()}
        renamed = {column.this.name.lower(): column.alias.lower() for column in star.args.get("rename") or ()}
        if table and table not in scope.sources:  # a struct's fields
            shape.rest = (shape.rest or frozenset()) | scope.column("", table).origins
        for alias, source in scope.sources.items():
            if alias in scope.hidden or table not in ("", alias):
                continue
            named = dict.fromkeys([*replaced, *renamed, *(guards.columns() if len(scope.sources) == 1 else ())])
            unlisted = [(name, source.unlisted(name)) for name in named if source.is_open and not source.listed(name)]
            for name, value in [*source.columns, *unlisted]:
                if name not in left_out and not (name in scope.shared and not table and shape.listed(name)):
                    shape.columns.append(
                        (renamed.get(name, name), replaced.get(name) or guards.refine(exp.column(name, alias), value))
                    )
            shape.passes |= source.passes
            shape.rest = shape.rest if source.rest is None else (shape.rest or frozenset()) | source.rest

    def _evaluator(self, scope: Scope, *, is_grouped: bool, select: exp.Select | None = None) -> Evaluator:
        windows = {window.name.lower(): window for window in (select and select.args.get("windows")) or ()}

        def leaf(node: exp.Expr) -> Value | None:
            if isinstance(node, exp.Column) and not node.is_star:
                return scope.column(node.table.lower(), node.name.lower())
            if isinstance(node, exp.Star | exp.Column | exp.Columns | exp.PositionalColumn):
                return Value(null="never") if isinstance(node.parent, exp.Count) else Value(scope.everything())
            if isinstance(node, exp.Query):
                inner = self.query(node, scope.ctes, scope)
                only = inner.columns[0][1] if len(inner.columns) == 1 else Value()
                read = frozenset() if isinstance(node.parent, exp.Exists) else inner.everything()
                return Value(read | inner.rows | inner.joined_on, sign=only.sign)
            if isinstance(node, exp.Window) and (named := windows.get(node.alias.lower())) and node is not named:
                own = evaluate(node.this, Guards())
                return replace(own, origins=own.origins | evaluate(named, Guards()).origins)
            return None

        evaluate = Evaluator(leaf, self.values, is_grouped=is_grouped)
        return evaluate


def _ordering(select: exp.Select) -> Iterator[exp.Expr]:
    """An order decides which rows there are only under a limit or a DISTINCT ON."""
    order, distinct = select.args.get("order"), select.args.get("distinct")
    if order and (select.args.get("limit") or (distinct and distinct.args.get("on"))):
        yield from (term.this for term in order.expressions)


def _renamed(shape: Shape, source: exp.Expr) -> Shape:
    """`t (a, b)` names columns by position."""
    names = [name.lower() for name in source.alias_column_names]
    if not names:
        return shape
    values = [value for _, value in shape.columns] if not shape.is_open else []
    named = [
        (name, values[i] if i < len(values) else Value(shape.unlisted(ANY).origins | shape.everything()))
        for i, name in enumerate(names)
    ]
    is_complete = isinstance(source, exp.Values | exp.Unnest) or not isinstance(source.this, exp.Identifier | exp.Query)
    return replace(shape, columns=named + shape.columns[len(names) :], rest=None if is_complete else shape.rest)
