"""What a condition proves where it holds, or where it does not: that something is not zero, or not NULL."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from layergate.lineage.facts import Value

_FLIPPED: dict[type, type] = {exp.GT: exp.LT, exp.LT: exp.GT, exp.GTE: exp.LTE, exp.LTE: exp.GTE}
_NEGATED: dict[type, type] = {
    exp.GT: exp.LTE, exp.LTE: exp.GT, exp.LT: exp.GTE, exp.GTE: exp.LT, exp.EQ: exp.NEQ, exp.NEQ: exp.EQ,
    exp.NullSafeEQ: exp.NEQ, exp.NullSafeNEQ: exp.EQ,
}  # fmt: skip


@dataclass(frozen=True)
class Guards:
    facts: frozenset[tuple[str, str]] = frozenset()
    """Pairs of an expression's key and `positive`, `nonzero` or `present`."""
    column_tables: frozenset[tuple[str, str]] = frozenset()
    """The name and the table of each column in the conditions, since a key holds no table."""

    def where(self, condition: exp.Expr | None, *, holds: bool = True) -> "Guards":
        if not condition:
            return self
        column_tables = {(column.name.lower(), column.table.lower()) for column in condition.find_all(exp.Column)}
        return Guards(self.facts | frozenset(_proven(condition, holds)), self.column_tables | column_tables)

    def columns(self) -> list[str]:
        return sorted({name for name, _ in self.facts} & {name for name, _ in self.column_tables})

    def aliased(self, alias: str, expression: exp.Expr) -> "Guards":
        """`having total > 0` says the same of the sum that `total` names."""
        same = {
            (key(expression), fact) for name, fact in self.facts if name == alias and (alias, "") in self.column_tables
        }
        return replace(self, facts=self.facts | same)

    def refine(self, expression: exp.Expr, value: Value) -> Value:
        if not self.facts or isinstance(expression, exp.Literal | exp.Predicate):
            return value
        name, inner = key(expression), bare(expression)
        tables = {table for column, table in self.column_tables if column == name}
        if isinstance(inner, exp.Column) and inner.table and tables and not tables & {"", inner.table.lower()}:
            return value
        if (name, "present") in self.facts:
            value = replace(value, null="never")
        if (name, "positive") in self.facts:
            return replace(value, sign="positive")
        return replace(value, sign="nonzero") if (name, "nonzero") in self.facts and not value.is_nonzero else value


def bare(expression: exp.Expr) -> exp.Expr:
    while isinstance(expression, exp.Paren | exp.Cast):
        expression = expression.this
    return expression


def key(expression: exp.Expr) -> str:
    """A key for the expression that ignores table, case and casts, so that `t.n`, `N` and `n::double` are equal."""
    inner = bare(expression)
    if isinstance(inner, exp.Column | exp.Literal):
        return inner.name.lower()
    return f"{inner.key}({','.join(key(child) for child in inner.iter_expressions())})"


def number(expression: exp.Expr) -> float | None:
    inner = bare(expression)
    if isinstance(inner, exp.Neg):
        return None if (value := number(inner.this)) is None else -value
    return float(inner.name) if isinstance(inner, exp.Literal) and inner.is_number else None


def _proven(condition: exp.Expr, holds: bool) -> Iterator[tuple[str, str]]:
    condition = condition.unnest()
    if isinstance(condition, exp.Not):
        yield from _proven(condition.this, not holds)
    elif isinstance(condition, exp.And if holds else exp.Or):
        yield from (fact for side in condition.iter_expressions() for fact in _proven(side, holds))
    elif isinstance(condition, exp.Connector):
        yield from set(_proven(condition.left, holds)) & set(_proven(condition.right, holds))
    elif isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null):
        yield from [(key(condition.this), "present")] if holds == bool(condition.args.get("negate")) else []
    elif isinstance(condition, exp.Between) and holds:
        yield from _compared(condition.this, exp.GTE, condition.args["low"])
    elif isinstance(condition, exp.In):
        members = [number(member) for member in condition.expressions]
        yield from [(key(condition.this), "nonzero")] if members and (0 in members) != holds else []
    elif isinstance(condition, exp.Binary) and type(condition) in _NEGATED:
        operator = type(condition) if holds else _NEGATED[type(condition)]
        operator = exp.NEQ if operator is exp.NullSafeNEQ else operator
        for left, kind, right in (
            (condition.left, operator, condition.right),
            (condition.right, _FLIPPED.get(operator, operator), condition.left),
        ):
            yield from _compared(left, kind, right)
            if holds and not isinstance(condition, exp.NullSafeEQ | exp.NullSafeNEQ):
                yield key(left), "present"


def _compared(left: exp.Expr, operator: type, right: exp.Expr) -> Iterator[tuple[str, str]]:
    bound, inner = number(right), bare(left)
    if operator in (exp.NEQ, exp.GT, exp.LT):  # `a <> b` guards a division by `a - b`
        yield f"sub({key(left)},{key(right)})", "nonzero"
    if bound is None:
        return
    if operator is exp.GTE:
        yield f"sub({key(left)},{bound - 1:g})", "nonzero"
    is_positive = (operator is exp.GT and bound >= 0) or (operator in (exp.GTE, exp.EQ) and bound > 0)
    is_nonzero = (operator in (exp.NEQ, exp.LT) and bound == 0) or (operator in (exp.LT, exp.LTE, exp.EQ) and bound < 0)
    if is_positive or is_nonzero:
        yield key(left), "positive" if is_positive else "nonzero"
        if isinstance(inner, exp.Abs | exp.Coalesce):
            yield key(inner.this), "nonzero"
