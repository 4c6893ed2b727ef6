"""The gate's steps that only a model with layer macros takes. For any other, each does nothing."""

from dataclasses import replace

from layergate.gate.audit import Audit, timed
from layergate.gate.job import Job
from layergate.gate.mass_deletes import waivers_of
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.screening import passing_rows, screen
from layergate.gate.stage import Candidate
from layergate.partitions.handover import ReplacedRows, SetAside
from layergate.partitions.mass_deletes import marks
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import quote_all


def has_broken_files(job: Job) -> bool:
    return job.load is not None and bool(job.load.problems)


@timed
def audit_changes(warehouse: Warehouse, job: Job) -> Audit:
    """Current rows and zippers have their changes judged before their SELECT applies the good ones."""
    if not job.load or not (upserts := job.load.upserts(warehouse)):
        return Audit()
    from layergate.partitions.keyed_load import KeyedLoad  # imports sqlglot

    assert isinstance(job.load, KeyedLoad)
    screening = screen(warehouse, job, upserts)
    verdicts = {verdict.rule: verdict for verdict in [*screening.verdicts, *screening.current_rows_blocks]}
    received = f"(select {quote_all(screening.columns.names)} from {upserts.source})"
    if screening.refused and not any(verdict.blocks for verdict in verdicts.values()):
        numbered = job.load.upserts_of(warehouse, upserts, screening.refused)
        if passing := passing_rows(warehouse, job, upserts, numbered):
            upserts, refused = job.load.falling_back(warehouse, upserts, screening.refused, passing)
            screening = replace(screening, refused=refused)
    if not any(verdict.error for verdict in verdicts.values()):
        upserts = job.load.with_mass_deletes(warehouse, upserts, screening.refused, waivers_of(job))
    return Audit(verdicts, upserts=upserts, screening=screening, received=received)


def with_query(warehouse: Warehouse, job: Job, audit: Audit) -> Audit:
    if not job.load or job.is_no_op:
        return audit
    quarantine = job.audit_table(QUARANTINE) if job.audit_table else None
    refused = audit.screening.refused if audit.screening else None
    return replace(audit, query=job.load.query(warehouse, quarantine, audit.upserts, refused))


def with_moved_inputs(warehouse: Warehouse, job: Job, audit: Audit) -> Audit:
    return replace(audit, moved=job.load.moved_inputs(warehouse)) if job.load and audit.query else audit


def make_room(warehouse: Warehouse, job: Job, audit: Audit, candidate: Candidate | None) -> ReplacedRows | None:
    """Returns the published rows that give way to the candidate."""
    if not (job.load and audit.query and candidate):
        return None
    return job.load.make_room(warehouse, audit.query, candidate.table, replaces=candidate.replaces)


def record_days(warehouse: Warehouse, job: Job, audit: Audit, table: str) -> None:
    if job.load:
        from layergate.partitions.recording import record  # imports sqlglot

        refused = dict(audit.screening.rules_by_day if audit.screening else {})
        for day, mark in marks(audit.mass_deletes, job.load.plan.redo.keys()).items():
            refused[day] = [*refused.get(day, ()), mark]
        record(warehouse, job.load, table, SetAside(audit.quarantined_by_day, refused), audit.moved)


def load_notes(job: Job, audit: Audit) -> list[str]:
    if not job.load:
        return []
    empty = [] if audit.blocks else [day for day, rows in audit.days.items() if day and not rows]
    return [*job.load.notes, *(audit.upserts.notes if audit.upserts else ()), *job.load.notes_on_empty(empty)]
