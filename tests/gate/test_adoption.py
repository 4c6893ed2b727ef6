"""What an existing dbt project meets when it adopts layergate, and how it opts out."""

import json
import re

import pytest

from support import Project, not_null

pytestmark = pytest.mark.usefixtures("lean_dbt")

EXEMPT = {"meta": {"gate": False}}


def with_tests(name, column="id", tests=("not_null",), **more):
    return {"name": name, "columns": [{"name": column, "data_tests": list(tests)}], **more}


def plain_project(root, **settings):
    """It installs the package `vendor`, which is empty so far."""
    project = Project(root)
    project.write("dbt_project.yml", {"name": "shop", "profile": "shop", **settings})
    project.write("profiles.yml", "shop: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}")
    project.write("dbt_packages/vendor/dbt_project.yml", {"name": "vendor"})
    return project


def test_an_exempt_package_is_built_as_in_plain_dbt_and_is_still_recorded_and_masked(tmp_path):
    project = plain_project(tmp_path, models={"vendor": {"+meta": {"gate": False}}}, seeds={"+meta": {"gate": False}})
    project.write("seeds/codes.csv", "id,name\n,x\n")
    project.write("seeds/schema.yml", {"seeds": [with_tests("codes")]})
    theirs = {
        "bad": "{{ config(materialized='table') }} select null::int as id",
        "shown": "select 1 as id",
        "people": "{{ config(materialized='table') }} select 'ann@example.com' as email, email::int as id",
        "kept": "{{ config(materialized='table') }} select null::int as id",
    }
    for name, sql in theirs.items():
        project.write(f"dbt_packages/vendor/models/dwd/{name}.sql", sql)
    people = {"name": "people", "columns": [{"name": "email", "config": {"meta": {"pii": True}}}]}
    project.write(
        "dbt_packages/vendor/models/schema.yml", {"models": [people, *map(with_tests, ["bad", "shown", "kept"])]}
    )
    project.edit("dbt_project.yml", "  vendor:\n", "  vendor:\n    dwd: {kept: {+meta: {gate: true}}}\n")
    project.write("layergate.yml", "views: store")
    project.write("expectations/dwd/_layer.yml", {"expectations": [not_null("id")]})

    said = project.build(passes=False)

    assert [project.table(name, "id") for name in ("bad", "codes", "kept")] == [[(None,)], [(None,)], None]
    assert project.rows("select view_name from duckdb_views() where not internal") == [("shown",)]
    assert "FAIL 1 not_null_bad_id" in said
    assert re.findall(r"START test (suite_\w+)", said) in ([], ["suite_kept"])
    assert "ann@example.com" not in said
    status = project.layergate("status", "--json")
    found = json.loads(status.stdout)
    assert status.returncode == 1
    assert {model["name"]: model["status"] for model in found["models"]} == (
        dict.fromkeys(["bad", "codes", "shown"], "published") | {"kept": "blocked", "people": "error"}
    )
    [(reason, tests)] = found["checks"]["others"].items()
    assert reason == "the model has `meta: {gate: false}`, and is tested after it is published"
    assert sorted(tests) == ["not_null_bad_id", "not_null_codes_id", "not_null_shown_id"]


def test_an_exempt_model_can_have_no_suite_and_no_layer_macro(project):
    project.model("dwd_checked", "select 1 as id, current_date as dt", not_null("id"), **EXEMPT)
    project.model("dwd_loaded", "select * from {{ layergate_days(ref('dwd_checked')) }}", **EXEMPT)
    done = project.dbt("build")
    assert (done.returncode, project.tables()) == (2, set())
    assert "dwd_checked has `meta: {gate: false}`, so this suite would hold nothing back" in done.output
    assert "dwd_loaded has `meta: {gate: false}`, but it uses a layer macro" in done.output


def test_init_names_each_difference_once_and_a_failing_test_fails_its_view_under_dbt_run(tmp_path):
    project = plain_project(tmp_path)
    views = [f"view_{n}" for n in range(8)]
    for name in views:
        project.write(f"dbt_packages/vendor/models/{name}.sql", "select null::int as id")
    project.write("dbt_packages/vendor/models/schema.yml", {"models": list(map(with_tests, views))})
    configs = {
        "keyed": {"materialized": "incremental", "unique_key": ["id", "part"]},
        "late": {"post_hook": {"sql": "update {{ this }} set id = 2", "transaction": False}},
        "granted": {"post_hook": {"sql": "comment on table {{ this }} is 'x'", "transaction": False}},
        "committing": {"post_hook": "begin; select 1; commit;"},
        "custom": {"materialized": "own"},
    }
    for name, config in configs.items():
        project.model(name, "select 1 as id, null as part", **{"materialized": "table"} | config)
    project.write("macros/own.sql", "{% materialization own, default %}{% endmaterialization %}")
    project.write("tests/pair.sql", "from {{ ref('keyed') }} anti join {{ ref('granted') }} using (id)")
    sources = [{"name": "raw", "tables": [with_tests("feed")]}]
    project.write("models/schema.yml", {"models": list(map(with_tests, configs)), "sources": sources})

    said = project.layergate("init").stdout
    built = project.dbt("run", "-s", "view_0", "--exclude", "resource_type:test")

    assert "Found 15 data tests." in said
    assert "15 data tests" in built.output
    assert "hold rows back: 7 of 15" in said
    lines = [line for line in said.splitlines() if line.startswith("- ")]
    for subject, change in [
        ("1 model (custom)", "custom materialization"),
        ("5 tested tables", "despite `--exclude`"),
        ("8 tested views", "fails the view, also under `dbt run`"),
        ("1 tested source (raw.feed)", "blocks that model"),
        ("1 model", "the build order changes"),
        ("1 incremental table", "an old row"),
        ("1 model (keyed)", "NULL in the `unique_key`"),
        ("1 model (late)", "`transaction: false`"),
        ("1 model", "BEGIN and COMMIT"),
    ]:
        assert sum(line.startswith(f"- {subject}") and change in line for line in lines) == 1, change
    assert "put `views: store` in layergate.yml" in said
    names = [name for line in lines for name in re.findall(r"[\w.]*\w", "".join(re.findall(r"\(.*?\):", line)))]
    assert sum(name in views for name in names) == 3
    assert (built.returncode, "BLOCKED  view_0" in built.output, project.tables()) == (1, True, set())


def test_a_versioned_model_is_found_by_each_of_its_names(project):
    for number in (1, 2, 3):
        project.model(f"dwd_m_v{number}", f"select {number} as id")
        project.model(f"app_of_{number}", f"select id from {{{{ ref('dwd_m', v={number}) }}}}")
    versions = {"latest_version": 2, "versions": [{"v": 1}, {"v": 2}, {"v": 3}]}
    project.write("models/schema.yml", {"models": [with_tests("dwd_m", **versions)]})
    project.build()

    def reached(subject):
        return [
            name
            for name in json.loads(project.layergate("impact", subject, "--json").stdout)["models"]
            if "app" in name
        ]

    assert list(project.results("dwd_m")) == ["dwd_m_v1", "dwd_m_v2", "dwd_m_v3"]
    assert list(project.results("dwd_m.v3")) == ["dwd_m_v3"]
    assert [reached(subject) for subject in ("dwd_m.v3", "dwd_m.v1.id", "dwd_m.id")] == [
        ["app_of_3"],
        ["app_of_1"],
        ["app_of_2"],
    ]


def test_a_partly_blocked_microbatch_is_not_called_ok(project):
    select = "select nullif(day(event), 2) as id, event from (values (timestamp '2024-03-01'), (timestamp '2024-03-02')) v (event)"
    project.model("ods_events", select, event_time="event")
    batches = {"incremental_strategy": "microbatch", "event_time": "event", "batch_size": "day", "begin": "2024-03-01"}
    project.model("dwd_events", "from {{ ref('ods_events') }}", materialized="incremental", **batches)
    project.write("models/schema.yml", {"models": [with_tests("dwd_events")]})

    said = project.build("--event-time-start", "2024-03-01", "--event-time-end", "2024-03-03", passes=False)

    assert re.findall(r"\d of \d (\w+) created sql microbatch .*\[(.*) in ", said) == [
        ("PARTIALLY", "PARTIAL SUCCESS (1/2)")
    ]
    assert "BLOCKED  dwd_events" in said
    assert project.table("dwd_events", "id") == [(1,)]
