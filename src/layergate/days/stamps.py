"""What a table holds on each day, as digests that change when its rows do."""

from collections.abc import Iterable, Mapping, Set
from datetime import date

from layergate.days.book import NO_ROWS, Book
from layergate.days.window import missing_days
from layergate.engine.sql import on_days
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import digest


class Stamps:
    def __init__(self, warehouse: Warehouse, project: Project, pending: Mapping[str, Set[date]] | None = None) -> None:
        """`pending` holds, for a dry run, the days that each node is about to change."""
        self._warehouse = warehouse
        self._project = project
        self._pending = {} if pending is None else pending

    def of(self, node: Node) -> dict[date, str] | None:
        """None for a table that is not cut into days."""
        pending = self._pending.get(node.id, ())
        day = self.day(node)
        if node.loads == "days" or (node.loads and not day):
            stamps = {day: record.stamp for day, record in Book(self._warehouse, node).days().items()}
        elif day:
            stamps = self.scan(node)
            if node.files:  # as among files, a day that is missing between two others has no rows
                stamps = dict.fromkeys(missing_days(sorted(stamps)), NO_ROWS) | stamps
        elif pending and not self._warehouse.exists(node.relation):
            stamps = {}
        else:
            return None
        stamps |= dict.fromkeys(pending, "pending")
        if node.loads == "keys" and not day:  # a zipper: its state on a day follows from all the days up to it
            running = ""
            return {day: (running := digest(running, stamps[day])) for day in sorted(stamps)}
        return stamps

    def scan(self, node: Node, days: Iterable[date] | None = None) -> dict[date, str]:
        day, columns = self.day(node), self._warehouse.columns(node.in_sql)
        assert day
        chosen = f"{day} is not null" if days is None else on_days(day, list(days))
        sums = f"select {day}, count(*), {self._warehouse.checksum(columns)} from {node.in_sql}"
        found = self._warehouse.rows(f"{sums} where {chosen} group by 1")
        return dict.fromkeys(days or (), NO_ROWS) | {day: digest(columns.types, *rest) for day, *rest in found}

    def day(self, node: Node) -> str | None:
        """SQL for the day of each row, if the table exists and has a partition column."""
        try:
            column = self._warehouse.columns(node.in_sql).partition(node.partition)
        except QueryError:
            return None
        return column.day(self._project.config.timezone) if column else None

    def horizon(self, node: Node) -> date:
        """The days before this one are gone from a table, because they expired there or in what it is rebuilt from."""
        if node.files and (day := self.day(node)):  # clearing out a source table deletes nothing downstream
            return self._warehouse.value(f"select min({day}) from {node.in_sql}") or date.max
        if node.kind != "model":
            return date.min
        horizon = Book(self._warehouse, node).horizon()
        if node.materialized != "incremental" and any(n.lifecycle_days for n in self._project.ancestors(node)):
            horizon = max([horizon, *map(self.horizon, self._project.inputs(node))])
        if horizon > date.min and not node.loads and (day := self.day(node)):  # a rebuild may have brought them back
            oldest = self._warehouse.value(f"select min({day}) from {node.in_sql}")
            return date.min if oldest and oldest < horizon and node.materialized != "incremental" else horizon
        return horizon

    def is_built(self, node: Node) -> bool:
        return node.kind == "source" or self._warehouse.exists(node.relation)
