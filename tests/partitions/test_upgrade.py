"""A project, a warehouse and a ledger that 0.2.0 made, under the current code."""

import pytest

from partitions.feeds import D1, D2, D3, D4, D5, D6, D7, OPEN, days, land, morning_after
from partitions.released import released
from support import Project

pytestmark = pytest.mark.usefixtures("lean_dbt")
COMMIT_OF_0_2_0 = "7f2ca0a"
SALES = f"select id, n * rate as amount, dt from {days('buffer_shop_orders')} as orders, {{{{ ref('rates') }}}}"
BY_DAY = ("buffer_shop_orders", "dwd_sales", "dws_daily", "dws_rolling", "dws_weekly")
NOW = morning_after(D7)


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    """Runs a command of 0.2.0."""
    return released(COMMIT_OF_0_2_0, tmp_path_factory.mktemp("old"))


@pytest.fixture
def shop(tmp_path, old_release):
    """Six days are built and a seventh has landed. The buffer's first two have expired, and the third is archived."""
    shop = Project(tmp_path / "shop")
    files = {
        day: land(shop, "orders", day, f"id,n / 1,{day.day}" + (" / 2,50" if day == D1 else ""))
        for day in (D1, D2, D3, D4, D5, D6)
    }
    old_release(shop, "layergate", "init")
    old_release(shop, "layergate", "new", "shop", "orders", "--files", "landing/orders", "--key", "id", "--history")
    shop.edit("models/buffer/shop/buffer_shop_orders.yml", "lifecycle: forever", "lifecycle: 4d")
    shop.write("seeds/rates.csv", "rate\n1\n")
    shop.model("dwd_sales", SALES)
    shop.model("dws_daily", f"select dt, sum(amount) as amount from {days('dwd_sales')} group by dt")
    shop.model("dws_rolling", "{{ layergate_rolling(ref('dws_daily'), sums=['amount'], windows=[2]) }}")
    shop.model("dws_weekly", "{{ layergate_mirror(ref('dwd_shop_orders_zip'), every='week') }}")
    old_release(shop, "dbt", "build")
    old_release(shop, "layergate", "expire")
    files[D3].unlink()
    shop.write("seeds/rates.csv", "rate\n10\n")
    old_release(shop, "dbt", "build")
    land(shop, "orders", D7, "id,n / 1,7 / 3,100")
    return shop


def amounts(shop, name="dws_daily"):
    return [amount for _, amount in shop.table(name)]


def test_an_upgrade_rebuilds_and_loses_nothing_and_old_days_change_only_when_asked(shop):
    before = {name: shop.table(name) for name in BY_DAY}
    assert shop.table("buffer_shop_orders", "dt") == [(D3,), (D4,), (D5,), (D6,)]
    assert amounts(shop) == [51, 2, 3, 4, 5, 6]

    assert shop.layergate("init").returncode == 0
    shop.build(env=NOW)
    for name, rows in before.items():
        assert shop.rows(f"from {name} where dt < '{D7}' order by all") == rows, name
    written = {name: result["rows"] or 0 for name, result in shop.results().items() if name in BY_DAY}
    assert written == {"buffer_shop_orders": 2, "dwd_sales": 2, "dws_daily": 1, "dws_rolling": 1, "dws_weekly": 0}
    assert amounts(shop) == [51, 2, 3, 4, 5, 6, 1070]
    assert amounts(shop, "dws_rolling") == [51, 53, 5, 7, 9, 11, 1076]
    assert shop.table("dws_weekly") == [(D3, 1, 3), (D3, 2, 50)]
    assert shop.table("ods_shop_orders", "id, n, dt, _first_dt") == [(1, 7, D7, D1), (2, 50, D1, D1), (3, 100, D7, D7)]
    versions = [
        (1, 1, D1, D2),
        (1, 2, D2, D3),
        (1, 3, D3, D4),
        (1, 4, D4, D5),
        (1, 5, D5, D6),
        (1, 6, D6, D7),
        (1, 7, D7, OPEN),
    ]
    versions += [(2, 50, D1, OPEN), (3, 100, D7, OPEN)]
    assert shop.table("dwd_shop_orders_zip") == versions

    shop.write("seeds/rates.csv", "rate\n20\n")
    shop.build(env=NOW)
    assert amounts(shop) == [51, 2, 3, 4, 5, 6, 2140]

    shop.model("dwd_sales", SALES.replace("n * rate", "n * rate + 1"))
    land(shop, "orders", D5, "id,n / 1,8")
    shop.build(env=NOW)
    assert amounts(shop) == [51, 2, 3, 4, 161, 6, 2142]
    assert amounts(shop, "dws_rolling") == [51, 53, 5, 7, 165, 167, 2148]
    assert shop.table("dwd_shop_orders_zip") == sorted({*versions, (1, 8, D5, D6)} - {(1, 5, D5, D6)})

    assert shop.layergate("build", "--from", D3, "-s", "dwd_sales+", env=NOW).returncode == 0
    assert amounts(shop) == [51, 2, 61, 81, 161, 121, 2142]

    shop.write("seeds/rates.csv", "rate\n30\n")  # the backfilled days now follow, and those without input stay
    shop.build(env=NOW)
    assert amounts(shop) == [51, 2, 91, 121, 241, 181, 3212]
    assert amounts(shop, "dws_rolling") == [51, 53, 93, 212, 362, 422, 3393]
    assert shop.table("buffer_shop_orders", "dt, n") == [(D3, 3), (D4, 4), (D5, 8), (D6, 6), (D7, 7), (D7, 100)]
