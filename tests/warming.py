"""Does once, in the process that every command is forked from, the work that each command would do again.

That is the imports, and what dbt compiles on first use: its serializers, JSON schemas and macros. Running plain dbt on
a small project compiles those. No code of layergate's runs here, so each command starts with none of its state.
"""

import compileall
import gc
import inspect
import os
import pkgutil
import tempfile
import textwrap
import threading
from importlib import import_module
from pathlib import Path

import apprise
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner
from dbt_common.tests import enable_test_caching

import layergate

NEEDING_EXTRAS = ("engines.postgres.", "engines.trino.", "ingest.broker", "ingest.kafka", "ingest.offsets")
NEEDING_EXTRAS += ("release.opensearch", "release.redis")
IMPORTED_LATE = ["support", "alembic.command", "alembic.config", "pyarrow.pandas_compat", "pygments.lexers.sql"]
IMPORTED_LATE += ["pygments.lexers.templates", "sqlalchemy.dialects.sqlite", "sqlglot.dialects.duckdb"]
FLAGS = ["--log-level", "none", "--log-level-file", "none", "--no-static-parser"]  # that parser starts native threads
PLAIN_PROJECT = {
    "dbt_project.yml": "{name: plain, profile: plain, on-run-start: ['select 1']}",
    "profiles.yml": "plain: {target: dev, outputs: {dev: {type: duckdb, path: plain.duckdb}}}",
    "seeds/seed.csv": "id\n1\n",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('seed') }}",
    "models/view.sql": "select * from {{ ref('inlined') }}",
    "models/table.sql": "{{ config(materialized='table', post_hook='select 1') }} select * from {{ ref('view') }}",
    "models/merged.sql": "{{ config(materialized='incremental', unique_key='id') }} select * from {{ ref('table') }}",
    "macros/own.sql": "{% macro own() %}1{% endmacro %}",
    "tests/singular.sql": "select * from {{ source('raw', 'rows') }} join {{ ref('view') }} using (id) where id <> {{ own() }}",
    "snapshots/kept.sql": """
        {% snapshot kept %}{{ config(unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('seed') }}{% endsnapshot %}
    """,
    "models/schema.yml": """
        sources: [{name: raw, schema: main, tables: [{name: rows, identifier: seed, columns: [{name: id}]}]}]
        seeds: [{name: seed, description: rows}]
        models: [{name: table, columns: [{name: id, data_tests: [unique, not_null]}]}]
        exposures: [{name: report, type: dashboard, owner: {name: team}, depends_on: ["ref('table')"]}]
    """,
}


def import_everything():
    compileall.compile_dir(Path(layergate.__file__).parent, quiet=2)  # even under PYTHONDONTWRITEBYTECODE
    for module in pkgutil.walk_packages(layergate.__path__, "layergate."):
        if not module.name.removeprefix("layergate.").startswith(NEEDING_EXTRAS):
            import_module(module.name)
    for name in IMPORTED_LATE:
        import_module(name)
    apprise.Apprise("json://localhost")  # imports its plugins, and sends nothing


def run_plain_dbt():
    start, environment = Path.cwd(), dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, text in PLAIN_PROJECT.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
        for _ in ("a full parse and new tables", "a partial parse and merges"):
            outcome = dbtRunner().invoke(["build", *FLAGS])
            assert outcome.success, outcome
        DuckDBConnectionManager.close_all_connections()
        os.chdir(start)
    assert os.environ == environment
    assert threading.active_count() == 1  # a fork would not take them along


import_everything()
enable_test_caching()
# Without this, each stack that dbt inspects makes Python search all modules for that file.
inspect.modulesbyfile["<string>"] = "__main__"
run_plain_dbt()
gc.collect()
gc.freeze()
