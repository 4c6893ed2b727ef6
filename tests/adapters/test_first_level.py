"""On any adapter, dbt's tests hold rows back."""

import json
import time

import pytest

from support import between

APPEND = "select {{ var('id', 1) }} as id, {{ var('amount', 5) }} as amount, cast('2024-01-0{{ var('id', 1) }}' as date) as dt"
NOT_IN_DBT = {
    "otherduck": {"a microbatch by key"},
    "otherpg": {"a microbatch by partition"},
    "spark": {"a snapshot", "a microbatch by key"},
    "clickhouse": {"a microbatch by partition"},
    "snowflake": set(),
}


def with_tests(project, name, *tests, column="amount"):
    project.write(f"models/{name}.yml", {"models": [{"name": name, "columns": [{"name": column, "data_tests": list(tests)}]}]})  # fmt: skip


def allowing(*values, **config):
    return {"accepted_values": {"arguments": {"values": list(values), "quote": False}, "config": config}}


def build(project, *arguments, passes=True, **variables):
    return project.build(*arguments, "--vars", json.dumps(variables), passes=passes)


def test_every_kind_of_node_holds_a_bad_row_back_and_otherwise_equals_plain_dbt(project):
    done = project.layergate("selftest")
    verdicts = {line[12:]: line[:12].strip() for line in done.stdout.splitlines() if line.startswith(("ok ", "not in", "FAILED"))}  # fmt: skip
    assert (done.returncode, len(verdicts)) == (0, 9 if project.adapter.startswith("other") else 10)
    assert {kind for kind, verdict in verdicts.items() if verdict != "ok"} == NOT_IN_DBT[project.adapter]
    assert project.listed("__layergate") == set()


def test_a_block_is_shown_stored_alerted_and_can_be_waived(project, inbox):
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook}]})
    project.model("ods_orders", APPEND, materialized="incremental")
    project.products(sales=("ods_orders", {"deadline": "09:00"}))
    with_tests(project, "ods_orders", allowing(5, store_failures=True, alias="odd"))
    build(project, id=1)
    said = build(project, id=2, amount=7, passes=False)
    assert "amount must be one of" in said
    assert "The published table is unchanged, with data up to 2024-01-01." in said
    [result] = project.rules("ods_orders").values()
    assert (result["sample"][1][0], list(inbox.take())) == ("7", ["BLOCKED ods_orders (Ax)"])
    assert (project.table("ods_orders", "id"), project.listed("_dbt_test__audit")) == ([(1,)], {"odd"})
    assert json.loads(project.layergate("monitor", "--json").stdout)["deadlines"][0]["waits_for"] == [
        "a build of ods_orders that publishes"
    ]
    assert [project.layergate(command).returncode for command in ("docs", "expire")] == [0, 0]

    assert project.layergate("waive", "ods_orders", result["id"], "--date", "2024-01-02", "--reason", "a sale").returncode == 0  # fmt: skip
    build(project, id=2, amount=7)
    build(project, id=3, amount=7, passes=False)
    build(project, id=3)
    assert project.table("ods_orders", "id, amount") == [(1, 5), (2, 7), (3, 5)]
    assert "cast('2024-01-03' as date)" in project.read("target/run/shop/models/ods/ods_orders.sql")


def test_an_append_is_rehearsed_on_few_old_rows_and_its_tests_see_them_all(project):
    project.model("ods_orders", APPEND, materialized="incremental")
    with_tests(project, "ods_orders", "unique", "not_null")
    build(project, id=1, amount=1)
    build(project, id=2, amount=2)
    copied = "is null or" if project.adapter.startswith("other") else "where 1 = 0"  # its strategy is unknown
    assert copied in project.read("logs/dbt.log").lower()
    assert "where 1 = 1" not in project.read("logs/dbt.log").lower()
    build(project, id=3, amount=1, passes=False)
    project.write("tests/small.sql", "select sum(amount) as total from {{ ref('ods_orders') }} having sum(amount) > 5")
    assert "the test small must pass" in build(project, id=3, amount=3, passes=False)


def test_hooks_run_once_and_one_that_writes_the_model_is_refused(project):
    project.model("ods_log", "select 0 as n", materialized="incremental")
    hooks = {f"{name}_hook": f"insert into {{{{ ref('ods_log') }}}} values ({n})" for n, name in enumerate(["pre", "post"], 1)}  # fmt: skip
    project.model("ods_orders", APPEND, materialized="incremental", **hooks)
    with_tests(project, "ods_orders", allowing(5))
    build(project, id=1)
    build(project, "-s", "ods_orders", id=2)
    assert project.table("ods_log") == [(0,), (1,), (1,), (2,), (2,)]
    project.write("macros/spoil.sql", "{% macro spoil() %}insert into {{ this }} select id, 7, dt from {{ this }}{% endmacro %}")  # fmt: skip
    project.model("ods_orders", APPEND, materialized="incremental", post_hook="{{ spoil() }}")  # fmt: skip
    assert "That statement was not run." in build(project, "-s", "ods_orders", id=3, passes=False)
    assert set(project.table("ods_orders", "amount")) == {(5,)}


def test_a_failing_source_blocks_its_reader(project):
    project.model("ods_raw", "select 7 as amount")
    project.build()
    source = {"name": "input", "identifier": "ods_raw", "columns": [{"name": "amount", "data_tests": [allowing(5)]}]}
    project.write("models/sources.yml", {"sources": [{"name": "raw", "schema": "{{ target.schema }}", "tables": [source]}]})  # fmt: skip
    project.model("dwd_orders", "select * from {{ source('raw', 'input') }}")
    assert "BLOCKED" in project.build("-s", "dwd_orders", passes=False)
    assert project.listed() == {"ods_raw"}


def test_what_cannot_be_done_safely_is_refused_before_any_write_with_its_cure(project):
    project.model("ods_first", "select 1 as amount")
    project.model("ods_placed", "select 1 as amount", table_location="s3://elsewhere/")
    project.model("ods_hooked", "select 1 as amount", post_hook="update {{ this }} set amount = null")
    for name in ("ods_placed", "ods_hooked"):
        with_tests(project, name, "not_null")
    said = project.dbt("build").output
    assert ("`staging: {table_location: copy}`" in said, "A hook may change its rows" in said) == (True, True)
    told = project.layergate("init").output
    assert (f"On {project.adapter}, " in told, "table_location" in told) == (True, True)

    project.write("layergate.yml", {"staging": {"table_location": "omit"}})
    assert project.dbt("build", "-s", "ods_placed").returncode == 0
    assert project.listed() == {"ods_placed"}


@pytest.mark.adapter("otherduck", "otherpg")
def test_an_adapter_without_a_row_refuses_suites_and_loading(project):
    project.model("ods_first", "select 1 as amount", between("amount", 0))
    project.model("dwd_days", "select * from {{ layergate_days(ref('ods_first')) }}")
    said = project.dbt("build").output
    assert "cannot run a suite. Write its rules as dbt tests." in said
    assert "cannot load a model by day or by key. Make it an incremental model." in said
    assert "On this warehouse, layergate cannot" in project.layergate("profile", "ods_first").output


def test_the_next_build_drops_what_a_killed_one_staged(project):
    project.model("ods_orders", "select 1 as amount")
    waiting = "{% if execute and var('wait', false) %}{{ log('testing', true) }}{% for _ in range(9999) %}{% do run_query('select 1') %}{% endfor %}{% endif %}"
    project.write("tests/slow.sql", f"{waiting} select * from {{{{ ref('ods_orders') }}}} where amount < 0")
    killed = project.start("dbt", "build", "--vars", "wait: true")
    while "testing" not in killed.printed_so_far():
        assert killed.process.is_alive()
        time.sleep(0.05)
    killed.process.kill()
    killed.wait()
    assert (project.listed(), len(project.listed("__layergate"))) == (set(), 1)
    project.build()
    assert (project.listed(), project.listed("__layergate")) == ({"ods_orders"}, set())


@pytest.mark.adapter("clickhouse")
def test_a_table_whose_engine_is_not_its_configs_is_not_written(project):
    batch = "select 3 as id, 5 as amount from numbers({{ var('rows', 1) }})"
    project.model("ods_sums", batch, materialized="incremental", engine="SummingMergeTree()", order_by="id", post_hook="alter table {{ this }} modify comment 'sums'")  # fmt: skip
    with_tests(project, "ods_sums", allowing(5))
    build(project, rows=1)
    assert "BLOCKED" in build(project, rows=3, passes=False)
    project.edit("models/ods/ods_sums.sql", "SummingMergeTree", "MergeTree")
    assert "but its config gives MergeTree ORDER BY" in build(project, rows=3, passes=False)
    assert project.table("ods_sums") == [(3, 5)]
    project.edit("models/ods/ods_sums.sql", "order_by=", "query_settings={'offset': 1}, order_by=")
    assert "`offset` in its `query_settings` would apply in each step" in project.dbt("build").output
