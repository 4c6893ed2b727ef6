"""Quarantine, history, waivers, source suites and dbt's tests, in whole builds."""

import pytest

from support import between, given, rule

pytestmark = pytest.mark.usefixtures("lean_dbt")
INCREMENTAL = {"materialized": "incremental"}
MERGE = INCREMENTAL | {"incremental_strategy": "merge", "unique_key": "id"}
ASIDE = {"meta": {"quarantine": True}}


def values(rows, columns="id, amount"):
    return f"select * from (values {rows}) t({columns})"


def test_quarantine_holds_each_row_once_and_nothing_of_a_blocked_batch(project):
    configs = {"table": {}, "merge": MERGE, "append": INCREMENTAL}

    def build(rows, passes=True):
        for name, config in configs.items():
            project.model(
                f"dwd_{name}",
                values(rows),
                between("amount", 0, mostly=0.3, **ASIDE),
                between("id", 0),
                pattern="write-audit-publish",
                **config,
            )
        project.build(passes=passes)
        return [project.table(f"main_audit.dwd_{name}__quarantine", "id, amount") for name in configs]

    for _ in range(2):
        assert build("(1, 5), (2, -1)") == [[(2, -1)]] * 3
    assert [project.table(f"dwd_{name}") for name in configs] == [[(1, 5)], [(1, 5)], [(1, 5), (1, 5)]]
    assert build("(-1, 5), (3, -1)", passes=False) == [[(2, -1)]] * 3
    assert project.table("main_audit.dwd_merge__rejected") == [(-1, 5), (3, -1)]
    assert build("(1, 5), (2, 6)") == [[], [], [(2, -1)]]


def test_history_waivers_dbt_tests_source_suites_and_pii(engine, project):
    def land(*counts):
        rows = [f"(date '2024-01-0{day}', {i + 1})" for day, n in enumerate(counts, start=1) for i in range(n)]
        project.replace(
            "input", f"select *, cast('secret' as varchar) as mail from (values {', '.join(rows)}) t(dt, id)"
        )

    project.source({"name": "input"})
    project.write("expectations/raw.input.yml", {"expectations": [between("id", 1, 150)]})
    columns = [
        {
            "name": "mail",
            "config": {"meta": {"pii": True}},
            "data_tests": [{"accepted_values": given(values=["secret"])}],
        }
    ]
    project.write("models/schema.yml", {"models": [{"name": "dwd_orders", "columns": columns}]})
    rules = [
        rule("metric_change_to_be_within", max_drop=0.3),
        rule("rows_to_satisfy", condition="id / 2 * 2 = id - id % 2", severity="warning"),
    ]
    project.model(
        "dwd_orders",
        "select * from {{ layergate_days(source('raw', 'input')) }}",
        *rules,
        between("id", 2, mostly=1, severity="warning"),
    )
    project.write("layergate.yml", {"samples": "rows"})
    land(100, 101)
    project.build()
    assert project.rules("dwd_orders")["expect_rows_to_satisfy"]["success"] == (engine.name != "duckdb")  # 7 / 2 is 3
    assert project.rules("dwd_orders")["expect_column_values_to_be_between:id"]["sample"][1][2] == "<pii>"
    land(100, 101, 10)
    assert "10 against 101, from 2024-01-02" in project.build(passes=False)
    project.layergate(
        "waive", "dwd_orders", "expect_metric_change_to_be_within", "--date", "2024-01-03", "--reason", "a holiday"
    )
    project.build()
    land(100, 101, 10, 200)
    assert "BLOCKED  raw.input" in project.build(passes=False)
    assert project.rows("select count(*) from dwd_orders") == [(211,)]


def test_dbt_tests_of_any_kind_hold_rows_back(project):
    project.model("dim_customers", "select 1 as id")
    known = {"relationships": given(to="ref('dim_customers')", field="id")}
    names = {"dwd_table": "table", "dwd_more": "incremental"}
    columns = [{"name": "customer", "data_tests": [known, "not_null"]}, {"name": "id", "data_tests": ["unique"]}]
    project.write("models/schema.yml", {"models": [{"name": name, "columns": columns} for name in names]})
    project.write("tests/few.sql", "select count(*) as n from {{ ref('dwd_more') }} having count(*) > 2")

    def night(row, **options):
        for name, kind in names.items():
            project.model(name, f"select * from (values {row}) t(id, customer)", materialized=kind)
        return project.build("--store-failures", **options)

    night("(1, 1)")
    night("(2, 1)")
    output = night("(3, 77)", passes=False)
    assert "customer must exist in dim_customers.id: 1 failing row" in output
    assert "the test few must pass: 1 failure" in output
    assert (project.table("dwd_table"), project.table("dwd_more")) == ([(2, 1)], [(1, 1), (2, 1)])
    assert project.rows("select n from main_dbt_test__audit.few") == [(3,)]


FUNCTIONS = {
    "duckdb": "create or replace macro {name}(a) as ({body})",
    "postgres": "create or replace function {name}(a int) returns int language sql {kind} as '{body}'",
}


@pytest.mark.engines(*FUNCTIONS)
def test_a_loaded_model_follows_the_stored_functions_that_it_calls(engine, project):
    def night(rate):
        project.replace("rates", f"select {rate} as r")
        project.rows(FUNCTIONS[engine.name].format(name="reading", kind="", body="select a * r from main.rates"))
        project.rows(FUNCTIONS[engine.name].format(name="pure", kind="immutable", body=f"select a * {rate}"))
        return project.build()

    project.source({"name": "input"})
    project.replace("input", "select 1 as n, date '2024-03-01' as dt")
    for name in ("reading", "pure"):
        project.model(
            f"dwd_{name}", f"select main.{name}(n) as n, dt from {{{{ layergate_days(source('raw', 'input')) }}}}"
        )
    night(2)
    assert "the function pure changed" in night(10)
    assert [project.table(f"dwd_{name}", "n") for name in ("reading", "pure")] == [[(10,)], [(10,)]]
    assert "dwd_pure builds" not in night(10)
