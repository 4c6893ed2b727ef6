"""How a query's columns get their names and places: in unions, under `t (a, b)`, and where a name repeats."""

from dataclasses import replace

from sqlglot import exp

from layergate.lineage.facts import GUESSED, UNNAMED, Shape, Value, either
from layergate.project.pii import without_number


def with_unique_names(shape: Shape) -> Shape:
    """Names the columns as a reader sees them.

    DuckDB numbers a repeated name, and can so displace a column that had that number.
    """
    shape = replace(shape, engine_named=dict(shape.engine_named))
    names: list[str] = []
    for own, value in shape.columns:
        name, number = own, 0
        while own and name in names:
            name = f"{own}_{(number := number + 1)}"
        if not own or name != own:
            shape.add_engine_named(without_number(own) if own else UNNAMED, value.origins)
        names.append(name)
    columns = []
    for name, (own, value) in zip(names, shape.columns, strict=True):
        if own and not shape.has_positions:  # where any of the columns of one name may be the first
            value = value.also(frozenset(o for other, v in shape.columns if other == own for o in v.origins))
        columns.append((name, value.also(shape.engine_named_origins(name)) if name else value))
    return replace(shape, columns=columns)


def renamed(shape: Shape, source: exp.Expr) -> Shape:
    """`t (a, b)` names columns by position."""
    names = [name.lower() for name in source.alias_column_names]
    if not names:
        return shape
    if shape.has_positions:
        columns = [(name, value) for name, (_, value) in zip(names, shape.columns, strict=False)]
        return with_unique_names(replace(shape, columns=columns + shape.columns[len(names) :]))
    named = [(name, Value(shape.everything() | {GUESSED})) for name in names]
    if _width(source) <= len(names):
        return with_unique_names(replace(shape, columns=named, rest=None))
    return with_unique_names(replace(shape, columns=named + shape.columns, is_ordered=False))


def _width(source: exp.Expr) -> float:
    """How many columns a VALUES list or a table function has, or infinity if that is not known."""
    source = source.this if isinstance(source, exp.Lateral | exp.Table) else source
    if isinstance(source, exp.Values):
        return len(source.expressions[0].expressions) or 1
    if isinstance(source, exp.Unnest):
        return len(source.expressions) + (source.args.get("offset") is True)
    return 1 if isinstance(source, exp.GenerateSeries) else float("inf")


def combined(left: Shape, right: Shape, *, by_name: bool) -> Shape:
    """The columns of a union."""
    shape = Shape(is_ordered=left.is_ordered and not by_name, keeps_rows=False)
    shape.pass_on(left)
    shape.pass_on(right)
    if left.rest is not None or right.rest is not None:
        shape.rest = (left.rest or frozenset()) | (right.rest or frozenset())
    for family, origins in [*left.engine_named.items(), *right.engine_named.items()]:
        shape.add_engine_named(family, origins)
    if by_name:
        names = dict.fromkeys(name for name, _ in [*left.columns, *right.columns] if name)
        absent = {name: Value(shape.engine_named_origins(name), null="known") for name in names}
        shape.columns = [(name, either([side.get(name) or absent[name] for side in (left, right)])) for name in names]
    elif left.has_positions and right.has_positions and len(left.columns) == len(right.columns):
        shape.columns = [(name, either([a, b])) for (name, a), (_, b) in zip(left.columns, right.columns, strict=True)]
    else:
        anything = right.everything() | {GUESSED}
        shape.columns = [
            (name, Value(v.origins | anything, copies=v.copies, basis=v.basis)) for name, v in left.columns
        ]
        shape.dropped = left.dropped
        shape.passes, shape.rest = left.passes, (left.rest or frozenset()) | anything if left.is_open else None
        for family in list(shape.engine_named):
            shape.add_engine_named(family, anything)
    for name, value in shape.columns:
        if not name:
            shape.add_engine_named(UNNAMED, value.origins)
    return shape
