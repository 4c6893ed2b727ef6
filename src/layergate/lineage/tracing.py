"""Follows columns through one query: CTEs, `select *`, unions, joins and subqueries.

sqlglot's own lineage needs every table's columns. Sources and Python models often have none listed, so here a table
can be open: a name that is not listed is taken to come from it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from sqlglot import exp

from layergate.lineage.expressions import Evaluator
from layergate.lineage.facts import GUESSED, Origin, Shape, Value, basis_of, origins_of
from layergate.lineage.guards import Guards
from layergate.lineage.outputs import add_output, add_star
from layergate.lineage.scope import Ctes, Scope
from layergate.lineage.shapes import combined, renamed, with_unique_names
from layergate.partitions.sql.template import marked_call

_READ_ONLY_ARGUMENTS = ("range", "generate_series", "generate_subscripts", "repeat", "unnest", "json_each", "json_tree")
"""Table functions that cannot read a table or a file."""


class Tracer:
    def __init__(self, table: Callable[[exp.Table], Shape], *, labels: Mapping[str, Origin] | None = None) -> None:
        """`labels` gives every column of some name one more origin, and asks where values can possibly go.

        Without it the question is what most likely depends on what: a union of `select *` is taken to line up by name,
        `unnest` to give one column, and the keys of an outer join count among the origins of its columns.
        """
        self.values: dict[int, Value] = {}
        self.shapes: dict[int, Shape] = {}
        """`values` and `shapes` are both keyed by the `id()` of a part of the query."""
        self.pivoted: frozenset[Origin] = frozenset()
        """The origins of values that may become the names of columns."""
        self._table = table
        self._labels, self._is_strict = labels or {}, labels is not None

    def query(self, query: exp.Expr, ctes: Ctes | None = None, outer: Scope | None = None) -> Shape:
        known = dict(ctes or {})
        for cte in query.ctes if isinstance(query, exp.Query) else ():
            known[cte.alias.lower()] = self._cte(cte, known, outer)
        if isinstance(query, exp.Select):
            shape = self._labelled(with_unique_names(self._labelled(self._select(query, Scope(known, outer)))))
        elif isinstance(query, exp.SetOperation):
            shape = self._combined(query, known, outer)
        else:
            shape = self._source(query, Scope(known, outer))
        self.shapes[id(query)] = shape
        return shape

    def _cte(self, cte: exp.CTE, ctes: Ctes, outer: Scope | None) -> Shape:
        def read(query: exp.Expr, own: Shape | None) -> Shape:
            known = {**ctes, cte.alias.lower(): own} if own else ctes
            return self._labelled(renamed(self.query(query, known, outer), cte))

        body = cte.this.unnest() if isinstance(cte.this, exp.Subquery) else cte.this
        if not (isinstance(body, exp.Union) and cte.parent and cte.parent.args.get("recursive")):
            return read(cte.this, None)
        shape = read(body.left, None)
        for _ in range(len(shape.columns) + 2):  # each round can move a value on by one column
            earlier, shape = shape, read(body, shape)
            if shape == earlier:
                break
        return shape

    def _labelled(self, shape: Shape) -> Shape:
        return replace(shape, columns=[(name, value.also(self._label(name))) for name, value in shape.columns])

    def _label(self, *names: str) -> frozenset[Origin]:
        return frozenset(self._labels[name] for name in names if name in self._labels)

    def _combined(self, query: exp.SetOperation, ctes: Ctes, outer: Scope | None) -> Shape:
        left, right = self.query(query.left, ctes, outer), self.query(query.right, ctes, outer)
        rows = left.rows | right.rows | (frozenset() if isinstance(query, exp.Union) else right.everything())
        lines_up = _is_same_table(query) if self._is_strict else left.is_open and right.is_open
        shape = combined(left, right, by_name=bool(query.args.get("by_name")) or lines_up)
        rows |= shape.everything() if query.args.get("distinct") else frozenset()
        rows_from = left.rows_from | (frozenset() if isinstance(query, exp.Except) else right.rows_from)
        joined_on, grouped_by = left.joined_on | right.joined_on, left.grouped_by | right.grouped_by
        return replace(shape, rows=rows, joined_on=joined_on, grouped_by=grouped_by, rows_from=rows_from)

    def _source(self, source: exp.Expr, scope: Scope) -> Shape:
        if source.args.get("joins"):  # in brackets
            shape = self._opaque(source, scope)
        elif isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            shape = self._named(source, scope)
        elif isinstance(source, exp.Subquery) or (
            isinstance(source, exp.Lateral) and isinstance(source.this, exp.Query | exp.Table | exp.Pivot)
        ):
            shape = self.query(source.this, scope.ctes, scope)
        else:
            shape = self._opaque(source, scope)
        shape = self._labelled(renamed(shape, source))
        for pivot in source.args.get("pivots") or ():
            read = shape.everything() | self._opaque(pivot, scope).everything()
            self.pivoted |= frozenset() if pivot.args.get("unpivot") else read
            shape = renamed(
                Shape(rest=read, rows=read | shape.rows, rows_from=shape.rows_from, keeps_rows=False), pivot
            )
        return shape

    def _named(self, table: exp.Table, scope: Scope) -> Shape:
        return (None if table.db else scope.ctes.get(table.name.lower())) or self._table(table)

    def _opaque(self, source: exp.Expr, scope: Scope) -> Shape:
        """The shape of a table function, VALUES or a pivot. Any of its columns can come from anything that it reads."""
        read: frozenset[Origin] = frozenset()
        for table in source.find_all(exp.Table, exp.Lateral):
            if isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier):
                shape = self._named(table, scope)
                read |= shape.everything() | shape.rows
            elif self._is_strict and _may_read_tables(table.this):
                read |= self._table(exp.Table(this=table.this.copy())).everything()
        if isinstance(source, exp.Pivot | exp.Summarize | exp.Describe) or source.args.get("joins"):
            names = [identifier.name.lower() for identifier in source.find_all(exp.Identifier)]
            read = read.union(self._label(*names), *(map(scope.possibly, names) if self._is_strict else ()))
        else:
            evaluate = self._evaluator(scope, is_grouped=False)
            parts = (part for part in source.iter_expressions() if not isinstance(part, exp.TableAlias))
            read |= origins_of(evaluate(part, Guards()) for part in parts)
        if any(not pivot.args.get("unpivot") for pivot in source.find_all(exp.Pivot)):
            self.pivoted |= read
        return Shape(rest=read | {GUESSED}, rows=read, rows_from=frozenset(node for node, _ in read))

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
            if isinstance(output, exp.Star | exp.Column) and output.is_star:
                add_star(output, scope, shape, lambda expression: evaluate(expression, guards), guards)
            else:
                add_output(output, evaluate(output, guards), scope, shape, is_strict=self._is_strict)

        deciding = [evaluate(condition, guards) for condition in filters]

        def value_of(key: exp.Expr) -> Value:
            position = int(key.name) if isinstance(key, exp.Literal) and key.is_int else 0
            return shape.columns[position - 1][1] if 0 < position <= len(shape.columns) else evaluate(key, guards)

        grouping = list(map(value_of, group.iter_expressions() if group else ()))
        if group and group.args.get("all"):
            grouping += [self.values.get(id(e), Value()) for e in select.expressions if not e.find(exp.AggFunc)]
        deciding += [*grouping, *map(value_of, _ordering(select))]
        shape.grouped_by |= frozenset(o for value in grouping for o in value.copies or value.origins)
        shape.rows |= origins_of(deciding) | (shape.everything() if select.args.get("distinct") else frozenset())
        shape.keeps_rows &= (not filters or marked_call(select) is not None) and not select.args.get("limit")
        shape.is_grouped |= bool(group)
        shape.rows_from = scope.rows_from()
        return shape

    def _sources(self, select: exp.Select, scope: Scope, evaluate: Evaluator) -> tuple[Shape, Guards]:
        shape, guards = Shape(), Guards()
        first = select.args.get("from_")
        for position, join in enumerate([*([first] if first else []), *select.args.get("joins", [])]):
            source, alias = self._source(join.this, scope), join.this.alias_or_name.lower() or f"source {position}"
            earlier = list(scope.sources)
            if self._is_strict and (alias in earlier or select.args.get("laterals") or select.args.get("match")):
                raise ValueError("Its tables cannot be told apart.")
            scope.sources[alias] = source
            shape.rows, shape.joined_on = shape.rows | source.rows, shape.joined_on | source.joined_on
            shape.keeps_rows &= source.keeps_rows
            shape.grouped_by |= source.grouped_by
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
            scope.has_natural_join |= join.method == "NATURAL"
            keys = [key for name in shared for table in [*earlier, alias] if (key := scope.sources[table].get(name))]
            for name in join.args.get("using") or ():
                self.values[id(name)] = scope.column(name.name.lower())
            on = origins_of([*keys, *([evaluate(join.args["on"], guards)] if join.args.get("on") else [])])
            if join.side and join.kind not in ("SEMI", "ANTI"):
                shape.joined_on |= on
                for side in [*([alias] if join.side != "RIGHT" else []), *(earlier if join.side != "LEFT" else [])]:
                    scope.sources[side] = scope.sources[side].optional(frozenset() if self._is_strict else on)
                    scope.optional |= set() if join.side == "FULL" else {side}
            else:
                shape.rows, shape.keeps_rows = shape.rows | on, False
                guards = guards.where(join.args.get("on")) if join.kind != "ANTI" else guards
                scope.hidden |= {alias} if join.kind in ("SEMI", "ANTI") else set()
        return shape, guards

    def _evaluator(self, scope: Scope, *, is_grouped: bool, select: exp.Select | None = None) -> Evaluator:
        windows = {window.name.lower(): window for window in (select and select.args.get("windows")) or ()}

        def leaf(node: exp.Expr) -> Value | None:
            if isinstance(node, exp.Column) and not node.is_star:
                parts = [part.name.lower() for part in node.parts]
                return scope.column(*parts).also(self._label(*parts))
            if isinstance(node, exp.Identifier):  # how sqlglot reads the column in `email.upper()` or `f(json -> 'k')`
                return Value(scope.possibly(node.name.lower()) | self._label(node.name.lower()))
            if isinstance(node, exp.Star | exp.Column | exp.Columns | exp.PositionalColumn):
                if isinstance(node.parent, exp.Count):
                    return Value(null="never")
                replacements = [evaluate(alias, Guards()) for alias in node.find_all(exp.Alias)]
                names = [identifier.name.lower() for identifier in node.find_all(exp.Identifier)]
                return Value(scope.everything().union(origins_of(replacements), *map(scope.possibly, names)))
            if isinstance(node, exp.Table | exp.Pivot | exp.Summarize):
                return Value(self._source(node, scope).everything())
            if isinstance(node, exp.Query):
                inner = self.query(node, scope.ctes, scope)
                only = inner.columns[0][1] if len(inner.columns) == 1 else Value()
                read = frozenset() if isinstance(node.parent, exp.Exists) else inner.everything()
                basis = basis_of(value for _, value in inner.columns)
                return Value(read | inner.rows | inner.joined_on, sign=only.sign, basis=basis)
            if isinstance(node, exp.Window) and (named := windows.get(node.alias.lower())) and node is not named:
                own = evaluate(node.this, Guards())
                return replace(own, origins=own.origins | evaluate(named, Guards()).origins)
            return None

        evaluate = Evaluator(leaf, scope.counted, self.values, is_grouped=is_grouped)
        return evaluate


def _ordering(select: exp.Select) -> Iterator[exp.Expr]:
    """An order decides which rows there are only under a limit or a DISTINCT ON."""
    order, distinct = select.args.get("order"), select.args.get("distinct")
    if order and (select.args.get("limit") or (distinct and distinct.args.get("on"))):
        yield from (term.this for term in order.expressions)


def _may_read_tables(function: exp.Expr) -> bool:
    if isinstance(function, exp.Anonymous):
        return function.name.lower() not in _READ_ONLY_ARGUMENTS
    return not isinstance(function, exp.Query | exp.Values | exp.Unnest | exp.Explode | exp.GenerateSeries)


def _is_same_table(union: exp.SetOperation) -> bool:
    """Whether every branch is `select *` from one table, so that the columns line up whatever their order."""
    tables = set()
    for branch in union.walk(prune=lambda node: not isinstance(node, exp.SetOperation)):
        if isinstance(branch, exp.Query) and not isinstance(branch, exp.SetOperation):
            first = branch.args.get("from_")
            if not first or branch.args.get("joins") or branch.ctes or branch.expressions != [exp.Star()]:
                return False
            tables.add(first.this)
    return len(tables) == 1
