"""Runs dbt's own materializations under another name, so that contracts, seeds and snapshots are dbt's work."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dbt.adapters.factory import get_adapter_package_names, get_adapter_type_names
from dbt.clients.jinja import MacroGenerator
from dbt.context.providers import generate_runtime_model_context

from layergate.dbt.data_tests import is_builtin_package
from layergate.dbt.stages.guard import EXEMPT
from layergate.errors import Location, UserError
from layergate.project.nodes import Relation

MATERIALIZATIONS = ("table", "incremental", "view", "seed", "snapshot")
NOT_DBTS_OWN = "Only SQL in dbt's own table, incremental, view, seed or snapshot can. Set `materialized: table`."


class Materializer:
    def __init__(self, runtime_config: Any, manifest: Any) -> None:
        self._config, self._manifest = runtime_config, manifest

    def is_dbts_own(self, model: Any) -> bool:
        kind = model.config.materialized
        is_sql = kind in MATERIALIZATIONS and getattr(model, "language", "sql") == "sql"
        config = self._config
        used = self._manifest.find_materialization_macro_by_name(config.project_name, kind, config.credentials.type)
        return is_sql and is_builtin_package(used.package_name)

    def context(self, model: Any, sql: str | None = None) -> dict[str, Any]:
        context = generate_runtime_model_context(model, self._config, self._manifest)
        if sql is not None:
            use_sql(model, context, sql)
        return context

    def run(self, kind: str, context: dict[str, Any]) -> None:
        MacroGenerator(self._macro(kind), context, stack=context["context_macro_stack"])()

    def _macro(self, kind: str) -> Any:
        """The adapter's, even where the project has one of its own."""
        adapters = [*get_adapter_type_names(self._config.credentials.type), "default"]
        packages = get_adapter_package_names(self._config.credentials.type)
        ids = (f"macro.{package}.materialization_{kind}_{adapter}" for adapter in adapters for package in packages)
        return next(self._manifest.macros[each] for each in ids if each in self._manifest.macros)


def refused(gated: Sequence[Any], engine: str, reasons: Callable[[Any], Iterable[str]]) -> list[UserError]:
    return [
        UserError(f"{model.name} cannot be gated on {engine}. {reason} {EXEMPT}", Location(model.original_file_path))
        for model in gated
        for reason in reasons(model)
    ]


def aside(model: Any, relation: Relation, keeps: Callable[[str], bool]) -> Any:
    """The node as `relation`, without its hooks, grants and docs, and with those other configs that it `keeps`."""
    other = copy.deepcopy(model)
    other.database, other.schema, other.alias = relation.database, relation.schema, relation.name
    config = other.config
    config.pre_hook, config.post_hook, config.grants, config.persist_docs = [], [], {}, {}
    keep_configs(other, keeps)
    return other


def keep_configs(model: Any, keeps: Callable[[str], bool]) -> None:
    """Drops those of the adapter's own configs that it does not keep."""
    model.config._extra = {key: value for key, value in model.config._extra.items() if keeps(key)}


def use_sql(model: Any, context: dict[str, Any], sql: str) -> None:
    """Puts a query in each place where a materialization may look for the node's own."""
    model.compiled_code = context["sql"] = context["compiled_code"] = sql
    context["model"] = {**context["model"], "compiled_code": sql, "compiled_sql": sql, "language": "sql"}
