"""What to do about a block, as commands to run."""

import shlex
from collections.abc import Sequence
from datetime import date, timedelta

from layergate.gate.audit import Audit
from layergate.gate.job import Job
from layergate.gate.landed import FILES_RULE
from layergate.ledger.records import ModelResult, RuleResult
from layergate.partitions.window import Window
from layergate.project.graph import OUR_DIALECT
from layergate.text import spans

SPANS_OFFERED = 5
_LATE_HOOK = "If a post-hook repairs these rows, remove its `transaction: false`, so that it runs before the audit."
_HISTORY_RULES = ("expect_metric_", "expect_schema_to_be_unchanged")


def next_steps(job: Job, audit: Audit, result: ModelResult) -> list[str]:
    node, invocation, blocking = (
        job.node,
        job.command.invocation_of(job.node),
        [rule for rule in result.rules if rule.blocks],
    )
    cause = "the rule or the SQL" if any(rule.errored for rule in blocking) else "the data or the SQL"
    cause = "the landed files or their source" if any(rule.id == FILES_RULE for rule in blocking) else cause
    late_hook = [_LATE_HOOK] if _has_active_late_hook(job) else []
    if not invocation.is_repeatable:
        return [f"Fix {cause}, then run the same command again.", *late_hook]
    flags, window = invocation.flags, invocation.window
    selector = f"source:{node.name}+" if node.kind == "source" else f"+{node.name}+"
    if "--full-refresh" in flags:  # The models upstream must not be fully refreshed too.
        selector = selector.removeprefix("+")
    command = ["layergate", "build", *window.flags()] if window else ["dbt", "build"]
    steps = [f"Fix {cause}, then run:", shlex.join([*command, "-s", selector, *flags])]
    if surprise := next((rule for rule in blocking if rule.type.startswith(_HISTORY_RULES) and not rule.errored), None):
        day = next(iter(surprise.failed_days), str(result.last_day or job.business_day))
        waive = [
            "layergate",
            "waive",
            node.name,
            surprise.id,
            "--date",
            day,
            "--reason",
            "WHY",
            *flags[: 2 * ("--target" in flags)],
        ]
        steps = ["If the data is right, let it pass, on record:", shlex.join(waive), *steps]
    return [
        *_steps_to_publish_new_days(job, blocking, flags),
        *steps,
        *_steps_to_exempt_old_days(job, blocking),
        *_steps_to_exempt_old_rows(job, audit),
        *late_hook,
    ]


def _has_active_late_hook(job: Job) -> bool:
    """Whether a post-hook with `transaction: false` may do more than grant, index or vacuum."""
    from layergate.warehouse.statements import statements  # imports sqlglot

    late = (hook.sql for hook in job.node.hooks if hook.after_commit and not hook.is_before)
    return any(not each.is_inert for hook in late for each in statements(hook, OUR_DIALECT))


def _steps_to_publish_new_days(job: Job, blocking: Sequence[RuleResult], flags: Sequence[str]) -> list[str]:
    """Suggests commands that publish the days which did not fail.

    It offers only days that have no rows yet, because rebuilding another day could remove a row that moves to a blocked
    day.
    """
    load, node = job.load, job.node
    if not load or node.loads != "days" or "--full-refresh" in flags or not all(rule.failed_days for rule in blocking):
        return []
    bad = {day for rule in blocking for day in rule.failed_days}
    if not bad <= set(map(str, load.plan.redo)):
        return []
    new = spans(day for day in load.expected_days - load.outlook.rewritten if str(day) not in bad)[:SPANS_OFFERED]
    # Current rows and zippers must be built for all their days, and so by a separate command.
    moves_rows = any(other.loads == "keys" for other in job.project.descendants(node))
    selector = node.name if moves_rows else f"{node.name}+"
    commands = [["layergate", "build", *Window(*span).flags(), "-s", selector, *flags] for span in new]
    commands += [["dbt", "build", "-s", f"{node.name}+", "--exclude", node.name, *flags]] if new and moves_rows else []
    return ["To publish the other days now:", *map(shlex.join, commands)] if commands else []


def _steps_to_exempt_old_days(job: Job, blocking: Sequence[RuleResult]) -> list[str]:
    """Suggests `since` for a rule that fails only on published days whose own input has not changed."""
    if not job.load:
        return []
    plan, recorded = job.load.plan, job.load.outlook.state.partitions
    old = {*plan.kept, *job.load.restated, *(d for d, why in plan.redo.items() if why.cause == "earlier")}
    published = {str(day) for day in old if day in recorded}
    changed = {rule.id for rule in job.to_audit}
    for rule in (rule for rule in blocking if not rule.errored and published):
        failed = set(rule.failed_days) or (published if rule.id in changed else set())
        if failed and failed <= published:
            since = date.fromisoformat(max(failed)) + timedelta(1)
            return [
                f"Or leave the published days as they are: give the rule at {rule.location}",
                f"meta: {{since: {since}}}",
            ]
    return []


def _steps_to_exempt_old_rows(job: Job, audit: Audit) -> list[str]:
    """Suggests how to exempt old rows when a new check fails on an incremental model that layergate does not load."""
    failing = {rule.id for rule, verdict in audit.verdicts.items() if verdict.blocks and not verdict.error}
    if job.load or not failing & audit.judged_old_rows:
        return []
    return [
        "The rule or a column is new, so the rows of earlier builds were judged too.",
        "To spare them, give the rule `meta: {since: DAY}` or a `row_condition`.",
    ]
