"""The places that the macros leave in a model's SQL for a build to fill in."""

import json
import re
from collections.abc import Callable
from typing import Any

from layergate.engine.sql import quote
from layergate.engine.warehouse import Warehouse

_SLOT = re.compile(r"/\*layergate:(\w+) (\{.*?\})\*/.*?/\*layergate:end\*/", re.S)
"""Between the comments stands SQL for all days, so that compiled models run by themselves."""
_AFTER_CHANGES = "/*layergate:changes*/"
_BEFORE_RESULT = "/*layergate:result*/"


def fill_slots(sql: str, fill: Callable[[str, dict[str, Any]], str | None]) -> str:
    """A slot for which `fill` gives None stays as it is."""
    return _SLOT.sub(lambda slot: fill(slot[1], json.loads(slot[2])) or slot[0], sql)


def with_columns(warehouse: Warehouse, sql: str) -> str:
    """Names the columns where DuckDB would take `* exclude`, or a union by name."""
    opening = sql.partition(_AFTER_CHANGES)[0] if _AFTER_CHANGES in sql else ""

    def names(relation: str) -> list[str]:
        return warehouse.columns(f"({warehouse.verbatim(f'{opening} select * from {relation}')})").names

    def fill(slot: str, given: dict[str, Any]) -> str | None:
        if slot != "columns":
            return None
        has = given["has"] if not isinstance(given["has"], str) else list(map(quote, names(given["has"])))
        without, has = ([name.lower() for name in listed or ()] for listed in (given["without"], has))
        wanted = [name for name in map(quote, names(given["of"])) if name not in without and name[1:-1] not in without]
        return ", ".join(
            f"{given['alias']}.{name}" if not has or name in has or name[1:-1] in has else f"null as {name}"
            for name in wanted
        )

    return fill_slots(sql, fill)


def replaced_keys(sql: str) -> str:
    """Of a model that is loaded by key, a query of the keys whose published rows its batch replaces."""
    return f"{sql.rpartition(_BEFORE_RESULT)[0]} select * from replaced"
