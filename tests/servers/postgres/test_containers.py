"""Any command, from a fresh checkout, gives what it would have given in yesterday's folder."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from containers import SECRET, InContainers, checkout
from engines import PostgresProject
from layergate.ledger.tables import metadata
from nightly import free_port
from partitions.released import released
from support import Running, between, rule

pytestmark = pytest.mark.usefixtures("lean_dbt")


def at(day, time="02:00"):
    return {"TEST_CLOCK": f"2024-03-{day:02}T{time}Z"}


def url_of(project, database):
    return f"postgresql://etl@127.0.0.1:{project.engine.port}/{database}"


def total_in(project, database):
    with closing(project.engine.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute("select total from app_total")
        return cursor.fetchone()[0]


def with_product(project, *destinations, **settings):
    project.source({"name": "input"})
    project.model("app_total", "select sum(n)::bigint as total from {{ source('raw', 'input') }}", between("total", 0, meta={"id": "positive"}))  # fmt: skip
    project.products(sales=("app_total", {"release_to": list(destinations)}))
    project.write("layergate.yml", settings)
    project.replace("input", "select 1 as n")


def released_total(bucket, folder):
    (file := folder / "sales.duckdb").write_bytes(bucket.get("releases/sales.duckdb"))
    with duckdb.connect(file, read_only=True) as release:
        return release.execute("select total from app_total").fetchone()[0]


@pytest.mark.parametrize("where", ["bucket", "checkout"])
def test_a_deleted_source_row_goes(project, bucket, where):
    project.rows("create table orders (id int primary key, version int); insert into orders values (1, 1), (2, 2), (3, 90000)")  # fmt: skip
    project.write("layergate.yml", {"connections": {"db": url_of(project, project.database)}})
    folder = bucket.url("orders") if where == "bucket" else "landing/orders"
    arguments = ["shop", "orders", "--files", folder, "--from", "db", "--read", "main.orders", "--cursor", "version"]
    assert project.layergate("new", *arguments, env=at(2)).returncode == 0
    project.build(env=at(2))
    for day, gone in [(3, 1), (4, 2)]:
        project.rows(f"delete from orders where id = {gone}")
        here = checkout(project.root)
        assert Running(["layergate", "ingest"], here, at(day)).wait().returncode == 0
        assert Running(["dbt", "build"], checkout(project.root) if where == "bucket" else here, at(day)).wait().returncode == 0  # fmt: skip
        assert project.table("ods_shop_orders", "id") == project.table("orders", "id")


def test_a_second_full_load_of_a_day_replaces_the_first_though_its_folder_is_lost(project):
    project.rows("create table visits as select generate_series(1, 2) as x")
    project.write("layergate.yml", {"connections": {"db": url_of(project, project.database)}})
    arguments = ["shop", "visits", "--files", "landing/visits", "--from", "db", "--read", "main.visits"]
    assert project.layergate("new", *arguments, env=at(2)).returncode == 0
    project.build(env=at(2))
    for gone in (1, 2):
        project.rows(f"delete from visits where x = {gone}")
        here = PostgresProject(checkout(project.root))
        assert here.layergate("ingest", env=at(2, f"0{gone + 2}:00")).returncode == 0
        here.build(env=at(2, "05:00"))
        InContainers(project).build(env=at(2, "05:00"))
        assert project.table("ods_shop_visits", "x") == project.table("visits")


def test_only_one_target_ingests_into_a_bucket(project, bucket, inbox):
    project.rows("create table orders as select 1 as id")
    settings = {"connections": {"db": url_of(project, project.database)}, "alerts": [{"url": inbox.webhook}]}
    project.write("layergate.yml", settings | {"releases": {"target": "prod"}})
    project.set_target("prod", project.target("dev") | {"schema": "wh"})
    arguments = ["shop", "orders", "--files", bucket.url("orders"), "--from", "db", "--read", "main.orders"]
    assert project.layergate("new", *arguments).returncode == 0
    assert [one.wait().returncode for one in [project.start("layergate", "ingest") for _ in range(2)]] == [0, 0]
    refused = project.layergate("ingest", "--target", "dev")
    assert (refused.returncode, "The target prod ingests into" in refused.output) == (1, True)
    assert list(inbox.take()) == ["[dev] NOT INGESTED shop.orders"]
    assert project.layergate("ingest", "--target", "dev", "--take-over").returncode == 0
    assert project.layergate("ingest").returncode == 1


def test_a_wrong_bucket_for_releases_opens_one_incident_for_each_destination(project, bucket):
    with_product(project, "file", releases={"folder": "s3://no-such-bucket/releases"})
    project.build(passes=False)
    assert [one["kind"] for one in project.incidents()] == ["release"]
    project.write("layergate.yml", {"releases": {"folder": bucket.url("releases")}})
    project.build()
    assert project.incidents() == []


def test_status_waivers_the_monitor_releases_and_rollback_need_no_folder(project, bucket, tmp_path):
    shop, served = InContainers(project), project.engine.new_database()
    with_product(shop, "file", "bi", releases={"folder": bucket.url("releases")}, destinations={"bi": url_of(shop, served)})  # fmt: skip
    shop.build(env=at(2))
    shop.replace("input", "select -2 as n")
    shop.build(passes=False, env=at(3))
    assert (shop.status(), [one["kind"] for one in shop.incidents()]) == ({"app_total": "blocked"}, ["block"])
    assert shop.layergate("waive", "app_total", "positive", "--date", "2024-03-02", "--reason", "a refund").returncode == 0  # fmt: skip
    assert "Released sales to bi" in shop.build(env=at(3, "03:00"))
    assert (total_in(shop, served), released_total(bucket, tmp_path)) == (-2, -2)
    assert shop.layergate("monitor", env=at(3, "04:00")).returncode == 0
    assert shop.layergate("rollback", "sales").returncode == 0
    assert (total_in(shop, served), released_total(bucket, tmp_path)) == (1, 1)
    assert not list(shop.root.parent.glob("*/.layergate/*.db"))


def test_rollback_says_when_the_earlier_releases_went_with_their_folder(project):
    shop, served = InContainers(project), project.engine.new_database()
    with_product(shop, "bi", destinations={"bi": url_of(shop, served)})
    for n in (1, 2):
        shop.replace("input", f"select {n} as n")
        shop.build()
    done = shop.layergate("rollback", "sales")
    assert (done.returncode, "Set `releases.folder`" in done.output, total_in(shop, served)) == (2, True, 2)


def land_orders(project, bucket, day, rows):
    bucket.put(f"orders/2024-03-{day:02}.csv", "id\n" + "".join(f"{day}{i}\n" for i in range(rows)))
    if day == 1:
        assert project.layergate("new", "shop", "orders", "--files", bucket.url("orders")).returncode == 0


@pytest.mark.parametrize("loses_ledger", [False, True])
def test_a_history_rule_keeps_its_baseline(project, bucket, loses_ledger):
    land_orders(project, bucket, 1, 10)
    shop = InContainers(project)
    shop.suite("ods_shop_orders", rule("metric_change_to_be_within", metric="row_count", days_ago=1, max_drop=0.3))
    shop.build(env=at(2))
    if loses_ledger:
        shop.rows("drop table main__layergate.layergate_version")
        shop.rows(f"drop table {', '.join(f'main__layergate.{name}' for name in metadata.tables)}")
    land_orders(shop, bucket, 2, 2)
    said = shop.build(passes=False, env=at(3))
    assert shop.status()["ods_shop_orders"] == "blocked"
    assert ("The ledger lacks the last build" in said) == loses_ledger


def test_an_object_is_downloaded_once_and_a_bucket_that_is_gone_deletes_nothing(project, bucket):
    land_orders(project, bucket, 1, 3)
    shop = InContainers(project)
    shop.build(env=at(2))
    before = bucket.downloads("orders/2024-03-01.csv")
    land_orders(shop, bucket, 2, 1)
    shop.build(env=at(3))
    assert (before > 0, bucket.downloads("orders/2024-03-01.csv")) == (True, before)
    land_orders(shop, bucket, 2, 2)
    shop.build(env=at(3))
    assert len(rows := shop.table("ods_shop_orders")) == 5

    said = shop.build(passes=False, env=at(3) | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"})
    assert f"Cannot reach {bucket.url('orders')}" in said
    bucket.delete()
    said += shop.build(env=at(3))
    bucket.client().delete_bucket(Bucket=bucket.name)
    said += (last := shop.build(passes=False, env=at(3)))
    assert "it is not there" in last
    assert shop.table("ods_shop_orders") == rows
    assert SECRET not in said


@pytest.mark.parametrize("kind", ["links", "copy"])
def test_a_schedulers_temporary_folder_loses_nothing_in_silence(project, kind):
    """Cosmos links to the project's entries, and Dagster copies them."""
    with_product(project, "file")
    with tempfile.TemporaryDirectory() as folder:
        if kind == "copy":
            shutil.copytree(project.root, folder, dirs_exist_ok=True)
        for entry in project.root.iterdir() if kind == "links" else ():
            Path(folder, entry.name).symlink_to(entry)
        done = Running(["dbt", "build"], folder).wait()
    assert (done.returncode, project.status()) == (0, {"app_total": "published"})
    assert (project.root / "releases/sales.duckdb").exists() == (kind == "links")
    assert ("It will be lost" in done.output) == (kind == "copy")


def test_a_developers_target_needs_no_destination(project):
    with_product(project, "bi", releases={"target": "prod"}, destinations={"bi": "{{ env_var('UNSET_BI_URL') }}"})
    project.set_target("dev", project.target("dev") | {"threads": "{{ var('threads', 2) | as_number }}"})
    project.build()
    assert (project.table("app_total"), project.status()) == ([(1,)], {"app_total": "published"})


def test_a_copy_of_the_warehouse_is_refused_at_its_destinations(project, postgresql):
    served = project.engine.new_database()
    with_product(project, "bi", destinations={"bi": url_of(project, served)})
    for n in (1, 2):
        project.replace("input", f"select {n} as n")
        project.build()
    copy = PostgresProject(shutil.copytree(project.root, project.root.with_name("copy")))
    copy.engine, copy.database = project.engine, f"{project.database}_copy"
    with postgresql.connect() as server:
        server.exec_driver_sql(f"create database {copy.database} owner etl template {project.database}")
    copy.set_target("dev", copy.target("dev") | {"dbname": copy.database})
    assert copy.layergate("rollback", "sales").returncode == 2
    copy.replace("input", "select 7 as n")
    assert "another warehouse" in copy.build(passes=False)
    assert total_in(project, served) == 2
    project.replace("input", "select 3 as n")
    project.build()
    assert total_in(project, served) == 3


def test_a_project_of_0_4_0_moves_its_ledger_and_rolls_back(project, tmp_path):
    old, served = released("2dc1be9", tmp_path / "old"), project.engine.new_database()
    shutil.rmtree(project.root / "macros/layergate")
    old(project, "layergate", "init")
    with_product(project, "file", "bi", destinations={"bi": url_of(project, served)})
    old(project, "layergate", "waive", "app_total", "positive", "--date", "2024-03-01", "--reason", "a refund")
    for n in (1, 2):
        project.replace("input", f"select {n} as n")
        old(project, "dbt", "build")
    project.replace("input", "select -3 as n")
    assert project.start("dbt", "build", env={"TEST_SOURCE": str(tmp_path / "old/src")}).wait().returncode == 1

    assert project.layergate("init").returncode == 0
    assert project.status() == InContainers(project).status() == {"app_total": "blocked"}
    with closing(sqlite3.connect(project.root / ".layergate/ledger.db")) as file:
        before = {name: file.execute(f"select count(*) from {name}").fetchall() for name in metadata.tables}
    assert {name: project.rows(f"select count(*) from main__layergate.{name}") for name in before} == before
    assert [before[name] for name in ("runs", "releases", "waivers", "incidents")] == [[(3,)], [(4,)], [(1,)], [(1,)]]
    assert (project.layergate("rollback", "sales").returncode, total_in(project, served)) == (0, 1)
    project.replace("input", "select 4 as n")
    assert "ledger" not in InContainers(project).build()
    assert (InContainers(project).layergate("resume", "sales").returncode, total_in(project, served)) == (0, 4)
