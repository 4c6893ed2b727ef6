"""What a failure shows of its rows, under each setting of `samples`."""

import json

import duckdb
import pytest
import yaml

from layergate.gate.disclosure import Disclosure
from layergate.gate.results import rule_result
from layergate.lineage.checked import checked_outputs
from layergate.project.personal import looks_personal
from layergate.project.pii import Withheld
from layergate.project.yaml_file import read_document
from layergate.rules.evaluation.judging import judge
from layergate.rules.metrics.domain import Rows
from layergate.rules.suites.suite_file import read_suite
from layergate.warehouse.duck import DuckDB
from support import between, given, not_null, rule

PEOPLE = """select 7 as id, 'Zelda' || ' Quux' as name, 'Elm' || 'street 5' as address, 'zq' || '@example.org' as contact,
    -3 as amount, null::int as shop, date '2024-03-01' as dt"""
PLANTED = (b"zelda quux", b"elmstreet", b"zq@example")
SAME_ROWS = """
{% test same_rows(model, other, compared=none) %}
{% if execute %}
{% if model is not mapping %}{{ exceptions.raise_compiler_error('It needs a relation') }}{% endif %}
{% set names = (compared or adapter.get_columns_in_relation(model) | map(attribute='name')) | join(', ') %}
with ours as (select {{ names }} from {{ model }} except select {{ names }} from {{ other }})
select 'ours' as side, ours.* from ours
{% endif %}
{% endtest %}
"""


def query(sql):
    return {"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": sql}}


def comparison(base, other):
    return rule(
        "query_results_to_match_comparison", base_query=base, comparison_query=other, comparison_data_source_name="x"
    )


@pytest.fixture
def found(tmp_path):
    def found(check, samples="keys"):
        (file := tmp_path / "s.yml").write_text(yaml.safe_dump({"expectations": [check]}))
        with duckdb.connect() as connection:
            warehouse = DuckDB(connection)
            connection.execute(f"create table t as {PEOPLE}")
            rules = read_suite(read_document(file, tmp_path)).rules
            [verdict] = judge(warehouse, Rows("t", warehouse.columns("t")), rules)
            return rule_result(warehouse, verdict, Disclosure(samples, Withheld(), frozenset({"id", "dt"})))

    return found


@pytest.mark.parametrize(
    ("check", "shown"),
    [
        pytest.param(between("amount", 0), {"amount": "-3", "id": "7", "dt": "2024-03-01"}, id="a column"),
        pytest.param(rule("column_values_to_be_null", column="contact"), {"contact": "<pii>", "id": "7", "dt": "2024-03-01"}, id="an address"),
        pytest.param(rule("rows_to_satisfy", condition="amount > 0 or 'name' = ''"), {"id": "7", "amount": "-3", "dt": "2024-03-01"}, id="a condition"),
        pytest.param(query("select * from {batch} where amount < 0"), {"id": "7", "amount": "-3", "dt": "2024-03-01"}, id="a query"),
        pytest.param(query("select name as id, dt from {batch}"), {"dt": "2024-03-01"}, id="a name that poses as the key"),
        pytest.param(query("select name from {batch}"), {}, id="nothing is proven"),
        pytest.param(comparison("select id, amount from {batch}", "select id, amount from {batch} where false"), {"only_in": "base", "id": "7", "amount": "-3"}, id="a comparison"),
        pytest.param(comparison("from {batch}", "from {batch} where false"), {"only_in": "base", "id": "7", "dt": "2024-03-01"}, id="a comparison of whole rows"),
    ],
)  # fmt: skip
def test_a_rule_shows_what_it_checks_with_the_key_and_the_day(found, check, shown):
    assert dict(zip(*found(check).sample, strict=True)) == shown
    assert found(check, "none").sample == []


def test_rows_shows_whole_rows(found):
    assert found(between("amount", 0), "rows").sample[1][:5] == [
        "-3",
        "7",
        "Zelda Quux",
        "Elmstreet 5",
        "zq@example.org",
    ]


@pytest.mark.parametrize(
    ("column", "samples", "observed"),
    [
        ("contact", "keys", "<pii>"),
        ("contact", "rows", "zq@example.org"),
        ("name", "keys", "Zelda Quux"),
        ("name", "none", "<not shown>"),
    ],
)
def test_observed_values(found, column, samples, observed):
    result = found(rule("column_most_common_value_to_be_in_set", column=column, value_set=["x"]), samples)
    assert (result.observed_value, result.detail) == ([observed], f"observed [{observed}]")


@pytest.mark.parametrize(
    ("column", "samples", "is_quoted"), [("contact", "keys", False), ("name", "keys", True), ("name", "none", False)]
)
def test_the_value_in_a_rules_error(found, column, samples, is_quoted):
    detail = found(query(f"from {{batch}} where {column}::int > 0"), samples).detail
    assert ("Conversion Error" in detail, "Zelda" in detail or "zq@" in detail) == (True, is_quoted)


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("select id, name, v from t where v < 0", {"id", "v"}),
        ("select v as field, count(*) as n, max(name) as name from t where v is not null group by 1", {"field", "n"}),
        ("select id, id || name as v from t", {"id"}),
        ("select id from t union all select name from t", set()),
        ("select * from t except select * from u", {"id"}),
        ("with a as (select * from t) select * from a except select * from u", {"id"}),
        ("select * from t union all select * from u", set()),
        ("select t as v from t", set()),
        ("no query (", set()),
    ],
)
def test_a_querys_column_is_shown_only_if_it_is_proven(sql, shown):
    outputs = ["id", "name", "v", "field", "n"]
    assert checked_outputs(sql, "duckdb", outputs, {"id"}) == shown


@pytest.mark.parametrize(
    ("name", "value", "is_personal"),
    [
        ("note", "write to a.b@example.org today", True),
        ("note", "call +44 20 7946 0958 first", True),
        ("note", "paid with 4111 1111 1111 1111.", True),
        ("email", "ann.lee.example.org", True),
        ("phone", "79460958", True),
        ("has_email", "false", False),
        ("id", "79460958", False),
        ("id", "20240301103008", False),
        ("at", "2024-03-01 10:30:00+01", False),
        ("ratio", "0.4111111111111111", False),
    ],
)
def test_what_looks_personal(name, value, is_personal):
    assert looks_personal(name, value) == is_personal


def leaked(project, *outputs):
    files = (file for top in ("logs", "target", ".layergate") for file in (project.root / top).rglob("*"))
    written = b"".join([*map(str.encode, outputs), *(file.read_bytes() for file in files if file.is_file())]).lower()
    return [planted for planted in PLANTED if planted in written]


def test_an_adopted_project_without_marks_shows_no_name_or_address(project):
    project.rows(f"create table people as {PEOPLE}")
    keyed = {"materialized": "incremental", "unique_key": "id"}
    project.model("dim_nobody", "from people where false")
    project.model("dim_listed", "from people", not_null("shop", severity="warning"), **keyed)
    project.model("dim_customers", "select * replace (null::int as id) from people")
    project.model("dim_compared", "from people")
    project.write("macros/same_rows.sql", SAME_ROWS)
    project.write("tests/refunds.sql", "select * from {{ ref('dim_compared') }} where amount < 0")
    nobody = {"other": "ref('dim_nobody')"}
    tests = [{"same_rows": given(**nobody) | {"name": "whole"}}]
    tests.append({"same_rows": given(**nobody, compared=["id", "amount"]) | {"name": "part"}})
    models = [
        {"name": "dim_customers", "columns": [{"name": "id", "data_tests": ["not_null"]}]},
        {"name": "dim_compared", "data_tests": tests, "columns": [{"name": "id", "data_tests": ["unique"]}]},
    ]
    project.write("models/schema.yml", {"models": models})
    outputs = [project.build(passes=False), project.layergate("docs").output]
    project.model("dim_listed", "select * replace (name || '!' as name, 4 as amount) from people", **keyed)
    outputs.append(project.layergate("diff", "dim_listed", "--json").stdout)

    samples = {r["id"]: r["sample"] for model in project.results().values() for r in model["rules"] if r["sample"]}
    assert samples == {
        "expect_column_values_to_not_be_null:id": [["id", "dt"], ["NULL", "2024-03-01"]],
        "expect_column_values_to_not_be_null:shop": [["shop", "id", "dt"], ["NULL", "7", "2024-03-01"]],
        "refunds": [["id", "amount", "dt"], ["7", "-3", "2024-03-01"]],
        "whole": [["side", "id", "dt"], ["ours", "7", "2024-03-01"]],
        "part": [["side", "id", "amount"], ["ours", "7", "-3"]],
    }
    examples = {column["name"]: column["examples"] for column in json.loads(outputs[-1])["columns"]}
    assert examples == {"name": [["7", "<not shown>", "<not shown>"]], "amount": [["7", "-3", "4"]]}
    assert "profiled this time" not in project.read("target/site/models/dim_listed.html")
    assert leaked(project, *outputs) == []


def test_a_misfit_in_a_file(project):
    project.land("orders/2024-03-01.csv", "id,qty,price\n1,2,3\n")
    project.new("orders")
    project.land("orders/2024-03-02.csv", "id,qty,price\n1,many,3\n2,2,zq@example.org\n")
    output = project.build(passes=False)
    assert ("qty = many does not fit" in output, "price = <pii> does not fit" in output) == (True, True)
    project.write("layergate.yml", {"samples": "none"})
    assert "qty = <not shown> does not fit" in project.build(passes=False)
    assert leaked(project) == []
