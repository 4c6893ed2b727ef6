"""After a waiver is revoked, the rows that it let in count as failing until a build has shown that they pass."""

from collections.abc import Iterator, Sequence

from layergate.errors import UserError
from layergate.gate.report import report
from layergate.gate.run import Run
from layergate.gate.second_audit import audit_table
from layergate.health import wording
from layergate.health.problems import audience, problem
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Incident, Waiver
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse

WAIVER = "waiver:"


def revoked_problems(project: Project, pending: Sequence[Waiver]) -> Iterator[Incident]:
    for node in (node for node in project.nodes.values() if any(waiver.node_id == node.id for waiver in pending)):
        own = [waiver for waiver in pending if waiver.node_id == node.id]
        title, who = f"WAIVER REVOKED on {node.name} ({project.level(node)})", audience(project, [node])
        lines, rules = [wording.revoked(node.name, waiver) for waiver in own], {waiver.rule_id for waiver in own}
        yield problem(WAIVER + node.id, "check", node.name, title, lines, who, sorted(rules))


def settle(run: Run, ledger: Ledger, warehouse: Warehouse) -> list[Waiver]:
    """Marks the revocations that this build has dealt with, and returns the others."""
    for waiver in run.journal.revoked:
        node, result = run.project.nodes.get(waiver.node_id), run.journal.recorded.get(waiver.node_id)
        has_published = result is not None and result.status == "published" and not result.is_sample
        if node is None or not run.gates(node.id) or (has_published and _passes(run, warehouse, node, waiver)):
            ledger.history.mark_audited(waiver)
    return ledger.history.revocations()


def _passes(run: Run, warehouse: Warehouse, node: Node, waiver: Waiver) -> bool:
    """Whether the waived rule now passes.

    The gate judged only the new rows of a plain incremental model or a snapshot, so those are audited again here.
    """
    if node.loads or node.materialized not in ("incremental", "snapshot"):
        return True
    job = run.job(node)
    try:
        with warehouse.scratch():
            results = report(warehouse, job, audit_table(warehouse, job, node.in_sql)).result.rules
    except UserError:
        return False
    failing = (rule for rule in results if rule.id == waiver.rule_id and rule.blocks)
    return not any(str(waiver.day) in rule.failed_days or not rule.failed_days for rule in failing)
