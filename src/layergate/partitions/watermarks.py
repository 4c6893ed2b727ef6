"""Which days of a table are complete. A watermark is given here as the first day that is not.

A loaded model records its own, so it is never ahead of the rows that the model was built from.
"""

from collections.abc import Callable, Iterable
from datetime import date, timedelta

from layergate.partitions.state import State
from layergate.project.graph import Project
from layergate.project.nodes import Node

States = Callable[[Node], State]


def of_feed(project: Project, source: Node, ingested: date | None, days: Iterable[date], state: State) -> date | None:
    """`ingested` is the day of the last ingest, and `days` are those that the feed has delivered."""
    if source.files and source.files.ended:
        return None
    if ingested is None:  # or the folder is lost, and the watermark with it
        known = [
            _recorded(state) if source.ingest else None,
            *(min(day, date.max - timedelta(1)) + timedelta(1) for day in days),
        ]
        ingested = max(filter(None, known), default=None)
    return ingested and min(ingested, project.config.today())


def of_table(project: Project, node: Node, state_of: States) -> date | None:
    """None means that no feed tells. Nothing shows which feeds give a plain model its days, so only ingests count."""
    if node.loads:
        return _recorded(state_of(node))
    buffers = (n for n in project.ancestors(node) if n.loads and (source := project.file_source(n)) and source.ingest)
    return earliest(_recorded(state_of(buffer)) for buffer in buffers)


def earliest(watermarks: Iterable[date | None]) -> date | None:
    return min(filter(None, watermarks), default=None)


def _recorded(state: State) -> date | None:
    return state.summary.complete_before if state.summary and state.summary.has_feed else None
