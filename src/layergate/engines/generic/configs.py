"""Which of an adapter's configs the tables in which a model is rehearsed get. Any other is refused.

A config that shapes the rows must be copied, or the rehearsal would differ from the write. One that names a place must
not be, or the rehearsal would land on the published table.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

COPIED = {
    *("sql_header", "incremental_predicates", "predicates", "merge_update_columns", "merge_exclude_columns"),
    *("hard_deletes", "invalidate_hard_deletes", "partition_by", "partitions", "file_format", "transient", "secure"),
    *("tmp_relation_type", "overwrite_columns", "copy_partitions", "kms_key_name", "bind", "unlogged"),
    *("engine", "order_by", "primary_key", "ttl", "settings", "query_settings", "inserts_only"),
}
OMITTED = {
    *("location_root", "external_location", "s3_data_dir", "tblproperties", "copy_grants", "grant_access_to"),
    *("cluster_by", "clustered_by", "buckets", "automatic_clustering", "liquid_clustered_by", "zorder", "indexes"),
    *("sort", "sort_type", "dist", "backup", "projections", "labels", "databricks_tags", "query_tag"),
    *("hours_to_expiration", "partition_expiration_days", "snowflake_warehouse", "databricks_compute"),
    *("static_analysis", "elementary"),
}
_CUT_ROWS = {"limit", "offset", "additional_result_filter", "additional_table_filters"}
_OF_DBT_ITSELF = "__dbt_internal_"


@dataclass(frozen=True)
class Configs:
    chosen: Mapping[str, str]
    """The project's `staging`."""

    def keeps(self, key: str) -> bool:
        return self.chosen[key] == "copy" if key in self.chosen else key in COPIED or key.startswith(_OF_DBT_ITSELF)

    def refusals(self, model: Any) -> Iterator[str]:
        for key, value in model.config._extra.items():
            if key == "query_settings" and (cutting := _CUT_ROWS.intersection(value or ())):
                yield f"`{min(cutting)}` in its `query_settings` would apply in each step. Put that in its SELECT."
            is_known = (self.keeps(key) or key in OMITTED) and (key != "engine" or _is_local(str(value)))
            if value is not None and not is_known and key not in self.chosen:
                yield (
                    f"layergate does not know whether a copy of the table can have its `{key}`. In layergate.yml, set "
                    f"`staging: {{{key}: copy}}` if that shapes the rows, or else `omit`."
                )


def _is_local(engine: str) -> bool:
    """A table engine that takes a text, such as a path or a URL, would share that place with its copy."""
    name = engine.partition("(")[0].strip()
    return "'" not in engine and (name.endswith(("MergeTree", "Log")) or name == "Memory")
