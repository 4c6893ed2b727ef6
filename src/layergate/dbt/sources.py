"""A source's suite and tests run before it is read, and a failure blocks every reader."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from layergate.dbt.output import GateError, warn
from layergate.dbt.session import Session
from layergate.errors import UserError
from layergate.gate import message
from layergate.gate.outcomes import without_values
from layergate.gate.report import Report, report, report_block
from layergate.gate.second_audit import audit_table
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse

if TYPE_CHECKING:
    from layergate.partitions.load import Load


def check_source(
    session: Session, warehouse: Warehouse, source: Node, rows: str, reader: Node, load: Load | None = None
) -> None:
    """Audits a source, and blocks `reader` if it fails. For a buffer, `rows` are those of its `load`."""
    result, is_new = audit_source(session, warehouse, source, rows, load)
    if result.status != "published":
        said = result.message if is_new else f"BLOCKED  {reader.name}: its source {source.name} failed its checks."
        session.run.add(reader, Report(ModelResult(reader.id, "blocked", message=said)))
        raise GateError(said)


def audit_source(
    session: Session, warehouse: Warehouse, source: Node, rows: str, load: Load | None = None
) -> tuple[ModelResult, bool]:
    """Returns a source's result, and whether this call audited it.

    A source table is audited once per build. Landed files are audited for each buffer, because each loads its own days.
    """
    run = session.run
    with session.locks[source.id]:
        earlier = run.journal.recorded.get(source.id)
        if earlier and not load:
            return earlier, False
        if not earlier:
            run.journal.start(source)
        found = _audited(session, warehouse, source, rows, load)
        run.add(source, found)
        if not earlier or (earlier.status == "published" and found.result.status != "published"):
            run.journal.record(replace(found.result, pii=run.privacy.withheld(source).listed))
    if found.result.status == "published" and any(rule.warns for rule in found.result.rules):
        warn(message.warned(session.project, source, found.result))
    return found.result, True


def _audited(session: Session, warehouse: Warehouse, source: Node, rows: str, load: Load | None) -> Report:
    job = replace(session.run.job(source), complete_before=session.project.config.today())
    if load:
        job = replace(job, pending=load.expected_days, complete_before=load.outlook.completion.before)
    try:
        with warehouse.scratch():
            audit = audit_table(warehouse, job, rows)
            return report_block(warehouse, job, audit) if audit.blocks else report(warehouse, job, audit)
    except UserError as error:
        why = without_values(str(error)) if job.withheld() else error
        return Report(ModelResult(source.id, "error", message=f"Cannot check the source {source.name}. {why}"))
