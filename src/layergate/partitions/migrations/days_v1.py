"""Converts the table in which version 0.2.0 recorded its days. `format_1.py` does the rest, model by model."""

import json

from layergate.landing.feed import FileRecord
from layergate.partitions.state import PARTITION_JSON, Partition
from layergate.project.nodes import Relation
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import table


def convert_days(warehouse: Warehouse, days_v1: Relation, partitions: Relation) -> bool:
    """Creates `partitions` with the recorded days, and returns whether there were any."""
    if not (recorded := warehouse.rows(f"select model, day, inputs, stamp, files from {table(days_v1)}")):
        return False
    with warehouse.scratch():
        held = warehouse.register(
            model=[row[0] for row in recorded],
            day=[row[1] for row in recorded],
            state=[_converted(*row[2:]) for row in recorded],
        )
        warehouse.run(f"create table {table(partitions)} as select model, day::date as day, state from {held}")
    return True


def _converted(inputs: str, checksum: str, files: str) -> str:
    records = {name: FileRecord(*record) for name, record in json.loads(files).items()}
    partition = Partition(checksum=checksum, files=records, is_dirty=not inputs, is_adopted=True, inputs_v1=inputs)
    return PARTITION_JSON.dump_json(partition, exclude_defaults=True).decode()
