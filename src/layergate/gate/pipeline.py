"""One model's way through the gate: stage, audit, publish, report."""

from dataclasses import replace
from functools import partial

from layergate.gate.audit import Audit
from layergate.gate.first_audit import audit_candidate
from layergate.gate.job import Job
from layergate.gate.loading import (
    audit_changes,
    has_broken_files,
    make_room,
    record_days,
    with_moved_inputs,
    with_query,
)
from layergate.gate.report import Report, report, report_block
from layergate.gate.second_audit import audit_outcome
from layergate.gate.stage import Outcome, Stage
from layergate.warehouse.base import Warehouse


def run_gate(warehouse: Warehouse, job: Job, stage: Stage) -> Report:
    try:
        return _run(warehouse, job, stage)
    finally:
        stage.discard()


def _run(warehouse: Warehouse, job: Job, stage: Stage) -> Report:
    """A report reads the offending rows, so it is made before they are discarded or the outcome becomes the table."""
    blocked = partial(report_block, warehouse, job)
    if has_broken_files(job):
        return blocked(Audit())

    stage.open()
    audit = audit_changes(warehouse, job)
    if audit.blocks:
        return blocked(audit)

    audit = with_query(warehouse, job, audit)
    candidate = stage.build(audit.query.select if audit.query else None)
    audit = with_moved_inputs(warehouse, job, audit)
    audit = audit_candidate(warehouse, job, audit, candidate)
    if audit.blocks:
        return blocked(audit)

    replaced = make_room(warehouse, job, audit, candidate)
    outcome: Outcome | None = stage.apply(replaced)
    while outcome:  # a second time only where a hook writes to the table after its audit
        if outcome.written or outcome.is_altered:  # no day is known to be unchanged any more
            audit = replace(audit, unchanged=frozenset())
        audited = audit_outcome(warehouse, job, audit, outcome)
        if audited.blocks and outcome.is_provisional:
            outcome = stage.apply(replaced)
            continue
        audit = audited
        if audit.blocks:
            return blocked(audit, is_visible=outcome.is_visible)
        passed = replace(report(warehouse, job, audit), columns=warehouse.columns(outcome.table))
        job.command.check_locks()
        outcome = stage.publish(partial(record_days, warehouse, job, audit))
    return passed
