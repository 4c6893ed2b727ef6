"""Reads a condition for what it says about the days of two columns."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from layergate.partitions.sql.column_types import LOCAL, ZONELESS, Holds, holds

_DAYS_IN = {"DAY": 1, "DAYS": 1, "WEEK": 7, "WEEKS": 7}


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
        return self.is_cast or holds(self.column) is Holds.DATES

    @property
    def may_be_zoned(self) -> bool:
        """Whether the column's day can depend on a time zone."""
        return holds(self.column) not in ZONELESS

    @property
    def is_instant(self) -> bool:
        """Whether it is a timestamp with a time zone, as it is stored."""
        return holds(self.column) is Holds.INSTANTS and not self.is_cast

    @property
    def is_ordered_by_day(self) -> bool:
        """Whether adding 1 gives the next day. That is not so for text, or for numbers such as 20240301."""
        return self.is_cast or holds(self.column) in LOCAL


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
        return Term(node) if node.table and not node.db and not node.is_star else None
    if _is_date_of(node):
        inner = node.this.unnest()
        found = term(inner.this if _is_start_of_day(inner) else inner)
        return found and Term(found.column, True, found.offset)
    if _is_start_of_day(node) and (found := term(node.this)) and holds(found.column) in LOCAL:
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
    is_whole = isinstance(number, exp.Literal) and number.name.isdecimal() and (number is not length or number.is_int)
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
    """Yields, in both orders, each pair of terms that the condition makes equal, and so of the same day."""
    for part in conjuncts(condition):
        if isinstance(part, exp.EQ) and (left := term(part.this)) and (right := term(part.expression)):
            are_moments = all(each.is_ordered_by_day or each.is_instant for each in (left, right))
            are_alike = not left.may_be_zoned and holds(left.column) is holds(right.column)
            if left.offset == right.offset and (are_moments or are_alike):
                yield from ((left, right), (right, left))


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
        return bool(node.this) and _has_only(node, "this")
    return type(node) in (exp.Cast, exp.TryCast) and holds(node) is Holds.DATES and _has_only(node, "this", "to")


def _is_start_of_day(node: exp.Expr) -> bool:
    is_trunc = isinstance(node, exp.DateTrunc | exp.TimestampTrunc)
    return is_trunc and node.text("unit").upper() == "DAY" and _has_only(node, "this", "unit")


def _has_only(node: exp.Expr, *arguments: str) -> bool:
    return all(part.arg_key in arguments for part in node.iter_expressions())
