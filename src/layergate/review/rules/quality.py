"""Review rules on SQL that runs, but can give a wrong answer."""

import re
from collections.abc import Iterator, Sequence

import sqlglot
from sqlglot import exp

from layergate.lineage.guards import bare, number
from layergate.lineage.models import Lineage, ParsedModel, declared_type
from layergate.project.graph import OUR_DIALECT
from layergate.review.findings import Issue, as_code, at, mention, rule


def parts(model: ParsedModel, *kinds: type) -> Iterator[exp.Expr]:
    return model.query.find_all(*kinds, bfs=False) if model.query else iter(())


@rule("zero-denominator", "quality")
def zero_denominator(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """A division by zero puts infinity or NaN in a report, or fails the build, on the first quiet day."""
    for division in parts(model, exp.Div, exp.IntDiv, exp.Mod):
        divisor = division.expression
        if number(divisor) == 0:
            yield at(model, divisor), "This divides by zero."
        elif not divisor.find(exp.Column, exp.AggFunc, exp.Query):
            continue
        elif id(divisor) in model.values and not model.value(divisor).is_nonzero:
            yield (
                at(model, divisor),
                f"{as_code(divisor)} can be zero. Divide by `nullif({as_code(divisor).strip('`')}, 0)`.",
            )


@rule("null-comparison", "quality")
def null_comparison(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """`= null` is never true, one NULL makes `not in` false for every row, and one NULL term makes a sum NULL."""
    for comparison in parts(model, exp.EQ, exp.NEQ):
        if any(isinstance(bare(side), exp.Null) for side in comparison.iter_expressions()):
            fix = "is null" if isinstance(comparison, exp.EQ) else "is not null"
            yield at(model, comparison), f"{as_code(comparison)} is never true. Use `{fix}`."
    for case in (case for case in parts(model, exp.Case) if case.this):
        if any(isinstance(bare(branch.this), exp.Null) for branch in case.args["ifs"]):
            yield at(model, case), "`case x when null` never matches. Use `case when x is null`."
    for test in (test for test in parts(model, exp.In) if isinstance(_outside_brackets(test), exp.Not)):
        inner = model.shapes.get(id(test.args.get("query")))
        if any(isinstance(bare(member), exp.Null) for member in test.expressions):
            yield at(model, test), "`not in` is never true when its list holds NULL. Take the NULL out."
        elif inner and len(inner.columns) == 1 and inner.columns[0][1].null != "never":
            fix = "Use `not exists`, or filter the NULLs out."
            yield at(model, test), f"`not in` finds no row once `{inner.columns[0][0]}` holds one NULL. {fix}"
    for addition in parts(model, exp.Add, exp.Sub):
        outside = _outside_brackets(addition)
        if isinstance(outside, exp.Add | exp.Sub | exp.Coalesce | exp.Predicate):
            continue
        columns = [term for term in _terms(addition) if isinstance(term, exp.Column)]
        # Whether a column can be NULL is seldom stated. That matters in a sum, which drops the whole row unseen.
        risky = (
            ("known", "unknown")
            if isinstance(outside, exp.Sum)
            else ("known",)
            if isinstance(addition, exp.Add)
            else ()
        )
        nullable = [column for column in columns if model.value(column).null in risky]
        if len(columns) > 1 and nullable:
            name = as_code(nullable[0])
            yield (
                at(model, addition),
                f"{as_code(addition)} is NULL wherever {name} is. Use `coalesce({name.strip('`')}, 0)`.",
            )


def _outside_brackets(expression: exp.Expr) -> exp.Expr | None:
    parent = expression.parent
    while isinstance(parent, exp.Paren):
        parent = parent.parent
    return parent


def _terms(expression: exp.Expr) -> Iterator[exp.Expr]:
    inner = bare(expression)
    if isinstance(inner, exp.Add | exp.Sub):
        yield from (term for side in (inner.left, inner.right) for term in _terms(side))
    else:
        yield inner


@rule("column-order", "quality")
def column_order(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """Unions and inserts match columns by position, so two columns of one type can swap without an error."""
    for union in (union for union in parts(model, exp.SetOperation) if not union.args.get("by_name")):
        left, right = (model.shapes.get(id(union.args[side])) for side in ("this", "expression"))
        if not left or not right:
            continue
        if left.is_open and right.is_open and left.passes != right.passes:
            yield (
                at(model, union.expression),
                "This union takes `*` of tables whose column order is unknown. Add `by name`.",
            )
        elif swapped := _swapped([name for name, _ in left.columns], [name for name, _ in right.columns]):
            yield at(model, union.expression), f"This union puts {swapped}. Reorder the columns, or add `by name`."
    for insert in (insert for hook in model.node.hooks for insert in _inserts(hook.sql)):
        listed = [name.name.lower() for name in insert.this.expressions] if isinstance(insert.this, exp.Schema) else []
        selected = (
            [name.lower() for name in insert.expression.named_selects]
            if isinstance(insert.expression, exp.Query)
            else []
        )
        if not listed and not insert.args.get("by_name"):
            yield (
                mention(model, "insert "),
                "A hook inserts by position. List the columns, or use `insert into ... by name`.",
            )
        elif swapped := _swapped(listed, selected):
            yield mention(model, "insert "), f"A hook's insert puts {swapped}. Reorder the columns."


def _swapped(first: Sequence[str], second: Sequence[str]) -> str | None:
    """Describes two columns that have changed places.

    Different names in one position are ordinary, unless each name also appears elsewhere in the other list.
    """
    for ours, theirs in zip(first, second, strict=False):
        if ours and theirs and ours != theirs and theirs in first and ours in second:
            return f"`{theirs}` under `{ours}`"
    return None


def _inserts(hook: str) -> Iterator[exp.Insert]:
    try:
        statements = sqlglot.parse(
            re.sub(r"\{[%#].*?[%#]\}", "", re.sub(r"\{\{.*?\}\}", "x", hook, flags=re.S), flags=re.S),
            dialect=OUR_DIALECT,
        )
    except sqlglot.errors.SqlglotError:
        return
    yield from (statement for statement in statements if isinstance(statement, exp.Insert) and statement.expression)


@rule("type-drift", "quality")
def type_drift(model: ParsedModel, lineage: Lineage) -> Iterator[Issue]:
    """A column that changes type between layers rounds values, and makes joins cast or miss."""
    project = lineage.project
    declared = {column.name.lower(): declared_type(column.type) for column in model.node.columns}
    for name, value in lineage.as_input(model.node).columns:
        own = model.shape.listed(name)
        is_computed = own is not None and own.reads_a_column and own.cast_of is None
        for parent in project.parents(model.node) if value.type and not is_computed else ():
            is_read = own is None or not own.reads_a_column or own.cast_of == (parent.id, name)
            upstream = lineage.as_input(parent).listed(name)
            if is_read and not project.is_raw(parent) and upstream and upstream.type not in (None, value.type):
                how = "declared" if declared.get(name) else "cast"
                problem = f"`{name}` is {upstream.type} in {parent.name} and is {how} as {value.type} here."
                casts = [cast for cast in parts(model, exp.Cast) if model.value(cast).cast_of == (parent.id, name)]
                where = at(model, casts[-1]) if casts else mention(model, name)
                yield where, f"{problem} Cast it once, on entry, or give it another name."
