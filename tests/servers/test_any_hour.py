"""Several ingests and builds a day, from a real source. `HOURS_SEEDS="1 2 3"` plays more stories."""

import json
import os
import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pytest
import time_machine
from owning import checkout

from ingesting import fetcher, landed
from servers.test_kafka import mock_broker
from servers.test_servers import address, execute
from support import rule

ZONE = ZoneInfo("America/New_York")
MIRROR = "{{{{ layergate_mirror(ref('dwd_shop_orders_zip'), every='{}') }}}}"
on_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


def local(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZONE)


def clock(moment):
    return {"TEST_CLOCK": moment.isoformat()}


def put(database, key, amount, moment):
    execute(database, f"delete from orders where id = {key}; insert into orders values ({key}, {amount}, '{moment}')")


def shop_from(project, database, start):
    """Orders with their history and mirrors, first loaded at `start`."""
    execute(database, "create table orders (id int primary key, amount int, changed timestamptz)")
    put(database, 0, 0, start - timedelta(3))
    project.write("layergate.yml", {"timezone": ZONE.key, "connections": {"db": address(database)}})
    done = project.layergate("new", "shop", "orders", "--files", "landing/orders", "--from", "db", "--cursor", "changed", "--key", "id", "--history", env=clock(start))  # fmt: skip
    assert done.returncode == 0
    for every in ("day", "month"):
        project.model(f"dws_{every}", MIRROR.format(every))
    project.model("app_total", "select sum(amount)::int as total from {{ ref('ods_shop_orders') }}")
    project.products(sales=("app_total", "ods_shop_orders", {"release_to": ["file"]}))


def play(project, moment):
    done = project.layergate("run", env=clock(moment))
    assert done.returncode == 0
    return done.output


def data_dates(project):
    with duckdb.connect(project.root / "releases/sales.duckdb", read_only=True) as release:
        return {day for (day,) in release.execute("select data_date from _layergate_release").fetchall()}


@on_postgresql
def test_a_change_after_midnight_is_of_the_new_month_and_a_quiet_table_still_closes_its_month(project, database):
    shop_from(project, database, local("2024-10-20T02:00"))
    for moment in ("2024-10-20T03:00", "2024-10-31T02:00"):
        play(project, local(moment))
    assert (project.table("dws_month"), data_dates(project)) == ([], {date(2024, 10, 30)})
    assert "LATE FEED" not in play(project, local("2024-11-01T02:00"))
    assert (project.table("dws_month", "dt, amount"), data_dates(project)) == ([(date(2024, 10, 31), 0)], {date(2024, 10, 31)})  # fmt: skip

    put(database, 1, 5, local("2024-11-30T23:30"))
    put(database, 0, 7, local("2024-12-01T00:30"))
    output = play(project, local("2024-12-01T02:00"))
    assert ("No file for" in output, "must have every day" in output) == (False, False)
    assert project.rows("select id, amount from dws_month where month(dt) = 11 order by id") == [(0, 0), (1, 5)]
    assert project.rows("select valid_from from dwd_shop_orders_zip where amount = 7") == [(date(2024, 12, 1),)]
    assert (project.table("app_total"), data_dates(project)) == ([(12,)], {date(2024, 11, 30)})


@on_postgresql
@pytest.mark.parametrize("seed", map(int, os.environ.get("HOURS_SEEDS", "0").split()))
def test_after_many_builds_a_day_the_tables_equal_one_build_and_each_day_ends_as_the_source_did(
    project, database, seed
):
    """The clocks change on the story's second or third day."""
    rng = random.Random(seed)
    now = local(rng.choice(["2024-11-01T22:00", "2024-03-08T22:00"])).astimezone(UTC)
    shop_from(project, database, now)
    project.suite("buffer_shop_orders", rule("metric_to_be_typical", metric="row_count", severity="warning"))
    state, ends = {0: 0}, {}
    for _ in range(14):
        today = now.astimezone(ZONE).date()
        midnight = datetime.combine(today + timedelta(1), datetime.min.time(), ZONE).astimezone(UTC)
        later = rng.choice([now + timedelta(hours=rng.choice([1, 5])), *(midnight + timedelta(minutes=m) for m in (-1, 1, 70))])  # fmt: skip
        later = max(later, now + timedelta(minutes=2))
        for moment in sorted(now + (later - now) * rng.choice([rng.random(), 0.999]) for _ in range(rng.randrange(4))):
            ends |= {today: dict(state)} if moment >= midnight and today not in ends else {}
            key = rng.choice([k for k in range(1, 9) if today not in ends or moment < midnight or k > 4])
            key = (
                key if later < midnight or moment >= midnight else rng.randrange(1, 5)
            )  # a table shows only a key's last change
            state[key] = rng.randrange(100)
            put(database, key, state[key], moment)
        if later < midnight and len(state) > 3 and rng.random() < 0.3:
            execute(database, f"delete from orders where id = {(key := rng.choice(list(state)))}")
            del state[key]
        ends |= {today: dict(state)} if later >= midnight and today not in ends else {}
        now = later
        if rng.random() < 0.25:
            assert project.layergate("ingest", env=clock(now)).returncode == 0
            project.build("-s", "buffer_shop_orders", env=clock(now))
        else:
            play(project, now)
    play(project, now)

    assert len(ends) > 2
    for day, rows in ends.items():
        assert dict(project.rows(f"select id, amount from dws_day where dt = '{day}'")) == rows, day
    assert dict(project.table("ods_shop_orders", "id, amount")) == state
    afresh = checkout(project, "afresh")
    afresh.build(env=clock(now))
    for name in ("buffer_shop_orders", "ods_shop_orders", "dwd_shop_orders_zip", "dws_day", "dws_month", "app_total"):
        assert project.table(name) == afresh.table(name), name


def files(project):
    return sorted(str(f.relative_to(project.root / "landing/orders")) for f in project.root.glob("landing/orders/*/*"))


def at(text, ingest, **options):
    with time_machine.travel(local(text)):
        return ingest(**options)


@pytest.mark.parametrize("kind", ["instant", "local", "date"])
def test_each_kind_of_cursor_gives_a_day_that_is_open(project, database, kind):
    types = {"instant": "timestamp(6) null", "local": "datetime", "date": "date"}
    types |= {"instant": "timestamptz", "local": "timestamp"} if database.name == "postgresql" else {}
    execute(database, f"create table orders (id int primary key, changed {types[kind]})")
    ingest = fetcher(project, address(database), zone=ZONE.key, table="orders", cursor="changed", deletes=True)
    at("2024-03-01T12:00", ingest)

    def insert(key, text):
        moment = local(text).astimezone(UTC) if kind == "instant" else local(text)
        value = (
            f"{moment:%Y-%m-%d}"
            if kind == "date"
            else f"{moment:%Y-%m-%d %H:%M}" + "Z" * (types[kind] == "timestamptz")
        )
        utc = "set statement time_zone = '+00:00' for " * (database.name != "postgresql")
        execute(database, f"{utc}insert into orders values ({key}, '{value}')")

    for key, text in enumerate(["2024-02-10T09:00", "2024-03-01T23:59", "2024-03-02T00:00", "2024-03-04T00:30", "2025-01-01T00:00"]):  # fmt: skip
        insert(key, text)
    execute(database, "insert into orders values (9, null)")
    at("2024-03-04T01:00", ingest)
    days = duckdb.sql(f"select id, filename[-17:-16] from '{project.root}/landing/orders/*/*.parquet'").fetchall()
    assert dict(days) == {0: "01", 1: "01", 2: "02", 9: "03", 3: "04", 4: "04"}
    assert [name[-9:-8] for name in files(project)] == list("12345")


@on_postgresql
def test_a_load_without_times_closes_yesterday_once_and_an_unchanged_one_lands_nothing(project, database):
    execute(database, "create table orders as select 1 as id")
    ingest = fetcher(project, address(database), zone=ZONE.key, table="orders")
    assert at("2024-03-02T02:00", ingest).files == ["2024-03-01/000001.parquet"]
    assert at("2024-03-02T09:00", ingest).files == ["2024-03-02/000002.parquet"]
    assert at("2024-03-02T10:00", ingest).files == []
    execute(database, "insert into orders values (2)")
    assert at("2024-03-03T02:00", ingest).files == ["2024-03-02/000002.parquet"]


@on_postgresql
def test_frequent_loads_share_a_file_and_keep_their_order(project, database):
    execute(database, "create table orders (id int primary key, amount int, changed timestamptz)")
    ingest = fetcher(project, address(database), zone=ZONE.key, table="orders", cursor="changed", deletes=True)
    at("2024-03-01T08:00", ingest)
    at("2024-03-01T08:30", ingest)
    rng, expected = random.Random(0), [("truncate",)]
    for minute in range(20):
        key, moment = rng.randrange(3), f"2024-03-01T09:{minute:02}"
        if rng.random() < 0.5 and execute(database, f"delete from orders where id = {key} returning id"):
            expected.append(("delete", key, None))
        else:
            put(database, key, minute, local(moment))
            expected.append(("upsert", key, minute))
        at(moment, ingest, appends=True)
    assert (landed(project, "id", "amount"), len(files(project))) == (expected, 2)


def test_a_message_is_of_its_sources_time_and_a_partition_never_goes_back(project):
    broker = mock_broker(project)
    ingest = fetcher(project, f"kafka://{broker.address}", zone=ZONE.key, kind="debezium", topic="orders")

    def change(key, text):
        return {"op": "c", "before": None, "after": {"id": key}, "source": {"table": "orders", "ts_ms": int(local(text).timestamp() * 1000)}}  # fmt: skip

    broker("orders", change(1, "2024-03-01T23:59"), change(2, "2024-03-02T00:01"), change(3, "2024-03-01T23:58"))
    broker("orders", change(4, "2020-01-01T00:00"), change(5, "2999-01-01T00:00"), partition=1)
    at("2024-03-02T00:10", ingest, appends=True)
    broker("orders", change(6, "2024-03-01T23:00"))
    at("2024-03-02T00:20", ingest, appends=True)
    lines = {name: project.read(f"landing/orders/{name}").splitlines() for name in files(project)}
    keys = {name: {json.loads(line)["after"]["id"] for line in found} for name, found in lines.items()}
    assert keys == {"2024-03-01/000001.jsonl": {1, 4}, "2024-03-02/000002.jsonl": {2, 3, 5, 6}}
