"""Adds the columns that one item of a select list makes."""

from collections.abc import Callable

from sqlglot import exp

from layergate.lineage.facts import GUESSED, Shape, Value
from layergate.lineage.guards import Guards
from layergate.lineage.scope import Scope
from layergate.project.pii import without_number

_LISTS_OF_SCALARS = (exp.Split, exp.RegexpSplit, exp.StringToArray, exp.GenerateSeries)


def add_output(output: exp.Expr, value: Value, scope: Scope, shape: Shape, *, is_strict: bool) -> None:
    is_named = bool(output.alias) or isinstance(output, exp.Column)
    name = output.output_name.lower() if is_named or not is_strict else ""
    if not isinstance(output.unalias(), exp.Columns) and not (isinstance(output, exp.Dot) and output.is_star):
        _add(shape, name, value)
        _alias(scope, name, value)
    inner = output.unalias().unnest()
    takes_a_name = not is_named and isinstance(inner, exp.Column | exp.Dot | exp.PositionalColumn)
    may_be_a_struct = isinstance(inner, exp.Explode | exp.Unnest) and not isinstance(inner.this, _LISTS_OF_SCALARS)
    if _repeats_for_columns(output) or (is_strict and (takes_a_name or may_be_a_struct)):
        shape.add_unlisted(value.origins | {GUESSED})


def add_star(
    output: exp.Star | exp.Column, scope: Scope, shape: Shape, evaluate: Callable[[exp.Expr], Value], guards: Guards
) -> None:
    star, table = (output.this, output.table.lower()) if isinstance(output, exp.Column) else (output, "")
    left_out = {(column.text("table").lower(), column.name.lower()) for column in star.args.get("except_") or ()}
    replaced = {column.alias.lower(): evaluate(column) for column in star.args.get("replace") or ()}
    renamed = {
        (column.this.text("table").lower(), column.this.name.lower()): column.alias.lower()
        for column in star.args.get("rename") or ()
    }
    if table and (table not in scope.sources or output.text("db")):  # a struct's fields, or an outer query's row
        parts = [part.name.lower() for part in output.iter_expressions() if isinstance(part, exp.Identifier)]
        origins = scope.column(table).origins if len(parts) == 1 else frozenset()
        shape.add_unlisted(origins.union(*map(scope.possibly, parts), *(v.origins for v in replaced.values())))
    sources = {a: source for a, source in scope.sources.items() if a not in scope.hidden and table in ("", a)}
    is_joined = len(sources) > 1
    if star.args.get("ilike") or (is_joined and (scope.shared or scope.has_natural_join or replaced or left_out)):
        shape.is_ordered = False
    first = len(shape.columns)
    for alias, source in sources.items():
        named = [*replaced, *(name for _, name in renamed), *(guards.columns() if len(scope.sources) == 1 else ())]
        unlisted = [(n, source.unlisted(n)) for n in dict.fromkeys(named) if source.is_open and not source.listed(n)]
        for name, value in [*source.columns, *unlisted]:
            if left_out & {("", name), (alias, name)}:
                continue
            if name and scope.is_shared(name):  # an outer join takes it from either side
                value = value.also(scope.column(name).origins)
            if name in scope.shared and not table and any(own == name for own, _ in shape.columns[first:]):
                shape.add_engine_named(without_number(name), value.origins)  # a later join need not share it
                continue
            new_name = renamed.get((alias, name)) or renamed.get(("", name), name)
            value = guards.refine(exp.column(name, alias), value)
            if name in replaced:
                value = replaced[name].also(value.origins if is_joined else frozenset())
            _add(shape, new_name, value)
            if new_name != name or name in replaced:
                _alias(scope, new_name, value)
        if is_joined and scope.has_natural_join and source.rest:
            shape.columns[first:] = [(name, value.also(source.rest)) for name, value in shape.columns[first:]]
        shape.pass_on(source, [name for table, name in [*left_out, *renamed] if table in ("", alias)])
        shape.is_ordered &= source.is_ordered
        if source.rest is not None:
            shape.add_unlisted(source.rest)
        for family, origins in source.engine_named.items():
            shape.add_engine_named(family, origins)


def _add(shape: Shape, name: str, value: Value) -> None:
    """Adds a column. If an unlisted column before it has the same name, the engine will add a number to this one's."""
    if name and shape.is_open:
        shape.add_engine_named(without_number(name), value.origins)
    shape.columns.append((name, value.also(shape.rest or frozenset())))


def _alias(scope: Scope, name: str, value: Value) -> None:
    scope.aliases[name] = scope.aliases.get(name, value).also(value.origins)


def _repeats_for_columns(output: exp.Expr) -> bool:
    """Whether the item expands to several columns, as `upper(columns(*))` does."""
    parts = output.walk(prune=lambda node: isinstance(node, exp.Query))
    return any(
        isinstance(part, exp.Columns) or (isinstance(part, exp.Star) and not isinstance(part.parent, exp.Count))
        for part in parts
    )
