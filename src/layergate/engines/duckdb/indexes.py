"""DuckDB's `duckdb_indexes()`, which dbt calls for every table, fails while another thread replaces an indexed one."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_CREATES_INDEX = re.compile(r"\bcreate\s+(unique\s+)?index\b", re.I)


class IndexLock:
    """Builds a model that has an index alone. Models without one are built concurrently, as usual."""

    def __init__(self, models: Sequence[Any]) -> None:
        self._indexed = {model.unique_id for model in models if _has_index(model)}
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


def _has_index(node: Any) -> bool:
    hooks = [*node.config.pre_hook, *node.config.post_hook]
    return bool(node.config.get("indexes")) or any(_CREATES_INDEX.search(hook.sql) for hook in hooks)
