"""A way from a model's SQL to its published table that passes both audits. Each engine has one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any


class Route(ABC):
    has_committed = False

    @abstractmethod
    def install(self, context: dict[str, Any], macro: Any) -> Any:
        """Prepares the node's Jinja context, and returns the materialization that dbt is to run."""

    @abstractmethod
    def abandon(self) -> None:
        """Undoes what a build that did not publish has left."""


def as_materialization(materialize: Callable[[], Any], context: dict[str, Any], macro: Any) -> Any:
    """A copy of dbt's macro that only calls a function of ours."""
    context["layergate_materialize"] = materialize
    ours = copy.copy(macro)
    ours.macro_sql = f"{{% macro {macro.name}() %}}{{{{ return(layergate_materialize()) }}}}{{% endmacro %}}"
    return ours


class WatchedAdapter:
    """dbt's `adapter` in one node's context, with some of its methods replaced."""

    def __init__(self, adapter: Any, **methods: Callable[..., Any]) -> None:
        self._adapter = adapter
        vars(self).update(methods)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)
