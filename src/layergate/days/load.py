"""One build of a model that is loaded by day: lands its files, fills in its SQL, and records its days."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, timedelta

from layergate.days import fromtable
from layergate.days.book import NO_ROWS, Book, DayRecord
from layergate.days.columns import follow_renames, refuse_lost_values
from layergate.days.plan import DayPlan
from layergate.days.slots import fill_slots, with_columns
from layergate.days.stamps import Stamps
from layergate.engine.columns import Columns
from layergate.engine.sql import among, literal, on_days, quote
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.landing.folder import let_settle
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import day_list


class DayLoad:
    def __init__(
        self, warehouse: Warehouse, project: Project, node: Node, plan: DayPlan, *, is_trial: bool = False
    ) -> None:
        self.plan = plan
        self._is_trial = is_trial
        self.landed: str | None = None
        """The table of the rows read from files."""
        self.unloaded: list[str] = []
        self._warehouse = warehouse
        self._project = project
        self._node = node
        self._source: Node | None = None
        self._stamps = Stamps(warehouse, project)

    def land(self, source: Node, progress: Callable[[int, int], None]) -> None:
        """Reads the owed days' files. What is wrong with them is added to the plan's problems."""
        if self._project.reads_files:
            self._read_files(source, progress)
            return
        self.landed = fromtable.rows_of(self._warehouse, self._project, self._node, source, self.plan.owed)
        self._note_unloaded(source, dict.fromkeys(fromtable.undeclared(self._warehouse, source), str(source.relation)))

    def _note_unloaded(self, source: Node, holders: Mapping[str, str]) -> None:
        self.unloaded = list(holders)
        for column, holder in holders.items():
            self.plan.notes.append(
                f"The column `{column}` of {holder} is not loaded. To keep it, declare it in {source.path}."
            )

    def _read_files(self, source: Node, progress: Callable[[int, int], None]) -> None:
        from layergate.landing.loader import Arrival, Loader, layout_of

        self._source = source
        plan, day_column = self.plan, self._node.partition or "dt"
        arrivals = [
            Arrival(file, day, rank, plan.owed[day].files[file.name].version)
            for day, files in plan.files.items()
            for rank, file in enumerate(files, start=len(plan.owed[day].files) - len(files))
        ]
        loader = Loader(
            self._warehouse, layout_of(self._warehouse, source, day_column), day_column, self._project.config.timezone
        )
        let_settle(arrival.file for arrival in arrivals)
        loaded = loader.load(arrivals, lambda done: progress(done, len(arrivals)))
        self.landed = loaded.table
        plan.problems += loaded.problems
        self._note_unloaded(source, loaded.undeclared)
        if plan.carried:
            held = self._warehouse.columns(self._node.in_sql)
            shared = ", ".join(quote(name) for name in self._warehouse.columns(loaded.table).names if name in held)
            carried = f"select {shared} from {self._node.in_sql} where {among('_file', map(literal, plan.carried))}"
            self._warehouse.run(f"insert into {loaded.table} by name {carried}")

    def filled(self, sql: str) -> str:
        if self.landed and "/*layergate:files " not in sql:
            raise UserError(
                f"{self._node.name} must read landed files as `from {{{{ layergate_files(source(...)) }}}}`."
            )
        ours = fill_slots(
            sql, lambda *slot: self._warehouse.spelled(self._fill(*slot)) if slot[0] != "columns" else None
        )
        return with_columns(self._warehouse, ours)

    def replaced(self) -> str:
        """The condition for a published row to be on an owed day."""
        return on_days(self._stamps.day(self._node) or "null", self.plan.owed)

    def check_columns(self, batch: Columns) -> None:
        """Call it inside the model's transaction, before dbt brings the table's columns in step with the batch."""
        node = self._node
        if self.plan.anew:
            return
        if self._source:
            follow_renames(self._warehouse, node, self._source)
        kept = f"not ({self.replaced()})" if node.loads == "days" else literal(self.plan.keeps_other_days)
        refuse_lost_values(self._warehouse, node, batch, kept, from_files=self._source is not None)

    def doubt(self) -> None:
        """Without a transaction, call it before the rows are written: a kill then leaves their days owed."""
        book, plan = Book(self._warehouse, self._node), self.plan
        held = {day: record for day, record in book.days().items() if plan.anew or day in plan.owed}
        book.write({day: replace(record, inputs="") for day, record in held.items()}, anew=False)

    def record(self) -> None:
        """Call it after the rows are written, inside the model's transaction."""
        plan, node = self.plan, self._node
        if node.loads == "days":
            stamps = self._stamps.scan(node, plan.owed) if plan.owed else {}
            self._note_empty_days([day for day, stamp in stamps.items() if stamp == NO_ROWS])
        else:
            stamps = {day: record.inputs for day, record in plan.owed.items()}
        records = {day: replace(record, stamp=stamps[day]) for day, record in plan.owed.items()}
        if self._is_trial:  # they are still owed
            records = {day: DayRecord("", record.stamp) for day, record in records.items()}
        book = Book(self._warehouse, node)
        book.write(plan.touched | records, anew=plan.anew)
        if plan.starts_at:
            book.expire(plan.starts_at)

    def _note_empty_days(self, days: list[date]) -> None:
        if missing := [day for day in days if self.landed and not self.plan.files.get(day)]:
            what = "file" if self._source else "source row"
            self.plan.notes.append(f"No {what} for {day_list(missing)}: counted as 0 rows, and loaded when it comes.")
        if empty := [day for day in days if self.plan.files.get(day)]:
            self.plan.notes.append(f"The files of {day_list(empty)} hold no rows: counted as 0 rows.")

    def _fill(self, slot: str, arguments: dict[str, str]) -> str:
        plan = self.plan
        match slot:
            case "files" if self.landed:
                return self.landed
            case "input":
                reach = [timedelta(offset) for offset in range(self._node.days_before + 1)]
                return on_days(self._day_of_input(arguments), {day - ago for day in plan.owed for ago in reach})
            case "owed":
                return on_days(arguments["column"], plan.owed)
            case "days":
                return f"select * from unnest([{', '.join(map(literal, plan.owed))}]::date[]) as owed (day)"
            case "first":
                return literal(min(plan.owed, default=date.max))
            case "horizon":
                return literal(plan.input_horizon)
            case "corrects":
                return literal(bool(plan.rewritten))
        raise UserError(f"{self._node.name} calls layergate_files on a source that has no `meta.files`.")

    def _day_of_input(self, relation: dict[str, str]) -> str:
        for parent in self._project.inputs(self._node):
            is_named = (parent.relation.schema, parent.relation.name) == (relation["schema"], relation["name"])
            if is_named and (day := self._stamps.day(parent)):
                return day
        raise UserError(
            f"layergate_days({relation['name']}) needs a built table or view with a `dt` column or a `meta.partition`."
        )
