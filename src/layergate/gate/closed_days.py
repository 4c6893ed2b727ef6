"""The warning for input rows that have left a closed day, which still counts them."""

from collections.abc import Iterator

from layergate.gate.job import Job
from layergate.ledger.records import RuleResult
from layergate.partitions.decisions import reopening
from layergate.text import count, day_list

RULE = "closed_days"


def closed_day_results(job: Job) -> Iterator[RuleResult]:
    if not (job.load and job.load.outlook.state.decisions.closed_through):
        return
    gone = job.load.outlook.rows_gone
    found = gone and (
        f"its input has {count(sum(gone.values()), 'row')} fewer on {day_list(gone)} than at the close. A row that "
        f"has moved to an open day now counts twice. Undo that, or run: {reopening(job.node.name, min(gone))}"
    )
    yield RuleResult(
        id=RULE,
        type=RULE,
        severity="warning",
        success=not gone,
        sentence="no row may leave a closed day",
        location=job.node.path,
        dimension="consistency",
        unexpected_count=sum(gone.values()),
        detail=found or "",
        failed_days=sorted(map(str, gone)),
    )
