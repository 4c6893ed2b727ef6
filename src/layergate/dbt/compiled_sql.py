"""Each model's SQL as an analyst can run it, and as the site may show it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from layergate.dbt.parsed import Parsed
from layergate.dbt.templates import env_vars_of
from layergate.errors import UserError
from layergate.project.nodes import Node

SHORTEST_SECRET = 4


def compiled_sql(parsed: Parsed) -> dict[str, str]:
    """Returns each model's SQL by node id, and must be called inside `Parsed.compiling`.

    A macro that queries the warehouse can write values into the SQL, so such SQL is left out if the model or an input
    has pii.
    """
    project, found, queried = parsed.project, {}, set()
    tables = " ".join(node.in_sql for node in project.nodes.values())
    for node in (node for node in project.in_order() if node.code and node.language == "sql"):
        with suppress(UserError):
            sql, has_queried = parsed.full_refresh_sql(node)
            if has_queried or any(p.id in queried and not p.holds_rows for p in project.parents(node)):
                queried.add(node.id)
            if node.id not in queried or not _is_near_pii(parsed, node):
                names = {*parsed.manifest.env_vars, *env_vars_of(parsed.manifest.nodes[node.id], parsed.manifest)}
                values = {name: value for name in names if (value := os.environ.get(name, "")) not in tables}
                found[node.id] = _without_values(sql.strip(), values)
    return found


def _is_near_pii(parsed: Parsed, node: Node) -> bool:
    return any(map(parsed.privacy.touches_pii, [node, *parsed.project.inputs(node)]))


def _without_values(sql: str, variables: Mapping[str, str]) -> str:
    """Replaces each environment variable's value with its name, because the value can be a key or a salt."""
    for name, value in sorted(variables.items(), key=lambda item: -len(item[1])):
        if len(value) >= SHORTEST_SECRET:
            edge = r"\b" if value.isalnum() and len(value) < 2 * SHORTEST_SECRET else ""  # `prod`, but not `product`
            sql = f"<{name}>".join(re.split(edge + re.escape(value) + edge, sql))
    return sql
