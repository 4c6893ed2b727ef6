import pytest
import yaml

from layergate import __version__
from layergate.scaffold.hook import HOOK, with_hook
from support import Project, run

EXISTING = {
    "dbt_project.yml": "name: old  # keep me\nprofile: old\nmacro-paths: [jinja]\non-run-start: select 1\n",
    "profiles.yml": "old: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}",
    "models/staging/stg_orders.sql": "select null::int as id",
    "models/marts/orders.sql": "{{ config(materialized='table') }} from {{ ref('stg_orders') }}",
    "models/schema.yml": "models: [{name: orders, columns: [{name: id, data_tests: [not_null]}]}]",
}


def files(root):
    return {file: file.read_bytes() for file in root.rglob("*") if file.is_file() and "target" not in file.parts}


def test_adoption_protects_a_project_without_touching_its_models_and_is_safe_to_repeat(tmp_path):
    project = Project(tmp_path)
    for path, text in EXISTING.items():
        project.write(path, text)
    project.build(passes=False)
    assert project.table("orders") == [(None,)]  # plain dbt publishes first
    project.rows("drop table orders")

    first = project.layergate("init")
    project.write("layergate.yml", "timezone: Europe/Oslo")
    before = files(tmp_path)
    second = project.layergate("init")

    assert "- 1 tested table (orders): a failing test keeps the new rows out" in first.stdout
    assert "Nothing to do" in second.stdout
    assert files(tmp_path) == before
    assert all(project.read(path) == text for path, text in EXISTING.items() if path != "dbt_project.yml")
    assert "# keep me" in project.read("dbt_project.yml")
    assert "BLOCKED  orders" in project.build(passes=False)
    assert project.table("orders") is None

    (tmp_path / "layergate.yml").unlink()  # leaves dbt as it is without the package
    assert "gated by layergate, which is not active" in project.dbt("build").output
    assert project.table("orders") is None


@pytest.mark.parametrize(
    "hooks",
    ["", "on-run-start:\n", "on-run-start: []\n", "on-run-start: [a, b]\n", "on-run-start: a  # why\n",
     "on-run-start:\n  - a\n  - b\n", "on-run-start:\n- a\n", "on-run-start: |\n  a\n  b\n", "on-run-start:\r\n  - é\r\n"],
)  # fmt: skip
def test_the_hook_is_added_first_and_nothing_else_changes(hooks):
    text = f"name: p  # mine\n{hooks}models: {{}}"
    own = yaml.safe_load(text).get("on-run-start") or []
    edited = with_hook(text)
    assert yaml.safe_load(edited)["on-run-start"] == [HOOK, *([own] if isinstance(own, str) else own)]
    assert edited.count("#") >= text.count("#")
    assert with_hook(edited) == edited


def test_the_example_is_not_mixed_into_another_project(project):
    done = project.layergate("init", "--example")
    assert (done.returncode, "holds another dbt project" in done.stderr) == (2, True)


def test_commands_outside_a_project_say_so(tmp_path):
    for command in ("status", "docs"):
        done = run("layergate", command, cwd=tmp_path)
        assert (done.returncode, "There is no dbt_project.yml" in done.stderr) == (2, True)


def test_old_macros_only_warn_a_project_that_loads_nothing_with_them(project):
    project.model("dim_one", "select 1 as id")
    project.edit("macros/layergate/days.sql", f"layergate {__version__}.", "layergate 0.2.0.")
    assert "Run `layergate init` to renew them" in project.build()
    assert "Days that are already loaded stay as they are" in project.layergate("init").stdout
    assert "layergate init" not in project.build()
