"""The gate's last step: turns an audit into a record for the ledger and, after a block, into the message."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from layergate.errors import UserError
from layergate.gate import message
from layergate.gate.audit import Audit
from layergate.gate.closed_days import closed_day_results
from layergate.gate.data_test_results import test_result
from layergate.gate.data_tests import TestVerdict
from layergate.gate.disclosure import disclosure_of
from layergate.gate.job import Job
from layergate.gate.landed import files_results
from layergate.gate.loading import load_notes
from layergate.gate.mass_deletes import mass_delete_result, steps_to_waive
from layergate.gate.next_steps import next_steps
from layergate.gate.results import history_points, rule_result
from layergate.ledger.records import ModelResult
from layergate.partitions.handover import MASS_DELETE
from layergate.project.nodes import Relation
from layergate.rules.verdict import Verdict
from layergate.text import spans
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.sql import table

REJECTED = "__rejected"


@dataclass(frozen=True)
class Report:
    result: ModelResult
    tests: Sequence[TestVerdict] = ()
    columns: Columns | None = None
    """Those of the outcome that was published."""


def report(warehouse: Warehouse, job: Job, audit: Audit) -> Report:
    position = {rule: place for place, rule in enumerate(job.rules)}
    verdicts = sorted(audit.verdicts.values(), key=lambda verdict: position.get(verdict.rule, len(position)))
    tests = list(audit.tests)
    every: list[Verdict | TestVerdict] = [*verdicts, *tests]
    if any(each.error and not each.was_not_run for each in every):
        verdicts, tests = [v for v in verdicts if not v.was_not_run], [t for t in tests if not t.was_not_run]
    early = {id(verdict): result for verdict, result in audit.early_results}
    rules = [early.get(id(verdict)) or rule_result(warehouse, verdict, disclosure_of(job)) for verdict in verdicts]
    rules += [test_result(warehouse, job, verdict) for verdict in tests]
    if job.load and (landed := job.load.outlook.landed):
        read = job.load.source_rows
        bad_rows = read.loaded.bad_row_problems if read else ()
        rules[:0] = files_results(landed.source, job.load.problems, bad_rows, disclosure_of(job))
    if audit.mass_deletes:
        rules.insert(0, mass_delete_result(job, audit.mass_deletes))
    rules += closed_day_results(job)
    is_blocked, days = any(rule.blocks for rule in rules), [day for day in audit.days if day]
    is_incremental = job.node.materialized == "incremental"
    points = (point for verdict in verdicts for point in history_points(verdict))
    result = ModelResult(
        job.node.id,
        "blocked" if is_blocked else "published",
        rules,
        rows=sum(audit.days.values()) if job.stores_rows and audit.batch else None,
        quarantined=0 if is_blocked else sum(audit.quarantined_by_day.values()),
        first_day=min(days, default=None),
        last_day=max(days, default=None),
        days=[(str(first), str(last)) for first, last in spans(days)] if is_incremental else (),
        notes=list(dict.fromkeys([*job.notes, *load_notes(job, audit)])),
        guarded=job.stores_rows and bool(rules or job.rules or job.tests),
        passed=audit.passed,
        complete_before=job.complete_before if job.complete_before < date.max else None,
        is_idle=job.has_no_days_to_write,
        gate_seconds=audit.seconds,
        history=[point for point in points if point.state == "blocked" or not is_blocked],
    )
    return Report(result, tests)


def report_block(warehouse: Warehouse, job: Job, audit: Audit, *, is_visible: bool = False) -> Report:
    """Reports a block, and stores the rejected rows and test failures that the user asked to keep.

    `is_visible` means that the model's file was written before a hook made its rows fail.
    """
    found = report(warehouse, job, audit)
    result, rejected = found.result, _store_rejected(warehouse, job, audit)
    with warehouse.new_connection() as published:
        kept = _what_is_kept(published, job, rejected)
    of_suite = replace(result, rules=[rule for rule in result.rules if rule.id != MASS_DELETE])
    steps = [*steps_to_waive(job, audit.mass_deletes), *next_steps(job, audit, of_suite)]
    consequences = message.Consequences(kept, job.command.invocation_of(job.node).skipped, steps)
    if is_visible:
        kept = ["The file was written with audited rows, and then a hook changed the model. Check the file."]
        consequences, result = replace(consequences, kept=kept, heading="FAILED"), replace(result, status="error")
    return replace(found, result=replace(result, message=message.blocked(job.project, job.node, result, consequences)))


def _store_rejected(warehouse: Warehouse, job: Job, audit: Audit) -> Relation | None:
    """Stores the rejected batch if the suite keeps it, and the rows of failed tests that have `store_failures`."""
    rejected = job.audit_table(REJECTED) if job.suite.keeps_rejected and job.audit_table else None
    try:
        for compiled in (verdict.compiled for verdict in audit.tests if verdict.fails and verdict.compiled):
            if compiled.store_in:
                with (
                    warehouse.new_connection() as other
                ):  # under `store_failures_as: view`, which would show published rows
                    other.drop_view(compiled.store_in)
                warehouse.copy_out(f"({warehouse.raw_sql(compiled.limited + chr(10))})", compiled.store_in)
        if rejected and audit.received:
            warehouse.copy_out(audit.received, rejected)
            return rejected
    except QueryError as error:
        if not error.is_aborted_transaction:
            raise
    return None


def _what_is_kept(warehouse: Warehouse, job: Job, rejected: Relation | None) -> list[str]:
    """`warehouse` must be outside the blocked build's transaction."""
    node = job.node
    if node.kind == "source":
        return ["Every model that reads this source keeps its published rows."]
    if not warehouse.exists(node.relation):
        published = "Nothing is published: this was the first build."
    elif node.materialized == "view":
        published = "The view keeps its old definition. It stores no rows, so it shows what its parents hold now."
    elif job.write.is_published_separately:
        published = "The published table is unchanged by this batch. Its other batches are judged on their own."
    elif job.is_no_op:
        return ["This build had no rows for it. The failing rows were published before, and still are."]
    else:
        published = f"The published table is unchanged{_newest_day(warehouse, job)}."
    if rejected:
        return [published, f"The batch is in {rejected}."]
    return [published] if node.materialized == "view" else [published, "The batch was discarded."]


def _newest_day(warehouse: Warehouse, job: Job) -> str:
    published = table(job.node.relation)
    with suppress(UserError):
        if column := warehouse.partition(warehouse.columns(published), job.node.partition):
            day = warehouse.value(f"select max({column.day(job.project.config.timezone)}) from {published}")
            return f", with data up to {day}" if day and column.name not in job.withheld() else ""
    return ""
