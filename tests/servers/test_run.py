"""`layergate run --every`, from a real PostgreSQL to a real Redis."""

import os
import random
import signal
import time

import pytest

import nightly
from servers.test_servers import address, execute
from support import between

pytestmark = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


@pytest.fixture
def shop(project, database, cache):
    execute(database, "create table orders (id int primary key, amount int, changed timestamptz)")
    put(database, 0, 0)
    project.write("layergate.yml", {"connections": {"db": address(database)}, "destinations": {"live": cache.url}})
    project.new("orders", "--from", "db", "--cursor", "changed")
    project.model(
        "app_board", "select id, amount from {{ ref('ods_shop_orders') }}", between("amount", 0), unique_key="id"
    )
    project.products(board=("app_board", {"release_to": ["live"]}))
    return project


def put(database, key, amount):
    change = "on conflict (id) do update set amount = excluded.amount, changed = excluded.changed"
    execute(database, f"insert into orders values ({key}, {amount}, now()) {change}")


def board(cache):
    return {int(key.partition(":")[2]): int(cache.hget(key, "amount")) for key in cache.keys("app_board:*")}


def until(running, is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert running.process.is_alive() and time.monotonic() < deadline, running.printed_so_far()
        time.sleep(0.05)


@pytest.fixture
def start(shop):
    started = []
    yield lambda: started.append(shop.start("layergate", "run", "--every", "0.2s")) or started[-1]
    for running in started:
        running.process.kill()


def test_a_change_arrives_a_bad_one_never_does_and_it_goes_on_through_trouble(shop, database, cache, start):
    running = start()

    def printed(text, times=1):
        until(running, lambda: running.printed_so_far().count(text) >= times)

    with nightly.reading(lambda: cache.hget("app_board:0", "amount")) as seen:
        printed("The build passed")
        put(database, 0, -1)
        printed("The build failed")
        put(database, 1, 1)
        printed("The build failed", 2)
        put(database, 0, 2)
        until(running, lambda: board(cache) == {0: 2, 1: 1})
    assert seen == [None, "0", "2"]

    printed("The build passed", 2)
    execute(database, "alter table orders rename to away")
    printed("There is no table `orders`")
    time.sleep(1)
    execute(database, "alter table away rename to orders")
    assert (running.printed_so_far().count("FAILED."), running.printed_so_far().count("The build ")) == (1, 4)
    assert shop.table("app_board") == [(0, 2), (1, 1)]  # it does not hold the warehouse between builds

    shop.model("app_board", "select id, amount from {{ ref('nothing') }}")
    printed("dbt cannot read the project")
    shop.model("app_board", "select id, 10 * amount as amount from {{ ref('ods_shop_orders') }}", unique_key="id")
    until(running, lambda: board(cache) == {0: 20, 1: 10})
    running.process.terminate()
    done = running.wait()
    assert (done.returncode, done.stdout.endswith("Stopped.\n"), done.stderr) == (0, True, "")
    assert [incident["title"].split()[0] for incident in shop.incidents("--all")].count("BLOCKED") == 1
    assert shop.incidents() == []


def test_kills_at_any_moment_lose_and_repeat_nothing(shop, database, cache, start):
    rng, amounts = random.Random(0), iter(range(1, 10**6))
    for _ in range(8):
        running = start()
        until(running, lambda: "The build passed" in running.printed_so_far())  # noqa: B023
        stop = time.monotonic() + rng.random() * 2
        while time.monotonic() < stop:
            put(database, rng.randrange(30), next(amounts))
            execute(database, f"delete from orders where id = {rng.randrange(90)}")
            time.sleep(0.05)
        running.process.kill()
        running.wait()
    assert shop.layergate("run").returncode == 0
    assert board(cache) == dict(execute(database, "select id, amount from orders"))
    tally = "select count(*), count(distinct amount) from buffer_shop_orders where _change.op = 'upsert'"
    [(rows, distinct)] = shop.rows(tally)
    assert rows == distinct > 8


def test_a_change_that_is_set_aside_leaves_the_days_good_one_and_an_emptied_redis_is_filled(shop, database, cache):
    shop.suite("ods_shop_orders", between("amount", 0, mostly=0.1, meta={"quarantine": True}))
    for changes in ({0: 1, 1: 1, 2: 1}, {0: 2}, {0: -1, 1: -1}):
        for key, amount in changes.items():
            put(database, key, amount)
        assert shop.layergate("run").returncode == 0
    assert board(cache) == {0: 2, 1: 1, 2: 1}

    shop.write("hurry/hurry.py", "from layergate.commands import run\nrun.MONITOR_EVERY /= 200")
    running = shop.start("layergate", "run", "--every", "0.2s", env={"TEST_INSTALLED": str(shop.root / "hurry"), "TEST_IMPORT": "hurry"})  # fmt: skip
    try:
        until(running, lambda: "The build passed" in running.printed_so_far())
        cache.flushall()
        until(running, lambda: len(cache.keys("app_board:*")) == 3)
    finally:
        os.kill(running.process.pid, signal.SIGINT)
    assert running.wait().returncode == 0
