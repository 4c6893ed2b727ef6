"""The first audit, which judges what a model's SELECT returned before any of it is in the table."""

from collections.abc import Sequence
from dataclasses import replace

from layergate.errors import UserError
from layergate.gate.audit import Audit, timed
from layergate.gate.disclosure import disclosure_of
from layergate.gate.job import Job
from layergate.gate.quarantine import QUARANTINE, Quarantine, QuarantinedRows
from layergate.gate.results import rule_result
from layergate.gate.stage import Candidate
from layergate.partitions.handover import NEEDS_A_DAY
from layergate.rules.rule import Rule
from layergate.rules.verdict import missing_column
from layergate.text import count
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import quote_all

RECONCILIATIONS = ("expect_totals_to_match", "expect_table_row_count_to_equal_other_table")


@timed
def audit_candidate(warehouse: Warehouse, job: Job, audit: Audit, candidate: Candidate | None) -> Audit:
    if candidate is None:
        return audit
    audit = with_batch(warehouse, job, replace(audit, replaces=candidate.replaces), candidate.table)
    audit = _quarantined(warehouse, job, audit)
    if audit.blocks:
        return audit
    if job.load and job.rules:
        audit = replace(audit, unchanged=job.load.unchanged_days(warehouse, candidate.table))
    assert audit.batch
    if (
        job.is_loaded and candidate.replaces
    ):  # So far, the rules for uniqueness have compared rows only within each day.
        repeats = [rule for rule in job.rules if rule.quarantine and rule.judges == "unique"]
        audit = audit.adding(audit.evaluator(warehouse, job).on_table(audit.batch, repeats))
    unjudged = [rule for rule in job.rules if rule not in audit.verdicts and not _needs_second_audit(rule, job, audit)]
    audit = judge_batch(warehouse, job, audit, unjudged)
    results = [(verdict, rule_result(warehouse, verdict, disclosure_of(job))) for verdict in audit.verdicts.values()]
    return replace(audit, early_results=results)


def _needs_second_audit(rule: Rule, job: Job, audit: Audit) -> bool:
    """Whether a rule must wait for the second audit.

    It must if it needs the whole table, or a column that the batch lacks and the table may have.
    """
    assert audit.batch
    is_whole_table = audit.replaces and not job.write.snapshot
    gains_columns = not is_whole_table or job.write.has_post_hooks
    needs_table = (rule.table_scope and not is_whole_table) or (rule.judges_whole_days and not audit.replaces)
    return needs_table or (gains_columns and missing_column(audit.batch, rule) is not None)


def with_batch(warehouse: Warehouse, job: Job, audit: Audit, source: str) -> Audit:
    """Makes `source` the audit's batch, and counts its rows by day."""
    evaluator = audit.evaluator(warehouse, job)
    batch, pending = evaluator.rows(source), job.pending if job.node.loads != "keys" else None
    days = evaluator.count_days(batch) if job.stores_rows or pending is not None else {}
    if pending is not None:
        if not evaluator.day(batch):
            raise UserError(NEEDS_A_DAY)
        if undated := days.get(None):
            raise UserError(
                f"This model is loaded by day, and in {count(undated, 'row')} of it the day is NULL, or is not "
                "written like 2024-03-01 or 20240301. Give those rows a day, or leave them out with a `where`."
            )
        days = {day: days.get(day, 0) for day in sorted({*pending, *filter(None, days)})}
    return replace(audit, batch=batch, received=source, days=days)


def judge_batch(warehouse: Warehouse, job: Job, audit: Audit, rules: Sequence[Rule]) -> Audit:
    assert audit.batch
    evaluator, written = audit.evaluator(warehouse, job), audit.days if job.pending is not None else None
    verdicts = evaluator.on_batch(audit.batch, [rule for rule in rules if not rule.judges_whole_days], audit.days)
    is_part_of_days = not (audit.replaces or job.is_loaded or job.write.microbatch or job.write.snapshot)
    if is_part_of_days and evaluator.day(audit.batch):  # the second audit counts these days in the table
        counted = job.completed if audit.days else [None]
        verdicts = [verdict.without(day for day in verdict.shortfalls if day in counted) for verdict in verdicts]
    verdicts += evaluator.on_whole_days(audit.batch, [rule for rule in rules if rule.judges_whole_days], written)
    return audit.adding(verdicts)


def _quarantined(warehouse: Warehouse, job: Job, audit: Audit) -> Audit:
    """Quarantine rules run first, with `mostly` measured before any row is removed."""
    batch, evaluator = audit.batch, audit.evaluator(warehouse, job)
    assert batch
    rules, screened = [rule for rule in job.rules if rule.quarantine], audit.screening and audit.screening.quarantined
    bad_rows = audit.query and audit.query.bad_rows
    if not (rules or screened or bad_rows or _has_quarantined_rows_to_replace(warehouse, job)):
        return audit
    if job.node.loads == "keys":
        audit = audit.adding(evaluator.on_batch(batch, [rule for rule in rules if rule not in audit.verdicts]))
        quarantine = Quarantine(warehouse, job, audit.query, batch, "_lg_day" if screened else None)
        return _with_quarantine(job, audit, quarantine.add_rows(screened or None, replaces=audit.replaces))

    quarantine = Quarantine(warehouse, job, audit.query, batch, evaluator.day(batch))
    # A day's result must not depend on which other days are built with it.
    judged = replace(batch, keeps_days_apart=job.is_loaded)
    verdicts = evaluator.on_batch(judged, rules, audit.days)
    copy = warehouse.numbered(batch.source) if any(verdict.unexpected for verdict in verdicts) else None
    if copy:
        audit = replace(audit, received=f"(select {quote_all(batch.columns.names)} from {copy})")
        verdicts = evaluator.on_batch(replace(judged, source=copy), rules, audit.days)
    audit = replace(audit, verdicts={**audit.verdicts, **{verdict.rule: verdict for verdict in verdicts}})
    if audit.blocks:
        return audit
    held = quarantine.move_failing_rows(verdicts, copy, replaces=audit.replaces)
    remaining = evaluator.count_days(batch) if held.by_day else audit.days
    return _with_quarantine(job, replace(audit, days={day: remaining.get(day, 0) for day in audit.days}), held)


def _with_quarantine(job: Job, audit: Audit, held: QuarantinedRows) -> Audit:
    assert audit.batch
    rows = held.afterwards() if any(rule.base_type in RECONCILIATIONS for rule in job.rules) else None
    return replace(audit, quarantined_by_day=held.by_day, quarantine=rows, batch=replace(audit.batch, held=rows))


def _has_quarantined_rows_to_replace(warehouse: Warehouse, job: Job) -> bool:
    """Whether the days being rebuilt have quarantined rows, perhaps from a rule that has since been removed."""
    if not (job.load and job.audit_table and job.load.rebuilds_quarantined_days):
        return False
    return warehouse.exists(job.audit_table(QUARANTINE))
