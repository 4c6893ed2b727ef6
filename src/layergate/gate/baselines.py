"""A history rule's baseline is derived. Where the ledger lacks it, it is measured again on the published days."""

from dataclasses import replace

from layergate.gate.evaluator import Evaluator
from layergate.gate.job import Job
from layergate.gate.results import history_points
from layergate.ledger.records import HistoryPoint
from layergate.warehouse.base import Warehouse


def missing_history(warehouse: Warehouse, job: Job) -> list[HistoryPoint]:
    """A table that is built whole, and a rule that is new to a loaded one, have all their days judged anyway."""
    rules = [r for r in job.rules if r.series and r.series not in job.history.past and r not in job.to_audit]
    if not rules or job.node.materialized != "incremental" or job.is_no_op or not warehouse.exists(job.target):
        return []
    evaluator = Evaluator(warehouse, replace(job, load=None, pending=None))
    with warehouse.scratch():
        table = evaluator.rows(job.node.in_sql)
        verdicts = (
            evaluator.on_whole_days(table, [r for r in rules if r.judges_whole_days]) if evaluator.day(table) else []
        )
        verdicts += evaluator.on_table(table, [rule for rule in rules if rule.judges_schema])
    points = (point for verdict in verdicts for point in history_points(verdict))
    return [replace(point, state="anomalous") if point.state == "blocked" else point for point in points]
