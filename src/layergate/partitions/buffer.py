"""Reads the rows of a buffer's source, for the days that a build writes."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date

from layergate.landing.feed import Loaded
from layergate.partitions import source_table
from layergate.partitions.outlook import Outlook
from layergate.partitions.unchanged_values import UnchangedValues
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse
from layergate.warehouse.duck import embedded_beside

NOTES_SHOWN = 5


@dataclass(frozen=True)
class SourceRows:
    source: Node
    loaded: Loaded
    embedded: Warehouse | None = None
    """For files, the database that holds their rows until `close` is called."""
    close: Callable[[], None] = lambda: None

    def table(self, warehouse: Warehouse) -> str:
        """Call it in the transaction that reads the rows, since a scratch table need not outlast that."""
        return warehouse.upload(self.embedded, self.loaded.table) if self.embedded else self.loaded.table

    def bad_rows(self, warehouse: Warehouse) -> str | None:
        return warehouse.upload(self.embedded, self.loaded.bad_rows) if self.embedded and self.loaded.bad_rows else None

    @property
    def notes(self) -> list[str]:
        return [
            f"The column `{name}` of {holder} is not loaded. To keep it, declare it in {self.source.path}."
            for name, holder in self.loaded.undeclared.items()
        ] + self.loaded.notes[:NOTES_SHOWN]


def read_source(
    warehouse: Warehouse, project: Project, outlook: Outlook, source: Node, progress: Callable[[str], None]
) -> SourceRows:
    days = _days_to_read(outlook, source)
    if outlook.landed:
        return _read_files(warehouse, outlook, days, progress)
    rows = source_table.rows_of(warehouse, project, outlook.model.node, source, days)
    undeclared = dict.fromkeys(source_table.undeclared(warehouse, source), str(source.relation))
    return SourceRows(source, Loaded(rows, undeclared=undeclared))


def _days_to_read(outlook: Outlook, source: Node) -> set[date]:
    days: set[date] = set()
    for each in outlook.inputs if outlook.plan.redo else ():
        if each.read.table.node and each.read.table.node.id == source.id:
            needed = outlook.needed_days(each.read.call)
            days |= set(each.days) if needed is None else needed
    return days


def _read_files(warehouse: Warehouse, outlook: Outlook, days: set[date], progress: Callable[[str], None]) -> SourceRows:
    feed, day_column = outlook.landed, outlook.model.node.partition or "dt"
    assert feed and feed.source.files
    with ExitStack() as stack:
        embedded = stack.enter_context(embedded_beside(warehouse))
        loaded = feed.read(embedded, days, day_column, progress, stores_nul=warehouse.stores_nul)
        if feed.source.files.format == "debezium" and not loaded.problems:
            loaded.table, loaded.problems = UnchangedValues(warehouse, embedded, outlook, loaded.table).fill()
        return SourceRows(feed.source, loaded, embedded, stack.pop_all().close)
