"""`meta.restate` and a rule's `meta.since`: the two ways to leave published days alone."""

import pytest

from partitions.feeds import D1, D2, D3, D4, days, land, morning_after, ods
from partitions.sharing import play_together
from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")


def restate_limits_how_far_back_a_change_of_sql_or_of_a_whole_table_reaches(shop):
    def write_models(added):
        for restate in ("all", "2d", "none"):
            sql = f"select dt, n * rate + {added} as n from {days('ods_sales')} as sales, {{{{ ref('rates') }}}}"
            shop.model(f"dwd_{restate}", sql, meta={"restate": restate})

    def values(restate):
        return [n for _, n in shop.table(f"dwd_{restate}")]

    for day in (D1, D2, D3, D4):
        land(shop, "sales", day, f"id,n / 1,{day.day}")
    ods(shop, "sales")
    shop.write("seeds/rates.csv", "rate\n1\n")
    write_models(added=0)
    yield
    shop.write("seeds/rates.csv", "rate\n10\n")
    yield
    assert (values("all"), values("2d"), values("none")) == ([10, 20, 30, 40], [1, 2, 30, 40], [1, 2, 3, 4])
    write_models(added=5)
    yield
    assert (values("all"), values("2d"), values("none")) == ([15, 25, 35, 45], [1, 2, 35, 45], [1, 2, 3, 4])
    land(shop, "sales", D1, "id,n / 1,7")  # a day's own rows always redo it
    yield
    assert (values("all"), values("2d"), values("none")) == ([75, 25, 35, 45], [75, 2, 35, 45], [75, 2, 3, 4])


def current_rows_and_zippers_ignore_restate(shop):
    land(shop, "stock", D1, "id,n / 1,1 / 2,2")
    land(shop, "stock", D2, "id,n / 1,3")
    shop.new("stock", "--key", "id", "--history")
    for model in ("ods/shop/ods_shop_stock", "dwd/shop/dwd_shop_stock_zip"):
        shop.edit(f"models/{model}.yml", "lifecycle: forever", "lifecycle: forever, restate: none")
    yield
    shop.edit("models/ods/shop/ods_shop_stock_changes.sql", "    n,", "    n * 10 as n,")
    yield
    assert shop.table("ods_shop_stock", "id, n") == [(1, 30), (2, 20)]
    assert shop.table("dwd_shop_stock_zip", "id, n") == [(1, 10), (1, 30), (2, 20)]


def since_spares_earlier_days_also_when_they_are_redone_and_a_block_offers_it(shop):
    land(shop, "returns", D1, "id,n / 1,-1")
    land(shop, "returns", D2, "id,n / 2,2")
    ods(shop, "returns")
    yield
    shop.suite("ods_returns", between("n", 0))
    messages = yield {"ods_returns"}
    assert "since" in messages["ods_returns"]
    assert str(D2) in messages["ods_returns"].partition("since")[2]
    shop.suite("ods_returns", between("n", 0, meta={"since": D2}))
    land(shop, "returns", D1, "id,n / 1,-3")
    yield
    assert shop.table("ods_returns") == [(1, -3, D1), (2, 2, D2)]
    land(shop, "returns", D2, "id,n / 2,-2")
    yield {"ods_returns"}
    assert shop.table("ods_returns") == [(1, -3, D1), (2, 2, D2)]


CASES = [
    restate_limits_how_far_back_a_change_of_sql_or_of_a_whole_table_reaches,
    current_rows_and_zippers_ignore_restate,
    since_spares_earlier_days_also_when_they_are_redone_and_a_block_offers_it,
]


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    return play_together(CASES, tmp_path_factory.mktemp("history") / "shop", env=morning_after(D4))


@pytest.mark.parametrize("steps", CASES, ids=lambda steps: steps.__name__)
def test_leaving_history(errors, steps):
    if errors[steps]:
        raise errors[steps]
