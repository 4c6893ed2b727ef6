"""Revoking a waiver, in each way that a model can keep the rows which it let in."""

import json

import pytest

from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")
RULE = "expect_column_values_to_be_between"
ROWS = "select id, n, dt from {{ source('raw', 'input') }}"
LATER = " {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"


def waive(project, model, *options, day="2024-03-01"):
    return project.layergate("waive", model, RULE, "--date", day, *options)


def listed(project, *model):
    found = json.loads(project.layergate("waive", "--list", "--json", *model).stdout)["waivers"]
    return [(waiver["model"], waiver["day"], waiver["state"]) for waiver in found]


def test_rows_of_a_revoked_waiver_fail_until_they_are_repaired_or_waived_again(project, inbox):
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook}]})
    project.write("models/sources.yml", {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "input"}]}]})
    project.rows(
        "create table input as from (values (1, -1, date '2024-03-01'), (2, 5, date '2024-03-02')) t(id, n, dt)"
    )
    project.model("ods_input", ROWS)
    project.model("dwd_days", "select id, n, dt from {{ layergate_days(ref('ods_input')) }}", between("n", 0))
    project.model("dwd_append", ROWS + LATER, between("n", 0), materialized="incremental")
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    project.write("snapshots/dwd_history.sql", "{% snapshot dwd_history %}" + snapshot + ROWS + "{% endsnapshot %}")
    project.suite("dwd_history", between("n", 0))
    project.products(sales=("dwd_history", {"release_to": ["file"]}))
    models = ["dwd_days", "dwd_append", "dwd_history"]
    for model in models:
        waive(project, model, "--reason", "A refund")
    waive(project, "dwd_days", "--reason", "Not needed", day="2024-03-02")
    project.build()

    assert "still there" not in waive(project, "dwd_days", "--revoke", day="2024-03-02").stdout
    assert "has no waiver" in waive(project, "dwd_days", "--revoke", day="2024-03-02").stderr
    assert inbox.take() == {}
    for model in models:
        assert "those rows are still there" in waive(project, model, "--revoke").stdout
    assert list(inbox.take()) == [f"WAIVER REVOKED on {model} (Ax)" for model in models]
    status = project.layergate("status")
    assert (status.returncode, status.stdout.count("the waiver of 2024-03-01 is revoked")) == (1, 3)
    project.layergate("docs")
    overview = project.read("target/site/index.html")
    assert ("Do not rely on it" in overview, overview.count("those rows are still there")) == (True, 3)
    assert "revoked, rows still published" in project.read("target/site/models/dwd_days.html")

    project.build(passes=False)
    assert project.status() == dict.fromkeys(models, "blocked") | {"ods_input": "published"}

    project.rows("update input set n = 1 where id = 1; update dwd_append set n = 1 where id = 1")
    assert "sales is not released: dwd_history holds rows of 2024-03-01 whose waiver" in project.build()
    assert [one["subject"] for one in project.incidents()] == ["dwd_history"]  # it keeps the old version
    waive(project, "dwd_history", "--reason", "History stays as it was")
    assert (project.layergate("monitor").returncode, project.incidents()) == (0, [])
    assert listed(project) == [
        *((model, "2024-03-01", "revoked") for model in models),
        ("dwd_days", "2024-03-02", "revoked"),
        ("dwd_history", "2024-03-01", "in force"),
    ]
    table = project.layergate("waive", "--list", "dwd_history").stdout
    assert ("History stays as it was" in table, "dwd_days" in table) == (True, False)
