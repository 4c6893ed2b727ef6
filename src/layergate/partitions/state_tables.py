"""Creates the partition state tables, and migrates the days that version 0.2.0 recorded."""

import json

from layergate.landing.feed import FileRecord
from layergate.partitions.state import DECISIONS, EXPIRED, PARTITION_JSON, PARTITIONS, Partition
from layergate.warehouse.base import Warehouse
from layergate.warehouse.sql import table


def create_state_tables(warehouse: Warehouse, database: str | None) -> bool:
    """Creates the tables, and returns whether the database had no state of any version.

    Call it before dbt's threads start, because they would race to create them.
    """
    partitions, expired, days_v1 = (warehouse.own_table(database, name) for name in (PARTITIONS, EXPIRED, "days_v1"))
    if warehouse.exists(partitions):
        return False
    warehouse.create_schema(partitions)
    warehouse.create_table(expired, "model varchar, before date")
    is_new = not warehouse.exists(days_v1)
    recorded = [] if is_new else warehouse.rows(f"select model, day, inputs, stamp, files from {table(days_v1)}")
    if not recorded:
        warehouse.create_table(partitions, "model varchar, day date, state varchar")
        return is_new
    with warehouse.scratch():
        held = warehouse.register(
            model=[row[0] for row in recorded],
            day=[row[1] for row in recorded],
            state=[_converted(*row[2:]) for row in recorded],
        )
        warehouse.run(f"create table {table(partitions)} as select model, day::date as day, state from {held}")
    return False


def create_decisions_table(warehouse: Warehouse, database: str | None) -> None:
    if not warehouse.exists(decisions := warehouse.own_table(database, DECISIONS)):
        warehouse.create_table(decisions, "model varchar, state varchar")


def _converted(inputs: str, checksum: str, files: str) -> str:
    records = {name: FileRecord(*record) for name, record in json.loads(files).items()}
    partition = Partition(checksum=checksum, files=records, is_dirty=not inputs, is_adopted=True, inputs_v1=inputs)
    return PARTITION_JSON.dump_json(partition, exclude_defaults=True).decode()
