"""A load by cursor compares keys with the source."""

import json
import random
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from ingesting import fetcher, landed
from layergate.errors import UserError
from layergate.ingest import deletes
from partitions.feeds import D1, D2, D3, D4, OPEN, days, morning_after
from servers.test_servers import address, execute

on_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
RELEASED = Path(__file__).parent / "ingested_by_0_2_0"


@pytest.fixture
def ingest(project, database):
    """Orders 1 and 2 lie far behind the cursor."""
    execute(database, "create table orders (id int primary key, version int)")
    execute(database, "insert into orders values (1, 1), (2, 2), (3, 50000)")
    return fetcher(project, address(database), table="orders", cursor="version")


def current(project, *columns):
    """A plain replay of the landed changes. The first column is the key."""
    rows = {}
    for op, *row in landed(project, *columns):
        if op == "truncate":
            rows.clear()
        elif op == "delete":
            del rows[row[0]]
        else:
            rows[row[0]] = tuple(row)
    return sorted(rows.values())


def test_random_changes_leave_the_landed_rows_equal_to_the_source(project, database, ingest, monkeypatch):
    monkeypatch.setattr(deletes, "KEYS_IN_A_QUERY", 3)  # so that both ways of finding rows are taken
    rng, unused = random.Random(0), iter(range(1000, 10**6, 1000))
    for night in range(1, 21):
        for _ in range(rng.randrange(4)):
            new, chosen, now = next(unused), f"mod(id, 5) = {rng.randrange(5)}", 50000 + night * 7000
            rows = ", ".join(f"({new + i}, {rng.choice([1, now, 'null'])})" for i in range(rng.randrange(1, 9)))
            changes = [f"insert into orders values {rows}"] * 2 + [f"delete from orders where {chosen}"]
            changes += [f"update orders set {change} where {chosen}" for change in (f"version = {now}", "id = -id")]
            execute(database, rng.choice(changes))
        ingest(deletes=True, full=night == 12)
        assert current(project, "id", "version") == execute(database, "select * from orders order by id")
        assert ingest(deletes=True).files == []
    assert sum(op == "delete" for op, *_ in landed(project, "id")) > 10


def test_a_key_of_any_type_is_deleted_by_its_exact_value(project, database):
    is_pg = database.name == "postgresql"
    key = {
        "amount": ("decimal(30, 4)", "100.5000", "100"),
        "at": ("timestamptz" if is_pg else "timestamp(6) null", "'2024-01-01 10:00:00.000001'", "'2024-01-02 00:00'"),
        "naive": ("timestamp" if is_pg else "datetime", "'2024-01-01 10:00:00'", "'2024-01-02 00:00'"),
        "day": ("date", "'2024-01-01'", "'2024-01-02'"),
        "clock": ("time", "'10:00:00'", "'11:00:00'"),
        "raw": ("bytea" if is_pg else "varbinary(9)", "'ab'", "'cd'"),
        "code": ("varchar(9)", """'a",''b '""", "'007'"),
        "guid": ("uuid", f"'{'1' * 12}4111811{'1' * 13}'", f"'{'2' * 12}4222822{'2' * 13}'"),
        "flag": ("boolean", "true", "false"),
        "ratio": ("real" if is_pg else "float", "0.1", "0.7"),
    }
    execute(database, f"create table orders (version int, {', '.join(f'{n} {t[0]}' for n, t in key.items())})")
    execute(database, f"insert into orders values (1, {', '.join(old for _, old, _ in key.values())})")
    execute(database, "insert into orders (version) values (50000)")
    ingest = fetcher(project, address(database), key=key, table="orders", cursor="version", deletes=True)
    ingest()
    execute(database, f"update orders set {', '.join(f'{n} = {t[2]}' for n, t in key.items())} where version = 1")
    ingest()
    first, _, deleted, changed = landed(project, *key)[1:]
    assert deleted == ("delete", *first[1:])
    assert (changed[0], changed[7]) == ("upsert", "007")


@on_postgresql
def test_without_the_setting_the_first_delete_stops_the_load_and_asks(project, database, ingest):
    ingest()
    execute(database, "insert into orders values (4, 50001)")
    assert ingest().rows == 1
    execute(database, "delete from orders where id = 1; insert into orders values (5, 50002)")
    with pytest.raises(UserError, match=r"no longer has 1 key.*`deletes: true`.*`deletes: false`"):
        ingest()
    assert len(landed(project, "id")) == 4
    ingest(deletes=True)
    assert landed(project, "id")[4:] == [("delete", 1), ("upsert", 5)]


@on_postgresql
def test_purged_rows_stay_through_any_load_until_deletes_is_true(project, database, ingest):
    ingest(deletes=False, full=True)
    execute(database, "delete from orders where id < 3")
    assert ingest(deletes=False).files == []
    execute(database, "insert into orders values (2, 7)")
    ingest(deletes=False)
    ingest(deletes=False, full=True)
    ingest(deletes=False, cursor=None)
    assert current(project, "id", "version") == [(1, 1), (2, 7), (3, 50000)]
    assert ingest(deletes=True).deletes == 1
    assert current(project, "id", "version") == [(2, 7), (3, 50000)]


@pytest.fixture
def released(project, ingest):
    """The folder as layergate 0.2.0 left it: a load of orders 1 and 2, and then one of order 3."""
    folder = shutil.copytree(RELEASED, project.root / "landing/orders")
    with closing(sqlite3.connect(folder / ".ingest.db")) as database:
        database.executescript((folder / "ingest.sql").read_text())
    return folder


@on_postgresql
def test_a_folder_of_0_2_0_goes_on_where_it_stopped_and_sees_a_delete(project, database, ingest, released):
    execute(database, "delete from orders where id = 1")
    with pytest.raises(UserError, match="no longer has 1 key"):
        ingest()
    ingest(deletes=True)
    assert landed(project, "id") == [("upsert", 1), ("upsert", 2), ("upsert", 3), ("delete", 1)]
    (released / ".ingest.db").unlink()  # the keys are then read from the files, less those that are deleted
    execute(database, "delete from orders where id = 2")
    assert ingest(deletes=True).deletes == 1
    assert current(project, "id") == [(3,)]


@on_postgresql
def test_a_delete_is_seen_even_if_the_file_of_0_2_0_is_archived(project, database, ingest, released):
    next(released.glob("*/000001.parquet")).unlink()
    execute(database, "delete from orders where id = 1")
    with pytest.raises(UserError, match=r"archived.*`deletes: true`"):
        ingest()
    assert ingest(deletes=False).files == []
    assert "in full this once" in ingest(deletes=True).notes[0]
    assert landed(project, "id") == [("upsert", 3), ("truncate",), ("upsert", 2), ("upsert", 3)]
    assert ingest(deletes=True).files == []


@on_postgresql
def test_a_position_of_a_newer_layergate_is_left_alone(ingest, released):
    with closing(sqlite3.connect(released / ".ingest.db")) as database:
        database.execute("pragma user_version = 99")
    with pytest.raises(UserError, match="A newer layergate"):
        ingest()


@on_postgresql
def test_memory_does_not_grow_with_the_keys_or_the_deletes(database, ingest):
    def peak(rows):
        execute(database, f"insert into orders select n, 3 from generate_series(4, {rows}) as n")
        ingest(deletes=True)
        execute(database, "delete from orders where id > 3 and mod(id, 2) = 0")
        tracemalloc.start()
        assert ingest(deletes=True).deletes == rows // 2 - 1
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        execute(database, "delete from orders where id > 3")
        ingest(deletes=True)
        return used

    assert peak(120_000) < 1.3 * peak(40_000)


@on_postgresql
def test_deletes_reach_current_rows_and_zippers_under_order_by_but_no_reader_without_a_key(project, database, ingest):
    def night(day):
        assert project.layergate("ingest", env=morning_after(day)).returncode == 0
        project.build(env=morning_after(day))
        return project.table("ods_shop_orders", "id, version")

    new = ["new", "shop", "orders", "--files", "landing/orders", "--from", "db", "--cursor", "version", "--history"]
    assert project.layergate(*new, env=morning_after(D1)).returncode == 0
    assert "deletes: true" in project.read("models/buffer/shop/source_shop_orders.yml")
    shutil.rmtree(project.root / "expectations")
    for model in ("ods/shop/ods_shop_orders", "dwd/shop/dwd_shop_orders_zip"):
        project.edit(f"models/{model}.sql", json.dumps(["id"]), "['id'], order_by='version'")
    project.model("ods_versions", f"select id, dt from {days('buffer_shop_orders')}")
    night(D1)

    execute(database, "delete from orders where id = 2; update orders set id = 9 where id = 1")
    refused = project.layergate("ingest", env=morning_after(D2))
    assert (refused.returncode, "would count as data in ods_versions." in refused.stderr) == (1, True)
    project.model("ods_versions", f"select id, dt from {days('buffer_shop_orders')} where _change.op = 'upsert'")
    assert night(D2) == [(3, 50000), (9, 1)]
    assert project.table("ods_versions") == [(1, D1), (2, D1), (3, D1), (9, D2)]

    execute(database, "insert into orders values (2, 0)")  # it comes back, older than it was
    assert night(D3) == [(2, 0), (3, 50000), (9, 1)]
    versions = [(1, D1, D2), (2, D1, D2), (2, D3, OPEN), (3, D1, OPEN), (9, D2, OPEN)]
    assert project.table("dwd_shop_orders_zip", "id, valid_from, valid_to") == versions
    project.build("--full-refresh", env=morning_after(D4))
    assert project.table("dwd_shop_orders_zip", "id, valid_from, valid_to") == versions
    assert project.table("ods_shop_orders", "id, version") == [(2, 0), (3, 50000), (9, 1)]
