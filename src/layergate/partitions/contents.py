"""What a table holds on each day: how many rows, and their checksum."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from layergate.partitions.state import UNDATED, State
from layergate.text import digest
from layergate.warehouse.base import ENCODING, Warehouse
from layergate.warehouse.columns import Column, Columns, Kind
from layergate.warehouse.tree import among_days, column, parsed, raw, tree

_SAMPLES = {
    "BIGINT": "-7",
    "INTEGER": "7",
    "DOUBLE": "0.5",
    "DECIMAL(9,2)": "1.25",
    "BOOLEAN": "true",
    "DATE": "'2024-03-01'",
    "TIMESTAMP": "'2024-03-01 12:30:00'",
    "VARCHAR": "'text of more than sixteen bytes'",
    "SMALLINT": "null",
}


@dataclass(frozen=True)
class Contents:
    rows: int
    checksum: str


def day_of(found: Column, timezone: str, *, is_cast: bool = False) -> exp.Expr | None:
    if is_cast and found.kind is Kind.ZONED:
        return tree("$moment::date", moment=column(found.name))
    return parsed(sql) if (sql := found.day(timezone)) else None


def checksum_version(warehouse: Warehouse) -> str:
    """Names our encoding and the engine's hash. The hash is known by its answer, so most upgrades change nothing."""
    columns = Columns(Column(f"c{i}", kind) for i, kind in enumerate(_SAMPLES))
    row = ", ".join(f"({value})::{kind} as c{i}" for i, (kind, value) in enumerate(_SAMPLES.items()))
    return f"{ENCODING}-{digest(warehouse.value(f'select {warehouse.checksum(columns)} from (select {row})'))[:12]}"


def day_contents(
    warehouse: Warehouse, source: str, day: exp.Expr, days: Iterable[date] | None, encoding: int = ENCODING
) -> dict[date, Contents]:
    """Days without rows are left out. The order of the columns does not count, except in the first encoding."""
    columns = warehouse.columns(source)
    columns = columns if encoding == 1 else Columns(sorted(columns, key=lambda each: each.name.lower()))
    query = tree(
        "select $day, count(*), $checksum from $source where $chosen group by 1",
        day=day,
        checksum=raw(warehouse.transpile(warehouse.checksum(columns, encoding))),
        source=raw(warehouse.transpile(source)),
        chosen=day.is_(exp.null()).not_() if days is None else among_days(day, days),
    )
    found = warehouse.rows(warehouse.sql(query))
    return {day: Contents(rows, digest(columns.types, rows, checksum)) for day, rows, checksum in found}


def count_rows(warehouse: Warehouse, source: str, day: str) -> dict[date, int]:
    counted = warehouse.rows(f"select {day}, count(*) from {source} group by 1")
    return {found or UNDATED: rows for found, rows in counted}


def equal_days(warehouse: Warehouse, one: str, other: str, day: exp.Expr, days: Iterable[date]) -> set[date]:
    """The `days` on which two tables hold exactly the same rows. No hash is involved."""
    columns, days = warehouse.columns(one), set(days)
    if not days or columns.types != warehouse.columns(other).types:
        return set()
    cells = ", ".join(f"{warehouse.encoded(each)} as c{i}" for i, each in enumerate(columns))
    dated, chosen = warehouse.sql(day), warehouse.sql(among_days(day, days))
    both = " union all ".join(
        f"select {dated} as day, {cells}, {side} as side from {source} where {chosen}"
        for source, side in ((one, 1), (other, -1))
    )
    names = ", ".join(f"c{i}" for i, _ in enumerate(columns))
    differing = f"select day from ({both}) group by day, {names} having sum(side) <> 0"
    return days - {found for (found,) in warehouse.rows(f"select distinct day from ({differing})")}


def altered_days(state: State, found: Mapping[date, int]) -> set[date]:
    """The days on which a table does not have the rows that its last build left. Expired days do not count."""
    recorded = state.summary.rows.by_day if state.summary and state.summary.rows else found
    differing = (day for day in {*recorded, *found} if recorded.get(day) != found.get(day))
    return {day for day in differing if day >= state.cutoff or day == UNDATED}
