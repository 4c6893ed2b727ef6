"""Reads a condition for what it says about the days of two columns."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

Type = exp.DataType.Type
_DAYS_IN = {"DAY": 1, "DAYS": 1, "WEEK": 7, "WEEKS": 7}
_ZONED = (Type.TIMESTAMPTZ, Type.TIMESTAMPLTZ)


@dataclass(frozen=True)
class Term:
    """A column, or its cast to a date, plus or minus a whole number of days."""

    column: exp.Column
    is_cast: bool = False
    offset: int = 0

    @property
    def place(self) -> tuple[str, str]:
        return self.column.table, self.column.name

    @property
    def is_date(self) -> bool:
        return self.is_cast or self.column.is_type(Type.DATE)

    @property
    def is_zoned(self) -> bool:
        """Whether its day depends on a time zone."""
        return self.column.is_type(*_ZONED)

    @property
    def is_ordered_by_day(self) -> bool:
        """Whether adding 1 gives the next day. That is not so for text, or for numbers such as 20240301."""
        is_other = self.column.is_type(*exp.DataType.TEXT_TYPES, *exp.DataType.NUMERIC_TYPES, *_ZONED)
        return self.is_cast or not is_other


@dataclass(frozen=True)
class AtMost:
    """`low <= high`, or `low < high`."""

    low: Term
    high: Term
    is_strict: bool = False

    @property
    def lead(self) -> int:
        """By how many days, at most, the low column's day can be after the high column's."""
        return self.high.offset - self.low.offset - (self.is_strict and self.high.is_date)


def term(node: exp.Expr) -> Term | None:
    node = node.unalias().unnest()
    if isinstance(node, exp.Column):
        return Term(node) if node.table else None
    if _is_date_of(node):
        inner = node.this.unnest()
        found = term(inner.this if _is_start_of_day(inner) else inner)
        return found and Term(found.column, True, found.offset)
    if _is_start_of_day(node) and (found := term(node.this)) and not found.is_zoned:
        return Term(found.column, True, found.offset)
    if isinstance(node, exp.Add | exp.Sub) and (found := term(node.this)) and found.is_ordered_by_day:
        days = days_in(node.expression)
        if days is not None:
            return Term(found.column, found.is_cast, found.offset + (days if isinstance(node, exp.Add) else -days))
    return None


def days_in(length: exp.Expr) -> int | None:
    """Returns the number of days in an expression such as `7` or `interval 7 day`, or None for any other."""
    length = length.unnest()
    unit = length.text("unit").upper() if isinstance(length, exp.Interval) else "DAY"
    number = length.this.unnest() if isinstance(length, exp.Interval) else length
    is_whole = isinstance(number, exp.Literal) and number.name.isdecimal()
    return int(number.name) * _DAYS_IN[unit] if is_whole and unit in _DAYS_IN else None


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    if condition is not None:
        condition = condition.unnest()
        if isinstance(condition, exp.And):
            yield from conjuncts(condition.this)
            yield from conjuncts(condition.expression)
        else:
            yield condition


def equalities(condition: exp.Expr | None) -> Iterator[tuple[Term, Term]]:
    """Yields each pair of terms that the condition requires to be equal, in both orders."""
    for part in conjuncts(condition):
        if isinstance(part, exp.EQ) and (left := term(part.this)) and (right := term(part.expression)):
            yield from ((left, right), (right, left)) if left.offset == right.offset else ()


def bounds(condition: exp.Expr | None) -> Iterator[AtMost]:
    for part in conjuncts(condition):
        for low, high in _sides(part):
            terms = term(low), term(high)
            if terms[0] and terms[1] and terms[0].is_ordered_by_day and terms[1].is_ordered_by_day:
                yield AtMost(terms[0], terms[1], isinstance(part, exp.LT | exp.GT))


def _sides(part: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    if isinstance(part, exp.Between) and not part.args.get("symmetric"):
        return [(part.args["low"], part.this), (part.this, part.args["high"])]
    sides = [(part.this, part.expression)] if isinstance(part, exp.LT | exp.LTE | exp.EQ) else []
    return sides + ([(part.expression, part.this)] if isinstance(part, exp.GT | exp.GTE | exp.EQ) else [])


def _is_date_of(node: exp.Expr) -> bool:
    if isinstance(node, exp.Date):
        return len(list(node.iter_expressions())) == 1
    return isinstance(node, exp.Cast) and node.to.is_type(Type.DATE) and not node.args.get("format")


def _is_start_of_day(node: exp.Expr) -> bool:
    return isinstance(node, exp.DateTrunc | exp.TimestampTrunc) and node.text("unit").upper() == "DAY"
