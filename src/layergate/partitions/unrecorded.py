"""Makes a record for a table that has none."""

from dataclasses import replace
from datetime import date, timedelta

from layergate.landing.feed import FileRecord
from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.contents import day_contents, day_of
from layergate.partitions.model import Model
from layergate.partitions.state import (
    Partition,
    State,
)
from layergate.project.graph import OUR_DIALECT, Project
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse


def completed(warehouse: Warehouse, project: Project, stored: State, model: Model, checksums: Checksums) -> State:
    """Fills in the state of a table that has none, such as one built another way, from the rows that it holds."""
    node, summary = model.node, stored.summary
    if not stored.has_table or (stored.partitions and (summary is None or summary.kind == model.kind)):
        return stored
    columns, blank = checksums.columns(table_of(node)), replace(stored, partitions={}, summary=None)
    cutoffs = {r.table.name: checksums.cutoff(r.table.node) for r in model.daily if r.table.node}
    if model.keyed:  # Only the rows whose changes have expired need to be kept.
        cutoff = max(cutoffs.values(), default=date.min)
        if cutoff == date.min or not columns or any(name not in columns for name in model.keyed.added_columns):
            return replace(blank, has_table=False)
        expired = Partition(oldest=dict.fromkeys(cutoffs, date.min), checksum="unknown")
        return replace(blank, partitions={cutoff - timedelta(1): expired})
    partition = columns and columns.get(node.partition or "dt")
    day = partition and day_of(partition, project.config.timezone)
    if not (columns and day):
        return replace(blank, has_table=False)
    files = _files_in(warehouse, node, day.sql(OUR_DIALECT)) if "_file" in columns and project.file_source(node) else {}
    partitions = {
        found: Partition(oldest=model.oldest_used(found), checksum=held.checksum, files=files.get(found, {}))
        for found, held in day_contents(warehouse, node.in_sql, day, None).items()
    }
    return replace(stored, partitions=partitions, summary=summary if not partitions else None)


def _files_in(warehouse: Warehouse, node: Node, day: str) -> dict[date, dict[str, FileRecord]]:
    found = warehouse.rows(f"select {day}, array_agg(distinct _file) from {node.in_sql} group by 1")
    return {day: dict.fromkeys(filter(None, names), FileRecord("", "")) for day, names in found}
