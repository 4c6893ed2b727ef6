"""`layergate ingest` from real PostgreSQL and MariaDB."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ingesting import killed_and_rerun
from servers.test_servers import address, execute


@pytest.fixture
def shop(project, database):
    project.write("layergate.yml", {"connections": {"db": "{{ env_var('SHOP_DB') }}"}})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_DB", address(database))
        yield project


def stamp(database):
    return "timestamptz" if database.name == "postgresql" else "timestamp(6) null"


def test_killed_at_random_moments_and_rerun_the_ods_equals_the_source(shop, database):
    rng, ids = random.Random(0), iter(range(1, 10**6))
    execute(database, "create table orders (id bigint primary key, amount decimal(30, 10), changed timestamp null)")
    clock, versions = [0], [0]

    def change():
        clock[0] += rng.choice([0, 0, 1, 5])  # so that many rows share the cursor's last value
        at = f"timestamp '2024-01-01 00:00:00' + interval '{clock[0]}' hour"
        part = rng.randrange(7)
        versions[0] += execute(database, f"select count(*) from orders where mod(id, 7) = {part}")[0][0]
        execute(database, f"update orders set amount = amount + 0.0000000001, changed = {at} where mod(id, 7) = {part}")
        execute(database, f"delete from orders where mod(id, 101) = {rng.randrange(101)}")
        rows = [f"({next(ids)}, {rng.randrange(10**19)}.5, {rng.choice([at] * 20 + ['null'])})" for _ in range(4000)]
        execute(database, f"insert into orders values {', '.join(rows)}")
        versions[0] += len(rows)

    change()
    shop.new("orders", "--from", "db", "--cursor", "changed")
    died = 0
    for day in (1, 2):
        died += killed_and_rerun(
            shop, rng, shop.root / "landing/orders", change, rounds=5, env={"TEST_CLOCK": f"2030-01-0{day}T02:00Z"}
        )
    assert died >= 4
    assert "nothing new" in shop.layergate("ingest").stdout
    shop.build("-s", "+ods_shop_orders", env={"TEST_CLOCK": "2030-01-03T02:00Z"})
    assert shop.table("ods_shop_orders", "id, amount") == execute(database, "select id, amount from orders order by id")
    tally = "select count(*), count(distinct (id, amount)) from buffer_shop_orders where _change.op = 'upsert'"
    [(landed, distinct)] = shop.rows(tally)
    assert landed == distinct <= versions[0]


def test_values_are_exact_and_a_late_commit_or_a_far_future_row_loses_nothing(shop, database):
    is_pg = database.name == "postgresql"
    typed = {  # its type, a value, and what the warehouse holds
        "money": ("decimal(38, 18)", "12345678901234567890.123456789012345678", Decimal("12345678901234567890.123456789012345678")),
        "loose": ("numeric" if is_pg else "bigint unsigned", "18446744073709551615", 2**64 - 1),
        "wide": ("decimal(50, 0)", str(10**45), str(10**45)),
        "ratio": ("double precision", "0.30000000000000004", 0.1 + 0.2),
        "single": ("real" if is_pg else "float", "16777215", 16777215),
        "naive": ("timestamp" if is_pg else "datetime(6)", "'2024-03-10 02:30:00.000001'", datetime(2024, 3, 10, 2, 30, 0, 1)),
        "note": ("varchar(40)", "'it''s 航班 😀'", "it's 航班 😀"),
        "doc": ("json", """'{"a": 1.10}'""", '{"a": 1.10}'),
        "raw": ("bytea" if is_pg else "blob", "'ab'", b"ab"),
    }  # fmt: skip
    columns = ", ".join(f"{name} {kind}" for name, (kind, *_) in typed.items())
    execute(
        database,
        f"create table orders (id int primary key, changed {stamp(database)}, {columns})"
        + " charset utf8mb4" * (not is_pg),
    )
    with database.begin() as connection:
        connection.exec_driver_sql("set timezone = 'Asia/Kolkata'" if is_pg else "set time_zone = '+05:30'")
        connection.exec_driver_sql(
            f"insert into orders values (1, '2024-06-01 12:00:00', {', '.join(sql for _, sql, _ in typed.values())})"
        )
    execute(database, "insert into orders (id, changed) values (2, '2037-01-01 00:00:00')")
    shop.new("orders", "--from", "db", "--cursor", "changed")
    execute(database, "insert into orders (id, changed) values (3, '2024-06-01 05:30:00'), (4, '2025-01-01 00:00:00')")
    assert "shop.orders: 2 rows in " in shop.layergate("ingest", "shop").stdout
    shop.build()
    assert shop.table("ods_shop_orders", "id") == [(1,), (2,), (3,), (4,)]
    moment = datetime(2024, 6, 1, 6, 30, tzinfo=UTC).timestamp()
    assert shop.rows(f"select epoch(changed), {', '.join(typed)} from ods_shop_orders where id = 1") == [
        (moment, *(v for *_, v in typed.values()))
    ]


def test_a_full_load_and_a_cursor_both_carry_deletes(shop, database):
    def night(day, *options):
        env = {"TEST_CLOCK": f"2030-01-0{day}T02:00Z"}
        assert shop.layergate("ingest", *options, env=env).returncode == 0
        shop.build(env=env)
        return [[key for (key,) in shop.table(f"ods_shop_{name}", "id")] for name in ("whole", "moving")]

    execute(database, "create table orders (id int primary key, qty int)")
    execute(database, "insert into orders values (1, 1), (2, 1), (3, 1)")
    for name, options in (("whole", ["--history"]), ("moving", ["--cursor", "id"])):
        done = shop.layergate(
            "new",
            "shop",
            name,
            "--files",
            f"landing/{name}",
            "--from",
            "db",
            "--read",
            "orders",
            *options,
            env={"TEST_CLOCK": "2030-01-01T02:00Z"},
        )
        assert done.returncode == 0
    assert night(1) == [[1, 2, 3], [1, 2, 3]]
    assert shop.rows("select day(dt), count(*) from buffer_shop_whole group by 1 order by 1") == [(1, 3), (31, 3)]
    execute(database, "delete from orders where id = 1")
    assert night(2) == [[2, 3], [2, 3]]
    assert night(2, "--full") == [[2, 3], [2, 3]]
    execute(database, "delete from orders")
    assert night(3) == [[], []]
    assert shop.table("dwd_shop_whole_zip", "id, valid_from::varchar, valid_to::varchar") == [
        (1, "2029-12-31", "2030-01-01"), (2, "2029-12-31", "2030-01-02"), (3, "2029-12-31", "2030-01-02"),
    ]  # fmt: skip


def test_a_change_of_ddl_is_told_once_and_undeclared_columns_stay_behind(shop, database, inbox):
    execute(database, "create table orders (id int primary key, qty int)")
    execute(database, "insert into orders values (1, 1)")
    shop.new("orders", "--from", "db")
    shop.products(sales=("ods_shop_orders", {"asset_level": "A1"}))
    shop.write(
        "layergate.yml",
        {"connections": {"db": address(database)}, "alerts": [{"url": inbox.webhook, "owners": "sales-team"}]},
    )
    execute(database, "alter table orders add column password_hash varchar(9) default 'hunter2'")
    assert "added password_hash (VARCHAR(9)" in shop.layergate("ingest").stdout
    assert "added" not in shop.layergate("ingest").stdout
    assert list(inbox.take()) == ["SCHEMA CHANGE in the source shop.orders"]
    assert "password_hash" not in shop.build()


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_source_that_fails_names_the_cause_keeps_its_secret_and_opens_an_incident(shop, database):
    execute(database, "create table orders (id int primary key, until date)")
    shop.new("orders", "--from", "db")
    execute(database, "insert into orders values (1, 'infinity')")
    assert "such as infinity" in shop.layergate("ingest").stderr
    execute(database, "alter table orders rename to order_lines")
    assert "There is no table `orders`. Did you mean `order_lines`?" in shop.layergate("ingest").stderr
    wrong = database.url.set(drivername="postgresql", password="hunter2", database="nowhere")
    done = shop.layergate("ingest", env={"SHOP_DB": wrong.render_as_string(hide_password=False)})
    assert (done.returncode, "hunter2" in done.output, "does not exist" in done.output) == (1, False, True)
    assert [(one["title"], one["state"]) for one in shop.incidents()] == [("NOT INGESTED shop.orders", "open")]
    assert len(list((shop.root / "landing/orders").glob("*/*"))) == 1


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_files_archived_in_mid_day_keep_their_rows(shop, database):
    execute(database, "create table orders (id int primary key, qty int)")
    execute(database, "insert into orders values (2, 1)")
    shop.new("orders", "--from", "db", "--cursor", "id")
    execute(database, "insert into orders values (1, 1)")
    shop.layergate("run")
    file = max((shop.root / "landing/orders").glob("*/*"))
    file.unlink()
    execute(database, "update orders set qty = 2 where id = 2")
    assert "shop.orders: 1 row in" in shop.layergate("ingest").stdout
    for command in (["build"], ["build", "--date", file.parent.name]):
        assert shop.layergate(*command).returncode == 0
        assert shop.table("ods_shop_orders", "id, qty") == [(1, 1), (2, 2)]
    assert (
        "with a number as the port" in shop.layergate("ingest", env={"SHOP_DB": "postgresql://127.0.0.1:5x/db"}).stderr
    )
