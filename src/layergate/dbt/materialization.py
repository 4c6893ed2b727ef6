"""One run of dbt's materialization for one node, and what a stage can do with it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class NotBuilt(Exception):
    """Carries a failed result that dbt returned instead of raising an error, as it does for a microbatch."""

    def __init__(self, result: Any) -> None:
        self.result = result


@dataclass
class Materialization:
    adapter: Any
    model: Any
    context: dict[str, Any]
    macro: Any
    execute: Callable[[Any], Any]
    """Has dbt's runner run a macro as the node's materialization, and returns dbt's result."""
    result: Any = None

    def run(self) -> None:
        self.result = self.execute(self.macro)

    def run_instead(self, materialize: Callable[[], Any]) -> None:
        """Runs a function of ours in the macro's place, so that dbt still does what comes around it."""
        self.context["layergate_materialize"] = materialize
        ours = copy.copy(self.macro)
        ours.macro_sql = f"{{% macro {ours.name}() %}}{{{{ return(layergate_materialize()) }}}}{{% endmacro %}}"
        self.result = self.execute(ours)
        if self.result.status != "success":
            raise NotBuilt(self.result)

    def finished(self, message: str) -> dict[str, Any]:
        """Stores dbt's `main` result, and returns the value that dbt expects from a materialization."""
        self.context["store_raw_result"]("main", message=message, code=message, rows_affected=None)
        return {"relations": [self.context["this"].incorporate(type="table")]}


class MethodOverrides:
    """Wraps an object in one node's Jinja context, and replaces some of its methods."""

    def __init__(self, original: Any, **methods: Callable[..., Any]) -> None:
        self._original = original
        vars(self).update(methods)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)
