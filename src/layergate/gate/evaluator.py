"""Decides how each rule sees a set of rows (whole, or day by day), and applies the waivers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from datetime import date
from itertools import pairwise

from layergate.errors import UserError
from layergate.gate.job import Job
from layergate.partitions.window import missing_days
from layergate.rules.evaluation.judging import judge
from layergate.rules.metrics.domain import Day, OtherTable, Rows
from layergate.rules.queries import models_read
from layergate.rules.rule import Rule
from layergate.rules.verdict import Verdict, missing_column
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.sql import literal, on_days

_PII_HISTORY = "Its history would put values of a pii column in the ledger. Use null_share or distinct_count."

Days = Mapping[Day, int]


class Evaluator:
    def __init__(
        self, warehouse: Warehouse, job: Job, quarantine: str | None = None, unchanged: Set[date] = frozenset()
    ) -> None:
        """`quarantine` is SQL for the model's quarantined rows. The `unchanged` days keep their earlier verdicts."""
        self._warehouse, self._job, self._quarantine, self._unchanged = warehouse, job, quarantine, unchanged
        self._is_incremental = job.node.materialized == "incremental" or job.pending is not None

    def rows(self, source: str) -> Rows:
        return self.rows_like(source, self._warehouse.columns(source))

    def rows_like(self, source: str, columns: Columns) -> Rows:
        """Describes `source` to the rules as if it had only the given columns."""
        job = self._job

        def dated_by() -> str | None:
            column = columns.partition("valid_from" if job.node.is_zipper else job.node.partition)
            return column.day(job.project.config.timezone) if column else None

        return Rows(
            source,
            columns,
            job.project.config.timezone,
            dated_by=dated_by,
            held=self._quarantine,
            tables=self._other_table,
            business_day=job.business_day,
            past=job.history.past,
            waived=lambda rule_id: job.history.waivers.get(rule_id, {}).keys(),
            unloaded=job.unloaded,
            health=job.history.health,
        )

    def day(self, rows: Rows) -> str | None:
        """Returns SQL for each row's day. Days are printed and recorded, so a `pii` column cannot supply them."""
        node = self._job.node
        column = self._warehouse.partition(rows.columns, node.partition)
        if column and column.name.lower() in self._job.withheld().names:
            if self._job.pending is None:
                return None
            if any(doc.pii and doc.name.lower() == column.name.lower() for doc in node.columns):
                raise UserError(f"This model is loaded by day, and days are shown, so `{column.name}` cannot be pii.")
        return column.day(rows.timezone) if column else None

    def count_days(self, rows: Rows) -> dict[Day, int]:
        return self._warehouse.count_by(self.day(rows), rows.source)

    def on_batch(self, rows: Rows, rules: Sequence[Rule], days: Days | None = None) -> list[Verdict]:
        """Judges a batch. An incremental model is judged day by day, so that a backfill and nightly loads agree."""
        verdicts = []
        if rules and self._is_incremental:
            days = self.count_days(rows) if days is None else days
            of_rows = [rule for rule in rules if not (rule.table_scope or rule.judges_schema or rule.judges == "query")]
            if self._job.has_no_days_to_write or (self._job.is_loaded and not days):
                verdicts = _skipped(
                    rows, [rule for rule in rules if not rule.table_scope and (rule.series or not rule.judges_schema)]
                )
            elif not days:
                verdicts = _skipped(rows, [rule for rule in of_rows if rule.needs_rows])
            elif day := self.day(rows):
                verdicts = self._judge(replace(rows, day=day, days=days), of_rows)
        done = {verdict.rule for verdict in verdicts}
        return verdicts + self._judge(rows, [rule for rule in rules if rule not in done])

    def on_whole_days(self, table: Rows, rules: Sequence[Rule], written: Days | None = None) -> list[Verdict]:
        """Judges the table's `written` days, or all its days. A batch alone may hold only part of a day."""
        day = self.day(table) if rules else None
        if not day:
            return self._judge(table, rules)
        completed = self._completed_days(table, day) if written is not None else {}
        if self._job.has_no_days_to_write and not completed:
            return _skipped(table, rules)
        by_day = [rule for rule in rules if rule.judges == "history" or (self._is_incremental and not rule.table_scope)]
        days = {} if self._job.has_no_days_to_write else self._days_with_gaps(table, day, written)
        verdicts = self._judge(_of_days(table, day, {**completed, **days}), by_day)
        return verdicts + self._judge(table, [rule for rule in rules if rule not in by_day])

    def on_completed_days(self, table: Rows, rules: Sequence[Rule], written: Days) -> list[Verdict]:
        """Judges lower bounds on the whole of each day that has become complete, and on a night without rows."""
        job = self._job
        is_due = rules and job.node.loads != "keys" and (job.completed or not written)
        if not (day := self.day(table) if is_due else None):
            return []
        days = {} if written or job.is_loaded else self._days_with_gaps(table, day, written)
        days = {**days, **self._completed_days(table, day)}
        verdicts = self._judge(_of_days(table, day, days), rules) if days else []
        return [replace(v, findings={d: v.findings[d] for d in v.shortfalls}) for v in verdicts]

    def _completed_days(self, table: Rows, day: str) -> Days:
        """Only a loaded model knows that a day without rows is one of its days."""
        job = self._job
        if not (job.completed and any(rule.waits for rule in job.rules)):
            return {}
        held = self.count_days(_of_days(table, day, dict.fromkeys(job.completed, 0)))
        return {d: held.get(d, 0) for d in sorted(job.completed) if d in held or job.node.loads == "days"}

    def on_table(self, rows: Rows, rules: Sequence[Rule]) -> list[Verdict]:
        return self._judge(rows, rules)

    def _days_with_gaps(self, table: Rows, day: str, written: Days | None) -> Days:
        """Counts the rows of each day to judge.

        A missing day between loaded days counts as 0 rows, and so does the business day if the build brings no rows for
        it.
        """
        job = self._job
        if written is not None and job.pending is not None and job.node.loads != "keys":
            return written
        dated = [d for d in written or () if d]
        first = min(dated, default=job.business_day)
        before = f"(select max({day}) from {table.source} where {day} < {literal(first)})"
        since = "true" if written is None else f"{day} >= coalesce({before}, {literal(first)})"
        held = self.count_days(replace(table, source=f"(select * from {table.source} where {since})"))
        loaded = sorted(d for d in held if d)
        if written is not None and not dated:
            return {} if loaded and loaded[-1] >= job.business_day else {job.business_day: 0}
        wanted = set(loaded if written is None else dated)
        days: dict[Day, int] = {d: held.get(d, 0) for d in wanted} or {job.business_day: 0}
        for earlier, later in pairwise(loaded if job.node.every is None else ()):
            days |= dict.fromkeys(missing_days([earlier, later]) if later in wanted else (), 0)
        return days

    def _judge(self, rows: Rows, rules: Sequence[Rule]) -> list[Verdict]:
        if not rules:
            return []
        refused = [Verdict(rule, rows, error=UserError(_PII_HISTORY)) for rule in rules if self._would_store_pii(rule)]
        by_spared: dict[frozenset[Day], list[Rule]] = defaultdict(list)
        for rule in (rule for rule in rules if not self._would_store_pii(rule)):
            by_spared[self._skippable_days(rule, rows) if rows.day else frozenset()].append(rule)
        verdicts = []
        for spared, alike in by_spared.items():
            days = {day: count for day, count in rows.days.items() if day not in spared}
            verdicts += judge(self._warehouse, replace(rows, days=days), alike)
        return refused + [self._with_waivers(self._without_shortfalls(verdict)) for verdict in verdicts]

    def _is_unfinished(self, day: Day) -> bool:
        return day is not None and day >= self._job.complete_before

    def _without_shortfalls(self, verdict: Verdict) -> Verdict:
        """An unfinished day can already have too many rows, but not yet too few."""
        return verdict.without(filter(self._is_unfinished, verdict.shortfalls))

    def _skippable_days(self, rule: Rule, rows: Rows) -> frozenset[Day]:
        """Returns the days that a rule cannot judge yet, and the unchanged ones that it need not judge again.

        A rule that reads another table skips fewer days, because a change to that table can make the same rows fail.
        """
        job, unchanged = self._job, frozenset[Day](self._unchanged)
        if not unchanged or rule in job.to_audit or rule.judges == "unique":
            unchanged = frozenset()
        elif any(models_read(rule.expectation)):
            unchanged &= job.restated
        unfinished = filter(self._is_unfinished, rows.days) if rule.judges == "history" else ()
        return (unchanged - job.completed if rule.waits else unchanged).union(unfinished)

    def _would_store_pii(self, rule: Rule) -> bool:
        if rule.judges != "history" or not rule.columns:
            return False
        withheld, metric, column = self._job.withheld(), rule.expectation.metric, rule.columns[0]
        is_a_value = metric in ("min", "max", "median")
        return column in withheld if is_a_value else metric in ("sum", "mean") and column.lower() in withheld.names

    def _with_waivers(self, verdict: Verdict) -> Verdict:
        waivers, rows = self._job.history.waivers.get(verdict.rule.id), verdict.rows
        if not waivers or not verdict.failed:
            return verdict
        if rows.day:
            return replace(verdict, waived={day: waivers[day] for day in verdict.failed if day and day in waivers})
        day = self.day(rows)
        if day and verdict.rule.judges_values:  # The waiver applies if the rule passes without the waived days' rows.
            others = f"(select * from {rows.source} where not coalesce({on_days(day, waivers)}, false))"
            [rest] = judge(self._warehouse, replace(rows, source=others), [verdict.rule])
            has_rest = self._warehouse.rows(f"select 1 from {others} limit 1")
            return (
                replace(verdict, waived={None: "; ".join(dict.fromkeys(waivers.values()))})
                if rest.success or not has_rest
                else verdict
            )
        newest: date = (
            day and self._warehouse.value(f"select max({day}) from {rows.source}")
        ) or self._job.business_day
        return replace(verdict, waived={None: waivers[newest]}) if newest in waivers else verdict

    def _other_table(self, name: str) -> OtherTable:
        other = self._job.command.resolve_deferred(self._job.project.named(name))
        return OtherTable(other.in_sql, other.partition)


def _of_days(table: Rows, day: str, days: Days) -> Rows:
    part = f"(select * from {table.source} where {on_days(day, [d for d in days if d])})"
    return replace(table, source=part, whole=table.source, day=day, days=days)


def _skipped(rows: Rows, rules: Sequence[Rule]) -> list[Verdict]:
    return [Verdict(rule, rows, error=missing_column(rows, rule)) for rule in rules]
