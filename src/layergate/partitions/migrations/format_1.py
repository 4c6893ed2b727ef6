"""Migrates the partition state of version 0.2.0, which recorded a single digest of each day's inputs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date, timedelta

from layergate.partitions.checksums import Checksums, table_of
from layergate.partitions.model import Model
from layergate.partitions.planner import DayInputs, Fingerprints
from layergate.partitions.sql.summaries import Rolling
from layergate.partitions.state import NO_ROWS, State
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import digest


def adopted(state: State, model: Model, current: Fingerprints, inputs_v1: Callable[[date], str]) -> State:
    """Marks a day as current if its inputs still have the digest that 0.2.0 recorded. Any other day is rebuilt."""
    partitions = {}
    for day, partition in state.partitions.items():
        now = current.days.get(day, DayInputs())
        oldest = model.oldest_used(day)
        inputs = (
            now.checksums
            if partition.inputs_v1 == inputs_v1(day)
            else {read.table.name: "0.2.0" for read in model.daily}
        )
        partitions[day] = replace(partition, basis=current.basis, inputs=inputs, oldest=oldest, inputs_v1=None)
    return replace(state, partitions=partitions)


def digests_v1(project: Project, model: Model, checksums: Checksums) -> Callable[[date], str]:
    """For each day, the digest that 0.2.0 would take of the model's inputs as they are now."""
    node, every = model.node, project.inputs(model.node)
    by_day = [parent for parent in every if parent.loads == "days"] if node.loads == "keys" else []
    loaded = by_day or [p for p in every if p.kind == "source" or any(n.loads for n in [p, *project.ancestors(p)])]
    inputs: dict[str, Mapping[date, str]] = {}
    for candidates in (loaded, every):
        inputs = inputs or {p.id: days for p in candidates if (days := _days_v1(checksums, p)) is not None}
    window = max((max(call.windows) for call in model.template.calls if isinstance(call, Rolling)), default=1)

    def on(day: date) -> str:
        read = ((name, ago, days.get(day - timedelta(ago))) for name, days in inputs.items() for ago in range(window))
        return digest(sorted(part for part in read if part[2] not in (None, NO_ROWS)))

    return on


def _days_v1(checksums: Checksums, node: Node) -> Mapping[date, str] | None:
    if partition := checksums.partition(table_of(node)):
        return checksums.by_day(table_of(node), partition.name).checksums
    if node.loads != "keys":
        return None
    running = ""  # a zipper's state on a day follows from all the days up to it
    return {day: (running := digest(running, p.checksum)) for day, p in checksums.state(node).partitions.items()}
