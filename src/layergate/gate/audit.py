"""The two audits of one build: of the candidate, and of the target just before the commit."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from time import perf_counter

from layergate.engine.sql import all_of, quote_all, table
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import UserError
from layergate.gate.examiner import Examiner
from layergate.gate.job import Job
from layergate.gate.quarantine import Quarantine
from layergate.gate.results import history_points, rule_result
from layergate.gate.written import Fingerprint, sharing_a_key
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Relation
from layergate.rules.domain import Day, Rows
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict, missing_column
from layergate.text import some, spans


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
        self._examiner = Examiner(warehouse, job)
        self._target = table(job.target)
        self._verdicts: dict[Rule, Verdict] = {}
        self._days: dict[Day, int] = {}
        self._before_quarantine: str | None = None
        self._quarantined = 0
        self._may_differ = False
        self._before: Fingerprint | None = None
        self._concluded: ModelResult | None = None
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
            batch = self._take_batch(source)
            self._quarantine(batch)
            is_whole_table = replaces and not job.snapshot
            gains_columns = not is_whole_table or (job.has_post_hooks and job.node.materialized != "external")
            waits = [r for r in job.rules if not replaces and (r.judges_whole_days or r.table_scope)]
            waits += [
                r for r in job.rules if (job.snapshot and r.table_scope) or (gains_columns and missing_column(batch, r))
            ]
            self._judge_whole(batch, [r for r in job.rules if r not in waits and not r.quarantine])
        if replaces:
            self._may_differ, self._before = bool(job.snapshot), None

    def batch_will_be_written(self) -> None:
        """Into the target, by SQL that is not ours."""
        if self.batch and not self.replaces:
            is_as_it_is = self.batch.columns.types == self._warehouse.columns(self._target).types
            if not (self.job.copies_batch and is_as_it_is):
                self.target_will_change(by_batch=True)

    def as_stored(self, source: str) -> None:
        """The candidate's rows once more, as they come back from a file."""
        with self._timed():
            rules = [rule for rule in self.job.rules if rule.judges_values]
            self._keep(self._examiner.on_batch(self._examiner.rows(source), rules))
            self._block_on_failure()

    def target(self) -> None:
        """The second audit, of the target inside the open transaction."""
        if self.is_complete:
            return
        with self._timed():
            if self.batch and (self.job.snapshot or not self.replaces):
                self._judge_addition(self.batch, self._target, self._written(self.batch))
            else:
                unjudged = [rule for rule in self.job.rules if self._may_differ or rule not in self._verdicts]
                if unjudged or not self.batch:
                    self._judge_whole(self._take_batch(self._target), unjudged)
        self.is_complete, self._may_differ = True, False

    def outcome(self, whole: str, written: str | None) -> None:
        """The second audit where there is no transaction: of a query of the target as it would be.

        `written` is the batch as it would be stored, if that can differ.
        """
        assert self.batch
        with self._timed():
            if self.replaces and not self.job.snapshot:
                self._judge_whole(self.batch, [rule for rule in self.job.rules if rule not in self._verdicts])
            else:
                self._judge_addition(self.batch, whole, written)
        self.is_complete, self._concluded = True, self.result()  # publishing changes what that query returns

    def source(self, source: str) -> None:
        """The one audit of a source."""
        with self._timed():
            self._judge_whole(self._take_batch(source), self.job.rules)

    def result(self) -> ModelResult:
        """Call it before a blocked build rolls back: it reads the offending rows."""
        if self._concluded:
            return self._concluded
        job, days = self.job, [day for day in self._days if day]
        verdicts = [self._verdicts[rule] for rule in job.rules if rule in self._verdicts]
        if any(verdict.error and not verdict.was_not_run for verdict in verdicts):
            verdicts = [verdict for verdict in verdicts if not verdict.was_not_run]
        is_blocked = any(verdict.blocks for verdict in verdicts)
        return ModelResult(
            job.node.id,
            "blocked" if is_blocked else "published",
            [rule_result(self._warehouse, verdict, job.withheld()) for verdict in verdicts],
            rows=sum(self._days.values()) if self._is_stored and self.batch else None,
            quarantined=0 if is_blocked else self._quarantined,
            first_day=min(days, default=None),
            last_day=max(days, default=None),
            days=[(str(first), str(last)) for first, last in spans(days)]
            if job.node.materialized == "incremental"
            else (),
            guarded=self._is_stored and bool(job.rules),
            is_idle=job.is_idle,
            gate_seconds=self._seconds,
            history=[
                p for verdict in verdicts for p in history_points(verdict) if p.state == "blocked" or not is_blocked
            ],
        )

    @property
    def _is_stored(self) -> bool:
        return self.job.node.materialized not in ("view", "source")

    def _take_batch(self, source: str) -> Rows:
        self.batch = rows = self._examiner.rows(source)
        owed = self.job.owed if self.job.node.loads != "keys" else None
        if self._is_stored or owed is not None:
            self._days = self._examiner.count_days(rows)
        if owed is not None:
            self._check_days(rows, owed)
            self._days = {day: self._days.get(day, 0) for day in sorted(owed)}
        return rows

    def _check_days(self, batch: Rows, owed: Set[date]) -> None:
        """Writing a day that is not being replaced would double its rows."""
        if not self._examiner.day(batch):
            raise UserError("This model is loaded by day, so it must select `dt`, or name its day in `meta.partition`.")
        if strays := [str(day or "NULL") for day in self._days if day not in owed]:
            raise UserError(
                f"This model is loaded by day, but returned rows for {some(strays)}, which it does not owe. Each row "
                "must keep the day of the input that it comes from, and that input must be read with layergate_days."
            )

    def _quarantine(self, batch: Rows) -> None:
        """These rules run first, with `mostly` measured before any row is removed."""
        rules = [rule for rule in self.job.rules if rule.quarantine]
        if not rules:
            return
        quarantine = Quarantine(self._warehouse, self.job, batch, self._examiner.day(batch))
        verdicts = self._examiner.on_batch(batch, rules, self._days)
        copy = self._warehouse.numbered(batch.source) if any(verdict.unexpected for verdict in verdicts) else None
        if copy:
            self._before_quarantine = f"(select {quote_all(batch.columns.names)} from {copy})"
            verdicts = self._examiner.on_batch(replace(batch, source=copy), rules, self._days)
        self._verdicts |= {verdict.rule: verdict for verdict in verdicts}
        self._block_on_failure()
        if quarantined := quarantine.take(verdicts, copy, replaces=self.replaces):
            self._quarantined, remaining = quarantined, self._examiner.count_days(batch)
            self._days = {day: remaining.get(day, 0) for day in self._days}

    def _judge_whole(self, batch: Rows, rules: Sequence[Rule]) -> None:
        written = self._days if self.job.owed is not None else None
        self._keep(self._examiner.on_batch(batch, [r for r in rules if not r.judges_whole_days], self._days))
        self._keep(self._examiner.on_whole_days(batch, [r for r in rules if r.judges_whole_days], written))
        self._block_on_failure()

    @property
    def _current(self) -> str:
        return self._warehouse.verbatim(self.job.snapshot.current) if self.job.snapshot else "true"

    def _written(self, batch: Rows) -> str | None:
        if not self._may_differ:
            return None
        condition = all_of(self._current, self._before.written(batch) if self._before else "true")
        return self._warehouse.keep(f"select * from {self._target} where {condition}")

    def _judge_addition(self, batch: Rows, target: str, as_stored: str | None) -> None:
        job, examiner = self.job, self._examiner
        whole, written = examiner.rows(target), examiner.rows(as_stored) if as_stored else batch
        unjudged = [rule for rule in job.rules if rule not in self._verdicts]
        rules = [rule for rule in job.rules if rule in unjudged or not missing_column(whole, rule)]
        of_days = [rule for rule in unjudged if rule.judges_whole_days]
        others = [rule for rule in rules if rule.judges != "unique" and not rule.judges_whole_days]

        again = [r for r in others if not r.table_scope and (r in unjudged or (as_stored and r.judges_values))]
        self._keep(examiner.on_batch(written, again))
        self._keep(examiner.on_table(whole, [rule for rule in others if rule.table_scope]))
        live = replace(whole, source=f"(select * from {target} where {self._current})")
        self._keep(examiner.on_whole_days(live, of_days, self._days))
        for rule in (rule for rule in rules if rule.judges == "unique"):
            is_narrowed = not rule.table_scope and not missing_column(whole, rule)
            rivals = sharing_a_key(self._warehouse, live, written, rule) if is_narrowed else live
            self._keep(examiner.on_table(rivals, [rule]))
        self._block_on_failure()

    def _keep(self, verdicts: Sequence[Verdict]) -> None:
        """Of a rule's two verdicts, keep the one that failed, and otherwise the one on the batch."""
        for verdict in verdicts:
            if verdict.rule.quarantine:  # its first verdict is in place, and these rows can no longer be set aside
                verdict = verdict.without_mostly()
            if verdict.rule not in self._verdicts or not verdict.success:
                self._verdicts[verdict.rule] = verdict

    def _block_on_failure(self) -> None:
        if not any(verdict.blocks for verdict in self._verdicts.values()):
            return
        if self.job.suite.keeps_rejected and self.batch and self.job.audit_table:
            rejected = self.job.audit_table("__rejected")
            try:
                self._warehouse.copy_out(self._before_quarantine or self.batch.source, rejected)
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
