"""Before any model runs: refuses the configurations that cannot keep the promise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from layergate.dbt.stages.aside import NOT_DBTS_OWN, Materializer, refused
from layergate.dbt.stages.committed_hooks import WRITING_HOOK, has_writing_hook
from layergate.dbt.stages.guard import EXEMPT
from layergate.engines.trino.warehouse import Trino
from layergate.errors import UserError
from layergate.project.nodes import Relation

STRATEGIES = ("default", "append", "merge", "delete+insert", "microbatch", "days", "keys")
_ON_TABLE_EXISTS = {
    "rename": "leaves readers without a table between two renames",
    "drop": "leaves readers without a table while it is built",
    "skip": "would keep rows that were not audited",
}


def prepare(adapter: Any, warehouse: Trino, manifest: Any, gated: Sequence[Any]) -> None:
    home = warehouse.own_table(adapter.config.credentials.database, "")
    errors = refused(gated, "Trino", lambda model: reasons(model, manifest, adapter.config))
    tables = [Relation(m.database, m.schema, m.alias) for m in gated if m.config.materialized != "view"]
    errors += (UserError(f"{reason} {EXEMPT}") for reason in not_iceberg(warehouse, home, tables))
    if errors:
        raise UserError.of_all([*errors, UserError("Nothing was built.")])
    adapter.cache.add_schema(home.database, home.schema)  # or dbt would list it while threads drop its tables


def not_iceberg(warehouse: Trino, home: Relation, tables: Sequence[Relation]) -> Iterator[str]:
    """`home` names the schema in which we stage. A `lakehouse` catalog can hold tables of other formats too."""
    for catalog in sorted({str(each.database) for each in (home, *tables)}):
        connector = warehouse.connector(catalog)
        if connector not in ("iceberg", "lakehouse"):
            found = f"uses the {connector} connector" if connector else "does not exist"
            yield f"The catalog {catalog} {found}. Set `database` to an Iceberg catalog."
        elif connector == "lakehouse" and not warehouse.is_iceberg(replace(home, database=catalog, name="new")):
            yield f"The catalog {catalog} does not make Iceberg tables. Set its `lakehouse.table-type` to ICEBERG."
        elif connector == "lakehouse":
            others = (each for each in tables if each.database == catalog and not warehouse.is_iceberg(each))
            yield from (f"{each} is not an Iceberg table. Drop it, so that it is built as one." for each in others)


def reasons(model: Any, manifest: Any, runtime_config: Any) -> Iterator[str]:
    config, kind = model.config, model.config.materialized
    if not Materializer(runtime_config, manifest).is_dbts_own(model):
        yield NOT_DBTS_OWN
    if kind != "view" and (harm := _ON_TABLE_EXISTS.get(config.get("on_table_exists"))):
        yield f"`on_table_exists: {config.get('on_table_exists')}` {harm}. Set `on_table_exists: replace`."
    if str((config.get("properties") or {}).get("type", "iceberg")).strip("'").lower() != "iceberg":
        yield "Only an Iceberg table can be replaced in one commit. Remove `type` from its `properties`."
    if kind == "incremental" and (config.incremental_strategy or "default") not in STRATEGIES:
        yield "What a custom strategy writes cannot be audited first. Set `incremental_strategy: merge`."
    for key in ("incremental_predicates", "predicates"):
        if kind == "incremental" and config.get(key):
            yield f"With `{key}`, the table that results cannot be audited first. Remove that setting."
    if has_writing_hook(model, "trino"):
        yield WRITING_HOOK
