"""The warehouse behind dbt's adapter."""

from contextlib import AbstractContextManager
from typing import Any

from dbt.adapters.factory import FACTORY

from layergate.dbt.engine import Engine, engine_of
from layergate.dbt.levels import lacks
from layergate.errors import UserError
from layergate.warehouse.base import Warehouse


def last_engine() -> Engine:
    """Returns the engine of the project that dbt parsed last."""
    return engine_of(next(iter(FACTORY.adapters.values())))


def warehouse_of(adapter: Any) -> Warehouse:
    return engine_of(adapter).warehouse()


def opened_warehouse() -> AbstractContextManager[Warehouse]:
    """For a command that sends SQL of our own."""
    if not (engine := last_engine()).runs_rules:
        raise UserError(lacks("run this command"))
    return engine.opened()


def read_only_warehouse() -> AbstractContextManager[Warehouse | None]:
    return last_engine().opened_to_read()
