"""Builds a model under another name, and puts rows in the place of its table."""

from typing import Any

from layergate.dbt.stages.aside import Materializer, aside
from layergate.project.nodes import Relation

_OF_THE_TARGET = ("properties", "on_table_exists", "file_format", "table_format")


class Builder:
    def __init__(self, model: Any, materializer: Materializer) -> None:
        self._model, self._materializer = model, materializer

    def build(self, relation: Relation, sql: str | None, *, exists: bool = False) -> dict[str, Any]:
        """Returns the Jinja context used."""
        context = self._materializer.context(aside(self._model, relation, lambda key: key not in _OF_THE_TARGET), sql)
        if exists:
            context["adapter"].cache_added(context["this"].incorporate(type="table"))
        kind = self._model.config.materialized
        self._materializer.run("table" if kind == "incremental" else kind, context)
        return context


def replace_table(context: dict[str, Any], rows: str) -> Any:
    """Replaces the table in one commit that keeps its history and grants. `rows` follows `from` in Trino's SQL."""
    existing = context["load_cached_relation"](context["this"])
    if existing and not existing.is_table:
        context["adapter"].drop_relation(existing)
    settings = f"{context['comment'](context['model'].get('description'))} {context['properties']()}"
    return context["adapter"].execute(f"create or replace table {context['this']} {settings} as select * from {rows}")[
        0
    ]
