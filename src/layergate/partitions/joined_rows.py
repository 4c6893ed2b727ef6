"""Checksums of the rows that each day looks up in a dimension. A change there redoes only the days that it reaches."""

from collections import defaultdict
from collections.abc import Set
from datetime import date, timedelta

from layergate.partitions.checksums import Checksums
from layergate.partitions.contents import day_of
from layergate.partitions.model import Join, Model, Table
from layergate.text import digest
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.tree import among_days, column, raw, tree


def joined_rows(
    warehouse: Warehouse, timezone: str, model: Model, checksums: Checksums, days: Set[date]
) -> dict[date, dict[str, str]]:
    """By day and table. A table is left out where nothing can be told."""
    found: dict[date, dict[str, str]] = defaultdict(dict)
    for table, joins in model.joins.items() if days else ():
        each = [_by_day(warehouse, timezone, checksums, table, join, days) for join in joins]
        for day in days if all(each) else ():
            found[day][table.name] = digest([of_join[day] for of_join in each])
    return found


def _by_day(
    warehouse: Warehouse, timezone: str, checksums: Checksums, table: Table, join: Join, days: Set[date]
) -> dict[date, str]:
    facts, columns, binding = checksums.columns(join.facts), checksums.columns(table), join.binding
    has_files = join.facts.node is not None and join.facts.node.files is not None
    if not (facts and columns) or has_files or checksums.is_pending(table) or checksums.is_pending(join.facts):
        return {}
    read = Columns(each for each in columns if each.name.lower() in join.columns)
    is_known = len(read.names) == len(join.columns) and join.foreign_key in facts and binding.column in facts
    if not is_known or (day := day_of(facts[binding.column], timezone, is_cast=binding.is_cast)) is None:
        return {}
    windows = {d: [d - timedelta(ago) for ago in range(min(binding.before + 1, d.toordinal()))] for d in days}
    query = tree(  # DuckDB takes ten times as long for an inner join
        """select facts.day, count(looked_up.found), sum(looked_up.hashed)::varchar
        from (select $day as day, $foreign_key as wanted from $facts where $chosen) as facts
        left join (select $key as found, $hashed as hashed from $table) as looked_up on facts.wanted = looked_up.found
        group by facts.day""",
        day=day,
        foreign_key=column(facts[join.foreign_key].name),
        facts=raw(join.facts.sql),
        chosen=among_days(day, set().union(*windows.values())),
        key=column(columns[join.key].name),
        hashed=raw(warehouse.transpile(warehouse.row_hash(read))),
        table=raw(table.sql),
    )
    sums = {found: rest for found, *rest in warehouse.rows(warehouse.sql(query))}
    return {d: digest(read.types, [sums.get(other) for other in window]) for d, window in windows.items()}
