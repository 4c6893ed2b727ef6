"""Creates the partition state tables."""

from layergate.partitions.migrations.days_v1 import convert_days
from layergate.partitions.state import DECISIONS, EXPIRED, PARTITIONS
from layergate.warehouse.base import Warehouse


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
    if is_new or not convert_days(warehouse, days_v1, partitions):
        warehouse.create_table(partitions, "model varchar, day date, state varchar")
    return is_new


def create_decisions_table(warehouse: Warehouse, database: str | None) -> None:
    if not warehouse.exists(decisions := warehouse.own_table(database, DECISIONS)):
        warehouse.create_table(decisions, "model varchar, state varchar")
