"""Any error-severity dbt test holds rows back, with dbt's meaning, and dbt reports it as its own."""

import json
from datetime import date

import pytest

from support import given, not_null

POSITIVE = (
    "{% test positive(model, column_name) %} select * from {{ model }} where {{ column_name }} <= 0 {% endtest %}"
)
HAS_COLUMN = """
{% test has_column(model, wanted) %}
  {% set names = adapter.get_columns_in_relation(model) | map(attribute='name') | list if execute else [] %}
  select 1 where {{ wanted not in names }}
{% endtest %}
"""
REPEATS = {"unique": {"config": {"where": "amount > 0"}}}
KNOWN = {"relationships": given(to="ref('dim_customers')", field="id")}


def run_results(project):
    results = json.loads(project.read("target/run_results.json"))["results"]
    return {result["unique_id"].split(".")[2]: (result["status"], result["failures"]) for result in results}


def with_tests(name, /, **columns):
    return {"name": name, "columns": [{"name": column, "data_tests": tests} for column, tests in columns.items()]}


def test_every_kind_of_test_holds_back_the_rows_of_every_materialization(project):
    project.write("packages.yml", {"packages": [{"local": "../checks"}]})
    project.write("../checks/dbt_project.yml", {"name": "checks"})
    project.write("../checks/macros/tests.sql", POSITIVE + HAS_COLUMN)
    project.rows("create table arrived as select 1 as id, 1 as customer, 5 as amount")
    project.model("dim_customers", "select 1 as id")
    project.write("seeds/rates.csv", "id,customer,amount\n1,1,5\n")
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }} from arrived"
    project.write("snapshots/history.sql", "{% snapshot history %}" + snapshot + "{% endsnapshot %}")
    models = {
        "dwd_related": {"customer": [KNOWN]},
        "dwd_package": {"amount": ["checks.positive"]},
        "dwd_where": {"id": [REPEATS]},
        "dwd_more": {"customer": [KNOWN]},
        "dwd_singular": {},
    }
    for name in models:
        project.model(name, "from arrived", materialized="incremental" if name == "dwd_more" else "table")
    project.model("dwd_shape", "select columns(lambda c: c != '{{ var('lost', '') }}') from arrived")
    project.write("layergate.yml", {"samples": "rows"})
    project.write("tests/no_refunds.sql", "select id, amount from {{ ref('dwd_singular') }} where amount < 0")
    shape = {"name": "dwd_shape", "data_tests": [{"checks.has_column": given(wanted="amount")}]}
    schema = {
        "models": [shape, *(with_tests(name, **columns) for name, columns in models.items())],
        "seeds": [with_tests("rates", customer=[KNOWN])],
        "snapshots": [with_tests("history", amount=["checks.positive"])],
    }
    project.write("models/schema.yml", schema)
    assert project.dbt("deps").returncode == 0
    project.build()
    assert "On test.shop." not in project.read("logs/dbt.log")  # none ran a second time
    names = [*models, "dwd_shape", "rates", "history"]
    before = {name: project.table(name) for name in names}

    project.rows("delete from arrived; insert into arrived values (2, 77, 5), (2, 1, 6), (3, 1, -40)")
    project.edit("snapshots/history.sql", "from arrived", "from arrived where id = 3")
    project.write("seeds/rates.csv", "id,customer,amount\n1,9,5\n")
    output = project.build("--store-failures", "--vars", "{lost: amount}", passes=False)

    assert {name: project.table(name) for name in names} == before
    assert project.status() == dict.fromkeys(names, "blocked") | {"dim_customers": "published"}
    assert "customer must exist in dim_customers.id: 1 failing row" in output
    assert "3   -40" in output
    failed = [result for name, result in run_results(project).items() if name not in [*names, "dim_customers"]]
    assert sorted(failed) == [("fail", 1)] * 8 + [("success", 0)]
    assert project.table("main_dbt_test__audit.no_refunds") == [(3, -40)]
    assert project.layergate("status").returncode == 1


def test_a_value_that_dbt_accepts_is_accepted_and_thresholds_keep_their_meaning(project):
    project.model("dwd_names", "select unnest(['O''Brien', null, null]) as name")
    lenient = {"not_null": {"config": {"error_if": ">2", "warn_if": ">1"}}}
    tests = [{"accepted_values": given(values=["O''Brien"])}, lenient]
    project.write("models/schema.yml", {"models": [with_tests("dwd_names", name=tests)]})
    assert "WARN=1 ERROR=0" in project.build()
    assert run_results(project)["not_null_dwd_names_name"] == ("warn", 2)

    project.model("dwd_names", "select unnest([null, null, null]::text[]) as name")
    assert "3 failures, and it fails if that is >2" in project.build(passes=False)
    assert project.table("dwd_names") == [("O'Brien",), (None,), (None,)]


def test_a_test_of_two_models_gates_the_later_and_one_whose_other_model_is_missing_says_so(project):
    project.model("ods_orders", "select 1 as id")
    project.model("dwd_orders", "from {{ ref('ods_orders') }} where false")
    project.model("dim_customers", "select 1 as id")
    project.model("dwd_visits", "select 1 as customer")
    kept = {"relationships": given(to="ref('dwd_orders')", field="id")}
    project.model("dwd_retired", "select 1 as id", enabled=False)
    retired = {"relationships": given(to="ref('dwd_retired')", field="id")}
    schema = {"models": [with_tests("ods_orders", id=[kept, retired]), with_tests("dwd_visits", customer=[KNOWN])]}
    project.write("models/schema.yml", schema)
    output = project.dbt("run", "--exclude", "dim_customers").output

    assert project.status() == {"ods_orders": "published", "dwd_orders": "blocked", "dwd_visits": "published"}
    assert "cannot hold rows back in this build: dim_customers is not built, and is not selected" in output


def test_a_waiver_lets_one_days_failure_of_a_test_pass(project):
    project.model("dim_customers", "select 1 as id")
    project.model("dwd_orders", "select 7 as customer, date '2024-03-01' as dt")
    project.write("models/schema.yml", {"models": [with_tests("dwd_orders", customer=[KNOWN])]})
    name = "relationships_dwd_orders_customer__id__ref_dim_customers_"
    assert project.layergate("waive", "dwd_orders", name, "--date", "2024-03-01", "--reason", "late").returncode == 0
    assert "waived: late" in project.build()
    assert project.layergate("status").returncode == 0

    project.model("dwd_orders", "select 7 as customer, unnest([date '2024-03-01', date '2024-03-02']) as dt")
    project.build(passes=False)
    assert project.table("dwd_orders") == [(7, date(2024, 3, 1))]


def test_the_rows_of_a_test_are_shown_only_where_they_are_traced_to_columns_that_are_not_pii(project):
    project.rows("create table arrived as select 41 as id, 'zelda' || '@example.org' as email")
    project.model("dwd_people", "from arrived")
    marked = {
        "name": "email",
        "config": {"meta": {"pii": True}},
        "data_tests": [{"accepted_values": given(values=[1])}],
    }
    project.write("models/schema.yml", {"models": [{"name": "dwd_people", "columns": [marked]}]})
    project.write("layergate.yml", {"samples": "rows"})
    project.write("tests/renames.sql", "select id, upper(email) as shout from {{ ref('dwd_people') }}")
    project.write("tests/casts.sql", "select email::int from {{ ref('dwd_people') }}")
    failing = project.build(passes=False)
    (project.root / "tests/casts.sql").unlink()
    shown = project.build(passes=False)
    project.layergate("docs")

    assert "41  <pii>" in shown
    files = (file for top in ("logs", "target", ".layergate") for file in (project.root / top).rglob("*"))
    written = b"".join([(failing + shown).encode(), *(file.read_bytes() for file in files if file.is_file())])
    assert b"zelda@" not in written.lower()


@pytest.mark.parametrize("check", ["rule", "test"])
def test_a_new_check_or_column_of_an_incremental_model_has_its_old_rows_judged_once(project, check):
    def declare(column, **sparing):
        if check == "rule":
            project.suite("dwd_orders", not_null(column, meta={"since": "2024-03-02"} if sparing else None))
        else:
            test = {"not_null": {"config": {"where": "dt >= '2024-03-02'"} if sparing else {}}}
            project.write("models/schema.yml", {"models": [with_tests("dwd_orders", **{column: [test]})]})

    def night(select):
        project.model("dwd_orders", select, materialized="incremental", on_schema_change="append_new_columns")

    night("select date '2024-03-01' as dt, null::int as id")
    project.build()
    night("select date '2024-03-02' as dt, 2 as id")
    declare("id")
    assert "id must not be null" in project.build(passes=False)
    night("select date '2024-03-02' as dt, 2 as id, 5 as added")
    declare("added")
    assert "added must not be null" in project.build(passes=False)
    assert project.table("dwd_orders") == [(date(2024, 3, 1), None)]

    declare("added", spared=True)
    project.build()
    assert project.table("dwd_orders") == [(date(2024, 3, 1), None, None), (date(2024, 3, 2), 2, 5)]


def test_indexed_tables_build_on_several_threads(project):
    names = [f"dwd_t{n}" for n in range(12)]
    for name in names:
        project.model(name, "select range as id from range(500)", indexes=[{"columns": ["id"]}])
    project.write("models/schema.yml", {"models": [with_tests(name, id=["unique"]) for name in names]})
    for _ in range(2):
        project.build("--threads", "8")
    assert project.rows("select count(distinct table_name) from duckdb_indexes()") == [(12,)]


def test_a_blocking_test_is_reported_through_an_ephemeral_child_and_where_it_stores_a_view(project):
    for name in ("dwd_viewed", "dwd_parent"):
        project.model(name, "select {{ var('v', 1) }}::int as v")
    project.model("dwd_inlined", "from {{ ref('dwd_parent') }}", materialized="ephemeral")
    project.write(
        "tests/both.sql", "select 1 as n from {{ ref('dwd_parent') }}, {{ ref('dwd_inlined') }} e where e.v is null"
    )
    stored = {"not_null": {"config": {"store_failures_as": "view"}}}
    project.write("models/schema.yml", {"models": [with_tests("dwd_viewed", v=[stored])]})
    project.build()
    late = [{"sql": "update {{ this }} set v = 1", "transaction": False}]
    project.model("dwd_parent", "select {{ var('v', 1) }}::int as v", post_hook=late)

    assert "remove its `transaction: false`" in project.build("--vars", "v: 'null'", passes=False)
    assert [run_results(project)[name] for name in ("both", "not_null_dwd_viewed_v")] == [("fail", 1)] * 2
    assert project.table("main_dbt_test__audit.not_null_dwd_viewed_v") == [(None,)]
    project.build()
