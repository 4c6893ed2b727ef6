"""Loads a model by replacing whole days."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from layergate.errors import UserError
from layergate.landing.fields import folded
from layergate.partitions.checksums import day_checksums, day_of
from layergate.partitions.columns import follow_renames, refuse_lost_values
from layergate.partitions.handover import NEEDS_A_DAY, LoadQuery, ReplacedRows, Upserts
from layergate.partitions.load import Load
from layergate.partitions.model import DailyInput
from layergate.partitions.sql.calls import Call, CallInput, Files
from layergate.partitions.state import NO_DAY, NO_ROWS
from layergate.project.nodes import Relation
from layergate.text import day_list
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.sql import among, literal, quote, table
from layergate.warehouse.tree import among_days, column, raw, transpiled, tree


@dataclass(frozen=True)
class DayLoad(Load):
    def _query(
        self, warehouse: Warehouse, quarantine: Relation | None, upserts: Upserts | None, refused: str | None
    ) -> LoadQuery:
        """The model's SELECT, filtered to the days that this build writes."""
        plan, template = self.plan, self.outlook.model.template
        sql = template.filled(lambda position, call: call.query(self._given(warehouse, position, call)))
        if plan.kept or self.outlook.state.cutoff > date.min or self.outlook.is_windowed or not plan.redo:
            day = self._day(warehouse.columns(f"({warehouse.raw_sql(sql + chr(10))})"))
            chosen = exp.or_(self._written(day), day.is_(exp.null()))  # the gate refuses a row without a day
            query = tree("select * from $model as built where $chosen", model=raw(f"(\n{sql}\n)"), chosen=chosen)
            sql = transpiled(query, template.dialect)
        return LoadQuery(
            self._with_archived_rows(warehouse, sql, quarantine), warehouse.sql(self._written(column("_day")))
        )

    def unchanged_days(self, warehouse: Warehouse, batch: str) -> set[date]:
        recorded = self.outlook.state.partitions
        days = [d for d in self.outlook.rewritten if self.plan.redo[d].cause not in ("asked", "interrupted")]
        if not days:
            return set()
        found = day_checksums(warehouse, batch, self._day(warehouse.columns(batch)), days)
        return {day for day, checksum in found.items() if checksum == recorded[day].checksum}

    def make_room(self, warehouse: Warehouse, query: LoadQuery, batch: str, unchanged: Set[date]) -> ReplacedRows:
        if self.plan.replaces_table:
            return ReplacedRows("true")
        if landed := self.outlook.landed:
            follow_renames(warehouse, self.node, landed.source)
        replaced = warehouse.sql(self._written(self._day(warehouse.columns(self.node.in_sql))))
        refuse_lost_values(warehouse, self.node, warehouse.columns(batch), f"not ({replaced})", from_files=bool(landed))
        return ReplacedRows(replaced)

    def checksums(self, warehouse: Warehouse, table: str) -> Mapping[date, str]:
        plan = self.plan
        if self.is_no_op or not (plan.redo or plan.discovery_window or self.node.hooks):
            return {}
        days = None if plan.discovery_window or self.node.hooks else plan.redo  # a hook can write to any day
        found = day_checksums(warehouse, table, self._day(warehouse.columns(table)), days)
        if not self.node.hooks:
            return {day: checksum for day, checksum in found.items() if day not in plan.kept}
        recorded = self.outlook.state.partitions
        emptied = [day for day in plan.kept if day in recorded and recorded[day].checksum != NO_DAY]
        return dict.fromkeys(emptied, NO_ROWS) | found

    def notes_on_empty(self, days: Sequence[date]) -> list[str]:
        landed, notes = self.outlook.landed, []
        empty = [day for day in days if landed and day in landed.deliveries and landed.deliveries[day].files]
        if missing := [day for day in days if self.source_rows and day not in empty]:
            what = "file" if landed else "source row"
            notes.append(f"No {what} for {day_list(missing)}: counted as 0 rows, and loaded when it comes.")
        return notes + ([f"The files of {day_list(empty)} hold no rows: counted as 0 rows."] if empty else [])

    def _written(self, day: exp.Expr) -> exp.Expr:
        """The condition for a day to be one that this build writes."""
        if not (window := self.plan.discovery_window):
            return among_days(day, self.plan.redo)
        within = day.between(window.first, window.last or date.max)
        return exp.and_(within, exp.not_(among_days(day, self.plan.kept)))

    def _day(self, columns: Columns) -> exp.Expr:
        partition = columns.get(self.node.partition or "dt") and columns.partition(self.node.partition)
        if not partition or (day := day_of(partition, self.project.config.timezone)) is None:
            raise UserError(NEEDS_A_DAY)
        return day

    def _given(self, warehouse: Warehouse, position: int, call: Call) -> CallInput:
        model, needed = self.outlook.model, self.outlook.needed_days(position)
        if isinstance(call, Files):
            assert self.source_rows
            return CallInput(tree("select * from $landed", landed=raw(warehouse.transpile(self.source_rows.table))))
        if position not in model.direct_inputs:
            return CallInput(call.all_rows)
        columns = warehouse.columns(warehouse.raw_sql(model.direct_inputs[position].sql))
        days = {day for each in self.outlook.inputs if each.read.call == position for day in each.days}
        if needed is None:
            return CallInput(call.all_rows, sorted(days) or None, columns.names)
        chosen = self._filter(model.filters[position], columns, needed)
        rows = tree("select * from $input where $chosen", input=raw(call.sampled or call.input), chosen=chosen)
        return CallInput(rows, sorted(days & needed), columns.names)

    def _filter(self, read: DailyInput, columns: Columns, days: set[date]) -> exp.Expr:
        binding = read.binding
        if binding.until:
            start, end = column(columns[binding.column].name), column(columns[binding.until].name)
            first, last = min(days, default=date.max), max(days, default=date.min)
            return tree("$start <= $last and $first < $end", start=start, end=end, first=first, last=last)
        day = day_of(columns[binding.column], self.project.config.timezone, is_cast=binding.is_cast)
        if day is None:
            raise UserError(
                f"`{binding.column}` of {read.table.name} gives the day, so it must hold dates or timestamps."
            )
        return (
            exp.or_(among_days(day, days), day.is_(exp.null())) if self.plan.checks_undated else among_days(day, days)
        )

    def _with_archived_rows(self, warehouse: Warehouse, sql: str, quarantine: Relation | None) -> str:
        """Adds the stored rows of archived files whose day is rebuilt. Their quarantined rows are judged again."""
        landed = self.outlook.landed
        deliveries = landed.deliveries if landed else {}
        files = [name for day, delivery in deliveries.items() if day in self.plan.redo for name in delivery.carried]
        if not (landed and files):
            return sql
        declared = {found.name.lower(): found.reading.aliases for found in landed.source.columns}
        parts, wanted = (
            [f"select * from (\n{sql}\n)"],
            warehouse.columns(f"({warehouse.raw_sql(sql + chr(10))})").names,
        )
        for holder in [self.node.in_sql, *([table(quarantine)] if quarantine and warehouse.exists(quarantine) else [])]:
            held = {folded(name): quote(name) for name in warehouse.columns(holder).names}
            spellings = ([name, *declared.get(name.lower(), ())] for name in wanted)
            cells = (next((held[folded(n)] for n in names if folded(n) in held), "null") for names in spellings)
            parts.append(f"select {', '.join(cells)} from {holder} where {among('_file', map(literal, files))}")
        return warehouse.dialect.assembled(" union all ".join(parts))
