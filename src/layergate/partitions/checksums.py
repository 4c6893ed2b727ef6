"""Checksums of a model's inputs: whole, by day, or by the days on which their rows are valid.

Those of a table that layergate loads by day are recorded, and so cost nothing. Any other table is scanned.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import accumulate
from typing import Any
from uuid import uuid4

from sqlglot import exp

from layergate.partitions import watermarks
from layergate.partitions.contents import altered_days, count_rows, day_contents, day_of
from layergate.partitions.known import Known
from layergate.partitions.model import Table
from layergate.partitions.sql.calls import Binding
from layergate.partitions.state import NO_DAY, NO_ROWS, Partition, State
from layergate.partitions.window import missing_days
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import digest
from layergate.warehouse.base import ENCODING, QueryError, Warehouse
from layergate.warehouse.columns import Column, Columns
from layergate.warehouse.tree import among_days, column, raw, tree

Scans = dict[str, Any]
"""The results of scans, by a digest of their query, each with the revision of the table that it read."""


@dataclass(frozen=True)
class DailyChecksums:
    checksums: Mapping[date, str] = field(default_factory=dict)
    oldest: Mapping[date, date] | None = None
    """For each day, the oldest partition that holds its rows. It is None if the days are the partitions."""
    undated: str = NO_ROWS
    rows: Mapping[date, int] = field(default_factory=dict)


@dataclass(frozen=True)
class VersionChecksums:
    """A running checksum: a row is added on the day that it becomes valid, and taken off when it no longer is."""

    days: Sequence[date] = ()
    checksums: Sequence[str] = ()

    def on(self, day: date) -> str:
        position = bisect_right(self.days, day)
        return self.checksums[position - 1] if position else NO_ROWS


def table_of(node: Node) -> Table:
    return Table(node.name, node.in_sql, node)


class Checksums:
    def __init__(
        self,
        warehouse: Warehouse,
        project: Project,
        known: Known | None = None,
        pending: Mapping[str, Set[date]] | None = None,
        encoding: int = ENCODING,
    ) -> None:
        """`pending` holds, for a dry run, the days that each node is about to change."""
        self._warehouse, self._project, self._encoding = warehouse, project, encoding
        self._known = known or Known()
        self._pending = {} if pending is None else pending
        self._columns: dict[str, Columns | None] = {}
        self.earlier_scans: Mapping[str, Any] = {}
        self.scans: Scans = {}
        """The scans of loaded tables. The model records them, and the next build passes them as `earlier_scans`."""

    def columns(self, table: Table) -> Columns | None:
        """Returns the table's columns, or None if it cannot be read."""
        if table.sql not in self._columns:
            try:
                known = self._known.columns.get(table.sql)
                self._columns[table.sql] = known or self._warehouse.columns(self._warehouse.raw_sql(table.sql))
            except QueryError:
                self._columns[table.sql] = None
        return self._columns[table.sql]

    def describe_as(self, table: Table, types: Mapping[str, str]) -> None:
        """Declares the columns of a source whose rows are in files, so that there is no table to describe."""
        self._columns[table.sql] = Columns(Column(name, kind) for name, kind in types.items())

    def partition(self, table: Table) -> Column | None:
        columns = self.columns(table)
        return columns.partition(table.declared_partition) if columns else None

    def state(self, node: Node) -> State:
        return self._known.state(self._warehouse, node)

    def altered_days(self, node: Node, state: State) -> set[date]:
        """The days of a loaded table on which something other than its builds has added or deleted rows."""
        if node.in_sql in self._known.intact or not (state.summary and (counts := state.summary.rows)):
            return set()
        columns = self.columns(table_of(node))
        counted = columns.get(counts.column) if columns else None
        day, key = counted and counted.day(self._project.config.timezone), (node.in_sql, state.summary.revision)
        if day and key not in self._known.rows:
            self._known.rows[key] = count_rows(self._warehouse, self._warehouse.raw_sql(node.in_sql), day)
        return altered_days(state, self._known.rows.get(key, {}))

    def is_pending(self, table: Table) -> bool:
        return bool(self._pending_days(table))

    def whole(self, table: Table) -> str:
        """Returns a checksum of the whole table. A table that cannot be read always counts as changed."""
        columns = self.columns(table)
        if columns is None or self.is_pending(table):
            return uuid4().hex
        if (recorded := self._recorded(table)) is not None:
            return digest(columns.types, [(day, sum_) for day, sum_ in recorded.items() if sum_ != NO_ROWS])
        query = tree("select count(*), $checksum from $table", checksum=self._checksum(columns), table=raw(table.sql))
        return digest(columns.types, self._scan(table, query))

    def by_day(
        self, table: Table, name: str, *, is_cast: bool = False, only: Set[date] | None = None
    ) -> DailyChecksums:
        """With `only`, the other days may be left out."""
        columns, partition, timezone = self.columns(table), self.partition(table), self._project.config.timezone
        found = columns and columns.get(name)
        day = found and day_of(found, timezone, is_cast=is_cast)
        pending = dict.fromkeys(self._pending_days(table), "pending")
        if not (columns and day):
            return DailyChecksums(pending)
        is_partition = partition is not None and day == day_of(partition, timezone)
        if is_partition and (recorded := self._recorded(table)) is not None:
            summary = table.node and self.state(table.node).summary
            return DailyChecksums(recorded | pending, rows=summary.rows.by_day if summary and summary.rows else {})
        query = tree(
            "select $day, min($partition), count(*), $checksum from $table where $chosen group by 1",
            chosen=exp.true() if only is None else among_days(day, only),
            day=day,
            partition=(partition and day_of(partition, timezone)) or tree("null::date"),
            checksum=self._checksum(columns),
            table=raw(table.sql),
        )
        rows = {day: rest for day, *rest in self._scan(table, query)}
        undated = digest(rows.pop(None)) if None in rows else NO_ROWS
        checksums = {date.fromisoformat(day): digest(columns.types, *rest) for day, (_, *rest) in rows.items()}
        if table.node and table.node.files:  # as among files, a day that is missing between two others has no rows
            checksums |= dict.fromkeys(missing_days(sorted(checksums)), NO_ROWS)
        oldest = {date.fromisoformat(day): date.fromisoformat(row[0]) for day, row in rows.items() if row[0]}
        counts = {date.fromisoformat(day): row[1] for day, row in rows.items()}
        return DailyChecksums(checksums | pending, None if is_partition else oldest, undated, counts)

    def versions(self, table: Table, binding: Binding) -> VersionChecksums:
        """Checksums the rows that are valid on each day.

        A row's end date is left out unless the model reads it, so that closing a version changes no earlier day.
        """
        assert binding.until
        columns = self.columns(table)
        if not columns or binding.column not in columns or binding.until not in columns:
            return VersionChecksums()
        start, end = columns[binding.column], columns[binding.until]
        hashed = Columns(found for found in columns if binding.reads_until or found != end)
        query = tree(
            """select day, sum(sign), sum(sign * hashed)::varchar
            from (
                select case when sign = 1 then valid_from else valid_to end as day, sign, hashed
                from (select $start as valid_from, $end as valid_to, $hashed as hashed from $table where $start < $end)
                cross join (values (1), (-1)) as signs (sign)
            )
            group by day""",
            start=column(start.name),
            end=column(end.name),
            hashed=raw(self._warehouse.transpile(self._warehouse.row_hash(hashed, self._encoding))),
            table=raw(table.sql),
        )
        steps = sorted(self._scan(table, query))
        counts, sums = (accumulate(int(step[position]) for step in steps) for position in (1, 2))
        running = [digest(count, sum_) if count else NO_ROWS for count, sum_ in zip(counts, sums, strict=True)]
        days, first_pending = (
            [date.fromisoformat(step[0]) for step in steps],
            min(self._pending_days(table), default=None),
        )
        if first_pending:
            kept = bisect_right(days, first_pending)
            return VersionChecksums([*days[:kept], first_pending], [*running[:kept], "pending"])
        return VersionChecksums(days, running)

    def days_of_versions(self, table: Table, versions: VersionChecksums) -> list[date]:
        """Returns a zipper's complete days. For any other table, it is every day from first change to last."""
        if table.node and table.node.loads and (partitions := self.state(table.node).partitions):
            days = [day for day, p in partitions.items() if p.checksum != NO_DAY]
            if days and (watermark := self.watermark(table)):
                quiet = (days[-1] + timedelta(n) for n in range(1, (watermark - days[-1]).days))
                days = [*(day for day in days if day < watermark), *quiet]
            return [*days, *self._pending_days(table)]
        changes = [day for day in versions.days if day.year < date.max.year]
        return [*changes, *missing_days(changes)]

    def watermark(self, table: Table) -> date | None:
        return watermarks.of_table(self._project, table.node, self.state) if table.node else None

    def cutoff(self, node: Node) -> date:
        """Returns a table's retention cutoff. Earlier days have expired from it, or from what it is rebuilt from."""
        if node.files:  # clearing out a source table deletes nothing downstream
            return date.min if self._project.reads_files else self._oldest(node) or date.max
        if node.kind != "model":
            return date.min
        cutoff = self.state(node).cutoff
        if node.materialized != "incremental" and any(n.lifecycle_days for n in self._project.ancestors(node)):
            cutoff = max([cutoff, *map(self.cutoff, self._project.inputs(node))])
        if cutoff > date.min and node.materialized != "incremental":  # a rebuild may have brought them back
            return date.min if (self._oldest(node) or date.max) < cutoff else cutoff
        return cutoff

    def _oldest(self, node: Node) -> date | None:
        partition = self.partition(table_of(node))
        return min(self.by_day(table_of(node), partition.name).checksums, default=None) if partition else None

    def _pending_days(self, table: Table) -> Set[date]:
        return self._pending.get(table.node.id, frozenset()) if table.node else frozenset()

    def _trusted(self, table: Table) -> State | None:
        """Returns the partition state of a table that layergate loads, if that is known to describe its rows."""
        node = table.node
        if not (node and node.loads and (state := self.state(node)).partitions):
            return None
        is_dirty = any(partition.is_dirty for partition in state.partitions.values())
        return None if is_dirty or self.altered_days(node, state) else state

    def _recorded(self, table: Table) -> dict[date, str] | None:
        """Returns the checksums of a table that is loaded by day. It is scanned only if its record is in doubt."""
        if not (table.node and table.node.loads == "days" and (state := self.state(table.node)).partitions):
            return None
        recorded = {day: p for day, p in state.partitions.items() if p.checksum != NO_DAY}
        if self._trusted(table):
            return {day: p.checksum for day, p in recorded.items()}
        partition = self.partition(table)
        if not (dated := partition and day_of(partition, self._project.config.timezone)):
            return None
        found = day_contents(self._warehouse, self._warehouse.raw_sql(table.sql), dated, None, self._encoding)
        held = {day: recorded.get(day, Partition()).holding(contents.checksum) for day, contents in found.items()}
        rest = {day: p for day, p in recorded.items() if day < state.cutoff or p.checksum == NO_ROWS}
        return {day: p.checksum for day, p in sorted((rest | held).items())}

    def _checksum(self, columns: Columns) -> exp.Expr:
        return raw(self._warehouse.transpile(self._warehouse.checksum(columns, self._encoding)))

    def _commit(self, table: Table) -> str | None:
        is_source = table.node is not None and table.node.kind == "source"
        return self._warehouse.commit_of(table.node.relation) if table.node and is_source else None

    def _scan(self, table: Table, query: exp.Expr) -> list[list[Any]]:
        """Returns a query's rows, with dates as text.

        A table is scanned again only after it has been written to, if its record or the engine can tell.
        """
        sql, state = self._warehouse.sql(query), self._trusted(table)
        key, revision = digest(sql), state.summary.revision if state and state.summary else self._commit(table)
        known = self.earlier_scans.get(key)
        if revision and known and known[0] == revision:
            rows = known[1]
        elif (rows := self._known.scans.get(seen := key if state else f"{key} {revision}")) is None:
            rows = [[str(v) if isinstance(v, date) else v for v in row] for row in self._warehouse.rows(sql)]
            if table.node:  # dbt builds it before any of its readers
                self._known.scans[seen] = rows
            revision = revision if state or not revision or revision == self._commit(table) else None
        if revision:
            self.scans[key] = [revision, rows]
        return rows
