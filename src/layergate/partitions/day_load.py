"""Loads a model by replacing whole days."""

from collections.abc import Callable, Mapping
from datetime import date, timedelta

from sqlglot import exp

from layergate.errors import UserError
from layergate.landing.fields import folded
from layergate.landing.folder import let_settle
from layergate.partitions import source_table
from layergate.partitions.checksums import day_checksums, day_of
from layergate.partitions.columns import follow_renames, refuse_lost_values
from layergate.partitions.handover import NEEDS_A_DAY, ReplacedRows
from layergate.partitions.load import Load
from layergate.partitions.model import DailyInput
from layergate.partitions.sql.calls import Call, CallInput, Files
from layergate.partitions.state import NO_DAY, NO_ROWS
from layergate.partitions.unchanged_values import UnchangedValues
from layergate.project.nodes import Node, Relation
from layergate.text import day_list
from layergate.warehouse.columns import Columns
from layergate.warehouse.sql import among, literal, quote, table
from layergate.warehouse.tree import among_days, column, raw, transpiled, tree


class DayLoad(Load):
    def land(self, source: Node, progress: Callable[[str], None]) -> None:
        """Reads the source's rows for the days to build, and adds any faults in its files to `problems`."""
        days = self._days_to_land(source)
        if self.outlook.landed:
            holders = self._read_files(source, days, progress)
        else:
            self.landed = source_table.rows_of(self._warehouse, self._project, self.node, source, days)
            holders = dict.fromkeys(source_table.undeclared(self._warehouse, source), str(source.relation))
        self.unloaded = list(holders)
        for name, holder in holders.items():
            self.notes.append(
                f"The column `{name}` of {holder} is not loaded. To keep it, declare it in {source.path}."
            )

    def select(self, quarantine: Relation | None, refused: str | None) -> str:
        """Returns the model's SELECT, filtered to the days that this build writes."""
        if not self.plan.writes:
            return self.no_rows
        warehouse, plan, template = self._warehouse, self.plan, self.outlook.model.template
        sql = template.filled(lambda position, call: call.query(self._given(position, call)))
        if not plan.kept and self.outlook.state.cutoff == date.min and not self.outlook.is_windowed and plan.redo:
            return self._with_archived_rows(sql, quarantine)
        day = self._day(warehouse.columns(f"({warehouse.raw_sql(sql + chr(10))})"))
        chosen = exp.or_(self.written(day), day.is_(exp.null()))  # the gate refuses a row without a day
        query = tree("select * from $model as built where $chosen", model=raw(f"(\n{sql}\n)"), chosen=chosen)
        return self._with_archived_rows(transpiled(query, template.dialect), quarantine)

    def written(self, day: exp.Expr) -> exp.Expr:
        if not (window := self.plan.discovery_window):
            return among_days(day, self.plan.redo)
        within = day.between(window.first, window.last or date.max)
        return exp.and_(within, exp.not_(among_days(day, self.plan.kept)))

    def replaced(self) -> ReplacedRows:
        if self.plan.replaces_table:
            return ReplacedRows("true")
        day = self._day(self._warehouse.columns(self.node.in_sql))
        return ReplacedRows(self._warehouse.sql(self.written(day)))

    def check_columns(self, batch: Columns) -> None:
        if self.plan.replaces_table:
            return
        if landed := self.outlook.landed:
            follow_renames(self._warehouse, self.node, landed.source)
        kept = f"not ({self.replaced().condition})"
        refuse_lost_values(self._warehouse, self.node, batch, kept, from_files=landed is not None)

    def unchanged_days(self, batch: str) -> set[date]:
        recorded = self.outlook.state.partitions
        days = [d for d in self.outlook.rewritten if self.plan.redo[d].cause not in ("asked", "interrupted")]
        if not days:
            return set()
        found = day_checksums(self._warehouse, batch, self._day(self._warehouse.columns(batch)), days)
        return {day for day, checksum in found.items() if checksum == recorded[day].checksum}

    def _checksums(self, source: str) -> Mapping[date, str]:
        plan = self.plan
        if self.is_no_op or not (plan.redo or plan.discovery_window or self.node.hooks):
            return {}
        days = None if plan.discovery_window or self.node.hooks else plan.redo  # a hook can write to any day
        found = day_checksums(self._warehouse, source, self._day(self._warehouse.columns(source)), days)
        self._note_empty_days(sorted(self.expected_days - found.keys()))
        if not self.node.hooks:
            return {day: checksum for day, checksum in found.items() if day not in plan.kept}
        recorded = self.outlook.state.partitions
        emptied = [day for day in plan.kept if day in recorded and recorded[day].checksum != NO_DAY]
        return dict.fromkeys(emptied, NO_ROWS) | found

    def _day(self, columns: Columns) -> exp.Expr:
        partition = columns.get(self.node.partition or "dt") and columns.partition(self.node.partition)
        if not partition or (day := day_of(partition, self._project.config.timezone)) is None:
            raise UserError(NEEDS_A_DAY)
        return day

    def _needed_days(self, position: int) -> set[date] | None:
        """Returns the days for which a macro call must produce rows, or None if it must produce them all."""
        read = self.outlook.model.filters.get(position)
        if read is None or self.plan.discovery_window:
            return None
        return {
            day - timedelta(n) for day in self.plan.redo for n in range(min(read.binding.before + 1, day.toordinal()))
        }

    def _given(self, position: int, call: Call) -> CallInput:
        model, needed = self.outlook.model, self._needed_days(position)
        if isinstance(call, Files):
            assert self.landed
            return CallInput(tree("select * from $landed", landed=raw(self._warehouse.transpile(self.landed))))
        if position not in model.direct_inputs:
            return CallInput(call.all_rows)
        columns = self._warehouse.columns(self._warehouse.raw_sql(model.direct_inputs[position].sql))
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
        day = day_of(columns[binding.column], self._project.config.timezone, is_cast=binding.is_cast)
        if day is None:
            raise UserError(
                f"`{binding.column}` of {read.table.name} gives the day, so it must hold dates or timestamps."
            )
        return (
            exp.or_(among_days(day, days), day.is_(exp.null())) if self.plan.checks_undated else among_days(day, days)
        )

    def _days_to_land(self, source: Node) -> set[date]:
        days: set[date] = set()
        for each in self.outlook.inputs if self.plan.redo else ():
            if each.read.table.node and each.read.table.node.id == source.id:
                needed = self._needed_days(each.read.call)
                days |= set(each.days) if needed is None else needed
        return days

    def _read_files(self, source: Node, days: set[date], progress: Callable[[str], None]) -> Mapping[str, str]:
        from layergate.landing.loader import Arrival, Loader, layout_of
        from layergate.landing.nul import nul_problems

        assert self.outlook.landed
        warehouse, day_column = self._warehouse, self.node.partition or "dt"
        arrivals = [
            Arrival(file, day, rank, delivery.records[file.name].version)
            for day, delivery in self.outlook.landed.deliveries.items()
            if day in days
            for rank, file in enumerate(delivery.files, start=len(delivery.records) - len(delivery.files))
        ]
        let_settle(arrival.file for arrival in arrivals)
        with warehouse.embedded() as embedded:
            layout = layout_of(embedded, source, day_column)
            loader = Loader(embedded, layout, day_column, self._project.config.timezone)
            loaded = loader.load(arrivals, progress)
            self.problems += loaded.problems
            if layout.spec.format == "debezium" and not loaded.problems:
                loaded.table, unfilled = UnchangedValues(warehouse, embedded, self.outlook, layout, loaded.table).fill()
                self.problems += unfilled
            nuls = [] if warehouse.stores_nul else [*nul_problems(embedded, loaded.table, layout, day_column)]
            self.problems += nuls
            self.landed = warehouse.upload(embedded, f"(from {loaded.table} limit 0)" if nuls else loaded.table)
        return loaded.undeclared

    def _with_archived_rows(self, sql: str, quarantine: Relation | None) -> str:
        """Adds the stored rows of archived files whose day is rebuilt. Their quarantined rows are judged again."""
        landed, warehouse = self.outlook.landed, self._warehouse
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

    def _note_empty_days(self, days: list[date]) -> None:
        landed = self.outlook.landed
        empty = [day for day in days if landed and day in landed.deliveries and landed.deliveries[day].files]
        if missing := [day for day in days if self.landed and day not in empty]:
            what = "file" if landed else "source row"
            self.notes.append(f"No {what} for {day_list(missing)}: counted as 0 rows, and loaded when it comes.")
        if empty:
            self.notes.append(f"The files of {day_list(empty)} hold no rows: counted as 0 rows.")
