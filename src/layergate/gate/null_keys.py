"""Turns the warning about a NULL in a `unique_key` into a block, once a build would really repeat a row.

Whether a NULL matches its row depends on the engine, the strategy and dbt's flags, so the outcome is what tells.
"""

from dataclasses import replace

from layergate.gate.audit import Audit
from layergate.gate.job import Job
from layergate.rules.evaluation.keys import against_repeats, is_implicit
from layergate.rules.metrics.domain import Rows, key_sql, sql_column
from layergate.rules.verdict import Verdict
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import all_of, quote


def judge_null_keys(warehouse: Warehouse, job: Job, audit: Audit, live: Rows) -> Audit:
    """`live` is the table as it would be published, without a snapshot's old versions."""
    assert audit.batch
    verdicts = dict(audit.verdicts)
    for rule in (rule for rule, verdict in audit.verdicts.items() if _only_warns(verdict)):
        repeated = _repeated(warehouse, job, live, audit.batch, rule.expectation.key)
        [verdict] = audit.evaluator(warehouse, job).on_table(replace(live, source=repeated), [against_repeats(rule)])
        if verdict.blocks:
            verdicts[rule] = verdict
    return replace(audit, verdicts=verdicts)


def _only_warns(verdict: Verdict) -> bool:
    return is_implicit(verdict.rule) and bool(verdict.unwaived) and not verdict.blocks


def _repeated(warehouse: Warehouse, job: Job, live: Rows, batch: Rows, part: str) -> str:
    """The rows whose key is NULL in this part, and is in the table more often than the batch brought it."""
    keys = {quote(f"layergate key {i}"): key_sql(warehouse, live.columns, k) for i, k in enumerate(job.node.unique_key)}
    is_null, aliases = f"{key_sql(warehouse, live.columns, part)} is null", ", ".join(keys)

    def marked(rows: Rows, weight: int) -> str:
        own = (
            f"{_as_stored(warehouse, live, rows, key)} as {alias}"
            for alias, key in zip(keys, job.node.unique_key, strict=True)
        )
        lacks_part = f"{key_sql(warehouse, rows.columns, part)} is null"
        return f"select {', '.join(own)}, {weight} as weight from {rows.source} where {lacks_part}"

    both = f"({marked(live, 1)} union all {marked(batch, -1)})"
    grown = f"(select {aliases} from {both} group by {aliases} having sum(weight) > 0 and min(weight) < 0)"
    matched = all_of(*(f"{key} is not distinct from {alias}" for alias, key in keys.items()))
    return f"(select * from {live.source} where {is_null} and exists (select 1 from {grown} where {matched}))"


def _as_stored(warehouse: Warehouse, live: Rows, rows: Rows, key: str) -> str:
    """A part of the key, in the type that the table gives it."""
    value, name = key_sql(warehouse, rows.columns, key), sql_column(key)
    is_cast = name and rows.columns[name].type != live.columns[name].type
    return f"try_cast({value} as {live.columns[name].type})" if name and is_cast else value
