from datetime import UTC, date, datetime, time
from decimal import Decimal

import owning
import pytest
from delivering import RELEASED_AT, deliver

import nightly
from layergate.errors import UserError
from partitions.test_upgrade import old_release  # noqa: F401
from support import rule


def address(database):
    return database.url.set(drivername=database.url.get_backend_name()).render_as_string()


def execute(database, sql):
    with database.begin() as connection:
        result = connection.exec_driver_sql(sql)
        return [tuple(row) for row in result] if result.returns_rows else None


@pytest.fixture
def shop(project, database):
    nightly.set_up(project, "ops")
    project.write("layergate.yml", {"destinations": {"ops": address(database)}})
    return project


def test_a_reader_only_ever_sees_a_whole_release(shop, database):
    def is_loading():
        if database.name == "postgresql":
            return execute(database, "select 1 from pg_stat_progress_copy")
        return any(name.startswith("_layergate_new") for (name,) in execute(database, "show tables"))

    query = "select (select sum(amount) from app_orders), (select total from app_totals)"
    nightly.nights(shop, lambda: execute(database, query)[0], is_loading)


def test_products_share_the_table_of_releases(database):
    def read():
        rows = execute(database, "select product, table_name, data_date, released_at, run from _layergate_release")
        assert {(at if at.tzinfo else at.replace(tzinfo=UTC), run) for *_, at, run in rows} == {(RELEASED_AT, "run")}
        return {(product, name, day and day.day) for product, name, day, *_ in rows}

    execute(database, "create table _layergate_release as select 7 as mine")
    with pytest.raises(UserError, match="_layergate_release that layergate did not create"):
        deliver(address(database), orders="select 1 as id")
    execute(database, "drop table _layergate_release")
    owning.products_share_the_table_of_releases(address(database), read)


def test_values_and_names_arrive_exactly(shop, database):
    values = {
        "170141183460469231731687303715884105727::hugeint": Decimal(2**127 - 1),
        "1.50::decimal(10, 2)": Decimal("1.50"),
        "0.1::double + 0.2::double": 0.1 + 0.2,
        "true": True,
        "''": "",
        "null::varchar": None,
        "'a,\"b\"' || chr(10) || '\\.' || chr(10) || '\\N %s 航班 😀'": 'a,"b"\n\\.\n\\N %s 航班 😀',
        "date '2024-02-29'": date(2024, 2, 29),
        "timestamp '2024-03-10 02:30:00.000001'": datetime(2024, 3, 10, 2, 30, 0, 1),
        "[{'a': 1}]": '[{"a":1}]',
    }
    columns = ", ".join(f'{sql} as "c{number} %s `:x"' for number, sql in enumerate(values))
    shop.rows(
        f"create table input as select 1 as amount, timestamptz '2024-03-01 12:00+02' as z, time '09:30' as t, {columns}"
    )
    shop.build()
    [(_, zoned, clock, *found)] = execute(database, "select * from app_orders")
    assert found == list(values.values())
    assert (zoned if zoned.tzinfo else zoned.replace(tzinfo=UTC)) == datetime(2024, 3, 1, 10, tzinfo=UTC)
    assert clock == time(9, 30) or clock.total_seconds() == 9.5 * 3600


def test_a_foreign_table_is_kept_and_the_release_is_retried(shop, database):
    execute(database, "create table app_totals as select 7 as mine")
    nightly.load(shop, 1)
    assert "did not create" in shop.build(passes=False)
    assert execute(database, "select mine from app_totals") == [(7,)]
    execute(database, "drop table app_totals")
    shop.build("-s", "app_totals")
    assert execute(database, "select total from app_totals") == [(1000,)]


def test_rows_whose_rollback_stopped_halfway_are_not_released_again(shop, database):
    nightly.set_up(shop, "file", "ops")
    for amount in (1, 2):
        nightly.load(shop, amount)
        shop.build()
    settings = shop.read("layergate.yml")
    shop.edit("layergate.yml", f":{database.url.port}/", f":{nightly.free_port()}/")
    assert "Run this again" in shop.layergate("rollback", "sales").output
    shop.write("layergate.yml", settings)

    assert "sales is held since its rollback" in shop.build()
    assert shop.layergate("rollback", "sales").returncode == 0
    assert execute(database, "select total from app_totals") == [(1000,)]


def test_refused_rows_fail_the_release_and_stay_out_after_a_rollback(shop, database):
    nightly.set_up(shop, "file", "ops")
    nightly.load(shop, 1)
    shop.build()
    execute(database, "alter table app_totals add constraint small check (total < 1500)")
    nightly.load(shop, 2)
    assert "2000" not in shop.build(passes=False).partition("The release of sales to ops failed")[2].partition("\n")[0]
    assert execute(database, "select sum(amount) from app_orders") == [(1000,)]
    shop.layergate("rollback", "sales")
    execute(database, "alter table app_totals drop constraint small")
    shop.build()
    assert execute(database, "select sum(amount) from app_orders") == [(1000,)]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_counts_are_verified_and_grants_outlive_a_change_of_columns(shop, database):
    nightly.load(shop, 1)
    shop.build()
    execute(database, "grant select on app_orders to public")
    execute(database, "create function lose() returns trigger language plpgsql as 'begin return null; end'")
    execute(
        database,
        "create trigger lose before insert on app_orders for each row when (new.id = 5) execute function lose()",
    )
    nightly.load(shop, 2)
    assert "1,000 rows, but 999 arrived" in shop.build(passes=False)
    execute(database, "drop trigger lose on app_orders")
    nightly.load(shop, 2, more=", 1 as more")
    shop.build()
    assert execute(database, "select has_table_privilege('public', 'app_orders', 'select')") == [(True,)]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_the_ledger_runs_on_postgresql(project, database):
    nightly.set_up(project, "file")
    history = [rule("metric_change_to_be_within", max_drop=0.5), rule("model_to_be_updated", within="1h")]
    project.suite("app_orders", *history)
    project.write("layergate.yml", {"ledger": address(database)})
    for day, amount in enumerate((1, -1, 2), start=1):
        nightly.load(project, amount)
        project.build(passes=amount > 0, env={"TEST_CLOCK": f"2024-03-0{day}T02:00Z"})
    assert project.layergate("monitor", env={"TEST_CLOCK": "2024-03-03T02:30Z"}).returncode == 0
    assert project.layergate("rollback", "sales").returncode == 0
    assert set(project.status().values()) == {"published"}
    assert "1,000 against 1,000" in project.rules("app_orders")["expect_metric_change_to_be_within"]["detail"]
    assert [incident["state"] for incident in project.incidents()] == ["to review"]
    assert not (project.root / ".layergate" / "ledger.db").exists()


def test_only_its_owner_releases_to_a_server(shop, database):
    owning.only_its_owner_releases(shop, "ops", lambda: execute(database, "select total from app_totals")[0][0])


def test_tables_of_0_2_0_stay_with_their_ledger(tmp_path, old_release, database):  # noqa: F811
    def total():
        return execute(database, "select total from app_totals")[0][0]

    settings = {"destinations": {"ops": address(database)}}
    owning.a_release_of_0_2_0_stays_with_its_ledger(tmp_path, old_release, "ops", settings, total)
