"""Judges the published days of a loaded model by the rules that are new or have changed."""

from dataclasses import replace
from datetime import date

from layergate.gate.evaluator import Evaluator
from layergate.gate.job import Job
from layergate.gate.screening import is_screened
from layergate.partitions.keyed_load import KeyedLoad
from layergate.partitions.rules import judges_changes
from layergate.partitions.state import NO_DAY
from layergate.rules.metrics.domain import Day, Rows
from layergate.rules.verdict import Verdict
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import literal, quote


def reaudit(warehouse: Warehouse, job: Job, table: Rows) -> list[Verdict]:
    """`table` is the target as it would be published."""
    load = job.load
    rules = [rule for rule in job.to_audit if not (rule.quarantine and rule.relates_rows)]
    if not (load and rules):
        return []
    if not isinstance(load, KeyedLoad):
        state, written = load.outlook.state, load.expected_days
        known = {d for d, p in state.partitions.items() if p.checksum != NO_DAY and d in load.plan.kept} | written
        evaluator = Evaluator(warehouse, replace(job, load=None, pending=known))
        days: dict[Day, int] = dict.fromkeys(sorted(known), 0)
        days |= evaluator.count_days(table)
        verdicts = evaluator.on_batch(table, [rule for rule in rules if not rule.judges_whole_days], days)
        return verdicts + evaluator.on_whole_days(table, [rule for rule in rules if rule.judges_whole_days], days)

    evaluator = Evaluator(warehouse, replace(job, load=None, pending=None))
    verdicts = evaluator.on_whole_days(table, [rule for rule in rules if rule.judges_whole_days])
    verdicts += evaluator.on_table(table, [r for r in rules if not (r.judges_whole_days or is_screened(r, job))])
    if load.cutoff > date.min:  # later rows were judged as changes
        came = quote(load.call.added_columns[0])
        expired = replace(table, source=f"(select * from {table.source} where {came} < {literal(load.cutoff)})")
        verdicts += [v for v in evaluator.on_batch(expired, list(filter(judges_changes, rules))) if not v.success]
    return verdicts
