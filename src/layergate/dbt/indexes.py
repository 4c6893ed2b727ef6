"""DuckDB's `duckdb_indexes()`, which dbt calls for every table, fails while another thread replaces an indexed one."""

import re
import threading
from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Any

from layergate.project.graph import Project

_CREATES_INDEX = re.compile(r"\bcreate\s+(unique\s+)?index\b", re.I)


class IndexLock:
    """An indexed model is built while no other is. The others are built side by side, as usual."""

    def __init__(self, project: Project, manifest: Any, selected: Set[str]) -> None:
        nodes = [
            manifest.nodes[node_id] for node_id in selected if node_id in project.nodes and node_id in manifest.nodes
        ]
        self._indexed = {node.unique_id for node in nodes if project.engine == "duckdb" and _has_index(node)}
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
