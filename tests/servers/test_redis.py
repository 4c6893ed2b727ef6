"""Releases to a real Redis."""

import owning
import pytest
from delivering import Series

import nightly
from layergate.errors import UserError
from support import Project, between, run


@pytest.fixture
def shop(project, cache):
    nightly.set_up(project, "cache")
    project.write("layergate.yml", {"destinations": {"cache": cache.url}})
    project.model("app_orders", "from {{ source('raw', 'input') }}", unique_key="id")
    totals = "select 'all' as name, sum(amount)::bigint as total from {{ ref('app_orders') }}"
    project.model("app_totals", totals, between("total", 0), unique_key="name")
    return project


def test_a_reader_sees_only_whole_releases_that_passed(shop, cache):
    def read():
        first, last, total = cache.pipeline().hget("app_orders:0", "amount").hget("app_orders:999", "amount").hget("app_totals:all", "total").execute()  # fmt: skip
        return int(first), int(last), int(total)

    nightly.load(shop, 1)
    shop.build()
    with nightly.reading(read) as seen:
        nightly.load(shop, -2)
        shop.build(passes=False)
        nightly.load(shop, 3, more=", 'new' as note")
        shop.build()
        shop.layergate("rollback", "sales")
    assert seen == [(1, 1, 1000), (3, 3, 3000), (1, 1, 1000)]
    assert cache.hgetall("app_orders:5") == {"id": "5", "amount": "1"}
    assert cache.hget("_layergate_release:app_orders", "product") == "sales"


def test_only_its_owner_releases(shop, cache):
    owning.only_its_owner_releases(shop, "cache", lambda: int(cache.hget("app_totals:all", "total")))


def test_only_changed_rows_are_sent_and_no_key_of_anothers_is_touched(cache, tmp_path):
    series = Series(cache.url, tmp_path, ["id"])
    cache.set("orders:note", "mine")
    cache.set("orders:100", "mine too")
    series.send("select i as id, i as n from range(100) t(i)")
    cache.config_resetstat()
    series.send("select i as id, i + (i = 7)::int as n from range(1, 100) t(i)")
    assert cache.info("commandstats")["cmdstat_hset"]["calls"] == 2  # the row, and the release's own
    assert (cache.exists("orders:0"), cache.hget("orders:7", "n")) == (0, "8")

    with pytest.raises(UserError, match="1 of the keys orders:… already"):
        series.send("select i as id, 0 as n from range(101) t(i)")
    assert (cache.hget("orders:7", "n"), cache.mget("orders:note", "orders:100")) == ("8", ["mine", "mine too"])

    series.key = ["n"]
    series.send("select 1 as id, 500 as n")
    assert set(cache.keys("orders:*")) == {"orders:note", "orders:100", "orders:500"}
    cache.flushall()
    series.send("select 1 as id, 500 as n")
    assert cache.hgetall("orders:500") == {"id": "1", "n": "500"}


@pytest.mark.parametrize(
    ("key", "select", "said"),
    [
        ([], "select 1 as id", "Give orders a `unique_key`"),
        (["id"], "select null::int as id", "is NULL in some rows"),
        (["a", "b"], "select 'x:y' as a, 'z' as b union all select 'x', 'y:z'", "the same in several"),
        (["id"], "select i as id from range(1000001) t(i)", "more than 1,000,000 rows"),
    ],
)
def test_rows_without_a_key_of_their_own_are_refused(cache, tmp_path, key, select, said):
    with pytest.raises(UserError, match=said):
        Series(cache.url, tmp_path, key).send(select)
    assert not cache.keys()


def test_a_server_that_is_down_or_refuses_shows_no_password(cache, tmp_path):
    for url, said in ((cache.url, "refuses this user"), (f"redis://127.0.0.1:{nightly.free_port()}/0", "Cannot reach")):
        with pytest.raises(UserError, match=said) as raised:
            Series(url.replace("//", "//nobody:hunter2@"), tmp_path, ["id"]).send("select 1 as id")
        assert "hunter2" not in str(raised.value)


def test_the_manuals_recipe_puts_the_examples_board_into_redis(cache, tmp_path):
    assert run("layergate", "init", "--example", cwd=tmp_path).returncode == 0
    example = Project(tmp_path)
    example.write("layergate.yml", example.read("layergate.yml") + f"\ndestinations:\n  live: {cache.url}\n")
    example.edit("models/exposures.yml", "{asset_level: A3}", "{asset_level: A3, release_to: [live]}")
    assert example.layergate("run", "-s", "+exposure:departures_board").returncode == 0
    board = {
        f"app_flights_board:{flight}": status
        for flight, status in example.table("ods_flights_status", "flight_id, status")
    }
    assert board and {key: cache.hget(key, "status") for key in cache.keys("app_flights_board:*")} == board
