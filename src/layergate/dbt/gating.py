"""Hands one node of dbt's to the gate: makes its `Job` and its `Stage`, and turns the report into dbt's result."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from layergate.dbt.connection import warehouse_of
from layergate.dbt.jobs import audit_tables, write_of
from layergate.dbt.manifest import relation_of
from layergate.dbt.materialization import Materialization, NotBuilt
from layergate.dbt.output import GateError
from layergate.dbt.session import Session
from layergate.dbt.sources import check_source
from layergate.dbt.stages.no_op import NoOp
from layergate.dbt.suite_tests import suite_test_id
from layergate.errors import Location, UserError
from layergate.gate.baselines import missing_history
from layergate.gate.job import Job
from layergate.gate.journal import past_of
from layergate.gate.outcomes import without_values
from layergate.gate.pipeline import run_gate
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.report import Report
from layergate.gate.stage import Stage
from layergate.partitions import watermarks
from layergate.project.data_tests import DataTest
from layergate.project.nodes import Node
from layergate.text import some
from layergate.warehouse.base import QueryError, Warehouse


def build_gated(session: Session, dbt: Materialization) -> Any:
    node, warehouse = session.project.nodes[dbt.model.unique_id], warehouse_of(dbt.adapter)
    try:
        job = _job(session, warehouse, node, dbt)
        report = run_gate(warehouse, job, _stage(session, warehouse, job, dbt))
    except NotBuilt as failure:
        return failure.result
    except UserError as error:
        is_private = isinstance(error, QueryError) and session.run.privacy.withheld(node)
        raise UserError(without_values(str(error)) if is_private else str(error), Location(node.path)) from None
    finally:
        if (load := session.run.loads.get(node.id)) and load.source_rows:
            load.source_rows.close()
    session.run.add(node, report)
    if any(rule.blocks and rule.id in {own.id for own in job.rules} for rule in report.result.rules):
        session.run.blocking_tests.append(suite_test_id(node.package, node.name))
    if report.result.status != "published":
        raise GateError(report.result.message)
    _remember(session, job, report)
    return dbt.result


def _remember(session: Session, job: Job, report: Report) -> None:
    """Spares the model's readers from asking. Without a transaction, the outcome was not the table itself."""
    node, load = job.node, job.load
    if node.hooks or node.is_microbatch or job.command.is_trial:
        return
    if report.columns and (session.engine.has_transactions or job.is_no_op):
        session.known.columns[node.in_sql] = report.columns
    if load and not load.outlook.current.altered:
        session.known.intact.add(node.in_sql)


def _job(session: Session, warehouse: Warehouse, node: Node, dbt: Materialization) -> Job:
    missing = {test: _unbuilt(session, warehouse, node, test) for test in session.project.gating.tests.get(node.id, ())}
    job = replace(
        session.run.job(node),
        target=relation_of(session.engine, dbt.model),
        audit_table=audit_tables(session.engine, dbt.model, dbt.context["generate_schema_name"]),
        write=write_of(session.engine, node, dbt.model, session.own_macros),
        tests=[test for test, names in missing.items() if not names],
        notes=[
            f"The test {test.name} cannot hold rows back in this build: "
            f"{some(names)} is not built, and is not selected."
            for test, names in missing.items()
            if names
        ],
    )
    job = _loading(session, warehouse, job, dbt) if node.loads else _with_watermark(session, warehouse, job)
    for read in {node.id, *(parent for test in job.tests for parent in test.parents)} & session.project.nodes.keys():
        # This can compile models, which must not happen inside the model's transaction.
        session.run.privacy.withheld(session.project.nodes[read])
    if job.suite.prepares and (points := missing_history(warehouse, job)):
        session.run.journal.add_history(node, points)
        job = replace(job, history=replace(job.history, past={**job.history.past, **past_of(points)}))
    has_bad_rows = job.load and job.load.source_rows and job.load.source_rows.loaded.bad_rows
    sets_aside = (node.loads or job.suite.prepares) and session.run.rules.setting_aside(session.project, node)
    if job.audit_table and not job.is_no_op and (has_bad_rows or sets_aside):
        # Create the schema before the transaction, in which two threads would conflict over it.
        with session.schema_lock:
            warehouse.create_schema(job.audit_table(QUARANTINE))
    return job


def _with_watermark(session: Session, warehouse: Warehouse, job: Job) -> Job:
    project, last = session.project, session.run.journal.last.get(job.node.id)
    if job.command.is_trial:
        return job
    now = watermarks.of_table(project, job.node, partial(session.known.state, warehouse)) or project.config.today()
    was = (last and last.complete_before) or now
    return replace(job, complete_before=now, completed={was + timedelta(n) for n in range((now - was).days)})


def _unbuilt(session: Session, warehouse: Warehouse, node: Node, test: DataTest) -> list[str]:
    """Names the other models that a test reads which do not exist and are not selected for this build."""
    project = session.project
    others = [project.nodes[parent] for parent in test.parents if parent in project.nodes and parent != node.id]
    stored = [each for other in others for each in ([other] if other.holds_rows else project.inputs(other))]
    unselected = (other for other in stored if other.kind != "source" and other.id not in session.selected)
    return [
        other.name for other in unselected if not warehouse.exists(session.run.rules.resolve_deferred(other).relation)
    ]


def _loading(session: Session, warehouse: Warehouse, job: Job, dbt: Materialization) -> Job:
    """Plans a model that uses the layer macros. A buffer's files are read and checked here."""
    from layergate.dbt.loading import plan_load  # imports sqlglot

    run, node = session.run, job.node
    run.loads[node.id] = load = plan_load(session, warehouse, dbt.model)
    may_replace = load.plan.starts_empty or (load.plan.replaces_table and warehouse.can_be_replaced(job.target))
    if may_replace and dbt.model.config.full_refresh is not False:
        dbt.context["should_full_refresh"] = lambda: True  # which is faster, and gives the columns their order
    elif load.outlook.state.decisions.closed_through:
        dbt.context["should_full_refresh"] = lambda: False
    if read := load.source_rows:
        run.unloaded[read.source.id] = load.unloaded
        if run.gates(read.source.id) and load.plan.redo and not load.problems:
            with warehouse.scratch():
                check_source(session, warehouse, read.source, read.table(warehouse), node, load)
    return job.loading(load, [run.job(other) for other in session.project.current_rows_beside(node)])


def _stage(session: Session, warehouse: Warehouse, job: Job, dbt: Materialization) -> Stage:
    return NoOp(job, dbt) if job.is_no_op else session.engine.stage(warehouse, job, dbt)
