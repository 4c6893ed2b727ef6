"""Every name and value reaches SQL through these functions, so a user's text stays text."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal

from layergate.project.nodes import Relation
from layergate.text import spans

SURPLUS = '"layergate surplus"'


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def table(relation: Relation) -> str:
    return ".".join(quote(part) for part in (relation.database, relation.schema, relation.name) if part)


def literal(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int():
            return f"({value})" if value < 0 else str(value)
        case Decimal():
            return f"({value:f})"
        case float():
            return f"'{float(value)!r}'::double"
        case datetime():
            return f"'{value.isoformat(' ')}'::{'timestamptz' if value.tzinfo else 'timestamp'}"
        case date():
            return f"'{value.isoformat()}'::date"
        case time():
            return f"'{value.isoformat()}'::time"
        case str():
            parts = ["'" + part.replace("'", "''") + "'" for part in value.split("\0")]
            return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"
    raise TypeError(f"{type(value).__name__} has no SQL literal")


def all_of(*conditions: str) -> str:
    needed = [condition for condition in conditions if condition != "true"]
    return " and ".join(f"({condition})" for condition in needed) or "true"


def any_of(*conditions: str) -> str:
    needed = [condition for condition in conditions if condition != "false"]
    return " or ".join(f"({condition})" for condition in needed) or "false"


def among(value: str, literals: Iterable[str]) -> str:
    members = ", ".join(dict.fromkeys(literals))
    return f"{value} in ({members})" if members else "false"


def on_days(day: str, days: Iterable[date]) -> str:
    """Returns a condition for these days, written as ranges so that the engine can skip other days' blocks."""
    listed = sorted(days)
    runs = spans(listed)
    if len(runs) > 20:
        return among(day, map(literal, listed))
    overall = f"{day} between {literal(runs[0][0])} and {literal(runs[-1][1])}" if len(runs) > 1 else "true"
    return all_of(overall, any_of(*(f"{day} between {literal(first)} and {literal(last)}" for first, last in runs)))


def days_after(day: str, days: int | str) -> str:
    return f"({day} + {days} * interval 1 day)::date"


def local_time(moment: str, timezone: str) -> str:
    """Returns SQL that converts an instant to a zone's local time. The cast tells a transpiler the direction."""
    return f"timezone({literal(timezone)}, ({moment})::timestamptz)"


def instant(local: str, timezone: str) -> str:
    """Returns SQL that converts a zone's local time to an instant."""
    return f"timezone({literal(timezone)}, ({local})::timestamp)"


def numbers(count: int) -> str:
    """A query of `layergate_n` from 0 up to `count` and a little beyond. Engines differ in how they make a series."""
    places = range(len(str(max(count - 1, 1))))
    digits = " union all ".join(f"select {digit} as digit" for digit in range(10))
    total = " + ".join(f"{10**place} * place_{place}.digit" for place in places)
    return f"select {total} as layergate_n from {' cross join '.join(f'({digits}) as place_{p}' for p in places)}"


def surplus(one: str, other: str, names: Sequence[str]) -> str:
    """A query of the distinct rows of two tables, whose columns line up by position and are `names` in the first.

    `SURPLUS` is how many times more the first has the row. Few engines have `except all`.
    """
    both = f"select *, 1 as {SURPLUS} from {one} union all select *, -1 from {other}"
    grouping = f" group by {quote_all(names)}" if names else ""
    return f"select {', '.join([*map(quote, names), f'sum({SURPLUS}) as {SURPLUS}'])} from ({both}){grouping}"


def differences(one: str, other: str, names: Sequence[str]) -> str:
    """A query of two numbers: the rows that only the first table has, and those that only the second has."""
    sides = (f"coalesce(sum(greatest({sign}{SURPLUS}, 0)), 0)" for sign in ("", "-"))
    return f"select {', '.join(sides)} from ({surplus(one, other, names)})"
