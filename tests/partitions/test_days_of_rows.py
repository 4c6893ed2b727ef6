"""Small inputs whose rows once took the wrong day, or the wrong value from another day."""

from datetime import date

import duckdb
import pytest

from layergate.partitions.sql.calls import CallInput
from layergate.partitions.sql.keyed import Zipper
from layergate.project.files import CHANGE_TYPE
from layergate.warehouse.tree import as_text
from partitions.feeds import D1, D2, D3, D4, OPEN, buffer, days, land
from partitions.sharing import play_together

pytestmark = pytest.mark.usefixtures("lean_dbt")
CASES = []


def case(steps):
    """See `sharing`: each `yield` is a `dbt build`."""
    CASES.append(steps)
    return steps


@case
def an_asof_join_with_using_finds_the_price_of_an_earlier_day(shop):
    for table in ("sales", "prices"):
        buffer(shop, table, k="bigint", n="bigint")
        land(shop, table, D1, "k,n / 1,100")
    joined = f"{days('buffer_sales')} as a asof left join {days('buffer_prices')} as b using (k, dt)"
    shop.model("dwd_priced", f"select a.dt, b.n as price from {joined}")
    yield
    land(shop, "sales", D4, "k,n / 1,7")
    yield
    assert shop.table("dwd_priced") == [(D1, 100), (D4, 100)]


@case
def row_number_counts_past_its_frame(shop):
    buffer(shop, "visits", k="bigint")
    for day in (D1, D2, D3):
        land(shop, "visits", day, "k / 1")
    number = "row_number() over (partition by k order by dt range interval 1 day preceding)"
    shop.model("dwd_numbered", f"select dt, {number} as n from {days('buffer_visits')}")
    yield
    land(shop, "visits", D4, "k / 1")
    yield
    assert shop.table("dwd_numbered") == [(D1, 1), (D2, 2), (D3, 3), (D4, 4)]


def ordered_by_upd(shop, table):
    shop.new(table, "--key", "id", "--history")
    for model in (f"ods/shop/ods_shop_{table}", f"dwd/shop/dwd_shop_{table}_zip"):
        shop.edit(f"models/{model}.sql", 'key=["id"]', "key=['id'], order_by='upd', is_delete='n < 0'")


@case
def a_change_without_an_order_loses_on_a_later_day_but_a_delete_does_not(shop):
    land(shop, "nulls", D1, "id,n,upd / 1,90,9 / 2,90,9 / 3,10,")
    ordered_by_upd(shop, "nulls")
    yield
    land(shop, "nulls", D2, "id,n,upd / 1,5, / 2,-1, / 3,11,")
    yield
    assert shop.table("ods_shop_nulls", "id, n, upd") == [(1, 90, 9), (3, 11, None)]
    versions = [(1, 90, D1, OPEN), (2, 90, D1, D2), (3, 10, D1, D2), (3, 11, D2, OPEN)]
    assert shop.table("dwd_shop_nulls_zip", "id, n, valid_from, valid_to") == versions


@case
def a_change_without_an_order_loses_to_one_that_has_expired(shop):
    land(shop, "expiring", D1, "id,n,upd / 1,90,9 / 2,90,9")
    land(shop, "expiring", D2, "id,n,upd / 3,10,1")
    ordered_by_upd(shop, "expiring")
    shop.edit("models/buffer/shop/buffer_shop_expiring.yml", "lifecycle: forever", "lifecycle: 1d")
    yield
    assert shop.layergate("expire").returncode == 0
    assert shop.table("buffer_shop_expiring", "dt") == [(D2,)]
    land(shop, "expiring", D3, "id,n,upd / 1,5, / 2,-1,")
    yield
    assert shop.table("ods_shop_expiring", "id, n, upd") == [(1, 90, 9), (3, 10, 1)]
    versions = [(1, 90, D1, OPEN), (2, 90, D1, D3), (3, 10, D2, OPEN)]
    assert shop.table("dwd_shop_expiring_zip", "id, n, valid_from, valid_to") == versions


@case
def summaries_of_timestamps_have_one_row_a_day_in_the_time_zone_of_the_project(shop):
    shop.write(
        "layergate.yml", shop.read("layergate.yml").replace("timezone:", "# timezone:") + "\ntimezone: Asia/Tokyo\n"
    )
    buffer(shop, "moments", n="bigint", utc="varchar")
    land(shop, "moments", D1, f"n,utc / 1,{D1} 01:00 / 2,{D1} 02:00 / 4,{D1} 20:00")
    moments = {"local": "utc::timestamp", "zoned": "(utc || ':00+00')::timestamptz"}
    inputs = [(f"tmp_{kind}_{stored}", kind, stored) for kind in moments for stored in ("table", "ephemeral")]
    for name, kind, stored in inputs:
        select = f"select n, 'web' as channel, {moments[kind]} as dt from {{{{ ref('buffer_moments') }}}}"
        shop.model(name, select, materialized=stored)
        shop.model(f"dws_{name}_parts", f"{{{{ layergate_breakdown(ref('{name}'), by=['channel'], measures={{'n': 'sum(n)'}}) }}}}")  # fmt: skip
        shop.model(f"dws_{name}_rolling", f"{{{{ layergate_rolling(ref('{name}'), sums=['n'], windows=[2]) }}}}")
    yield
    land(shop, "moments", D2, f"n,utc / 8,{D2} 03:00")
    yield
    for name, kind, _ in inputs:
        first = {"local": 7, "zoned": 3}[kind]
        assert shop.table(f"dws_{name}_parts") == [(D1, "web", first), (D2, "web", 15 - first)], name
        assert shop.table(f"dws_{name}_rolling") == [(D1, first), (D2, 15)], name


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    return play_together(CASES, tmp_path_factory.mktemp("days") / "shop")


@pytest.mark.parametrize("steps", CASES, ids=lambda steps: steps.__name__)
def test_rows_get_the_right_day_and_value(errors, steps):
    if errors[steps]:
        raise errors[steps]


@pytest.mark.parametrize(
    ("changes", "current"),
    [
        pytest.param([("upsert", 9), ("upsert", None)], [0], id="a NULL after a value"),
        pytest.param([("upsert", None), ("upsert", 9)], [1], id="a value after a NULL"),
        pytest.param([("upsert", None), ("upsert", None)], [1], id="two NULLs"),
        pytest.param([("upsert", 9), ("delete", None)], [], id="a delete without a value"),
        pytest.param([("upsert", 9), ("truncate", None)], [], id="a truncate"),
        pytest.param([("upsert", 9), ("delete", 5)], [0], id="an older delete"),
        pytest.param([("upsert", 9), ("delete", None), ("upsert", 5)], [], id="an older row after a delete"),
        pytest.param([("upsert", 9), ("delete", None), ("upsert", 10)], [2], id="a newer row after a delete"),
    ],
)
@pytest.mark.parametrize("days_apart", [0, 1], ids=["within a day", "across days"])
def test_order_by_picks_the_same_change_within_a_day_and_across_days(changes, current, days_apart):
    zipper = Zipper(input="changes", key=["id"], order_by="upd")
    with duckdb.connect() as connection:
        connection.execute(f"create table changes (id int, n int, upd int, dt date, _change {CHANGE_TYPE})")
        for n, (op, upd) in enumerate(changes):
            change = f"row({n}, '{op}', null, null, 'message {n}', null)"
            connection.execute(f"insert into changes values (1, ?, ?, ?, {change})", [n, upd, date(2024, 3, 1 + n * days_apart)])  # fmt: skip
        query = as_text(zipper.query(CallInput(zipper.all_rows)))
        assert [n for (n,) in connection.execute(f"select n from ({query}) where valid_to = '{OPEN}'").fetchall()] == current  # fmt: skip
