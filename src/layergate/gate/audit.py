"""The two audits of one build: of the candidate, and of the target just before the commit."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from time import perf_counter

from layergate.engine.sql import all_of, table
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.gate.results import rule_result
from layergate.gate.written import Fingerprint
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Relation
from layergate.rules.domain import Day, Domain, Rows
from layergate.rules.judging import judge, missing_column
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict
from layergate.text import some


class Blocked(BaseException):
    """Not an Exception, so that no handler in dbt or in a macro can swallow it on its way out."""


class Audit:
    def __init__(self, warehouse: Warehouse, job: Job) -> None:
        self.job = job
        self.rejected: Relation | None = None
        """Where the blocked batch was kept."""
        self.is_complete = False
        """Whether the target has passed as it stands now."""
        self.batch: Rows | None = None
        self.replaces = True
        """Whether the batch is the whole table, and not an addition to it."""
        self._warehouse = warehouse
        self._target = table(job.target)
        self._verdicts: dict[Rule, Verdict] = {}
        self._days: dict[Day, int] = {}
        self._may_differ = False
        self._before: Fingerprint | None = None
        self._seconds = 0.0

    def target_will_change(self, *, by_batch: bool = False) -> None:
        """Something that the first audit cannot vouch for is about to write to the target."""
        self._may_differ, self.is_complete = True, False
        adds_to_old_rows = self.job.node.materialized in ("incremental", "snapshot")
        if self.batch and self.replaces:
            return
        if adds_to_old_rows and not self._before and self._warehouse.exists(self.job.target):
            columns = list(self._warehouse.columns(self._target))
            if by_batch and self.batch and self.job.syncs_columns:  # leave out those about to be dropped or retyped
                columns = [column for column in columns if self.batch.columns.get(column.name) == column]
            with self._timed():
                self._before = Fingerprint(self._warehouse, self._target, columns)

    def candidate(self, source: str, *, replaces: bool) -> None:
        """The first audit, of what the model's SELECT returned."""
        job = self.job
        with self._timed():
            self._verdicts, self.replaces, self.is_complete = {}, replaces, False
            batch = self._take_batch(self._warehouse.keep(job.snapshot.select) if job.snapshot else source)
            is_whole_table = replaces and not job.snapshot
            gains_columns = not is_whole_table or (job.has_post_hooks and job.node.materialized != "external")
            rules = [rule for rule in job.rules if is_whole_table or not rule.table_scope]
            self._judge(batch, [rule for rule in rules if not (gains_columns and missing_column(batch, rule))])
        if replaces:
            self._may_differ, self._before = bool(job.snapshot), None
        elif not job.copies_batch or batch.columns.types != self._warehouse.columns(self._target).types:
            self.target_will_change(by_batch=True)

    def as_stored(self, source: str) -> None:
        """The candidate's rows once more, as they come back from a file."""
        with self._timed():
            self._judge(self._rows(source), [rule for rule in self.job.rules if rule.judges_values])

    def target(self) -> None:
        """The second audit, of the target inside the open transaction."""
        if self.is_complete:
            return
        with self._timed():
            if self.batch and (self.job.snapshot or not self.replaces):
                self._judge_addition(self.batch)
            else:
                unjudged = [rule for rule in self.job.rules if self._may_differ or rule not in self._verdicts]
                if unjudged or not self.batch:
                    self._judge(self._take_batch(self._target), unjudged)
        self.is_complete, self._may_differ = True, False

    def source(self, source: str) -> None:
        """The one audit of a source."""
        with self._timed():
            self._judge(self._take_batch(source), self.job.rules)

    def result(self) -> ModelResult:
        """Call it before a blocked build rolls back: it reads the offending rows."""
        job, days = self.job, [day for day in self._days if day]
        verdicts = [self._verdicts[rule] for rule in job.rules if rule in self._verdicts]
        return ModelResult(
            job.node.id,
            "blocked" if any(verdict.blocks for verdict in verdicts) else "published",
            [rule_result(self._warehouse, verdict, job.withheld) for verdict in verdicts],
            rows=sum(self._days.values()) if self._is_stored and self.batch else None,
            first_day=min(days, default=None),
            last_day=max(days, default=None),
            guarded=self._is_stored and bool(job.rules),
            gate_seconds=self._seconds,
        )

    @property
    def _is_stored(self) -> bool:
        return self.job.node.materialized not in ("view", "source")

    def _rows(self, source: str) -> Rows:
        return Rows(source, self._warehouse.columns(source), self.job.project.config.timezone)

    def _take_batch(self, source: str) -> Rows:
        self.batch = rows = self._rows(source)
        if self._is_stored:
            self._days = self._count_days(rows)
        if self.job.node.loads == "days" and self.job.owed is not None:
            self._check_days(rows, self.job.owed)
            self._days = {day: self._days.get(day, 0) for day in sorted(self.job.owed)}
        return rows

    def _check_days(self, batch: Rows, owed: Set[date]) -> None:
        """Writing a day that is not being replaced would double its rows."""
        if not self._day(batch):
            raise UserError("This model is loaded by day, so it must select `dt`, or name its day in `meta.partition`.")
        if strays := [str(day or "NULL") for day in self._days if day not in owed]:
            raise UserError(
                f"This model is loaded by day, but returned rows for {some(strays)}, which it does not owe. Each row "
                "must keep the day of the input that it comes from, and that input must be read with layergate_days."
            )

    def _day(self, rows: Rows) -> str | None:
        column = rows.columns.partition(self.job.node.partition)
        return column.day(rows.timezone) if column else None

    def _count_days(self, rows: Rows) -> dict[Day, int]:
        return dict(
            self._warehouse.rows(
                f"select {self._day(rows) or 'null::date'}, count(*) from {rows.source} group by 1 order by 1"
            )
        )

    def _judge_addition(self, batch: Rows) -> None:
        job = self.job
        whole = self._rows(self._target)
        current = job.snapshot.current if job.snapshot else "true"
        written = batch
        if self._may_differ:
            condition = all_of(current, self._before.written(batch) if self._before else "true")
            written = self._rows(self._warehouse.keep(f"select * from {self._target} where {condition}"))
        unjudged = [rule for rule in job.rules if rule not in self._verdicts]
        rules = [rule for rule in job.rules if rule in unjudged or not missing_column(whole, rule)]

        if self._may_differ or unjudged:
            again = [rule for rule in rules if self._may_differ and rule.judges_values]
            of_batch = [rule for rule in rules if rule in [*unjudged, *again] and not rule.table_scope]
            self._judge(written, [rule for rule in of_batch if not rule.is_uniqueness], block=False)
        self._judge(whole, [rule for rule in rules if rule.table_scope and not rule.is_uniqueness], block=False)
        for rule in (rule for rule in rules if rule.is_uniqueness):
            rivals = f"select * from {self._target} where {current}"
            if not rule.table_scope and not missing_column(whole, rule):
                rivals = f"select * from ({rivals}) {self._sharing_a_key(rule, written)}"
            self._keep(judge(self._warehouse, replace(whole, source=f"({rivals})"), [rule]))
        self._block_on_failure()

    def _sharing_a_key(self, rule: Rule, written: Rows) -> str:
        """A join that keeps only the keys this build wrote: far cheaper than the whole table, and old faults pass."""
        domain = Domain(self._warehouse, written, is_sql=rule.is_sql)
        keys = {f'"layergate key {i}"': domain.value(name).sql for i, name in enumerate(rule.columns)}
        same = "=" if len(keys) == 1 else "is not distinct from"
        selected = ", ".join(f"{key} as {alias}" for alias, key in keys.items())
        matched = all_of(*(f"{key} {same} {alias}" for alias, key in keys.items()))
        return f"semi join (select {selected} from {written.source}) on {matched}"

    def _judge(self, rows: Rows, rules: Sequence[Rule], *, block: bool = True) -> None:
        by_day: list[Rule] = []
        if rules and self.job.node.materialized == "incremental":
            days = self._days if rows is self.batch else self._count_days(rows)
            if not days:
                is_idle = self.job.owed is not None and not self.job.owed
                of_rows = [rule for rule in rules if not rule.table_scope and not rule.judges_schema]
                skipped = [rule for rule in of_rows if is_idle or rule.is_column_aggregate]
                self._keep([Verdict(rule, rows, error=missing_column(rows, rule)) for rule in skipped])
                rules = [rule for rule in rules if rule not in skipped]
            elif day := self._day(rows):
                by_day = [rule for rule in rules if not rule.table_scope and not rule.judges_schema]
                self._keep(judge(self._warehouse, replace(rows, day=day, days=days), by_day))
        self._keep(judge(self._warehouse, rows, [rule for rule in rules if rule not in by_day]))
        if block:
            self._block_on_failure()

    def _keep(self, verdicts: Sequence[Verdict]) -> None:
        """Of a rule's two verdicts, keep the one that failed, and otherwise the one on the batch."""
        for verdict in verdicts:
            if verdict.rule not in self._verdicts or not verdict.success:
                self._verdicts[verdict.rule] = verdict

    def _block_on_failure(self) -> None:
        if not any(verdict.blocks for verdict in self._verdicts.values()):
            return
        if self.job.suite.keeps_rejected and self.batch and self.job.audit_table:
            rejected = self.job.audit_table("__rejected")
            try:
                self._warehouse.copy_out(self.batch.source, rejected)
                self.rejected = rejected
            except QueryError as error:
                if not error.follows_another:
                    raise
        raise Blocked

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = perf_counter()
        try:
            yield
        finally:
            self._seconds += perf_counter() - started
