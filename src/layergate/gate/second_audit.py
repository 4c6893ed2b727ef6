"""The second audit, which judges the table as it would be published and then runs dbt's tests on it."""

from collections.abc import Set
from dataclasses import replace

from layergate.gate.audit import Audit, timed
from layergate.gate.data_tests import judge_tests
from layergate.gate.first_audit import RECONCILIATIONS, judge_batch, with_batch
from layergate.gate.job import Job
from layergate.gate.null_keys import judge_null_keys
from layergate.gate.quarantine import QUARANTINE
from layergate.gate.stage import Outcome
from layergate.gate.written import sharing_a_key
from layergate.rules.metrics.domain import Domain
from layergate.rules.verdict import Verdict, missing_column
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Columns
from layergate.warehouse.sql import table


@timed
def audit_outcome(warehouse: Warehouse, job: Job, audit: Audit, outcome: Outcome) -> Audit:
    is_addition = audit.batch is not None and (job.write.snapshot is not None or not audit.replaces)
    is_no_op = job.is_no_op
    if is_no_op:
        nothing = audit.evaluator(warehouse, job).rows_like("", Columns([]))
        audit = audit.adding(Verdict(rule, nothing) for rule in job.rules)
    elif is_addition:
        audit = _judge_addition(warehouse, job, audit, outcome)
    else:
        audit = _judge_replacement(warehouse, job, audit, outcome)
    if audit.blocks:
        return audit
    if job.node.materialized != "incremental":
        return replace(audit, tests=judge_tests(warehouse, job, outcome.table))

    fingerprints = job.fingerprints(warehouse.columns(outcome.table))
    known = job.known_checks(fingerprints)
    written = None
    if is_no_op:
        written = f"(select * from {outcome.table} where false)"
    elif is_addition and audit.batch:
        written = outcome.written or audit.batch.source
        audit = _judge_old_rows(warehouse, job, audit, outcome, known)
    tests = () if audit.blocks else judge_tests(warehouse, job, outcome.table, written, known)
    return replace(audit, tests=tests, passed=() if job.command.is_trial else list(fingerprints.values()))


@timed
def audit_table(warehouse: Warehouse, job: Job, source: str) -> Audit:
    """Audits rows that the gate is not building: a source, or a model as it is published."""
    audit = Audit()
    reconciles = any(rule.base_type in RECONCILIATIONS for rule in job.rules)
    if reconciles and job.audit_table and warehouse.exists(quarantine := job.audit_table(QUARANTINE)):
        audit = replace(audit, quarantine=table(quarantine))
    if job.rules:
        audit = judge_batch(warehouse, job, with_batch(warehouse, job, audit, source), job.rules)
    return replace(audit, tests=judge_tests(warehouse, job, source))


def _judge_replacement(warehouse: Warehouse, job: Job, audit: Audit, outcome: Outcome) -> Audit:
    evaluator = audit.evaluator(warehouse, job)
    if outcome.written:
        of_values = [rule for rule in job.rules if rule.judges_values]
        audit = audit.adding(evaluator.on_batch(evaluator.rows(outcome.written), of_values))
    rules = [rule for rule in job.rules if outcome.is_altered or rule not in audit.verdicts]
    if rules or not audit.batch or outcome.is_altered:
        return judge_batch(warehouse, job, with_batch(warehouse, job, audit, outcome.table), rules)
    return replace(audit, received=outcome.table if audit.received == audit.batch.source else audit.received)


def _judge_addition(warehouse: Warehouse, job: Job, audit: Audit, outcome: Outcome) -> Audit:
    assert audit.batch
    evaluator = audit.evaluator(warehouse, job)
    whole, written = evaluator.rows(outcome.table), evaluator.rows(outcome.written) if outcome.written else audit.batch
    current = warehouse.raw_sql(job.write.snapshot.current) if job.write.snapshot else "true"
    live = replace(whole, source=f"(select * from {outcome.table} where {current})")
    unjudged = [rule for rule in job.rules if rule not in audit.verdicts]
    rules = [rule for rule in job.rules if rule in unjudged or not missing_column(whole, rule)]
    others = [rule for rule in rules if rule.judges != "unique" and not rule.judges_whole_days]

    again = [r for r in others if not r.table_scope and (r in unjudged or (outcome.written and r.judges_values))]
    verdicts = evaluator.on_batch(written, again)
    verdicts += evaluator.on_table(whole, [rule for rule in others if rule.table_scope])
    verdicts += evaluator.on_whole_days(live, [rule for rule in unjudged if rule.judges_whole_days], audit.days)
    verdicts += evaluator.on_completed_days(live, [rule for rule in others if rule.waits], audit.days)
    for rule in (rule for rule in rules if rule.judges == "unique"):
        is_narrowed = not rule.table_scope and not missing_column(whole, rule)
        keys = [Domain(warehouse, written).value(name).sql for name in rule.columns] if is_narrowed else []
        rivals = replace(live, source=sharing_a_key(live.source, written.source, keys)) if keys else live
        verdicts += evaluator.on_table(rivals, [rule])
    return judge_null_keys(warehouse, job, audit.adding(verdicts), live)


def _judge_old_rows(warehouse: Warehouse, job: Job, audit: Audit, outcome: Outcome, known: Set[object]) -> Audit:
    """Judges the rows of earlier builds by the rules that are new since the table last passed."""
    evaluator = audit.evaluator(warehouse, job)
    whole = evaluator.rows(outcome.table)
    if job.is_loaded:
        from layergate.gate.reaudit import reaudit  # imports sqlglot

        verdicts = reaudit(warehouse, job, whole)
    else:
        new = [rule for rule in job.rules if rule.judges_values and not (rule in known or rule.table_scope)]
        new = [rule for rule in new if not (job.command.is_trial or (rule.quarantine and rule.relates_rows))]
        verdicts = evaluator.on_batch(whole, new)
    covering = {
        v.rule for v in verdicts if v.findings and not v.rule.quarantine and audit.verdicts.get(v.rule, v).success
    }
    audit = replace(audit, verdicts={rule: v for rule, v in audit.verdicts.items() if rule not in covering})
    return replace(audit.adding(verdicts), judged_old_rows={verdict.rule.id for verdict in verdicts})
