"""Reports the deliveries that delete most of a table, as the result of a rule that current rows and zippers have."""

import shlex
from collections.abc import Sequence
from datetime import date

from layergate.gate.findings import DAYS_DETAILED
from layergate.gate.job import Job
from layergate.ledger.records import RuleResult
from layergate.partitions.handover import MASS_DELETE, MassDelete
from layergate.text import count


def waivers_of(job: Job) -> dict[date, str]:
    """A waiver on current rows also holds for the zipper that is built from the same changes."""
    owners = [*job.current_rows_jobs, job]
    return {day: why for owner in owners for day, why in owner.history.waivers.get(MASS_DELETE, {}).items()}


def mass_delete_result(job: Job, found: Sequence[MassDelete]) -> RuleResult:
    blocking, aside = [each for each in found if each.blocks], [each for each in found if each.until]
    reported = blocking or aside or found
    lines = [
        f"{each.lost:,} of {count(each.keys, 'key')} are missing on {each.day}"
        + (f"; the deletes of those that are back by {each.until} are set aside" if each.until else "")
        for each in reported[:DAYS_DETAILED]
    ]
    lines += [f"and on {count(more, 'more day')}"] if (more := len(reported[DAYS_DETAILED:])) else []
    return RuleResult(
        id=MASS_DELETE,
        type=MASS_DELETE,
        severity="warning" if aside and not blocking else "critical",
        success=False,
        sentence="a full export or load must not delete over half of the keys",
        location=job.node.path,
        dimension="integrity",
        unexpected_count=sum(each.lost for each in reported),
        detail="; ".join(lines),
        waiver="; ".join(dict.fromkeys(each.waiver for each in reported if each.waiver)),
        failed_days=[str(each.day) for each in reported],
    )


def steps_to_waive(job: Job, found: Sequence[MassDelete]) -> list[str]:
    owner, flags = [*job.current_rows_jobs, job][0].node, job.command.invocation_of(job.node).flags
    target = flags[: 2 * ("--target" in flags)]
    commands = [
        shlex.join(["layergate", "waive", owner.name, MASS_DELETE, "--date", str(each.day), "--reason", "WHY", *target])
        for each in found
        if each.blocks
    ]
    others = "If they are not, correct that day's files, or land a later export or load that has the keys."
    return ["If the keys are really gone, let that pass, on record:", *commands, others] if commands else []
