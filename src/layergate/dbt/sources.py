"""A source's suite runs once per invocation, before its first reader, and a failure blocks every reader."""

from collections.abc import Set
from dataclasses import replace
from datetime import date

from layergate.dbt.output import GateError, warn
from layergate.dbt.session import Session
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.gate import message
from layergate.gate.aftermath import explained
from layergate.gate.audit import Audit, Blocked
from layergate.gate.outcomes import without_values
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Node


def check_source(
    session: Session, warehouse: Warehouse, source: Node, rows: str, reader: Node, pending: Set[date] | None = None
) -> None:
    with session.locks[source.id]:
        is_first = source.id not in session.journal.recorded
        if is_first:
            session.journal.start(source)
            audited = _audited(session, warehouse, source, rows, pending)
            session.journal.record(replace(audited, pii=session.privacy.withheld(source).listed))
    result = session.journal.recorded[source.id]
    if result.status != "published":
        said = result.message if is_first else f"BLOCKED  {reader.name}: its source {source.name} failed its rules."
        session.audits[reader.id].append(ModelResult(reader.id, "blocked", message=said))
        raise GateError(said)
    if is_first and any(rule.warns for rule in result.rules):
        warn(message.warned(session.project, source, result))


def _audited(session: Session, warehouse: Warehouse, source: Node, rows: str, pending: Set[date] | None) -> ModelResult:
    audit = Audit(warehouse, session.job(source, target=source.relation, pending=pending))
    try:
        audit.source(rows)
        return audit.result()
    except Blocked:
        return explained(warehouse, audit, audit.result(), session.invocation(source))
    except UserError as error:
        why = without_values(str(error)) if audit.job.withheld() else error
        return ModelResult(source.id, "error", message=f"Cannot check the source {source.name}. {why}")
