"""Does once, in the process that every command is forked from, the work that each run of dbt would do again.

It runs no command, which would leave threads and open files behind. The caches are dbt's own, for its own tests.
"""

import compileall
import inspect
from importlib.resources import files
from pathlib import Path

from dbt.adapters.duckdb.credentials import DuckDBCredentials
from dbt.artifacts import resources
from dbt.clients.jinja_static import statically_extract_macro_calls
from dbt.contracts import project
from dbt.contracts.graph import nodes, unparsed
from dbt_common.clients import jinja
from dbt_common.tests import enable_test_caching

import layergate

compileall.compile_dir(Path(layergate.__file__).parent, quiet=2)  # even under PYTHONDONTWRITEBYTECODE
enable_test_caching()
inspect.stack()  # dbt calls it, and its first call looks up the file of every module

for package in ("global_project", "duckdb"):
    for file in Path(str(files(f"dbt.include.{package}"))).rglob("*.sql"):
        text, kinds = file.read_text(encoding="utf-8").strip(), {"macro", "materialization", "test", "data_test"}
        for block in jinja.extract_toplevel_blocks(text, allowed_blocks=kinds, collect_raw_data=False):
            jinja.parse(block.full_block)
            statically_extract_macro_calls(block.full_block, {})

for validated in (
    *(project.Project, project.ProjectFlags, project.PackageConfig, project.Configuration, DuckDBCredentials),
    *(resources.SeedConfig, resources.ModelConfig, resources.NodeConfig, resources.TestConfig, resources.SourceConfig),
    *(nodes.ModelNode, nodes.HookNode, nodes.GenericTestNode, nodes.SeedNode),
    *(unparsed.UnparsedModelUpdate, unparsed.UnparsedSourceDefinition),
):
    validated.json_schema()
