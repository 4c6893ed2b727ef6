import json

import duckdb
import pytest

import nightly
from nightly import load
from support import rule


@pytest.fixture
def shop(project):
    nightly.set_up(project, "file")
    return project


def released(project, sql="select (select sum(amount) from app_orders), (from app_totals)"):
    with duckdb.connect(project.root / "releases" / "sales.duckdb", read_only=True) as connection:
        return connection.execute(sql).fetchone()


def kept(project):
    return set((project.root / "releases" / ".kept" / "sales").glob("*.duckdb"))


def test_a_reader_only_ever_sees_a_whole_release(shop):
    nightly.nights(shop, lambda: released(shop), lambda: len(kept(shop)) == 3)


def test_no_release_of_a_partial_or_trial_build(shop):
    load(shop, 1)
    shop.build()
    load(shop, 2)
    assert "app_totals is older than its input app_orders" in shop.build("-s", "app_orders")
    shop.build("--empty", "-s", "app_orders")
    shop.model("app_totals", "select coalesce(sum(amount), 0)::bigint as total from {{ ref('app_orders') }}")
    assert "app_orders holds a sample" in shop.build("-s", "app_totals")
    shop.model("app_totals", "select sum(amount)::bigint as total from {{ source('raw', 'input') }}")
    shop.build()
    load(shop, 3)
    assert "app_totals has not" in shop.build("-s", "app_orders")
    assert released(shop) == (2000, 2000)
    shop.build("-s", "app_totals")
    assert released(shop) == (3000, 3000)


def test_no_release_while_a_day_is_missing(project):
    for day in (1, 2):
        project.land(f"orders/2024-03-0{day}.csv", f"id\n{day}\n")
    project.new("orders")
    project.products(sales=("ods_shop_orders", {"release_to": "file"}))
    assert (
        "not released: buffer_shop_orders has not loaded 2024-03-02"
        in project.layergate("build", "--date", "2024-03-01").output
    )
    assert not (project.root / "releases" / "sales.duckdb").exists()
    project.build()
    assert released(project, "select count(*) from ods_shop_orders") == (2,)


def test_a_release_tells_its_data_date_and_is_judged_by_it_also_after_a_rollback(shop):
    fresh = rule("release_to_be_fresh", column="dt", within="12h")
    shop.suite("app_orders", fresh, rule("release_to_be_fresh", within="2d"))
    shop.products(
        sales=("app_orders", "app_totals", {"release_to": ["file"]}), total=("app_totals", {"release_to": ["file"]})
    )

    def contents(product):
        """The second product's rows never change, and their date does."""
        with duckdb.connect(shop.root / "releases" / f"{product}.duckdb", read_only=True) as connection:
            made = "day(timezone('UTC', released_at))"
            return connection.execute(
                f"select product, table_name, day(data_date), {made}, run from _layergate_release"
            ).fetchall()

    runs = []
    for day in (1, 2):
        load(shop, 1, more=f", date '2024-03-0{day}' as dt")
        shop.build(env={"TEST_CLOCK": f"2024-03-0{day + 1}T02:00Z"})
        runs.append(json.loads(shop.read("target/run_results.json"))["metadata"]["invocation_id"])
    assert contents("total") == [("total", "app_totals", 2, 3, runs[1])]
    later = {"TEST_CLOCK": "2024-03-03T06:00Z"}
    assert shop.layergate("monitor", env=later).returncode == 0

    with duckdb.connect(min(kept(shop))) as connection:  # as 0.3.0 left it
        connection.execute("drop table _layergate_release")
    for product in ("sales", "total"):
        assert shop.layergate("rollback", product).returncode == 0
    assert contents("sales") == [("sales", "app_orders", 1, 2, runs[0]), ("sales", "app_totals", None, 2, runs[0])]
    assert contents("total") == [("total", "app_totals", 1, 2, runs[0])]
    done = shop.layergate("monitor", env=later)
    assert "at most 12h old: sales at file: the newest is 1d 6h old" in done.stdout
    assert (done.returncode, "1 of 2 rules passed" in done.stdout) == (1, True)


def test_only_changed_rows_make_a_release_and_a_rollback_holds_until_it_is_resumed(shop):
    shop.write("layergate.yml", {"releases": {"keep": 2}})
    for amount in (1, 2, 3, 3):
        load(shop, amount)
        output = shop.build()
    assert "is up to date" in output
    assert len(kept(shop)) == 2
    shop.layergate("rollback", "sales")
    assert "To release it: layergate resume sales" in shop.build()
    assert released(shop) == (2000, 2000)
    assert "No earlier release" in shop.layergate("rollback", "sales").stderr
    load(shop, 3, rows=1001)  # the bad rows, and one more
    shop.build()
    assert (released(shop), "HELD  sales is held" in shop.layergate("status").stdout) == ((2000, 2000), True)

    load(shop, -1)
    shop.build(passes=False)
    done = shop.layergate("resume", "sales")
    assert (done.returncode, "still held" in done.stdout, released(shop)) == (1, True, (2000, 2000))
    load(shop, 4)
    shop.build()
    assert (shop.layergate("resume", "sales").returncode, released(shop)) == (0, (4000, 4000))
    assert "sales is not held" in shop.layergate("resume", "sales").stdout
    load(shop, 5)
    shop.build()
    assert (released(shop), json.loads(shop.layergate("status", "--json").stdout)["held"]) == ((5000, 5000), {})


def test_the_newest_releases_are_kept_and_the_last_of_each_day(shop):
    shop.write("layergate.yml", {"releases": {"keep": 2}})
    for amount, moment in enumerate(["01T09", "02T09", "02T10", "03T09", "03T10", "03T11"], start=1):
        load(shop, amount)
        shop.build(env={"TEST_CLOCK": f"2024-03-{moment}:00Z"})
    totals = []
    while shop.layergate("rollback", "sales").returncode == 0:
        totals.append(released(shop)[0])
    assert totals == [5000, 3000]


@pytest.mark.parametrize("command", ["build", "run"])
def test_a_failed_release_fails_the_command_and_the_next_build_retries(shop, command):
    shop.model("dwd_other", "select 1 as id")
    load(shop, 1)
    obstacle = shop.write("releases", "a file, where a folder is due")
    done = shop.dbt(command)
    assert (done.returncode, "The release of sales to file failed" in done.output) == (1, True)
    assert "error" in [result["status"] for result in json.loads(shop.read("target/run_results.json"))["results"]]
    assert [incident["kind"] for incident in shop.incidents()] == ["release"]
    obstacle.unlink()
    assert (shop.dbt("retry") if command == "build" else shop.dbt("run", "-s", "dwd_other")).returncode == 0
    assert (released(shop), shop.incidents()) == ((1000, 1000), [])


def test_another_target_does_not_overwrite_the_release(shop):
    load(shop, 1)
    shop.build()
    shop.edit("profiles.yml", "  outputs:\n", "  outputs:\n    mine: {type: duckdb, path: warehouse.duckdb}\n")
    load(shop, 2)
    assert "only the target dev" in shop.build("--target", "mine")
    assert released(shop) == (1000, 1000)


def test_an_unknown_destination_stops_the_build_before_any_model(project):
    nightly.set_up(project, "files")
    done = project.dbt("build")
    assert (done.returncode, "Did you mean `file`?" in done.output, project.tables()) == (2, True, set())


def test_a_view_is_not_released_past_its_rules(shop):
    for reads in ("ref('app_orders')", "source('raw', 'input')"):
        shop.model("app_totals", f"select sum(amount)::bigint as total from {{{{ {reads} }}}}", materialized="view")
        load(shop, 1)
        shop.build()
        load(shop, -1)
        assert "sales is not released" in shop.build("-s", "app_orders")
        assert released(shop) == (1000, 1000)


def test_a_failed_dbt_test_holds_the_release_until_it_passes(shop):
    shop.write("tests/small.sql", "{{ config(meta={'gate': false}) }} from {{ ref('app_totals') }} where total > 1500")
    load(shop, 1)
    shop.build()
    load(shop, 2)
    assert "the test small fails on app_totals" in shop.build(passes=False)
    shop.dbt("run")
    assert released(shop) == (1000, 1000)
    shop.edit("tests/small.sql", "1500", "2500")
    shop.build()
    assert released(shop) == (2000, 2000)
    (shop.root / "releases" / "sales.duckdb").unlink()
    assert "Released sales to file" in shop.build()


def test_names_that_cannot_be_released_are_refused_before_the_build(project):
    project.model("app_a", "select 1 as id", alias="group", schema="one")
    project.model("app_b", "select 1 as id", alias="Group")
    project.products(both=("app_a", "app_b", {"release_to": ["file"]}))
    assert "would release both app_a and app_b as group" in project.dbt("build").output
    project.products(**{"sales/emea": ("app_a", {"release_to": ["file"]})})
    assert "`sales/emea` cannot name a release file" in project.dbt("build").output
