"""Runs dbt's own materializations under another name, so that contracts, seeds and snapshots are dbt's work."""

import copy
from typing import Any

from dbt.clients.jinja import MacroGenerator
from dbt.context.providers import generate_runtime_model_context

from layergate.project.nodes import Relation

_OF_THE_TARGET = ("properties", "on_table_exists", "file_format", "table_format")


class Builder:
    def __init__(self, model: Any, runtime_config: Any, manifest: Any) -> None:
        self.model, self._config, self._manifest = model, runtime_config, manifest

    def build(self, relation: Relation, sql: str | None, *, exists: bool = False) -> dict[str, Any]:
        """Builds the model as `relation`, without its hooks, grants and docs, and returns the Jinja context used."""
        aside = copy.deepcopy(self.model)
        aside.database, aside.schema, aside.alias = relation.database, relation.schema, relation.name
        config = aside.config
        config.pre_hook, config.post_hook, config.grants, config.persist_docs = [], [], {}, {}
        for key in _OF_THE_TARGET:
            config._extra.pop(key, None)
        if sql is not None:
            aside.compiled_code = sql
        context = generate_runtime_model_context(aside, self._config, self._manifest)
        if exists:
            context["adapter"].cache_added(context["this"].incorporate(type="table"))
        kind = "table" if config.materialized == "incremental" else config.materialized
        macro = self._manifest.find_materialization_macro_by_name(self._config.project_name, kind, "trino")
        MacroGenerator(macro, context, stack=context["context_macro_stack"])()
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
