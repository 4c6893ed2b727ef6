"""Refuses a call of a layer macro that does not fit its input."""

from layergate.errors import UserError, did_you_mean
from layergate.landing.feed import Feed
from layergate.partitions.checksums import Checksums
from layergate.partitions.model import Model
from layergate.partitions.sql.calls import Days, Files
from layergate.partitions.sql.summaries import Mirror
from layergate.project.nodes import Node
from layergate.warehouse.columns import MissingColumn


def check_arguments(model: Model, checksums: Checksums) -> None:
    for position, call in enumerate(model.template.calls):
        table = model.direct_inputs.get(position)
        if isinstance(call, Days) and call.by and table and (columns := checksums.columns(table)):
            try:
                columns.partition(call.by)
            except MissingColumn:
                hint = did_you_mean(call.by, columns.names)
                raise UserError(
                    f"layergate_days has by='{call.by}', which is no column of {table.name}.{hint}"
                ) from None
        if isinstance(call, Mirror) and table and (columns := checksums.columns(table)) and "valid_to" not in columns:
            raise UserError(f"layergate_mirror reads a zipper, and {table.name} has no `valid_from` and `valid_to`.")
        if isinstance(call, Files) and not (table and table.node and table.node.files):
            raise UserError(f"{model.node.name} calls layergate_files on a source that has no `meta.files`.")


def check_buffer(model: Model, source: Node, landed: Feed | None) -> None:
    """Files can be archived, so a buffer must be able to build one day from that day's files alone."""
    node, reads = model.node, [read for read in model.daily if read.table.node and read.table.node.id == source.id]
    if not reads or not all(isinstance(model.template.calls[read.call], Files) for read in reads):
        raise UserError(f"{node.name} must read landed files as `from {{{{ layergate_files(source(...)) }}}}`.")
    day, elsewhere = (node.partition or "dt").lower(), "Do that in a model that reads the buffer with layergate_days."
    if model.is_understood and not (model.traces_day and all(read.binding.column == day for read in reads)):
        raise UserError(f"A buffer must keep its files' day in `{day}`, and {node.name} does not. {elsewhere}")
    is_archived = landed and any(delivery.is_archived for delivery in landed.deliveries.values())
    if is_archived and model.is_understood and model.restate_days != 0 and (why := model.unproven.get(reads[0].table)):
        raise UserError(f"{node.name} needs files that are gone, because {why}. {elsewhere}")
