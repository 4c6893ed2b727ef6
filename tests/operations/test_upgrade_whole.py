"""What 0.2.0 stored in the ledger, in audit tables and in releases, after the upgrade that CHANGELOG.md describes."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import pytest

from partitions.feeds import land
from partitions.test_upgrade import old_release  # noqa: F401
from support import Project, between, rule

pytestmark = pytest.mark.usefixtures("lean_dbt")
DAYS = [date(2024, 3, day) for day in range(1, 6)]
CHANGE = "expect_metric_change_to_be_within"


def orders(rows, bad=0):
    return "id,amount / " + " / ".join(f"{n},{-1 if n < bad else 1}" for n in range(rows))


def released(shop):
    with duckdb.connect(shop.root / "releases" / "sales.duckdb", read_only=True) as release:
        return release.execute("select orders from app_totals").fetchall()


def stored(shop):
    """How many rows each table of the ledger has."""
    with closing(sqlite3.connect(shop.root / ".layergate" / "ledger.db")) as ledger:
        names = [name for (name,) in ledger.execute("select name from sqlite_master where type = 'table'")]
        return {name: ledger.execute(f"select count(*) from {name}").fetchone()[0] for name in names}


def test_history_waivers_incidents_quarantines_and_releases_carry_over(tmp_path, old_release):  # noqa: F811
    shop = Project(tmp_path / "shop")
    land(shop, "orders", DAYS[0], orders(10, bad=1))
    old_release(shop, "layergate", "init")
    old_release(shop, "layergate", "new", "shop", "orders", "--files", "landing/orders")
    rules = [
        rule("metric_change_to_be_within", max_drop=0.3),
        between("amount", 0, mostly=0.5, meta={"quarantine": True}),
    ]
    shop.model("dwd_orders", "select * from {{ layergate_days(ref('ods_shop_orders')) }}", *rules)
    shop.model("app_totals", "select count(*) as orders from {{ ref('dwd_orders') }}", between("orders", 1))
    shop.products(sales=("app_totals", {"release_to": ["file"], "level": "A1"}))
    old_release(shop, "dbt", "build")
    land(shop, "orders", DAYS[1], orders(2))
    with pytest.raises(AssertionError, match="BLOCKED  dwd_orders"):
        old_release(shop, "dbt", "build")
    old_release(shop, "layergate", "waive", "dwd_orders", CHANGE, "--date", str(DAYS[1]), "--reason", "a holiday")
    land(shop, "orders", DAYS[2], orders(9))
    old_release(shop, "dbt", "build")
    before, tables = stored(shop), shop.contents()
    assert released(shop) == [(20,)]

    assert shop.layergate("init").returncode == 0
    assert shop.status()["dwd_orders"] == "published"
    assert stored(shop).items() >= before.items()
    shop.build()
    assert {name: rows for name, rows in shop.contents().items() if name in tables} == tables
    assert "a holiday" in shop.layergate("waive", "--list").stdout
    assert "dwd_orders" in json.dumps(shop.incidents("--all"))
    assert str(DAYS[0]) in shop.layergate("quarantine", "dwd_orders").stdout
    assert shop.layergate("docs").returncode == 0

    land(shop, "orders", DAYS[3], orders(3))
    assert f"3 against 9, from {DAYS[2]}" in shop.build(passes=False)  # a baseline that 0.2.0 recorded
    land(shop, "orders", DAYS[3], orders(9))
    assert "Released sales to file" in shop.build()
    assert released(shop) == [(29,)]
    for rows in (20, 20):  # the upgrade's own release, and then the last one of 0.2.0
        assert shop.layergate("rollback", "sales").returncode == 0
        assert released(shop) == [(rows,)]
