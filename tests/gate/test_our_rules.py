"""Each of layergate's own expectations, and users' own, passing and failing through `dbt build`."""

import pytest

from support import Project, rule

DAYS = "select date '2024-01-01' + d::int as dt, i as n from range(28) a(d), range(100) b(i)"
CASES = {  # the rule, SQL that passes, and SQL that fails
    "change": (rule("metric_change_to_be_within", metric="sum", column="n", days_ago=7, max_rise=0.3), DAYS, DAYS.replace("i as n", "i * if(d = 20, 10, 1) as n")),
    "typical": (rule("metric_to_be_typical", metric="row_count"), DAYS, DAYS + " where d <> 20 or i < 50"),
    "gaps": (rule("no_time_gaps", column="dt"), DAYS, DAYS + " where d <> 20"),
    "fences": (rule("column_values_to_be_within_fences", column="n"), DAYS, DAYS.replace("i as n", "if(d = 20 and i = 1, 999, i) as n")),
    "rare": (rule("column_values_to_not_be_rare", column="v"), "select 'paid' as v from range(200)", "select if(range = 1, 'pai', 'paid') as v from range(200)"),
    "text": (rule("column_values_to_be_clean_text", column="v"), "select 'Zoë' as v", "select 'ZoÃ«' as v"),
    "exist": (rule("column_values_to_exist_in", column="n", model="ods_days"), "select 5 as n {upstream}", "select 500 as n {upstream}"),
    "totals": (rule("totals_to_match", column="n", model="ods_days", other_column="*"), "select dt, count(*) as n from {days} group by dt", "select dt, count(*) as n from {days} where n > 0 or dt <> '2024-01-21' group by dt"),
    "satisfy": (rule("rows_to_satisfy", condition="pv >= uv"), "select 2 as pv, 1 as uv", "select 1 as pv, 2 as uv"),
    "schema": (rule("schema_to_be_unchanged"), "select 1 as a, 1 as b", "select 'x' as a, 1 as c"),
    "query": ({"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": "from {batch} anti join {ods_days} using (n)"}}, "select 5 as n {upstream}", "select 500 as n {upstream}"),
    "subclass": (rule("positive", column="n"), "select 1 as n", "select -1 as n"),
    "own_metric": (rule("column_values_to_be_even", column="n"), "select 2 as n, 'a' as note", "select 3 as n, 'a' as note"),
}  # fmt: skip
FOUND = {
    "change": "the sum of n must not rise by over 30% from 7 days before: 49,500 against 4,950, from 2024-01-14 (+900.0%) on 2024-01-21",
    "typical": "the row count must be typical for its weekday: 50, where 80 to 120 is typical on 2024-01-21",
    "gaps": "dt must have every day: 1 day missing on 2024-01-21",
    "totals": "2024-01-21  99          100",
    "schema": "added c (INTEGER); dropped b; a was INTEGER, is VARCHAR",
    "own_metric": "3  a",
}
OWN = """
    import great_expectations.expectations as gxe
    from great_expectations.execution_engine import PandasExecutionEngine
    from great_expectations.expectations.expectation import ColumnMapExpectation
    from great_expectations.expectations.metrics import ColumnMapMetricProvider, column_condition_partial

    class ExpectPositive(gxe.ExpectColumnValuesToBeBetween):
        min_value: float = 0

    class ColumnValuesEven(ColumnMapMetricProvider):
        condition_metric_name = "column_values.even"

        @column_condition_partial(engine=PandasExecutionEngine)
        def _pandas(cls, column, **kwargs):
            return column % 2 == 0

    class ExpectColumnValuesToBeEven(ColumnMapExpectation):
        map_metric = "column_values.even"
        success_keys = ("mostly",)
"""


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("ours") / "shop")
    project.write("layergate.yml", {"samples": "rows"})
    project.write("expectations/own.py", OWN)
    project.model("ods_days", DAYS)
    results = []
    for version in (1, 2):
        for name, case in CASES.items():
            sql = case[version].format(upstream="-- depends_on: {{ ref('ods_days') }}\n", days="{{ ref('ods_days') }}")
            project.model(f"dwd_{name}", sql, case[0], materialized="incremental")
        project.build("--full-refresh", passes=version == 1)
        results.append(project.results())
    return results


@pytest.mark.parametrize("name", CASES)
def test_it_passes_good_data_and_blocks_bad(builds, name):
    good, bad = (results[f"dwd_{name}"] for results in builds)
    assert (good["status"], bad["status"]) == ("published", "blocked")
    assert [(r["success"], r["errored"]) for r in good["rules"] + bad["rules"]] == [(True, False), (False, False)]
    assert FOUND.get(name, "") in bad["message"]


def test_a_rule_may_read_only_ancestors_and_a_broken_python_file_gets_its_line(project):
    project.model("dim_other", "select 1 as id")
    project.model("dwd_named", "select 1 as id", rule("column_values_to_exist_in", column="id", model="dim_other"))
    project.model("dwd_bare", "select 1 as id", rule("rows_to_satisfy", condition="id in (select id from dim_other)"))
    project.model("dwd_typo", "select 1 as id", rule("totals_to_match", model="dim_othr"))
    output = project.dbt("build").output
    assert output.count("Add `-- depends_on: {{ ref('dim_other') }}`") == 2
    assert "Did you mean `dim_other`?" in output

    project.write("expectations/own.py", "x = 1\nundefined_name\n")
    assert "expectations/own.py:2: NameError" in project.dbt("build").output
