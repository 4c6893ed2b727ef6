"""A missed deadline in words. The alert had only a forecast to go by."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from layergate.health.deadlines import NIGHT
from layergate.project.durations import in_words
from layergate.project.nodes import Product
from layergate.site.markup import to_the_minute
from layergate.site.overview import Site


def missed(site: Site, product: Product, due: datetime, ready_at: datetime | None, *, is_explained: bool) -> list[str]:
    """`is_explained` says that another incident gives the cause."""
    local = site.project.config.local
    outcome = f"was ready {to_the_minute(ready_at - due)} later" if ready_at else "is still not ready"
    cause = [] if is_explained else [_cause(site, product, due, is_over=ready_at is not None)]
    return [
        f"It was due at {local(due)}, and {outcome}.",
        *filter(None, cause),
        *_slowest(site, product, due, ready_at),
    ]


def _cause(site: Site, product: Product, due: datetime, *, is_over: bool) -> str:
    local, lateness = site.project.config.local, site.record.lateness
    last = max(
        (run for run in site.record.runs.values() if run.started_at <= due), key=lambda run: run.id, default=None
    )
    if not last:
        return ""
    if last.finished_at and last.finished_at < due - NIGHT:
        return f"No build ran that night. The last one before it started at {local(last.started_at)}."
    if not last.finished_at or last.finished_at > due:
        return f"The build that started at {local(last.started_at)} had not ended by then."
    waits_for = lateness.waits_for(product) if lateness and product.deadline and not is_over else []
    if waits_for:
        return f"It waits for {', '.join(waits_for)}."
    return f"The build that ended at {local(last.finished_at)} did not bring all that it needs."


def _slowest(site: Site, product: Product, due: datetime, ready_at: datetime | None) -> Iterator[str]:
    """Of that night's builds."""
    taken: dict[str, timedelta] = {}
    for node in site.project.ancestors(product):
        for span in site.record.spans.get(node.id, ()):
            if (
                span.finished_at
                and span.status != "skipped"
                and due - NIGHT <= span.started_at <= (ready_at or site.written_at)
            ):
                taken[node.name] = max(span.finished_at - span.started_at, taken.get(node.name, timedelta()))
    if taken:
        name = max(taken, key=taken.__getitem__)
        yield f"Its slowest model was {name}, which took {in_words(taken[name])}."
