"""Turns a plan into the `Load` of its kind."""

from collections.abc import Callable

from layergate.partitions.buffer import read_source
from layergate.partitions.day_load import DayLoad
from layergate.partitions.keyed_load import KeyedLoad
from layergate.partitions.load import Load
from layergate.partitions.outlook import Outlook
from layergate.project.graph import Project
from layergate.warehouse.base import Warehouse


def load_of(
    warehouse: Warehouse, project: Project, outlook: Outlook, progress: Callable[[str], None], *, is_trial: bool
) -> Load:
    """A buffer's files are read and checked here."""
    if outlook.model.keyed:
        return KeyedLoad(project, outlook, is_trial)
    source = project.file_source(outlook.model.node) if outlook.plan.writes else None
    rows = read_source(warehouse, project, outlook, source, progress) if source else None
    return DayLoad(project, outlook, is_trial, rows)
