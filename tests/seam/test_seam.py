"""Only its own package knows an engine, and one can live outside this repository."""

import ast
import re

import pytest

from support import REPOSITORY, between

SOURCE = REPOSITORY / "src" / "layergate"
ALLOWED = {
    "trino|iceberg": (),
    # A database to read from, to release to or to keep the ledger in, which is no warehouse.
    "postgres|psycopg": ("ingest/", "release/", "warehouse/servers.py", "project/config.py", "landing/", "ledger/", "partitions/unchanged_values.py"),
    # The embedded database, which reads files and writes releases on every engine, and whose dialect is ours.
    "duck": (
        *("warehouse/duck", "warehouse/downloads.py", "warehouse/transpiler.py", "project/graph.py", "landing/", "partitions/unchanged_values.py", "partitions/buffer.py"),
        *("release/", "erasure/", "commands/monitor.py", "commands/new.py", "scaffold/"),
    ),
}  # fmt: skip
ASKS_FOR_THE_ADAPTER = re.compile(
    r"adapter\.type\(\)|target(\.|\[.)type\b|credentials\.type *(==|!=| in )|isinstance\(\w*warehouse"
)


def code_of(file):
    """Without its comments and docstrings."""
    module = ast.parse(file.read_text(encoding="utf-8"))
    for node in ast.walk(module):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return ast.unparse(module)


@pytest.fixture(scope="module")
def outside_engines():
    files = {file.relative_to(SOURCE).as_posix(): file for file in SOURCE.rglob("*.py")}
    code = {path: code_of(file) for path, file in files.items() if not path.startswith("engines/")}
    return code | {file.name: file.read_text(encoding="utf-8") for file in REPOSITORY.glob("macros/layergate/*.sql")}


@pytest.mark.parametrize("name", ALLOWED)
def test_no_code_outside_the_engines_names_one(outside_engines, name):
    naming = [path for path, code in outside_engines.items() if re.search(name, code, re.I)]
    assert [path for path in naming if not path.startswith(ALLOWED[name])] == []


def test_only_the_registry_asks_which_adapter_it_is_on(outside_engines):
    assert [path for path, code in outside_engines.items() if ASKS_FOR_THE_ADAPTER.search(code)] == ["dbt/engine.py"]


def test_an_engine_of_another_package_is_found_by_its_entry_point(project):
    engine = """
        from layergate.engines.duckdb import DuckDBEngine

        class Announcing(DuckDBEngine):
            def stage(self, warehouse, job, dbt):
                print("staging", job.node.name, flush=True)
                return super().stage(warehouse, job, dbt)
    """
    project.write("vendor/their_engine.py", engine)
    project.write(
        "vendor/their_engine-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: their-engine\nVersion: 1.0\n"
    )
    project.write("vendor/their_engine-1.0.dist-info/entry_points.txt", "[layergate.engines]\nduckdb = their_engine:Announcing\n")  # fmt: skip
    project.model("dwd_orders", "select -1 as amount", between("amount", 0))
    output = project.build(passes=False, env={"TEST_INSTALLED": str(project.root / "vendor")})
    assert "staging dwd_orders" in output
    assert "BLOCKED  dwd_orders" in output
