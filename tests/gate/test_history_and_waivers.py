import json

import pytest

from support import between, not_null, rule

pytestmark = pytest.mark.usefixtures("lean_dbt")
CHANGE = rule("metric_change_to_be_within", metric="row_count", days_ago=1, max_drop=0.3)
ID = "expect_metric_change_to_be_within"
APPEND = {"materialized": "incremental"}


def rows_on(day, count):
    return f"select date '2024-01-{day:02}' as dt from range({count})"


def build_day(project, day, *flags):
    return project.layergate("build", "--date", f"2024-01-{day:02}", *flags)


def test_nightly_history_keeps_blocked_days_out_and_a_waiver_lets_one_day_pass(project):
    def night(day, count):
        project.model("dwd_daily", rows_on(day, count), CHANGE, unique_key="dt", **APPEND)
        project.model("dwd_undated", f"from range({count})", CHANGE)
        return build_day(project, day)

    assert night(1, 100).output.count("1 with no baseline") == 2
    blocked = night(2, 10)
    assert blocked.output.count("10 against 100, from 2024-01-01") == 2
    assert f"layergate waive dwd_daily {ID} --date 2024-01-02 --reason WHY" in blocked.output

    for model in ("dwd_daily", "dwd_undated"):
        assert project.layergate("waive", model, ID, "--date", "2024-01-02", "--reason", "Shops closed").returncode == 0
    assert night(2, 10).output.count("1 waived") == 2
    assert (project.rules("dwd_daily")[ID]["waiver"], len(project.table("dwd_daily"))) == ("Shops closed", 110)
    assert "Shops closed" in project.layergate("status", "dwd_undated").stdout
    assert night(3, 5).output.count("BLOCKED") == 2
    assert night(3, 100).returncode == 0

    mistyped = project.layergate("waive", "dwd_daily", "expect_metric_change", "--date", "2024-01-02", "--reason", "x")
    assert (mistyped.returncode, f"Did you mean `{ID}`?" in mistyped.stderr) == (2, True)


def test_a_day_without_rows_counts_as_zero_and_a_late_row_is_judged_with_its_whole_day(project):
    wide = CHANGE | {"kwargs": CHANGE["kwargs"] | {"max_drop": 0.95}}
    project.model(
        "dwd_daily", " union all ".join(rows_on(day, n) for day, n in enumerate([10, 200, 20, 180], 1)), wide, **APPEND
    )
    assert build_day(project, 4).returncode == 0

    project.model("dwd_daily", rows_on(4, 0), **APPEND)
    assert build_day(project, 4).returncode == 0  # only a rerun
    assert "0 against 180, from 2024-01-04 (-100.0%) on 2024-01-05" in build_day(project, 5).output
    project.model("dwd_daily", rows_on(6, 180), **APPEND)
    assert "BLOCKED  dwd_daily, 2024-01-05" in build_day(project, 6).output
    project.model("dwd_daily", rows_on(3, 1), **APPEND)
    assert build_day(project, 4).returncode == 0
    assert project.rules("dwd_daily")[ID]["observed_value"] == 21


def test_a_waiver_on_a_whole_table_covers_only_its_own_day(project):
    project.model(
        "dwd_orders", "select unnest([date '2024-01-01', date '2024-01-02']) as dt, -1 as amount", between("amount", 0)
    )
    for day, passes in (("2024-01-01", False), ("2024-01-02", True)):
        project.layergate(
            "waive", "dwd_orders", "expect_column_values_to_be_between", "--date", day, "--reason", "Refunds"
        )
        project.build(passes=passes)


def test_status_scores_each_dimension_and_a_rerun_with_nothing_new_clears_no_warning(project):
    project.land("orders/2024-01-01.csv", "id,qty\n1,-5\n")
    project.new("orders")
    project.suite("ods_shop_orders", not_null("id"), between("qty", 0, severity="warning"), between("id", 0))
    for _ in range(2):
        project.build()
        scores = json.loads(project.layergate("status", "--json").stdout)["scores"]
        assert scores == {"integrity": 1, "accuracy": 0.5, "consistency": None, "timeliness": 1}  # no baseline yet
    assert "accuracy 50% (1/2)" in project.layergate("status").stdout


def test_history_expires_with_its_model_and_never_holds_pii(project):
    days = "select date '2024-01-01' + range::int as dt, 4815162342 as phone from range(10)"
    project.write(
        "models/schema.yml",
        {"models": [{"name": "dwd_people", "columns": [{"name": "phone", "config": {"meta": {"pii": True}}}]}]},
    )
    project.model("dwd_people", days, rule("metric_to_be_typical", metric="max", column="phone"))
    project.model("dwd_daily", days, CHANGE, meta={"lifecycle": "3d"})
    assert "would put values of a pii column in the ledger" in project.build(passes=False)
    assert "dropped 7 values of metric history before 2024-01-08" in project.layergate("expire").stdout
