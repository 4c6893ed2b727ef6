"""The table `_layergate_release`, from which a dashboard can show how new the data of each released table is."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, partial
from pathlib import Path

import duckdb

from layergate.errors import UserError
from layergate.partitions import watermarks
from layergate.partitions.known import Known
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.base import ForRules, Warehouse
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal

CONTENTS = "_layergate_release"
_COLUMNS = "product varchar, table_name varchar, data_date date, released_at timestamptz, run varchar"

DataDates = Mapping[str, date | None]
"""The date of the newest data, by the name of each table in a release."""


def data_dates(warehouse: Warehouse, project: Project, tables: Mapping[str, Node]) -> DataDates:
    """Finds each table's last complete day.

    Where no watermark tells, that is its newest day, or else that of its input that is furthest behind.
    """
    state_of = partial(Known().state, warehouse)

    @cache
    def of(node_id: str) -> date | None:
        node = project.nodes[node_id]
        if node.kind == "source" and node not in tables.values():  # it may have moved on since it was read
            return None
        if watermark := watermarks.of_table(project, node, state_of):
            feeds = (n for n in project.ancestors(node) if not node.loads and n.loads and project.file_source(n))
            others = (watermarks.of_table(project, feed, state_of) for feed in feeds)
            return min([watermark, *filter(None, others)]) - timedelta(1)
        zone = project.config.timezone
        own = newest_day(warehouse, node.in_sql, node.partition, zone) if node.holds_rows else None
        return own or min(filter(None, (of(parent.id) for parent in project.parents(node))), default=None)

    return {name: of(node.id) for name, node in tables.items()}


def newest_day(warehouse: ForRules, source: str, partition: str | None, timezone: str) -> date | None:
    with suppress(UserError):  # an input that is gone, or a table that lacks its partition column
        if column := warehouse.columns(source).partition(partition):
            return warehouse.value(f"select max({column.day(timezone)}) from {source}")
    return None


def write_contents(file: Path, product: str, dates: DataDates, released_at: datetime, run: str) -> None:
    rows = [", ".join(map(literal, (product, name, day, released_at, run))) for name, day in dates.items()]
    try:
        connection = duckdb.connect(file)
    except duckdb.Error as error:
        raise UserError(f"Cannot write to the release {file}. {error}") from None
    with connection, (release := DuckDB(connection)).transaction():
        release.run(f"create table {CONTENTS} ({_COLUMNS})")
        release.run(f"insert into {CONTENTS} values ({'), ('.join(rows)})")
