"""Runs the releases and alerts that follow a build, and adds any failed release to dbt's results."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from dbt.artifacts.schemas.results import RunStatus
from dbt.artifacts.schemas.run import RunResult

from layergate.dbt.connection import warehouse_of
from layergate.dbt.coverage import coverage
from layergate.dbt.invoke import resumed
from layergate.dbt.output import inform, warn
from layergate.dbt.session import Session
from layergate.dbt.testing import is_reported
from layergate.errors import UserError
from layergate.health.closing import Build, Step, StepStatus, close
from layergate.release.releaser import Outcome

_STATUSES: dict[str, StepStatus] = {
    "pass": "passed",
    "warn": "passed",
    "success": "passed",
    "no-op": "passed",
    "reused": "passed",
    "skipped": "not run",
}
"""Any other status is a failure."""


def close_build(session: Session, adapter: Any, results: list[Any], *, builds_exposures: bool) -> None:
    session.finish_all(results)
    if session.is_trial:
        return
    columns = session.known.columns
    try:
        session.start_closing()
    except UserError as error:
        warn(f"{error} This build's record is incomplete.")
        session.run.journal.is_incomplete = True
    steps = {step.id: step for step in _steps(session, results)}
    with adapter.connection_named("layergate"):
        warehouse = warehouse_of(adapter)
        covered = partial(coverage, session, warehouse)
        build = Build(
            session.run,
            session.ledger,
            session.window,
            session.business_day,
            steps,
            covered,
            columns,
            session.unwritten,
            inform,
            warn,
            resumed.get(),
        )
        for outcome in close(build, warehouse):
            _fail(session, outcome, results, builds_exposures)
    adapter.cleanup_connections()


def _steps(session: Session, results: Sequence[Any]) -> Iterator[Step]:
    """Everything in dbt's graph that has no record of its own in the ledger, whatever its type."""
    manifest, nodes = session.manifest, session.project.nodes
    statuses = {result.node.unique_id: str(result.status) for result in results}
    manifest.build_parent_and_child_maps()
    for node in (manifest.expect(node_id) for node_id in manifest.parent_map if node_id not in nodes):
        status = _STATUSES.get(statuses.get(node.unique_id, "skipped"), "failed")
        yield Step(
            node.unique_id,
            str(node.resource_type),
            node.name,
            node.original_file_path,
            node.depends_on_nodes,
            "reported" if status == "failed" and is_reported(session, node) else status,
            list(_readers(session, node.unique_id)),
        )


def _readers(session: Session, step_id: str) -> Iterator[str]:
    """The nodes that depend on a step, directly or through other steps."""
    for child in session.manifest.child_map.get(step_id, ()):
        yield from [child] if child in session.project.nodes else _readers(session, child)


def _fail(session: Session, outcome: Outcome, results: list[Any], builds_exposures: bool) -> None:
    node = copy.copy(session.manifest.exposures[outcome.product.id])
    if not builds_exposures:  # `dbt retry` would try to run an exposure as a model, but it ignores operations.
        node.unique_id = f"operation.{node.package_name}.release_{node.name}"
    earlier = [r.message for r in results if r.node.unique_id == node.unique_id and r.status == RunStatus.Error]
    results[:] = [result for result in results if result.node.unique_id != node.unique_id]
    results.append(RunResult.from_node(node, RunStatus.Error, "\n".join([*earlier, outcome.message])))
