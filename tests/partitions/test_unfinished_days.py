"""Today is audited like any day, but not by the rules that it would fail merely for being unfinished."""

from datetime import date, timedelta

import pytest

from support import between, rule

TYPICAL = rule("metric_to_be_typical", metric="row_count")
ENOUGH = rule("table_row_count_to_be_between", min_value=50, max_value=200)
NEW_ROWS = "select * from {{ source('raw', 'input') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"  # fmt: skip
MODELS = {
    "loaded": ("select * from {{ layergate_days(source('raw', 'input')) }}", {}),
    "incremental": (NEW_ROWS, {"materialized": "incremental"}),
}


def at(day, hour):
    return {"TEST_CLOCK": f"2024-03-{day:02}T{hour:02}:00Z"}


def arrive(project, day, rows, n=1):
    start = "(select coalesce(max(id), 0) from input)"
    project.rows(
        f"insert into input select {start} + i + 1, {n}, date '2024-03-01' + {day - 1} from range({rows}) t(i)"
    )


@pytest.mark.parametrize("waiting", [TYPICAL, ENOUGH], ids=["history", "count"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_day_is_judged_once_it_is_complete_even_if_it_gets_no_more_rows(project, kind, waiting):
    project.source({"name": "input"})
    project.rows("create table input (id int, n int, dt date)")
    project.model("dwd_orders", MODELS[kind][0], waiting, between("n", 0), **MODELS[kind][1])
    project.model("app_total", "select count(*) as n from {{ ref('dwd_orders') }}")
    project.products(sales=("app_total", {"release_to": ["file"]}))
    for day in range(-40, 1):
        arrive(project, day, 100 + day % 3)
    arrive(project, 1, 4)
    project.build(env=at(1, 1))
    arrive(project, 1, 96)
    arrive(project, 2, 4)
    project.build(env=at(2, 1))
    project.build(env=at(2, 23))

    assert "2024-03-02" in project.build(passes=False, env=at(3, 0))
    assert "the last build of dwd_orders did not publish" in project.build("-s", "app_total", env=at(3, 0))
    project.build(passes=False, env=at(3, 1))
    arrive(project, 2, 96)
    project.build(env=at(3, 2))
    arrive(project, 3, 1, n=-1)
    project.build(passes=False, env=at(3, 3))


def test_an_unfinished_day_can_already_have_too_many_rows(project):
    project.source({"name": "input"})
    project.rows("create table input (id int, n int, dt date)")
    project.model("dwd_orders", MODELS["loaded"][0], ENOUGH)
    arrive(project, 1, 201)
    project.build(passes=False, env=at(1, 9))


def test_todays_file_is_unfinished_for_its_source_and_gives_no_mirror(project):
    for ago in range(40):
        rows = "".join(f"{n},{ago}\n" for n in range(100 + ago % 3 if ago else 4))
        project.land(f"orders/{date(2024, 3, 1) - timedelta(ago)}.csv", f"id,n\n{rows}")
    project.new("orders", "--key", "id", "--history")
    project.write("expectations/sources/shop.orders.yml", {"expectations": [TYPICAL]})
    project.model("dws_days", "{{ layergate_mirror(ref('dwd_shop_orders_zip'), every='day') }}")
    project.build(env=at(1, 9))
    assert project.rows("select max(dt) from dws_days") == [(date(2024, 2, 29),)]
    assert "BLOCKED  shop.orders" in project.build(passes=False, env=at(2, 0))
