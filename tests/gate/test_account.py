"""`init`, `status`, `review` and the site count every test and rule, and show no green over a failed one."""

import pytest
import yaml

from support import Project, given, not_null, run

pytestmark = pytest.mark.usefixtures("lean_dbt")


def existing_project(root):
    project = Project(root / "shop")
    project.write("dbt_project.yml", {"name": "shop", "profile": "shop"})
    project.write("profiles.yml", "shop: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}")
    project.write("seeds/raw_orders.csv", "id,note\n1,\n")
    project.write("models/staging/tmp/stg_orders_tmp.sql", "select id, note from {{ ref('raw_orders') }}")
    project.write("models/staging/stg_orders.sql", "select id, note from {{ ref('stg_orders_tmp') }}")
    project.write("models/marts/orders.sql", "{{ config(materialized='table') }} from {{ ref('stg_orders') }}")
    project.write("models/marts/latest.sql", "select id from {{ ref('orders') }}")
    notes = {"name": "note", "data_tests": [{"not_null": {"config": {"severity": "warn"}}}]}
    models = [
        {"name": name, "columns": [{"name": "id", "data_tests": ["not_null"]}, *([notes] if name == "orders" else [])]}
        | {"config": {"meta": {"lifecycle": "production"}}}
        for name in ("stg_orders", "orders", "latest")
    ]
    project.write("models/schema.yml", {"models": models})
    return project


def test_init_fits_the_project_that_it_finds_and_every_command_gives_the_same_account(tmp_path):
    project = existing_project(tmp_path)
    said = run("layergate", "init", cwd=project.root).stdout
    settings = yaml.safe_load(project.read("layergate.yml"))

    assert list(settings["layers"].items()) == [
        ("staging", {"reads": ["seed", "staging"]}),
        ("marts", {"reads": ["staging", "marts"]}),
    ]
    assert "`meta.lifecycle` already means something else here, so layergate reads `meta.layergate_lifecycle`" in said
    assert "- 2 tested views (latest, stg_orders): " in said
    assert "`views: store`" in said
    project.build()
    review = project.layergate("review")
    assert (review.returncode, review.stdout.splitlines()[0]) == (0, "No findings.")
    project.layergate("docs")
    for account in (said, review.stdout, project.layergate("status").stdout, project.read("target/site/index.html")):
        assert "Tests and rules that hold rows back: 1 of 4" in account
        assert "2 checks do not, because a view stores no rows: not_null_latest_id, not_null_stg_orders_id" in account
        assert "1 check does not, because the severity only warns: not_null_orders_note" in account


def test_views_with_checks_are_stored_and_then_hold_rows_back(tmp_path):
    project = existing_project(tmp_path)
    run("layergate", "init", cwd=project.root)
    project.build()
    project.edit("layergate.yml", "# views: store", "views: store")
    project.build()
    views = project.rows("select view_name from duckdb_views() where not internal")
    assert views == [("stg_orders_tmp",)]

    project.write("seeds/raw_orders.csv", "id,note\n,lost\n2,kept\n")
    project.build(passes=False)
    assert [project.table(name, "id") for name in ("stg_orders", "orders", "latest")] == [[(1,)]] * 3
    assert "hold rows back: 3 of 4" in project.layergate("status").stdout


def test_a_meta_key_of_ours_that_cannot_be_read_names_the_way_out(project):
    project.model("dwd_orders", "select 1 as id", meta={"lifecycle": "production"})
    assert "put `meta_keys: {lifecycle: layergate_lifecycle}` in layergate.yml" in project.dbt("parse").output


def test_a_failed_test_that_gates_nothing_is_never_shown_as_green(project):
    project.model("dwd_orders", "select 1 as id", not_null("id"))
    left_out = {"accepted_values": given(values=["{{ var('allowed', 2) }}"]) | {"config": {"meta": {"gate": False}}}}
    schema = {"models": [{"name": "dwd_orders", "columns": [{"name": "id", "data_tests": [left_out]}]}]}
    project.write("models/schema.yml", schema)
    project.write("tests/of_nothing.sql", "select 1 where {{ var('lonely', false) }}")

    def shown():
        status = project.layergate("status")
        project.layergate("docs")
        return status.returncode, status.stdout, project.read("target/site/index.html")

    project.build(passes=False)
    assert project.dbt("run").returncode == 0  # which runs no test, so the failure stands
    code, status, page = shown()
    assert (code, "accuracy 0% (0/1)" in status, "<h1>1 model needs attention" in page) == (1, True, True)

    project.dbt("test", "--vars", "{allowed: 1, lonely: true}")
    code, status, page = shown()
    assert (code, "FAILED  of_nothing: 1 failure" in status, "<h1>1 test failed" in page) == (1, True, True)

    project.build("--vars", "{allowed: 1}")
    code, _, page = shown()
    assert (code, "<h1>Everything is published" in page) == (0, True)
