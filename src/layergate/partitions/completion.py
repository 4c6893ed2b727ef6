"""Which days of a loaded model are unfinished in this build, and which have become complete since the last."""

from collections.abc import Set
from dataclasses import dataclass
from datetime import date

from layergate.partitions import watermarks
from layergate.partitions.state import NO_DAY
from layergate.partitions.survey import Survey
from layergate.project.graph import Project


@dataclass(frozen=True)
class Completion:
    before: date
    has_feed: bool
    completed: Set[date]
    """The published days that were unfinished until now."""


def completion_of(project: Project, found: Survey, missing: Set[date]) -> Completion:
    """While a day that was unfinished is among the `missing` ones, the model stays where it was."""
    watermark, summary = _watermark(project, found), found.state.summary
    now, was = watermark or project.config.today(), summary.complete_before if summary else None
    if was and any(was <= day < now for day in missing):
        now = was
    recorded = found.state.partitions.items() if was and found.state.has_table else ()
    completed = {day for day, partition in recorded if was and was <= day < now and partition.checksum != NO_DAY}
    return Completion(now, watermark is not None, completed)


def _watermark(project: Project, found: Survey) -> date | None:
    """A table that is read whole, or as of each day, does not count: a weekly dimension would hold up every rule."""
    if source := project.file_source(found.model.node):
        days = (day for each in found.inputs if each.read.table.name == source.name for day in each.days)
        ingested = found.landed.watermark if found.landed else None
        return watermarks.of_feed(project, source, ingested, days, found.state)
    return watermarks.earliest(found.checksums.watermark(read.table) for read in found.model.daily if read.gives_days)
