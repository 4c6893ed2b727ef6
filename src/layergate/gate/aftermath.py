"""Works out what a block leaves published, and what to do next."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from layergate.engine.sql import table
from layergate.engine.warehouse import Warehouse
from layergate.errors import UserError
from layergate.gate.audit import Audit
from layergate.gate.job import Invocation, Job
from layergate.gate.landed import FILES_RULE
from layergate.gate.message import Aftermath, blocked
from layergate.ledger.records import ModelResult, RuleResult
from layergate.partitions.window import Window
from layergate.text import spans

SPANS_OFFERED = 5
_HISTORY_RULES = ("expect_metric_", "expect_schema_to_be_unchanged")


def explained(
    warehouse: Warehouse, audit: Audit, result: ModelResult, invocation: Invocation, *, is_visible: bool = False
) -> ModelResult:
    """A blocked result with its message. `is_visible` says that the failing rows were written after the commit."""
    with warehouse.aside() as published:
        kept = _what_is_kept(published, audit)
    aftermath = Aftermath(kept, invocation.skipped, _next_steps(audit, result, invocation))
    if is_visible:
        kept = ["These rows ARE published: a hook wrote them after the commit.", "Remove its `transaction: false`."]
        aftermath, result = replace(aftermath, kept=kept, heading="FAILED"), replace(result, status="error")
    return replace(result, message=blocked(audit.job.project, audit.job.node, result, aftermath))


def _what_is_kept(warehouse: Warehouse, audit: Audit) -> list[str]:
    """`warehouse` must be outside the blocked build's transaction."""
    node = audit.job.node
    if node.kind == "source":
        return ["Every model that reads this source keeps its published rows."]
    if not warehouse.exists(node.relation):
        published = "Nothing is published: this was the first build."
    elif node.materialized == "view":
        published = "The view keeps its old definition. It stores no rows, so it shows what its parents hold now."
    elif audit.job.is_one_of_many:
        published = "The published table is unchanged by this batch. Its other batches are judged on their own."
    else:
        published = f"The published table is unchanged{_newest_day(warehouse, audit)}."
    if audit.rejected:
        return [published, f"The batch is in {audit.rejected}."]
    return [published] if node.materialized == "view" else [published, "The batch was discarded."]


def _next_steps(audit: Audit, result: ModelResult, invocation: Invocation) -> list[str]:
    node, blocking = audit.job.node, [rule for rule in result.rules if rule.blocks]
    cause = "the rule or the SQL" if any(rule.errored for rule in blocking) else "the data or the SQL"
    cause = "the landed files or their source" if any(rule.id == FILES_RULE for rule in blocking) else cause
    if not invocation.is_whole:
        return [f"Fix {cause}, then run the same command again."]
    flags, window = invocation.flags, invocation.window
    selector = f"source:{node.name}+" if node.kind == "source" else f"+{node.name}+"
    if "--full-refresh" in flags:  # which is not to spread upstream
        selector = selector.removeprefix("+")
    command = ["layergate", "build", *window.flags()] if window else ["dbt", "build"]
    steps = [f"Fix {cause}, then run:", shlex.join([*command, "-s", selector, *flags])]
    if surprise := next((rule for rule in blocking if rule.type.startswith(_HISTORY_RULES) and not rule.errored), None):
        day = next(iter(surprise.failed_days), str(result.last_day or audit.job.business_day))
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
    return [*_publishing_new_days(audit.job, blocking, flags), *steps, *_sparing_old_days(audit.job, blocking)]


def _publishing_new_days(job: Job, blocking: Sequence[RuleResult], flags: Sequence[str]) -> list[str]:
    """Only days that hold no rows yet: redoing one of the others could take away a row that moves to a blocked day."""
    load, node = job.load, job.node
    if not load or node.loads != "days" or "--full-refresh" in flags or not all(rule.failed_days for rule in blocking):
        return []
    bad = {day for rule in blocking for day in rule.failed_days}
    if not bad <= set(map(str, load.plan.redo)):
        return []
    new = spans(day for day in load.expected_days - load.outlook.rewritten if str(day) not in bad)[:SPANS_OFFERED]
    moves_rows = any(other.loads == "keys" for other in job.project.descendants(node))  # so they take all their days
    selector = node.name if moves_rows else f"{node.name}+"
    commands = [["layergate", "build", *Window(*span).flags(), "-s", selector, *flags] for span in new]
    commands += [["dbt", "build", "-s", f"{node.name}+", "--exclude", node.name, *flags]] if new and moves_rows else []
    return ["To publish the other days now:", *map(shlex.join, commands)] if commands else []


def _sparing_old_days(job: Job, blocking: Sequence[RuleResult]) -> list[str]:
    """For a rule that fails only on days which were published before, and whose own input has not changed."""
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


def _newest_day(warehouse: Warehouse, audit: Audit) -> str:
    node, published = audit.job.node, table(audit.job.node.relation)
    with suppress(UserError):
        if column := warehouse.columns(published).partition(node.partition):
            day = warehouse.value(f"select max({column.day(audit.job.project.config.timezone)}) from {published}")
            return f", with data up to {day}" if day and column.name not in audit.job.withheld() else ""
    return ""
