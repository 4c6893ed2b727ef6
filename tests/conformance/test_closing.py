"""Closed days stay as they were booked, and what would have changed them is applied when they are reopened."""

import json

import pytest

from support import between

pytestmark = [pytest.mark.loads, pytest.mark.usefixtures("lean_dbt")]
DAILY = "select dt, sum(amount) as amount from {{ layergate_days(source('raw', 'orders')) }} group by dt"
ORDERS = {1: ("03-30", 10), 2: ("03-31", 20), 3: ("03-31", 5), 4: ("04-01", 40)}
BOOKED = {"03-30": 10, "03-31": 25, "04-01": 40}
in_depth = pytest.mark.engines("duckdb", "postgres")


def book(project, orders):
    rows = (f"select {key} as id, date '2024-{day}' as dt, {amount} as amount" for key, (day, amount) in orders.items())
    project.replace("orders", " union all ".join(rows))


def amounts(project, name="dws_daily"):
    return {str(day)[5:]: amount for day, amount in project.table(name, "dt, amount")}


def decide(project, *arguments, name="dws_daily"):
    done = project.layergate(arguments[0], "-s", name, *arguments[1:], "--reason", "For the report")
    assert done.returncode == 0
    return done.stdout


def closed(project, sql=DAILY, *rules, **config):
    project.source({"name": "orders"})
    project.model("dws_daily", sql, *rules, **config)
    book(project, ORDERS)
    project.build()
    assert "Closed dws_daily through 2024-03-31" in decide(project, "close", "--through", "2024-03-31")


def test_late_rows_and_a_full_refresh_wait_until_the_days_are_reopened(project):
    closed(project)
    book(project, ORDERS | {5: ("03-31", 7), 6: ("03-02", 1), 7: ("04-01", 2)})
    assert "CLOSED DAYS  dws_daily has changes for 2024-03-02, 2024-03-31" in project.build("--full-refresh")
    assert amounts(project) == BOOKED | {"04-01": 42}
    decide(project, "reopen", "--from", "2024-03-31")
    assert "CLOSED DAYS" not in project.build()
    assert amounts(project) == {"03-30": 10, "03-31": 32, "04-01": 42}
    assert project.results()["dws_daily"]["frozen"] == {"closed": [["2024-03-02", "2024-03-02"]]}


@in_depth
def test_new_sql_a_backfill_and_expiry_leave_them_and_diff_shows_the_amounts(project):
    closed(project)
    project.model("dws_daily", DAILY.replace("sum(amount)", "sum(amount * 2)"), meta={"lifecycle": "1d"})
    for command in (["build"], ["build", "--from", "2024-03-01"], ["expire"]):
        assert project.layergate(*command).returncode == 0
        assert amounts(project) == BOOKED | {"04-01": 80}
    [found] = json.loads(project.layergate("diff", "-s", "dws_daily", "--json", "--exit-code").stdout)["models"]
    assert (found["added"], found["closed"]["days"]) == (0, ["2024-03-30", "2024-03-31"])
    assert [(each["name"], float(each["published"]), float(each["new"])) for each in found["closed"]["totals"]] == [
        ("amount", 35, 70)
    ]


@in_depth
def test_a_row_that_is_redated_out_of_a_closed_day_warns_and_the_record_survives_the_ledger(project):
    closed(project)
    if project.root.joinpath(".layergate/ledger.db").exists():
        project.root.joinpath(".layergate/ledger.db").unlink()
    else:
        project.rows("drop table main__layergate.runs, main__layergate.coverage cascade")
        project.write("layergate.yml", {"ledger": "sqlite:///another.db"})
    book(project, ORDERS | {3: ("04-01", 5)})
    assert "1 row fewer on 2024-03-31" in project.build()
    assert amounts(project) == BOOKED | {"04-01": 45}
    result = project.results()["dws_daily"]
    assert [(each["action"], each["day"], each["reason"]) for each in result["decisions"]] == [
        ("close", "2024-03-31", "For the report")
    ]
    assert [each["subject"] for each in project.incidents()] == ["dws_daily"]


@pytest.mark.engines("duckdb")
def test_a_quarantine_rule_that_came_meanwhile_is_applied_on_reopening(project):
    closed(project)
    project.suite("dws_daily", between("amount", 11, severity="warning", meta={"quarantine": True}))
    for _ in range(2):
        project.build()
    assert amounts(project) == BOOKED
    decide(project, "reopen", "--from", "2024-03-01")
    project.build()
    assert amounts(project) == {"03-31": 25, "04-01": 40}


@pytest.mark.engines("duckdb")
def test_a_month_that_the_sql_computes_is_found_on_reopening(project):
    closed(project, DAILY.replace("select dt", "select date_trunc('month', dt)::date as dt").replace("by dt", "by 1"))
    book(project, ORDERS | {5: ("02-10", 7), 6: ("03-02", 1)})
    project.build()
    assert amounts(project) == {"03-01": 35, "04-01": 40}
    decide(project, "reopen", "--from", "2024-01-01")
    project.build()
    assert amounts(project) == {"02-01": 7, "03-01": 36, "04-01": 40}


@pytest.mark.engines("duckdb")
def test_whatever_else_would_change_them_is_refused(project):
    closed(project)
    changes = {
        "which are closed": (DAILY, {"post_hook": "delete from {{ this }} where amount = 10"}),
        "would erase its values": (DAILY.replace(", sum(amount) as amount", ""), {}),
        "without its layer macro": ("select 1 as amount", {}),
    }
    for refusal, (sql, config) in changes.items():
        project.model("dws_daily", sql, **config)
        done = project.dbt("build", "--full-refresh")
        assert done.returncode and refusal in " ".join(done.output.split())
        assert amounts(project) == BOOKED
    project.model("dws_daily", DAILY)
    for damage in ("delete from dws_daily where amount = 10", "drop table dws_daily"):
        project.rows(damage)
        assert "layergate reopen -s dws_daily --from 2024-03-30" in project.build(passes=False)


@pytest.mark.engines("duckdb")
def test_what_cannot_be_closed_and_the_release_that_is_kept(project):
    project.land("orders/2024-03-31.csv", "id,amount\n1,10\n")
    project.new("orders", "--key", "id")
    project.products(report=("buffer_shop_orders", {"release_to": ["file"]}))
    project.write("layergate.yml", {"releases": {"keep": "1s"}})
    project.build(env={"GIT_COMMIT": "0123456789abcdef", "GIT_CEILING_DIRECTORIES": str(project.root.parent)})
    for selection, day, refusal in (
        ("ods_shop_orders", "2024-03-31", "cannot be closed"),
        ("+ods_shop_orders", "2099-01-01", "not over yet"),
    ):
        done = project.layergate("close", "-s", selection, "--through", day, "--reason", "x")
        assert done.returncode == 2 and refusal in done.stderr
    assert "report is kept for good" in decide(project, "close", "--through", "2024-03-31", name="+ods_shop_orders")
    for day in (1, 2, 3, 4):
        project.land(f"orders/2024-04-0{day}.csv", f"id,amount\n{day + 1},{day}\n")
        project.build()
    listed = json.loads(project.layergate("releases", "report", "--json").stdout)["releases"]
    assert [(each["number"], each["data_date"]) for each in listed if each["kept"]] == [
        ("5", "2024-04-04"),
        ("4", "2024-04-03"),
        ("1", "2024-03-31"),
    ]
    assert (listed[-1]["commit"], listed[-1]["kept_for"], listed[0]["current_at"]) == (
        "0123456789ab",
        "the close through 2024-03-31",
        ["file"],
    )
    assert "Total of amount: 10 -> 20 (+10)" in project.layergate("releases", "report", "--diff", "1", "5").stdout
    assert "No release 2 of report is kept" in project.layergate("releases", "report", "--diff", "2", "5").stderr
