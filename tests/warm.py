"""Imported by the process that every command is forked from. dbt compiles its serialisers and macros on first use."""

import gc
import tempfile
from pathlib import Path

from dbt.adapters.duckdb import DuckDBConnectionManager
from dbt.adapters.factory import reset_adapters
from dbt.cli.main import dbtRunner

FILES = {  # a plain project, so that the gate is not installed here
    "dbt_project.yml": "{name: warm, profile: warm, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": "warm: {target: dev, outputs: {dev: {type: duckdb}}}",
    "models/whole.sql": "{{ config(materialized='table') }} select 1 as id",
    "models/growing.sql": "{{ config(materialized='incremental') }} select * from {{ ref('whole') }}",
    "models/schema.yml": "{models: [{name: whole, columns: [{name: id, data_tests: [not_null]}]}], sources: [{name: s, tables: [{name: t}]}]}",
}

with tempfile.TemporaryDirectory() as folder:
    for name, text in FILES.items():
        Path(folder, name).parent.mkdir(exist_ok=True)
        Path(folder, name).write_text(text)
    for _ in range(2):
        places = ["--project-dir", folder, "--profiles-dir", folder]
        assert dbtRunner().invoke(["build", *places, "--log-level", "none", "--log-level-file", "none"]).success
reset_adapters()
DuckDBConnectionManager.close_all_connections()
gc.collect()
gc.freeze()
