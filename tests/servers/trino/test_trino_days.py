"""The example and the layer macros give on Trino what they give on DuckDB."""

import json
import random
from datetime import date, timedelta

import duckdb
import pytest
from cli.test_manual import blocks, shell

from cluster import ClusterProject
from load_example_sources import load, upload
from nightly import reading
from partitions import test_change_logs as logs
from support import Project, run

APP = ["app_flights_daily_report", "app_flights_carrier_ranking", "app_weather_delays", "app_flights_board"]


def test_the_example_builds_from_source_tables_and_a_reader_never_sees_a_bad_or_empty_table(trino_port, tmp_path):
    assert run("layergate", "init", "--example", cwd=tmp_path).returncode == 0
    local = Project(tmp_path)
    local.write("layergate.yml", {"timezone": "America/New_York", "releases": {"target": "cluster"}})
    local.build()
    lake = ClusterProject.on(trino_port, local)
    load(tmp_path / "warehouse.duckdb", lake.connection)
    lake.rows("create table flights.last_day as select * from flights.departures where dt = date '2013-02-14'")
    lake.rows("delete from flights.departures where dt = date '2013-02-14'")
    lake.build()

    def read():
        bad = "(select count_if(flight_id is null) from ods_flights_departures)"
        return lake.rows(f"select {bad}, (select count(*) from {APP[0]}), (select count(*) from {APP[2]})")[0]

    with reading(read, pause=0.8) as seen:
        lake.rows("insert into flights.departures select * from flights.last_day")
        lake.rows("update flights.departures set carrier = null where dt = date '2013-02-14' and carrier = 'HA'")
        assert "BLOCKED" in lake.build("--exclude", "resource_type:seed", passes=False)
        lake.rows("update flights.departures set carrier = 'HA' where carrier is null")
        assert "Released morning_report to file" in lake.build("--exclude", "resource_type:seed")
    assert seen == [(0, 44, 5), (0, 45, 5)]

    for name in [
        *APP,
        "ods_flights_status",
        "dwd_flights_status_zip",
        "dwd_flights_status_weekly",
        "dws_flights_carrier_rolling",
    ]:
        assert lake.table(name) == local.table(name), name
    assert lake.table("main_audit.ods_weather_hourly__quarantine", "origin, dt") == [("EWR", date(2013, 2, 12))]
    for command in (["review"], ["docs"], ["expire"], ["diff", "dwd_flights_status_zip"], ["build", "--dry-run"]):
        assert lake.layergate(*command).returncode == 0, command


def test_the_tutorials_project_is_blocked_and_repaired_with_a_source_table_in_place_of_its_files(trino_port, tmp_path):
    first_two_steps = [code for kind, code in blocks("docs/tutorial.md") if kind == "bash"][:2]
    shell("".join(first_two_steps).replace("dbt build", ""), tmp_path)
    lake = ClusterProject.on(trino_port, Project(tmp_path / "shop"))
    lake.write("layergate.yml", {"releases": {"target": "cluster"}})
    source = "models/buffer/shop/source_shop_orders.yml"
    lake.edit(source, "    tables:\n      - name", f"    schema: {lake.schema}\n    tables:\n      - name")
    lake.rows("create table orders (id bigint, customer varchar, amount double, dt date, _seq bigint)")
    insert = "insert into orders values ({0}, 'Ada', {1}, date '{3}', 1), ({0} + 1, 'Grace', {2}, date '{3}', 2)"

    lake.rows(insert.format(1, 25, 40.5, "2024-03-01"))
    assert "Released sales_board to file." in lake.build()
    lake.rows(insert.format(3, -15, 12, "2024-03-02"))
    output = lake.build(passes=False)
    assert "amount must be at least 0: 1 of 2 rows (50%) on 2024-03-02" in output
    assert "The published table is unchanged, with data up to 2024-03-01." in output
    assert lake.layergate("status", "ods_shop_orders").returncode == 1
    lake.rows("update orders set amount = 15 where id = 3")
    lake.build()
    assert lake.table("app_shop_totals") == [(4, 92.5)]


@pytest.fixture
def stock(lake):
    """A change log with its buffer, current rows and zipper. `mirror()` copies the buffer's rows to Trino."""
    lake.land("stock/sample.jsonl", json.dumps(logs.debezium(None, {"shop": 1, "sku": "a", "qty": 1}, 1)[0]))
    lake.new("stock", "--key", "shop", "--key", "sku", "--history")
    (lake.root / "landing/stock/sample.jsonl").unlink()
    lake.edit(
        "models/buffer/shop/source_shop_stock.yml",
        "    tables:\n      - name",
        f"    schema: {lake.schema}\n    tables:\n      - name",
    )
    return lake


def test_random_logs_agree_with_a_plain_replay_through_late_days_and_a_correction(stock):
    rng = random.Random(3)
    days, states = logs.random_history(rng)
    files, wrong = (
        logs.log_files(rng, days, logs.debezium),
        logs.log_files(rng, logs.random_history(rng)[0], logs.debezium),
    )
    for night in (
        {0: files[0], 1: wrong[0], 3: files[3]},
        {day: files[day] for day in (2, 4, 5)},
        {1: files[1], 6: files[6]},
    ):
        for day, content in night.items():
            stock.land(f"stock/{logs.FIRST + timedelta(day)}.jsonl", content)
        stock.build("--target", "dev", "-s", "buffer_shop_stock")
        with duckdb.connect(stock.root / "warehouse.duckdb") as local:
            flat = "(select * exclude (_change), unnest(_change) from buffer_shop_stock)"
            upload(local, flat, stock.connection, stock.schema, "flat")
        change = 'cast(row(seq, op, "position", sent, digest, origin) as row(seq bigint, op varchar, "position" varchar, sent varchar, digest varchar, origin varchar))'
        stock.rows(f"create or replace table stock as select shop, sku, qty, dt, {change} as _change from flat")
        stock.build()
    assert stock.table("ods_shop_stock", "shop, sku, qty") == states[-1]
    versions = stock.table("dwd_shop_stock_zip")
    for day, state in enumerate(states):
        assert [row[:3] for row in versions if row[3] <= logs.FIRST + timedelta(day) < row[4]] == state, day


def test_expiry_and_a_cleared_source_lose_no_history_and_a_new_column_arrives(stock):
    def change(day, *rows):
        listed = ", ".join(
            f"({shop}, 'a', {qty}, date '2024-01-0{day}', {i}, '{op}')" for i, (op, shop, qty) in enumerate(rows)
        )
        stock.rows(f"insert into stock (shop, sku, qty, dt, _seq, _op) values {listed}")

    stock.rows("create table stock (shop bigint, sku varchar, qty bigint, dt date, _op varchar)")
    assert "lacks the column `_seq`" in stock.build(passes=False)
    stock.rows("drop table stock")
    stock.rows(
        "create table stock (shop bigint, sku varchar, qty bigint, dt date, _op varchar, _seq bigint, colour varchar)"
    )
    stock.write(
        "models/buffer/shop/buffer_shop_stock.yml",
        {"models": [{"name": "buffer_shop_stock", "config": {"meta": {"lifecycle": "2d"}}}]},
    )
    change(1, ("c", 1, 1), ("c", 2, 1), ("u", 1, 2))
    change(4, ("d", 2, 0))
    change(4, ("u", 2, 7))
    assert "On 2024-01-04, `_seq` in" in stock.build(passes=False)
    stock.rows("delete from stock where qty = 7")
    output = stock.build()
    assert "No source row for 2024-01-02 to 2024-01-03" in output
    assert "The column `colour` of" in output
    assert "1 day before 2024-01-03 (3 rows)" in stock.layergate("expire").stdout
    stock.rows("delete from stock where dt < date '2024-01-04'")
    stock.edit(
        "models/buffer/shop/source_shop_stock.yml",
        "        columns:\n",
        "        columns:\n          - {name: colour, data_type: varchar}\n",
    )
    stock.edit("models/ods/shop/ods_shop_stock_changes.sql", "    _change", "    colour,\n    _change")
    change(5, ("u", 1, 3), ("c", 3, 1))
    stock.build()
    assert stock.table("ods_shop_stock", "shop, qty, day(_first_dt), colour") == [(1, 3, 1, None), (3, 1, 5, None)]
    assert stock.table("dwd_shop_stock_zip", "shop, qty, day(valid_from), day(valid_to)") == [
        (1, 2, 1, 5),
        (1, 3, 5, 31),
        (2, 1, 1, 4),
        (3, 1, 5, 31),
    ]

    stock.rows("delete from stock where shop = 1")  # its earlier version has expired
    assert "would lose history" in stock.build(passes=False)
    assert stock.table("ods_shop_stock", "shop") == [(1,), (3,)]


def test_a_source_is_scanned_only_after_a_commit_or_a_new_column_under_an_old_name(lake):
    def scans():
        [(start,)] = lake.rows("select to_unixtime(now())")
        lake.build()
        asked = f"select count(*) from system.runtime.queries where to_unixtime(created) > {start} and query like "
        return lake.rows(f"{asked} '%checksum(xxhash64%input%GROUP BY%' and query not like '%runtime%'")[0][0]

    lake.source({"name": "input"})
    lake.replace("input", "select 1 as n, date '2024-03-01' as dt")
    lake.model("dwd_orders", "select n, dt from {{ layergate_days(source('raw', 'input')) }}")
    assert (scans() > 0, scans()) == (True, 0)
    lake.rows("insert into input values (2, date '2024-03-01')")
    assert (scans() > 0, lake.table("dwd_orders", "n")) == (True, [(1,), (2,)])
    lake.rows("alter table input drop column n")
    lake.rows("alter table input add column n integer")
    lake.build()
    assert lake.table("dwd_orders", "n") == [(None,), (None,)]
