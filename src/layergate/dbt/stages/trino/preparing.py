"""Before any model runs: refuses the configurations that cannot keep the promise, and clears the staging schema."""

from collections.abc import Iterator, Sequence
from typing import Any

from layergate.dbt.datatests import DBT_PACKAGES
from layergate.dbt.stages.hooks import writes_to
from layergate.dbt.stages.trino.hooks import WRITING_HOOK
from layergate.engine.trino import Trino
from layergate.engine.warehouse import Warehouse
from layergate.errors import Location, UserError

MATERIALIZATIONS = ("table", "incremental", "view", "seed", "snapshot")
STRATEGIES = ("default", "append", "merge", "delete+insert", "microbatch", "days", "keys")
_ON_TABLE_EXISTS = {
    "rename": "leaves readers without a table between two renames",
    "drop": "leaves readers without a table while it is built",
    "skip": "would keep rows that were not audited",
}


def prepare(adapter: Any, warehouse: Warehouse, manifest: Any, gated: Sequence[Any]) -> None:
    assert isinstance(warehouse, Trino)
    home = warehouse.own_table(adapter.config.credentials.database, "")
    errors = [
        UserError(f"{model.name} cannot be gated on Trino. {reason}", Location(model.original_file_path))
        for model in gated
        for reason in _reasons(model, manifest, adapter.config.project_name)
    ]
    for catalog in sorted({str(home.database), *(m.database for m in gated if m.config.materialized != "view")}):
        if (connector := warehouse.connector(catalog)) != "iceberg":
            found = f"uses the {connector} connector" if connector else "does not exist"
            errors.append(UserError(f"The catalog {catalog} {found}. Set `database` to an Iceberg catalog."))
    if errors:
        raise UserError.of_all([*errors, UserError("Nothing was built.")])
    warehouse.sweep()
    adapter.cache.add_schema(home.database, home.schema)  # or dbt would list it while threads drop its tables


def _reasons(model: Any, manifest: Any, project_name: str) -> Iterator[str]:
    config, kind = model.config, model.config.materialized
    macro = manifest.find_materialization_macro_by_name(project_name, kind, "trino")
    if (
        kind not in MATERIALIZATIONS
        or macro.package_name not in DBT_PACKAGES
        or getattr(model, "language", "sql") != "sql"
    ):
        yield "Only SQL in dbt's own table, incremental, view, seed or snapshot can. Set `materialized: table`."
    if kind != "view" and (harm := _ON_TABLE_EXISTS.get(config.get("on_table_exists"))):
        yield f"`on_table_exists: {config.get('on_table_exists')}` {harm}. Set `on_table_exists: replace`."
    if kind == "incremental" and (config.incremental_strategy or "default") not in STRATEGIES:
        yield "What a custom strategy writes cannot be audited first. Set `incremental_strategy: merge`."
    for key in ("incremental_predicates", "predicates"):
        if kind == "incremental" and config.get(key):
            yield f"With `{key}`, the table that results cannot be audited first. Remove that setting."
    if any(writes_to(hook.sql, model.schema, model.alias) for hook in [*config.pre_hook, *config.post_hook]):
        yield WRITING_HOOK
