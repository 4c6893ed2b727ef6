"""Reads from dbt's configuration what an audit needs to know about a build."""

from collections.abc import Callable
from typing import Any

from dbt.context.providers import generate_runtime_model_context

from layergate.dbt.engine import Engine, engine_for
from layergate.dbt.microbatch import REFRESH_SUFFIX
from layergate.dbt.overrides import OwnMacros
from layergate.gate.job import Snapshot, Write
from layergate.project.nodes import Node, Relation

AUDIT_SCHEMA = "audit"
_COPYING_STRATEGIES = (
    None,
    "default",
    "append",
    "delete+insert",
    "merge",
    "insert_overwrite",
    "microbatch",
    "days",
    "keys",
)


def write_of(engine: Engine, node: Node, model: Any, own_macros: OwnMacros) -> Write:
    config = model.config
    return Write(
        copies_batch=config.materialized == "incremental" and writes_its_select(config, own_macros),
        stores_select=config.materialized in ("table", "incremental")
        and config.materialized in own_macros.materializations,
        syncs_columns=bool(node.loads) or config.on_schema_change == "sync_all_columns",
        has_post_hooks=bool(config.post_hook) and config.materialized != "external",  # which is a file
        is_published_separately=bool(getattr(model, "batch", None)) and not model.alias.endswith(REFRESH_SUFFIX),
        microbatch=_microbatch(engine, model),
        snapshot=_snapshot(model) if model.resource_type == "snapshot" else None,
    )


def audit_table_of(manifest: Any, runtime_config: Any, node: Node, suffix: str) -> Relation:
    """Returns a node's audit table outside that node's build, where no Jinja context exists for it yet."""
    model = manifest.nodes[node.id]
    context = generate_runtime_model_context(model, runtime_config, manifest)
    return audit_tables(engine_for(runtime_config), model, context["generate_schema_name"])(suffix)


def audit_tables(
    engine: Engine, model: Any, generate_schema_name: Callable[[str, Any], str]
) -> Callable[[str], Relation]:
    def audit_table(suffix: str) -> Relation:
        name = f"{model.name}_v{model.version}" if getattr(model, "version", None) else model.name
        return Relation(
            model.database, generate_schema_name(AUDIT_SCHEMA, model).strip(), engine.suffixed(name, suffix)
        )

    return audit_table


def writes_its_select(config: Any, own_macros: OwnMacros) -> bool:
    """Whether the materialization writes the values that the SELECT returned, and no others."""
    is_custom_merge = any(key.startswith("merge_") and value for key, value in config.to_dict().items())
    is_copied = config.materialized != "incremental" or config.incremental_strategy in _COPYING_STRATEGIES
    return is_copied and not is_custom_merge and config.materialized in ("ephemeral", *own_macros.materializations)


def _microbatch(engine: Engine, model: Any) -> str | None:
    batch, column = getattr(model, "batch", None), model.config.event_time
    if not batch:
        return None
    start, end = (engine.timestamp_literal(str(moment)) for moment in (batch.event_time_start, batch.event_time_end))
    return f"{column} >= {start} and {column} < {end}"


def _snapshot(model: Any) -> Snapshot:
    config, names = model.config, model.config.snapshot_table_column_names
    current = f"{names['dbt_valid_to']} is null"
    if config.dbt_valid_to_current:
        current = f"({current} or {names['dbt_valid_to']} = {config.dbt_valid_to_current})"
    if config.get("hard_deletes") == "new_record":
        current += f" and coalesce({names['dbt_is_deleted']}, '') <> 'True'"
    return Snapshot(f"select * from (\n{model.compiled_code}\n)", current)
