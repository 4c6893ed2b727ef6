"""Small inputs whose rows once took the wrong day, or the wrong value from another day."""

import re
from datetime import date

import duckdb
import pytest

from layergate.partitions.sql.calls import CallInput
from layergate.partitions.sql.keyed import Zipper
from layergate.project.files import CHANGE_TYPE
from layergate.warehouse.tree import as_text
from partitions.feeds import D1, D2, D3, D4, OPEN, buffer, days, land
from partitions.released import released
from partitions.sharing import play_together
from support import Project

pytestmark = pytest.mark.usefixtures("lean_dbt")
COMMIT_OF_0_4_0 = "2dc1be9"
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


@case
def a_macro_that_hides_a_window_reads_every_day_and_a_plain_one_does_not(shop):
    buffer(shop, "amounts", n="bigint")
    land(shop, "amounts", D1, "n / 1")
    macros = ["total(x) as sum(x) over ()", "rest(x) as total(x) - x", "twice(x) as case when x > 0 then x * 2 end"]
    shop.model("tmp_macros", "select 1 as n", materialized="table", post_hook=[f"create or replace macro {each}" for each in macros])  # fmt: skip
    for macro in ("rest", "twice"):
        after = "-- depends_on: {{ ref('tmp_macros') }}\n"
        shop.model(f"dwd_{macro}", f"{after}select dt, {macro}(n) as n from {days('buffer_amounts')}")
    yield
    land(shop, "amounts", D2, "n / 5")
    messages = yield
    assert (shop.table("dwd_rest"), shop.table("dwd_twice")) == ([(D1, 5), (D2, 1)], [(D1, 2), (D2, 10)])
    assert f"1 row for {D2}" in messages["dwd_twice"]


@case
def a_macro_that_the_header_creates_is_followed_too(shop):
    buffer(shop, "parts", n="bigint")
    land(shop, "parts", D1, "n / 1")
    header = "create or replace temp macro whole(x) as sum(x) over ();"
    shop.model("dwd_whole", f"select dt, whole(n) as n from {days('buffer_parts')}", sql_header=header)
    yield
    land(shop, "parts", D2, "n / 5")
    yield
    assert shop.table("dwd_whole") == [(D1, 6), (D2, 6)]


@case
def an_unknown_table_function_of_each_row_counts_as_changed_in_every_build(shop):
    buffer(shop, "lengths", n="bigint")
    land(shop, "lengths", D1, "n / 2")
    shop.model("tmp_rate", "select 1 as rate", materialized="table", post_hook="create or replace macro rated(x) as table select x * rate as v from {{ this }}")  # fmt: skip
    after = "-- depends_on: {{ ref('tmp_rate') }}\n"
    shop.model("dwd_rated", f"{after}select a.dt, r.v from {days('buffer_lengths')} as a, rated(a.n) as r")
    yield
    shop.edit("models/tmp/tmp_rate.sql", "select 1 as", "select 7 as")
    yield
    assert shop.table("dwd_rated") == [(D1, 14)]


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


def test_an_upgrade_redoes_the_summaries_of_timestamps_and_no_others(tmp_path):
    shop, old_release = Project(tmp_path / "shop"), released(COMMIT_OF_0_4_0, tmp_path / "old")
    shop.root.mkdir()
    old_release(shop, "layergate", "init")
    for kind in ("date", "timestamp"):
        rows = f"(values ('{D1} 00:00', 1), ('{D1} 02:00', 2)) as given (moment, n)"
        shop.model(
            f"tmp_{kind}", f"select moment::timestamp::{kind} as dt, 'web' as k, n from {rows}", materialized="table"
        )
        shop.model(
            f"dws_{kind}_parts",
            f"{{{{ layergate_breakdown(ref('tmp_{kind}'), by=['k'], measures={{'n': 'sum(n)'}}) }}}}",
        )
        shop.model(f"dws_{kind}_rolling", f"{{{{ layergate_rolling(ref('tmp_{kind}'), sums=['n'], windows=[2]) }}}}")
    old_release(shop, "dbt", "build")
    assert (len(shop.table("dws_timestamp_parts")), shop.table("dws_timestamp_rolling")) == (2, [(D1, 1)])

    assert shop.layergate("init").returncode == 0
    assert set(re.findall(r"(\w+) builds ", shop.build())) == {"dws_timestamp_parts", "dws_timestamp_rolling"}
    for kind in ("date", "timestamp"):
        assert (shop.table(f"dws_{kind}_parts"), shop.table(f"dws_{kind}_rolling")) == ([(D1, "web", 3)], [(D1, 3)])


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
