"""The two audits of one build: of the candidate, and of the target just before the commit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from time import perf_counter

from layergate.engine.columns import Columns
from layergate.engine.sql import all_of, quote_all, table
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.errors import UserError
from layergate.gate.examiner import Examiner
from layergate.gate.job import Job
from layergate.gate.quarantine import QUARANTINE, Held, Quarantine
from layergate.gate.reaudit import reaudit
from layergate.gate.results import history_points, rule_result
from layergate.gate.screening import Screening, screen
from layergate.gate.written import Fingerprint, sharing_a_key
from layergate.ledger.records import ModelResult
from layergate.partitions.day_load import NEEDS_A_DAY, DayLoad
from layergate.partitions.keyed_load import KeyedLoad, Upserts
from layergate.partitions.load import SetAside
from layergate.project.nodes import Relation
from layergate.rules.domain import Day, Rows
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict, missing_column
from layergate.text import count, spans

_RECONCILIATIONS = ("expect_totals_to_match", "expect_table_row_count_to_equal_other_table")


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
        self._held: Mapping[date, int] = {}
        self._screening: Screening | None = None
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

    def select(self) -> str:
        """A loaded model's SELECT for this build. Current rows and zippers have their changes judged on the way."""
        job, load = self.job, self.job.load
        if isinstance(load, KeyedLoad):
            return load.select(self._screen)
        assert isinstance(load, DayLoad)
        return load.select(job.audit_table and job.audit_table(QUARANTINE))

    def skip(self) -> None:
        """For a loaded model with nothing to do: no rule has anything to judge."""
        nothing = self._examiner.rows_like("", Columns([]))
        self._verdicts, self.is_complete = {rule: Verdict(rule, nothing) for rule in self.job.rules}, True

    def record_load(self) -> None:
        """Call it once a loaded model's rows are written."""
        if self.job.load:
            self.job.load.record(SetAside(self._held, self._screening.rules_by_day if self._screening else {}))

    def candidate(self, source: str, *, replaces: bool) -> None:
        """The first audit, of what the model's SELECT returned."""
        job = self.job
        with self._timed():
            screened = {verdict.rule: verdict for verdict in self._screening.verdicts} if self._screening else {}
            self._verdicts, self.replaces, self.is_complete = dict(screened), replaces, False
            batch = self._quarantine(self._take_batch(source))
            if isinstance(job.load, DayLoad) and job.rules:
                self._examiner.unchanged = job.load.unchanged_days(source)
            is_whole_table = replaces and not job.snapshot
            gains_columns = not is_whole_table or (job.has_post_hooks and job.node.materialized != "external")
            waits = [r for r in job.rules if not replaces and (r.judges_whole_days or r.table_scope)]
            waits += [
                r for r in job.rules if (job.snapshot and r.table_scope) or (gains_columns and missing_column(batch, r))
            ]
            if replaces and job.load:  # these have so far compared rows within each day
                self._keep(
                    self._examiner.on_table(batch, [r for r in job.rules if r.quarantine and r.judges == "unique"])
                )
            self._judge_whole(batch, [r for r in job.rules if not (r in waits or r.quarantine or r in screened)])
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
        verdicts += self._screening.blocks_beside if self._screening else ()
        if any(verdict.error and not verdict.was_not_run for verdict in verdicts):
            verdicts = [verdict for verdict in verdicts if not verdict.was_not_run]
        is_blocked = any(verdict.blocks for verdict in verdicts)
        return ModelResult(
            job.node.id,
            "blocked" if is_blocked else "published",
            [rule_result(self._warehouse, verdict, job.withheld()) for verdict in verdicts],
            rows=sum(self._days.values()) if self._is_stored and self.batch else None,
            quarantined=0 if is_blocked else sum(self._held.values()),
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
        pending = self.job.pending if self.job.node.loads != "keys" else None
        if self._is_stored or pending is not None:
            self._days = self._examiner.count_days(rows)
        if pending is not None:
            if not self._examiner.day(rows):
                raise UserError(NEEDS_A_DAY)
            if undated := self._days.get(None):
                raise UserError(
                    f"This model is loaded by day, and in {count(undated, 'row')} of it the day is NULL, or is not "
                    "written like 2024-03-01 or 20240301. Give those rows a day, or leave them out with a `where`."
                )
            self._days = {day: self._days.get(day, 0) for day in sorted({*pending, *filter(None, self._days)})}
        return rows

    def _screen(self, upserts: Upserts) -> str | None:
        with self._timed():
            self._screening = screening = screen(self._warehouse, self.job, upserts)
            self._verdicts = {verdict.rule: verdict for verdict in screening.verdicts}
            if screening.blocks_beside or any(verdict.blocks for verdict in screening.verdicts):
                self.batch = self._examiner.rows(f"(select {quote_all(screening.columns.names)} from {upserts.source})")
                self._block()
        return screening.refused

    def _quarantine(self, batch: Rows) -> Rows:
        """These rules run first, with `mostly` measured before any row is removed. Returns what remains."""
        job, examiner, screening = self.job, self._examiner, self._screening
        rules = [rule for rule in job.rules if rule.quarantine]
        if not (rules or (screening and screening.held) or self._has_rows_to_release()):
            return batch
        if job.node.loads == "keys":
            quarantine = Quarantine(self._warehouse, job, batch, "_lg_day" if screening and screening.held else None)
            self._keep(examiner.on_batch(batch, [rule for rule in rules if rule not in self._verdicts]))
            held = quarantine.hold(screening.held if screening else None, replaces=self.replaces)
        else:
            held = self._take_failing(Quarantine(self._warehouse, job, batch, examiner.day(batch)), batch, rules)
        self._held = held.by_day
        if any(rule.base_type in _RECONCILIATIONS for rule in job.rules):
            examiner.held = held.afterwards()
        self.batch = replace(batch, held=examiner.held)
        return self.batch

    def _has_rows_to_release(self) -> bool:
        """Those that are held of the days being redone, by a rule that may be gone."""
        job = self.job
        if not (job.load and job.audit_table and job.load.redoes_held_rows):
            return False
        return self._warehouse.exists(job.audit_table(QUARANTINE))

    def _take_failing(self, quarantine: Quarantine, batch: Rows, rules: Sequence[Rule]) -> Held:
        judged = replace(batch, keeps_days_apart=self.job.load is not None)  # whichever days are built together
        verdicts = self._examiner.on_batch(judged, rules, self._days)
        copy = self._warehouse.numbered(batch.source) if any(verdict.unexpected for verdict in verdicts) else None
        if copy:
            self._before_quarantine = f"(select {quote_all(batch.columns.names)} from {copy})"
            verdicts = self._examiner.on_batch(replace(judged, source=copy), rules, self._days)
        self._verdicts |= {verdict.rule: verdict for verdict in verdicts}
        self._block_on_failure()
        held = quarantine.take(verdicts, copy, replaces=self.replaces)
        if held.by_day:
            remaining = self._examiner.count_days(batch)
            self._days = {day: remaining.get(day, 0) for day in self._days}
        return held

    def _judge_whole(self, batch: Rows, rules: Sequence[Rule]) -> None:
        written = self._days if self.job.pending is not None else None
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
        for verdict in reaudit(self._warehouse, job, whole):
            if verdict.findings and self._verdicts.get(verdict.rule, verdict).success and not verdict.rule.quarantine:
                self._verdicts.pop(verdict.rule, None)  # this one covers every day
            self._keep([verdict])
        self._block_on_failure()

    def _keep(self, verdicts: Sequence[Verdict]) -> None:
        """Of a rule's two verdicts, keep the one that failed, and otherwise the one on the batch."""
        for verdict in verdicts:
            if verdict.rule.quarantine:  # its first verdict is in place, and these rows can no longer be set aside
                verdict = verdict.without_mostly()
            if verdict.rule not in self._verdicts or not verdict.success:
                self._verdicts[verdict.rule] = verdict

    def _block_on_failure(self) -> None:
        if any(verdict.blocks for verdict in self._verdicts.values()):
            self._block()

    def _block(self) -> None:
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
