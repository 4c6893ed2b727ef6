"""A source's suite runs once per invocation, before its first reader, and a failure blocks every reader."""

from typing import Any

from layergate.dbt.output import GateError, warn
from layergate.dbt.session import Session
from layergate.gate import message
from layergate.ledger.records import ModelResult
from layergate.project.nodes import Node


def check_sources(session: Session, adapter: Any, reader: Node) -> None:
    for source in session.project.inputs(reader):
        if source.kind != "source" or source.id not in session.suites:
            continue
        with session.source_locks[source.id]:
            is_first = source.id not in session.journal.recorded
            if is_first:
                _check(session, adapter, source)
        result = session.journal.recorded[source.id]
        if result.status != "published":
            said = result.message if is_first else f"BLOCKED  {reader.name}: its source {source.name} failed its rules."
            session.audits[reader.id].append(ModelResult(reader.id, "blocked", message=said))
            raise GateError(said)


def _check(session: Session, adapter: Any, source: Node) -> None:
    from layergate.dbt.gating import audit_source  # imports GX

    session.journal.start(source)
    with adapter.connection_named(source.id):
        result = audit_source(session, adapter, source)
    session.journal.record(result)
    if result.status == "published" and any(rule.warns for rule in result.rules):
        warn(message.warned(session.project, source, result))
