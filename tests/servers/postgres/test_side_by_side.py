"""Several processes on one target, as a scheduler starts them, and a pooler between them and the server."""

import json
import time
from contextlib import closing, contextmanager

import pytest

from containers import InContainers
from layergate.ledger.postgresql import AdvisoryLocks, Server
from support import between, given, not_null, rule


def at(day, time="02:00"):
    return {"TEST_CLOCK": f"2024-03-{day:02}T{time}Z"}


@contextmanager
def paused(project, *command):
    """Yields the command once it has reached a model that reads `pause`."""
    with closing(project.connect()) as connection:
        connection.cursor().execute("begin; lock table pause")
        running = project.start(*command)
        while not project.rows("select 1 from pg_locks where not granted and relation = 'pause'::regclass"):
            assert running.process.is_alive(), running.wait().output
            time.sleep(0.02)
        yield running


def waiting(project, *command):
    running = project.start(*command)
    while "Another process is building" not in running.printed_so_far():
        assert running.process.is_alive(), running.wait().output
        time.sleep(0.02)
    return running


@pytest.fixture
def shop(project):
    project.replace("pause", "select 1 as id")
    project.model("ods_a", "select id from main.pause", not_null("id"), materialized="incremental")
    project.model("ods_b", "select 2 as id", not_null("id"))
    project.model("app_sum", "select sum(id)::int as n from {{ ref('ods_a') }}")
    return InContainers(project)


def test_other_models_build_meanwhile_and_the_same_one_or_its_reader_waits(shop):
    with paused(shop, "dbt", "run", "-s", "ods_a") as first:
        assert shop.dbt("run", "-s", "ods_b").returncode == 0
        run = json.loads(shop.layergate("status", "--json").stdout)["run"]
        assert (run["status"], run["building"]) == ("running", ["ods_a"])
        later = [waiting(shop, "dbt", "run", "-s", name) for name in ("ods_a", "app_sum")]
    assert [running.wait().returncode for running in [first, *later]] == [0, 0, 0]
    assert (shop.table("ods_a"), shop.table("ods_b")) == ([(1,), (1,)], [(2,)])
    assert (set(shop.status().values()), shop.incidents()) == ({"published"}, [])


def test_a_killed_process_blocks_nobody(shop):
    with paused(shop, "dbt", "run", "-s", "ods_a") as first:
        second = waiting(shop, "dbt", "run", "-s", "ods_a")
        first.process.kill()
        first.wait()
    assert (second.wait().returncode, shop.table("ods_a")) == (0, [(1,)])


def test_a_killed_task_is_reported_until_its_model_is_built_whatever_else_is(shop):
    with paused(shop, "dbt", "run", "-s", "ods_a") as killed:
        killed.process.kill()
        killed.wait()
    for model, status in [("ods_b", 1), ("ods_b", 1), ("ods_a", 0)]:
        assert shop.dbt("run", "-s", model).returncode == 0
        assert shop.layergate("monitor").returncode == status
    assert [one["state"] for one in shop.incidents("--all")] == ["closed"]


def test_the_servers_timeouts_do_not_end_a_lock(project):
    """PostgreSQL 17 has `transaction_timeout`, which this sets too where the server knows it."""
    for (name,) in project.rows("select name from pg_settings where name ~ 'transaction(_session)?_timeout'"):
        project.rows(f"alter database {project.database} set {name} = '2s'")
    server = Server.of(project.target("dev"))
    with (locks := AdvisoryLocks(server, "shop")).attempt(["orders"]) as is_taken:
        time.sleep(2.5)
        assert (is_taken, locks.is_held("orders")) == (True, True)
    assert not locks.is_held("orders")
    server.engine.dispose()


@pytest.fixture
def feeds(project, inbox):
    for name in ("orders", "refunds"):
        project.land(f"{name}/2024-03-01.csv", "id\n1\n")
        project.new(name)
    counts = [f"(select count(*) from {{{{ ref('ods_shop_{name}') }}}}) as {name}" for name in ("orders", "refunds")]
    project.model("app_total", f"select {', '.join(counts)}")
    project.products(sales=("app_total", "ods_shop_orders", {"release_to": ["file"], "deadline": "09:00"}))
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook}]})
    project.build(env=at(2))
    for name in ("orders", "refunds"):
        project.land(f"{name}/2024-03-02.csv", "id\n2\n")
    return project


def side_by_side(project, *models, env):
    return [one.wait() for one in [project.start("dbt", "run", "-s", model, env=env) for model in models]]


def test_a_night_of_one_model_at_a_time_ends_as_one_build_would(feeds, inbox):
    done = side_by_side(feeds, "buffer_shop_orders", "buffer_shop_refunds", env=at(3))
    assert feeds.layergate("monitor", env=at(3, "02:01")).returncode == 0
    done += side_by_side(feeds, "ods_shop_orders", "ods_shop_refunds", env=at(3, "02:02"))
    done += side_by_side(feeds, "app_total", env=at(3, "02:04"))
    assert [(one.returncode, "Released sales" in one.output) for one in done] == [(0, False)] * 4 + [(0, True)]
    watched = feeds.layergate("monitor", "--json", env=at(3, "09:30"))
    assert (watched.returncode, json.loads(watched.stdout)["problems"]) == (0, [])
    assert (feeds.table("app_total"), feeds.incidents("--all"), inbox.take()) == ([(2, 2)], [], {})


def test_a_hole_that_outlives_hole_after_is_told_once(feeds, inbox):
    side_by_side(feeds, "buffer_shop_orders", "buffer_shop_refunds+1", env=at(3))
    assert feeds.layergate("monitor", env=at(3, "02:59")).returncode == 0
    monitors = [feeds.start("layergate", "monitor", env=at(3, "03:01")) for _ in range(3)]
    assert [one.wait().returncode for one in monitors] == [1, 1, 1]
    assert list(inbox.take()) == ["MISSING DAYS ods_shop_orders (Ax)"]


def test_the_monitor_alerts_when_the_warehouse_and_its_ledger_are_down(feeds, inbox, postgresql):
    for is_up, titles in [(False, ["NO LEDGER of shop"]), (False, []), (True, ["RECOVERED shop"])]:
        with postgresql.connect() as server:
            server.exec_driver_sql(f"alter database {feeds.database} allow_connections {is_up}")
        assert feeds.layergate("monitor", env=at(2, "03:00")).returncode == (not is_up)
        assert list(inbox.take()) == titles


def test_the_manifest_puts_what_a_test_reads_before_the_model_that_it_gates(project):
    project.model("ods_customers", "select 1 as id")
    project.model("ods_orders", "select 1 as customer")
    tested = {"name": "customer", "data_tests": [{"relationships": given(to="ref('ods_customers')", field="id")}]}
    project.write("models/tests.yml", {"models": [{"name": "ods_orders", "columns": [tested]}]})
    listed = project.dbt("ls", "-q", "-s", "+ods_orders", "--resource-type", "model", "--output", "json").stdout
    manifest = json.loads(project.read("target/manifest.json"))
    first = ["model.shop.ods_customers"]
    assert [json.loads(line)["depends_on"]["nodes"] for line in listed.splitlines()] == [first]
    assert manifest["nodes"]["model.shop.ods_orders"]["depends_on"]["nodes"] == first
    assert manifest["parent_map"]["model.shop.ods_orders"] == first


def test_a_suite_that_blocks_fails_its_test_which_dagster_shows_as_a_check(project):
    project.model("ods_orders", "select -1 as id", between("id", 0))
    project.build(passes=False)
    results = {
        one["unique_id"]: one["status"] for one in json.loads(project.read("target/run_results.json"))["results"]
    }
    assert results["test.shop.suite_ods_orders.layergate_suite"] == "fail"
    assert [one["kind"] for one in project.incidents()] == ["block"]


def test_a_pooler_in_transaction_mode_works_and_keeps_nothing_of_ours(feeds, pgbouncer):
    import psycopg2

    feeds.set_target("dev", feeds.target("dev") | {"port": pgbouncer})
    held = rule("column_values_to_be_between", column="id", max_value=2, severity="warning", meta={"quarantine": True})
    feeds.suite("ods_shop_orders", between("id", 0), held)
    feeds.suite("app_total", between("orders", 1))
    feeds.land("orders/2024-03-02.csv", "id\n2\n3\n")
    others = [psycopg2.connect(host="127.0.0.1", port=pgbouncer, user="etl", dbname=feeds.database) for _ in range(12)]

    def sessions():
        """Each client is in a transaction, and so has a connection of its own."""
        cursors = [other.cursor() for other in others]
        for cursor in cursors:
            cursor.execute(
                "select current_setting('lock_timeout'), current_setting('search_path'), current_setting('timezone'),"
                "(select count(*) from pg_class where relnamespace = pg_my_temp_schema()),"
                "(select count(*) from pg_prepared_statements), (select count(*) from pg_settings where source = 'session' and name != 'application_name')"
            )
        for other in others:
            other.rollback()
        return {cursor.fetchone() for cursor in cursors}

    before = sessions()
    feeds.build(env=at(3))
    feeds.land("orders/2024-03-03.csv", "id\n-1\n")
    assert "BLOCKED" in feeds.build(passes=False, env=at(4))
    feeds.land("orders/2024-03-03.csv", "id\n1\n")
    feeds.land("refunds/2024-03-03.csv", "id\n1\n")
    feeds.build(env=at(4, "03:00"))
    for command in (
        ["monitor"],
        ["quarantine"],
        ["diff", "ods_shop_orders"],
        ["expire"],
        ["docs"],
        ["rollback", "sales"],
    ):
        assert feeds.layergate(*command, env=at(4, "04:00")).returncode == 0
    assert feeds.dbt("test", env=at(4, "04:00")).returncode == 0
    assert (feeds.table("app_total"), sessions()) == ([(3, 3)], before)
    assert feeds.rows("select from pg_locks where locktype = 'advisory' and database = (select oid from pg_database where datname = current_catalog)") == []  # fmt: skip
    for other in others:
        other.close()
