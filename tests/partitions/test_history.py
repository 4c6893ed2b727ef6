"""Mirrors, rolling sums, breakdowns, and the lifecycle."""

from datetime import date, timedelta

import pytest

from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")
START = date(2023, 12, 25)


def day(offset):
    return START + timedelta(offset)


def test_mirrors_rolling_sums_and_breakdowns_follow_a_late_correction(project):
    def check(quantities):
        project.build()
        sums = [
            (day(d), sum(quantities[max(d - 2, 0) : d + 1]), sum(quantities[max(d - 6, 0) : d + 1]))
            for d in range(len(quantities))
        ]
        assert project.table("dws_rolling") == sums
        assert project.table("dws_week", "dt, qty") == [(day(6), quantities[6]), (day(13), quantities[13])]
        assert (
            project.table("dws_month", "dt, qty") == project.table("dws_year", "dt, qty") == [(day(6), quantities[6])]
        )

    def land(offset, qty):
        project.land(f"stock/{day(offset)}.csv", f"id,qty,kind\n1,{qty},{'nut' if offset % 2 else ' '}\n")

    quantities = list(range(1, 16))
    for offset, qty in enumerate(quantities):
        land(offset, qty)
    project.new("stock", "--key", "id", "--history")
    for period in ("week", "month", "year"):
        project.model(f"dws_{period}", f"{{{{ layergate_mirror(ref('dwd_shop_stock_zip'), every='{period}') }}}}")
    project.model(
        "dws_kinds", "{{ layergate_breakdown(ref('buffer_shop_stock'), by=['kind'], measures={'qty': 'sum(qty)'}) }}"
    )
    project.model("dws_rolling", "{{ layergate_rolling(ref('dws_kinds'), sums=['qty'], windows=[3, 7]) }}")
    check(quantities)
    assert project.rows("select kind, sum(qty) from dws_kinds group by 1 order by 1") == [("nut", 56), ("unknown", 64)]

    quantities[6] = 100
    land(6, 100)
    check(quantities)
    assert project.results()["dws_rolling"]["rows"] == 7

    versions = project.table("dwd_shop_stock_zip")
    project.rows(f"update dwd_shop_stock_zip set qty = 0 where valid_from >= '{day(10)}'")
    assert project.layergate("build", "--from", day(10), "-s", "dwd_shop_stock_zip").returncode == 0
    assert project.table("dwd_shop_stock_zip") == versions


@pytest.fixture
def aged(project):
    """Five days, of which the buffer keeps two. Key 1 changes every day; key 2 was last seen on the first."""
    for offset in range(5):
        project.land(f"stock/{day(offset)}.csv", f"id,qty\n1,{offset}\n" + ("2,50\n" if offset == 0 else ""))
    project.new("stock", "--key", "id", "--history")
    project.edit("models/buffer/shop/buffer_shop_stock.yml", "lifecycle: forever", "lifecycle: 2d")
    project.model(
        "dws_daily", "select dt, sum(qty) as qty from {{ layergate_days(ref('buffer_shop_stock')) }} group by dt"
    )
    return project


def test_expire_drops_only_what_is_past_its_lifetime_and_it_does_not_come_back(aged):
    aged.build("-s", "buffer_shop_stock")
    assert "has still to read" in aged.layergate("expire").stdout
    aged.build()
    history = {name: aged.table(name) for name in ("ods_shop_stock", "dwd_shop_stock_zip", "dws_daily")}

    assert f"would drop 3 days before {day(3)} (4 rows)" in aged.layergate("expire", "--dry-run").stdout
    assert len(aged.table("buffer_shop_stock")) == 6
    aged.layergate("expire")
    aged.land(f"stock/{day(1)}.csv", "id,qty\n1,99\n")
    aged.build()

    assert aged.table("buffer_shop_stock", "dt") == [(day(3),), (day(4),)]
    assert {name: aged.table(name) for name in history} == history
    assert aged.layergate("expire").stdout == "Nothing is past its lifecycle.\n"

    aged.model(
        "dws_plain",
        "from {{ ref('dws_daily') }} union all by name (from {{ ref('buffer_shop_stock') }} limit 0)",
        materialized="incremental",
    )
    aged.build()
    refused = aged.build("--full-refresh", "-s", "ods_shop_stock", "dws_plain", passes=False)
    refused += aged.layergate("build", "--from", day(0), "-s", "dwd_shop_stock_zip", "dws_daily").output
    assert refused.count(f"the days of buffer_shop_stock before {day(3)} have expired") == 4
    assert {name: aged.table(name) for name in history} == history


def test_merging_goes_on_after_expiry_and_refuses_only_a_correction_that_needs_what_is_gone(aged):
    aged.build()
    aged.layergate("expire")
    aged.land(f"stock/{day(5)}.csv", "id,qty\n2,60\n3,1\n")
    aged.build()
    assert aged.rows("select qty, valid_from, valid_to from dwd_shop_stock_zip where id = 2 order by 2") == [
        (50, day(0), day(5)),
        (60, day(5), date.max),
    ]

    aged.land(f"stock/{day(5)}.csv", "id,qty\n3,1\n")
    assert "the earlier version of that key has expired" in aged.build(passes=False)
    aged.land(f"stock/{day(5)}.csv", "id,qty\n2,50\n")
    aged.build()
    assert aged.table("ods_shop_stock", "id, qty") == [(1, 4), (2, 50)]
    assert aged.rows("select id, valid_from from dwd_shop_stock_zip where id > 1") == [(2, day(0))]


def test_expire_drops_old_temporary_tables_and_audit_rows_but_not_a_table_that_a_future_date_would_empty(project):
    week = {"meta": {"lifecycle": "7d"}}
    dated = "select unnest([date '2024-01-01', date '2024-01-20', date '2099-01-01']) as dt, {} as qty"
    project.model("tmp_old", "select 1 as id", **week)
    project.model("tmp_fresh", "select 1 as id", **week)
    project.model("dim_plain", "select 1 as id", **week)
    project.model("dwd_dated", dated.format(1), between("qty", 0), pattern="write-audit-publish", **week)
    project.layergate("build", "--date", "2024-01-01")
    project.model("dwd_dated", dated.format(-1), **week)
    project.layergate("build", "--date", "2024-01-20", "-s", "tmp_fresh", "dwd_dated")

    project.layergate("expire")

    assert {"tmp_old", "tmp_fresh", "dim_plain"} & project.tables() == {"tmp_fresh", "dim_plain"}
    kept = [(date(2024, 1, 20),), (date(2099, 1, 1),)]
    assert project.table("dwd_dated", "dt") == project.table("main_audit.dwd_dated__rejected", "dt") == kept
