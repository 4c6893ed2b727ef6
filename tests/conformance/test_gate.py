"""Quarantine, history, waivers, source suites and dbt's tests, in whole builds."""

from datetime import date
from decimal import Decimal

import duckdb
import pytest

from support import between, given, rule, unique

pytestmark = pytest.mark.usefixtures("lean_dbt")
INCREMENTAL = {"materialized": "incremental"}
MERGE = INCREMENTAL | {"incremental_strategy": "merge", "unique_key": "id"}
BY_KEY = {"spark": {"incremental_strategy": "insert_overwrite", "partition_by": "id"}, "clickhouse": {"incremental_strategy": "delete+insert"}}  # fmt: skip
ASIDE = {"meta": {"quarantine": True}}


def values(rows, columns="id, amount"):
    return f"select * from (values {rows}) t({columns})"


def test_quarantine_holds_each_row_once_and_nothing_of_a_blocked_batch(engine, project):
    configs = {"table": {}, "merge": MERGE | BY_KEY.get(engine.name, {}), "append": INCREMENTAL}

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
    assert [project.table(f"dwd_{name}", "id, amount") for name in configs] == [[(1, 5)], [(1, 5)], [(1, 5), (1, 5)]]
    assert build("(-1, 5), (3, -1)", passes=False) == [[(2, -1)]] * 3
    assert project.table("main_audit.dwd_merge__rejected", "id, amount") == [(-1, 5), (3, -1)]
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
    select, config = "select * from {{ layergate_days(source('raw', 'input')) }}", {}
    if engine.name in ("clickhouse", "snowflake"):
        later = "{% if is_incremental() %} where dt > (select max(dt) from {{ this }}) {% endif %}"
        select, config = f"select * from {{{{ source('raw', 'input') }}}} {later}", INCREMENTAL
    project.model("dwd_orders", select, *rules, between("id", 2, mostly=1, severity="warning"), **config)
    project.write("layergate.yml", {"samples": "rows"})
    land(100, 101)
    project.build()
    assert project.rules("dwd_orders")["expect_rows_to_satisfy"]["success"] == (
        engine.name in ("postgres", "trino")
    )  # 7 / 2 is 3
    assert "<pii>" in project.rules("dwd_orders")["expect_column_values_to_be_between:id"]["sample"][1]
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


@pytest.mark.engines("spark", "clickhouse", "snowflake")
def test_rows_that_turn_bad_on_their_way_into_the_table_are_blocked(project):
    typed = "select cast(id as integer) as id, cast(amount as decimal(9, {})) as amount from (values {}) t(id, amount)"
    cases = {
        "rounded": (between("amount", 0, strict_min=True), typed.format(3, "(2, 0.004)")),
        "repeated": (unique("id"), typed.format(2, "(1, 7)")),
        "compound": (rule("compound_columns_to_be_unique", column_list=["id", "amount"]), typed.format(2, "(1, 5)")),
        "total": (rule("column_sum_to_be_between", column="amount", max_value=9, meta={"scope": "table"}), typed.format(2, "(2, 5)")),
    }  # fmt: skip
    for name, (check, _) in cases.items():
        project.model(f"dwd_{name}", typed.format(2, "(1, 5)"), check, **INCREMENTAL)
    project.build()
    for name, (_, batch) in cases.items():
        project.model(f"dwd_{name}", batch, **INCREMENTAL)
    project.build(passes=False)
    assert set(project.status().values()) == {"blocked"}
    assert [project.table(f"dwd_{name}") for name in cases] == [[(1, 5)]] * len(cases)


@pytest.mark.engines("spark", "clickhouse", "snowflake")
def test_a_release_is_exact_and_profile_diff_and_the_site_work(project):
    cells = {
        "1": 1, "cast('12345678901234567890.50' as decimal(22, 2))": Decimal("12345678901234567890.50"), "cast(0.1 as double) + cast(0.2 as double)": 0.1 + 0.2,
        "cast(null as double)": None, "''": "", "'it''s 航班'": "it's 航班", "date '2024-02-29'": date(2024, 2, 29), "true": True,
    }  # fmt: skip
    select = "select " + ", ".join(f"{sql} as c{i}" for i, sql in enumerate(cells))
    sized = rule("metric_change_to_be_within", metric="size", max_drop=0.5)
    project.model("app_orders", select, unique("c0"), rule("data_to_be_fresh", column="c6", within="99999d"), sized)
    project.products(sales=("app_orders", {"release_to": ["file"]}))
    assert "Released sales to file" in project.build()
    with duckdb.connect(project.root / "releases" / "sales.duckdb", read_only=True) as release:
        assert release.execute("from app_orders").fetchall() == [tuple(cells.values())]
    project.model("app_orders", select.replace("true as", "false as"))
    assert "true" in project.layergate("diff", "app_orders").stdout
    assert "it's 航班" in project.layergate("profile", "app_orders", "--suggest").stdout
    assert project.layergate("monitor").returncode == 0
    assert project.rules("app_orders")["expect_data_to_be_fresh:c6"]["success"]
    assert project.layergate("docs").returncode == 0
    assert "航班" in next((project.root / "target" / "site").rglob("*app_orders.html")).read_text()
    assert project.tables() == {"app_orders"}
