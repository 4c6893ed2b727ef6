"""Reads the rows of a buffer's source, for the days that a build writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from layergate.landing.folder import let_settle
from layergate.landing.problems import Problem
from layergate.partitions import source_table
from layergate.partitions.outlook import Outlook
from layergate.partitions.unchanged_values import UnchangedValues
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse
from layergate.warehouse.duck import embedded_beside


@dataclass(frozen=True)
class SourceRows:
    source: Node
    table: str
    undeclared: Mapping[str, str]
    """The columns that are not loaded, each with the file or table that holds it."""
    problems: Sequence[Problem] = ()

    @property
    def notes(self) -> list[str]:
        return [
            f"The column `{name}` of {holder} is not loaded. To keep it, declare it in {self.source.path}."
            for name, holder in self.undeclared.items()
        ]


def read_source(
    warehouse: Warehouse, project: Project, outlook: Outlook, source: Node, progress: Callable[[str], None]
) -> SourceRows:
    days = _days_to_read(outlook, source)
    if outlook.landed:
        return _read_files(warehouse, project, outlook, days, progress)
    rows = source_table.rows_of(warehouse, project, outlook.model.node, source, days)
    return SourceRows(source, rows, dict.fromkeys(source_table.undeclared(warehouse, source), str(source.relation)))


def _days_to_read(outlook: Outlook, source: Node) -> set[date]:
    days: set[date] = set()
    for each in outlook.inputs if outlook.plan.redo else ():
        if each.read.table.node and each.read.table.node.id == source.id:
            needed = outlook.needed_days(each.read.call)
            days |= set(each.days) if needed is None else needed
    return days


def _read_files(
    warehouse: Warehouse, project: Project, outlook: Outlook, days: set[date], progress: Callable[[str], None]
) -> SourceRows:
    from layergate.landing.loader import Arrival, Loader, layout_of
    from layergate.landing.nul import nul_problems

    assert outlook.landed
    source, day_column = outlook.landed.source, outlook.model.node.partition or "dt"
    arrivals = [
        Arrival(file, day, rank, delivery.records[file.name].version)
        for day, delivery in outlook.landed.deliveries.items()
        if day in days
        for rank, file in enumerate(delivery.files, start=len(delivery.records) - len(delivery.files))
    ]
    let_settle(arrival.file for arrival in arrivals)
    with embedded_beside(warehouse) as embedded:
        layout = layout_of(embedded, source, day_column)
        loaded = Loader(embedded, layout, day_column, project.config.timezone).load(arrivals, progress)
        rows, problems = loaded.table, list(loaded.problems)
        if layout.spec.format == "debezium" and not problems:
            rows, problems = UnchangedValues(warehouse, embedded, outlook, layout, rows).fill()
        nuls = [] if warehouse.stores_nul else [*nul_problems(embedded, rows, layout, day_column)]
        uploaded = warehouse.upload(embedded, f"(from {rows} limit 0)" if nuls else rows)
    return SourceRows(source, uploaded, loaded.undeclared, [*problems, *nuls])
