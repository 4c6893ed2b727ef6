"""Loads a model by replacing whole days."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from layergate.errors import UserError
from layergate.partitions.columns import follow_renames, refuse_lost_values
from layergate.partitions.contents import Contents, day_contents, day_of, equal_days
from layergate.partitions.decisions import reopening
from layergate.partitions.handover import BAD_ROWS, NEEDS_A_DAY, LoadQuery, ReplacedRows, Upserts
from layergate.partitions.load import Load, Written
from layergate.partitions.model import DailyInput
from layergate.partitions.planner import accepting_loss
from layergate.partitions.sql.calls import Call, CallInput, Files
from layergate.partitions.state import NO_ROWS, RowCounts
from layergate.project.nodes import Relation
from layergate.text import day_list, digest, folded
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
        state = self.outlook.state
        if (
            plan.kept
            or max(state.cutoff, state.decisions.first_open) > date.min
            or self.outlook.is_windowed
            or not plan.redo
        ):
            day = self._day(warehouse.columns(f"({warehouse.raw_sql(sql + chr(10))})"))
            chosen = exp.or_(self._written(day), day.is_(exp.null()))  # the gate refuses a row without a day
            query = tree("select * from $model as built where $chosen", model=raw(f"(\n{sql}\n)"), chosen=chosen)
            sql = transpiled(query, template.dialect)
        held = table(quarantine) if self._carried and quarantine and warehouse.exists(quarantine) else None
        days = warehouse.sql(self._written(column("_day")))
        return LoadQuery(self._with_archived_rows(warehouse, sql, held), days, bad_rows=self._bad_rows(warehouse, held))

    def unchanged_days(self, warehouse: Warehouse, batch: str) -> set[date]:
        """Checksums only choose the days to compare, since the gate skips rules on what this returns."""
        recorded, redo = self.outlook.state.partitions, self.plan.redo
        days = [day for day in self.outlook.rewritten if redo[day].cause not in ("asked", "interrupted", "lost")]
        if not days:
            return set()
        dated = self._day(warehouse.columns(batch))
        alike = (
            d
            for d, held in day_contents(warehouse, batch, dated, days).items()
            if held.checksum == recorded[d].contents
        )
        return equal_days(warehouse, batch, self.node.in_sql, dated, alike)

    def _replaced(self, warehouse: Warehouse, query: LoadQuery, batch: Columns) -> ReplacedRows:
        if landed := self.outlook.landed:
            follow_renames(warehouse, self.node, landed.source)
        day = self._day(warehouse.columns(self.node.in_sql))
        written = self._written(day)
        replaced = warehouse.sql(exp.or_(written, day.is_(exp.null())) if self.plan.checks_undated else written)
        is_closed = self.outlook.state.decisions.closed_through is not None
        refuse_lost_values(
            warehouse, self.node, batch, f"not ({replaced})", from_files=bool(landed), is_closed=is_closed
        )
        return ReplacedRows(replaced)

    def written(self, warehouse: Warehouse, table: str) -> Written:
        plan, summary = self.plan, self.outlook.state.summary
        was = summary.rows if summary and not plan.starts_empty else None
        if self.is_no_op and was and not plan.given_up:
            return Written({}, was)
        columns = warehouse.columns(table)
        types, ran_hooks = digest(columns.types), self.outlook.model.hooks.is_active and not self.is_no_op
        has_other_columns = was is None or was.types != types
        reads_all = plan.discovery_window or ran_hooks or has_other_columns
        found = day_contents(warehouse, table, self._day(columns), None if reads_all else {*plan.redo, *plan.given_up})
        counts = {day: held.rows for day, held in found.items()}
        changed = {*plan.given_up, *(self._changed_by_hooks(found, was, types) if ran_hooks and was else ())}
        staying = plan.kept - changed
        old = {day: rows for day, rows in (was.by_day if was else counts).items() if day in staying}
        return Written(
            dict.fromkeys(changed, NO_ROWS) | {day: found[day].checksum for day in found.keys() - staying},
            RowCounts(self.outlook.model.day_column, {d: counts[d] for d in found.keys() - staying} | old, types),
            {day: found[day].checksum for day in found.keys() & staying} if has_other_columns else {},
        )

    def _changed_by_hooks(self, found: Mapping[date, Contents], was: RowCounts, types: str) -> set[date]:
        """The kept days from which hooks have deleted rows. Any other change is refused: each build would repeat it."""
        recorded, changed, refused = self.outlook.state.partitions, set(), []
        for day in self.plan.kept - self.outlook.current.altered:
            now, rows = found.get(day, Contents(0, NO_ROWS)), was.by_day.get(day, 0)
            is_comparable = rows and types == was.types and day in recorded
            if now.rows != rows or (is_comparable and now.checksum != recorded[day].contents):
                changed.add(day)
                refused += [day] if now.rows >= rows else []
        if closed := [day for day in changed if self.outlook.state.decisions.is_closed(day)]:
            raise UserError(
                f"A hook, or something before this build, has changed rows of {day_list(closed)}, which are closed. "
                f"Nothing was published. Limit the hook to later days, or run: {reopening(self.node.name, min(closed))}"
            )
        if refused and not self.outlook.accepts_loss:
            raise UserError(
                f"A hook, or something before this build, has changed rows of {day_list(refused)}, which the build "
                "does not redo. Nothing was published. Make the hook's change in the SELECT, or limit it to the rows "
                f"that lack it. To keep the changed rows this once: {accepting_loss(self.node.name)}"
            )
        return changed

    def notes_on_empty(self, days: Sequence[date]) -> list[str]:
        landed, notes = self.outlook.landed, []
        empty = [day for day in days if landed and day in landed.deliveries and landed.deliveries[day].files]
        awaits_files = self.source_rows and not (landed and landed.watermark)  # an ingest lands nothing on a quiet day
        if missing := [day for day in days if awaits_files and day not in empty]:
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
            return CallInput(
                tree("select * from $landed", landed=raw(warehouse.transpile(self.source_rows.table(warehouse))))
            )
        if position not in model.direct_inputs:
            return CallInput(call.all_rows)
        known = None if model.hooks.is_active else self.outlook.columns[position]
        columns = known or warehouse.columns(warehouse.raw_sql(model.direct_inputs[position].sql))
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

    @property
    def _carried(self) -> str | None:
        """The condition for a stored row to be of an archived file whose day is rebuilt."""
        deliveries = self.outlook.landed.deliveries if self.outlook.landed else {}
        files = [name for day, delivery in deliveries.items() if day in self.plan.redo for name in delivery.carried]
        return among("_file", map(literal, files)) if files else None

    def _bad_rows(self, warehouse: Warehouse, quarantine: str | None) -> str | None:
        """Those of archived files stay."""
        read = self.source_rows and self.source_rows.bad_rows(warehouse)
        tables = [read] if read else []
        if quarantine and "_cause" in warehouse.columns(quarantine):
            tables.append(f"{quarantine} where _rule = {literal(BAD_ROWS)} and {self._carried}")
        return (
            f"({' union all '.join(f'select _day, _file, _line, _cause from {t}' for t in tables)})" if tables else None
        )

    def _with_archived_rows(self, warehouse: Warehouse, sql: str, quarantine: str | None) -> str:
        """Adds the stored rows of archived files whose day is rebuilt. Their quarantined rows are judged again."""
        if not ((landed := self.outlook.landed) and self._carried):
            return sql
        declared = {found.name.lower(): found.reading.aliases for found in landed.source.columns}
        parts, wanted = (
            [f"select * from (\n{sql}\n)"],
            warehouse.columns(f"({warehouse.raw_sql(sql + chr(10))})").names,
        )
        for holder in [self.node.in_sql, *([quarantine] if quarantine else [])]:
            held = {folded(name): quote(name) for name in warehouse.columns(holder).names}
            spellings = ([name, *declared.get(name.lower(), ())] for name in wanted)
            cells = (next((held[folded(n)] for n in names if folded(n) in held), "null") for names in spellings)
            is_row = f" and _rule <> {literal(BAD_ROWS)}" * (holder == quarantine)
            parts.append(f"select {', '.join(cells)} from {holder} where {self._carried}{is_row}")
        return warehouse.dialect.assembled(" union all ".join(parts))
