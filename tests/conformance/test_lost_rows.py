"""Something other than a build empties a loaded table, deletes from it or takes its place."""

import pytest

from partitions.feeds import D1, D2, D3, days, land, printed_builds

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]
LOADED = ("buffer_shop_orders", "ods_shop_orders", "dwd_shop_orders_zip", "dws_daily")


@pytest.fixture
def shop(project):
    project.files = {day: land(project, "orders", day, f"id,n / 1,{day.day} / {day.day + 1},5") for day in (D1, D2, D3)}
    project.new("orders", "--key", "id", "--history")
    project.model("dws_daily", f"select dt, sum(n) as n from {days('buffer_shop_orders')} as orders group by dt")
    project.build()
    return project


def contents(shop):
    return {name: shop.table(name, "*" if name != "buffer_shop_orders" else "id, n, dt") for name in LOADED}


def test_lost_rows_come_back_and_the_build_names_their_days(shop):
    before = contents(shop)
    shop.rows(f"delete from buffer_shop_orders where dt = '{D2}' and id = 1; truncate ods_shop_orders")
    shop.rows("delete from dwd_shop_orders_zip where id = 2")
    output = shop.build()
    assert f"buffer_shop_orders builds {D2} (something other than a build deleted or added rows)" in output
    assert "dws_daily builds" not in output
    assert contents(shop) == before

    shop.rows("insert into dws_daily values ('2020-01-01', 1), (null, 1)")
    assert "dws_daily builds 2020-01-01 (something other" in shop.build()
    assert contents(shop) == before
    assert " builds " not in shop.build()


def test_a_table_that_is_cloned_over_is_built_again(shop):
    before = contents(shop)
    dev = shop.target("dev")
    shop.set_target("other", dev | {"schema": "other"})
    shop.build("-s", "+ods_shop_orders", "--target-path", "state", env={"DBT_WRITE_JSON": "true"})
    shop.rows("update other.ods_shop_orders set n = 0")
    shop.set_target("dev", dev)
    assert shop.dbt("clone", "--full-refresh", "--state", "state", "-s", "ods_shop_orders").returncode == 0
    assert shop.table("ods_shop_orders", "distinct n") == [(0,)]
    shop.build()
    assert contents(shop) == before


def test_a_reader_does_not_take_an_emptied_table_for_what_was_recorded_of_it(shop):
    before = contents(shop)
    shop.rows("truncate buffer_shop_orders")
    shop.edit("models/dws/dws_daily.sql", "sum(n)", "sum(n + 0)")
    shop.build("-s", "dws_daily")
    assert shop.table("dws_daily") == []
    shop.build()
    assert contents(shop) == before


def test_rows_that_cannot_come_back_stop_the_build_until_their_loss_is_accepted(shop):
    archived = shop.files[D1].rename(shop.root / "archived.csv")
    shop.build()
    before = contents(shop)
    shop.rows("truncate buffer_shop_orders")
    output = shop.build(passes=False)
    assert f"{D1} cannot be built again: their files are gone" in output
    assert contents(shop) == before | {"buffer_shop_orders": []}

    [accept] = printed_builds(output)
    assert shop.layergate(*accept).returncode == 0
    assert shop.table("dws_daily") == [(D2, 7), (D3, 8)]
    assert shop.table("ods_shop_orders", "id") == [(1,), (3,), (4,)]
    assert " builds " not in shop.build()

    archived.rename(shop.files[D1])
    shop.build()
    assert contents(shop) == before
