"""A model's own Jinja can write to its table while dbt compiles it, as with a `delete` in `run_query`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from layergate.dbt.stages.guard import Guard
from layergate.project.nodes import Relation
from layergate.warehouse.statements import statements


@contextmanager
def holding_writes(adapter: Any, dialect: str, target: Relation) -> Iterator[None]:
    """Begins the model's transaction at the first such write, and leaves it for the model's stage to take over.

    If the model gets no further, dbt rolls it back as it closes the connection.
    """
    connection = adapter.connections.get_thread_connection()

    def before_statement(sql: str) -> None:
        sent = () if guard.is_holding else statements(sql, dialect)
        if any(not each.defines and each.may_write(target.schema, target.name, target.database) for each in sent):
            if connection.transaction_open:  # which on some engines does not mean that one is
                adapter.connections.commit()
            guard.handle.cursor().execute("begin")
            guard.is_holding = connection.transaction_open = True

    guard = Guard(connection, dialect, before_statement)
    guard.install()
    try:
        yield
    finally:
        if guard.is_holding:
            connection.transaction_open = True
        else:
            guard.remove()
