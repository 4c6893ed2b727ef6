"""dbt's tests and functions alert as models and rules do."""

from importlib.metadata import version

import pytest

pytestmark = pytest.mark.usefixtures("lean_dbt")


def open_incidents(project):
    return {one["title"]: one for one in project.incidents() if not one["recovered_at"]}


def test_a_test_that_warns_opens_one_warning_which_holds_no_release_and_ends_when_it_passes(project, inbox):
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook, "levels": ["A1"]}]})
    project.model("app_sales", "select {{ var('id', 'null') }}::int as id")
    column = {"name": "id", "data_tests": [{"not_null": {"config": {"severity": "warn"}}}]}
    project.write("models/schema.yml", {"models": [{"name": "app_sales", "columns": [column]}]})
    project.products(report=["app_sales", {"asset_level": "A1", "release_to": ["file"]}])

    project.build()
    [(title, incident)] = open_incidents(project).items()
    assert (title, incident["kind"]) == ("WARNING app_sales (A1)", "warning")
    assert "not_null_app_sales_id must pass: 1 failing row" in incident["body"]
    assert project.layergate("docs").returncode == 0

    assert "Released report" in project.dbt("run", "--vars", "{id: 1}").output  # which runs no test
    assert list(open_incidents(project)) == [title]
    project.build("-s", "resource_type:test")
    assert open_incidents(project) == {}
    assert list(inbox.take()) == [title, "RECOVERED app_sales"]


@pytest.mark.skipif(version("dbt-core").startswith("1.10."), reason="dbt has functions from 1.11")
def test_a_function_that_fails_to_build_opens_an_incident_and_fails_the_monitor(project, inbox):
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook, "levels": ["A1"]}]})
    creating = "create or replace macro {{ target_relation.render() }}(v) as {{ model.compiled_code }}"
    project.write(
        "macros/functions.sql", f"{{% macro duckdb__scalar_function_sql(target_relation) %}}{creating}{{% endmacro %}}"
    )
    project.write("functions/gross.sql", "no_such_function(v)")
    signature = {"arguments": [{"name": "v", "data_type": "int"}], "returns": {"data_type": "int"}}
    project.write("functions/schema.yml", {"functions": [{"name": "gross"} | signature]})
    project.model("dwd_sales", "select {{ function('gross') }}(1) as v")
    project.model("app_sales", "from {{ ref('dwd_sales') }}")
    project.products(report=["app_sales", {"asset_level": "A1"}])

    project.build(passes=False)
    [(title, incident)] = open_incidents(project).items()
    assert (title, incident["products"]) == ("FAILED gross", ["report"])
    assert "Skipped: dwd_sales, app_sales" in incident["body"]
    monitor = project.layergate("monitor")
    assert (monitor.returncode, title in monitor.stdout) == (1, True)

    project.write("functions/gross.sql", "v * 2")
    project.build()
    assert project.layergate("monitor").returncode == 0
    assert list(inbox.take()) == [title, "RECOVERED gross"]
