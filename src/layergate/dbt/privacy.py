"""Gives the `pii` analysis each model's SQL, compiling it where this invocation has not."""

import re
from functools import partial
from typing import Any

from layergate.dbt.jobs import is_custom_merge
from layergate.dbt.templates import compiled, outline_of
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.project.pii import Privacy

_MAY_MOVE_VALUES = re.compile(r"\b(update|insert|merge|alter)\b|\{%|\{\{(?!\s*this\s*\}\})", re.I)


def privacy_of(project: Project, manifest: Any, runtime_config: Any) -> Privacy:
    return Privacy(project, partial(_compiled_sql, manifest, runtime_config))


def _compiled_sql(manifest: Any, runtime_config: Any, node: Node) -> str | None:
    found = manifest.nodes[node.id]
    hooks = " ".join(hook.sql for hook in [*found.config.pre_hook, *found.config.post_hook])
    if node.language != "sql" or _MAY_MOVE_VALUES.search(hooks) or is_custom_merge(found.config):
        return None
    try:
        return outline_of(compiled(found, runtime_config, manifest))
    except Exception:  # a model outside this build may not compile, and then all its columns are withheld
        return None
