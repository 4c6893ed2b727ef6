"""DuckDB's `duckdb_indexes()`, which dbt calls for every table, fails while another thread replaces an indexed one."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from layergate.dbt.stages.hooks import outline
from layergate.warehouse.base import Warehouse


class IndexLock:
    """Builds a model that has an index alone. Models without one are built concurrently, as usual."""

    def __init__(self, warehouse: Warehouse, models: Sequence[Any]) -> None:
        stored = set(warehouse.rows("select lower(schema_name), lower(table_name) from duckdb_indexes()"))
        self._indexed = {m.unique_id for m in models if (m.schema.lower(), m.alias.lower()) in stored or _gets_index(m)}
        self._turn, self._changed, self._building = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def held_for(self, node_id: str) -> Iterator[None]:
        with self._turn:
            if node_id in self._indexed:
                with self._changed:
                    self._changed.wait_for(lambda: not self._building)
                yield
                return
            self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._changed:
            self._building += change
            self._changed.notify_all()


def _gets_index(node: Any) -> bool:
    hooks = [*node.config.pre_hook, *node.config.post_hook]
    sent = (each for hook in hooks for each in outline(hook.sql, node.relation_name, "duckdb").statements)
    return bool(node.config.get("indexes")) or any(s.starts_with("create index", "create unique index") for s in sent)
