"""The rows that a rule is asked about, and how SQL sees their values."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from layergate.rules.history.baselines import Past
from layergate.rules.history.health import Health
from layergate.warehouse.base import ForRules
from layergate.warehouse.columns import Columns, Kind
from layergate.warehouse.sql import quote

Day = date | None
"""None stands for all the rows where they are not cut into days, and for rows without a day where they are."""

POSITION = quote("layergate position")


class Unsupported(Exception):
    """SQL would not give GX's answer, so GX's pandas engine runs the rule."""


@dataclass(frozen=True)
class OtherTable:
    sql: str
    partition: str | None = None


@dataclass(frozen=True)
class Rows:
    source: str
    """What follows `from`: a table, or a query in brackets."""
    columns: Columns
    timezone: str = "UTC"
    day: str | None = None
    """SQL for each row's day, where the rows are judged day by day."""
    days: Mapping[Day, int] = field(default_factory=dict)
    """The days to judge in that case, with their row counts."""
    keeps_days_apart: bool = False
    """If true, a value counts as a duplicate only when it repeats within one day."""
    dated_by: Callable[[], str | None] = lambda: None
    """Gives SQL for each row's day, whether or not the rows are judged day by day."""
    held: str | None = None
    """SQL for the quarantined rows that belong with these. A reconciliation rule counts them."""
    whole: str | None = None
    """The whole table, if `source` is only some of its days."""
    tables: Callable[[str], OtherTable] = lambda name: OtherTable(quote(name))
    """Looks up another table that a rule names."""
    business_day: date = field(default_factory=date.today)
    past: Mapping[str, Past] = field(default_factory=dict)
    """Each rule's history, by its series."""
    waived: Callable[[str], Container[date]] = lambda rule_id: ()
    unloaded: Sequence[str] = ()
    """Columns that the landed files hold and the source does not declare."""
    health: Health = field(default_factory=Health)

    @property
    def day_or_null(self) -> str:
        return self.day or "null::date"

    @property
    def numbered(self) -> str:
        """The source with each row's `POSITION`."""
        return f"(select *, row_number() over () as {POSITION} from {self.source})"


@dataclass(frozen=True)
class Value:
    """A column as GX sees it: NaN is missing, and enums and UUIDs are text."""

    sql: str
    kind: Kind

    def __str__(self) -> str:
        return self.sql

    def require(self, *kinds: Kind) -> None:
        if self.kind not in kinds:
            raise Unsupported


@dataclass(frozen=True)
class Domain:
    warehouse: ForRules
    rows: Rows
    within: str = "true"
    """The rule's row condition."""

    def value(self, name: str) -> Value:
        column = self.rows.columns[name]
        return Value(self.warehouse.as_judged(column), column.kind)

    def over(self, order: str = "") -> str:
        """A window over the rows that are judged together."""
        return f"over ({f'partition by {self.rows.day} ' if self.rows.day else ''}{order and f'order by {order}'})"


@dataclass(frozen=True)
class Measure:
    """How to get one metric for each day."""

    sql: str | None
    """An aggregate that shares a scan with the others, a query of (day, value...) rows, or None for a known value."""
    finish: Callable[[Any], Any] = lambda value: value
    """Turns the engine's value, which is None for a day without rows, into GX's."""
    is_query: bool = False
    is_list: bool = False
    """Whether the query has a row for each member of a day's list. `finish` gets the members in order."""


def known(value: Any) -> Measure:
    return Measure(None, lambda _: value)


def listed(query: str, finish: Callable[[list[Any]], Any]) -> Measure:
    """Drivers differ in how they return an array, so a list comes as (day, member) rows."""
    return Measure(query, lambda members: finish(members or []), is_query=True, is_list=True)


def counted(condition: str) -> Measure:
    return Measure("count(*)" if condition == "true" else f"count_if({condition})", lambda n: n or 0)


def sql_column(sql: str) -> str | None:
    """The column that a piece of SQL names, if it is no more than a name."""
    match = re.fullmatch(r'\s*(?:([^\W\d]\w*)|"((?:[^"]|"")+)")\s*', sql)
    return match and (match[1] or match[2].replace('""', '"'))


def key_sql(warehouse: ForRules, columns: Columns, sql: str) -> str:
    """A key as dbt takes it, which is a column's name or any expression, as a piece of our SQL."""
    name = sql_column(sql)
    return f"({warehouse.raw_sql(sql)})" if name is None else quote(columns[name].name)


def comparable(values: Sequence[Value]) -> None:
    """Raises `Unsupported` for values of different type families, which SQL and pandas compare differently."""
    families = {
        Kind.DECIMAL: Kind.INTEGER,
        Kind.FLOAT: Kind.INTEGER,
        Kind.DOUBLE: Kind.INTEGER,
        Kind.DATE: Kind.TIMESTAMP,
    }
    kinds = {families.get(value.kind, value.kind) for value in values}
    if len(kinds) > 1 or Kind.OTHER in kinds:
        raise Unsupported
