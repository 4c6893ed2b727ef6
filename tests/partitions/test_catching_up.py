"""`dbt build` with no date: what is redone, and that nothing is ever lost or doubled."""

import gzip
import os
import shutil
import signal
import time
from datetime import date

import pytest

from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")
DAILY = (
    "select dt, sum(qty) as qty, epoch_us(now()) as built from {{ layergate_days(ref('ods_shop_orders')) }} group by dt"
)


def land(project, day, *quantities, name=None):
    rows = "".join(f"{day}{position},{qty}\n" for position, qty in enumerate(quantities))
    return project.land(f"orders/{name or f'2024-01-{day:02}.csv'}", "id,qty\n" + rows)


def totals(project):
    return {day.day: qty for day, qty in project.table("dws_shop_daily", "dt, qty")}


def rewritten_by(project, *command, passes=True):
    """The days of the last model that a command writes."""
    before = set(project.table("dws_shop_daily", "dt, built"))
    assert project.start(*command).wait().returncode == (0 if passes else 1)
    return sorted(day.day for day, _ in set(project.table("dws_shop_daily", "dt, built")) - before)


@pytest.fixture
def shop(project):
    land(project, 1, 5, 5)
    land(project, 2, 7)
    project.new("orders")
    project.suite("ods_shop_orders", between("qty", 0))
    project.model("dws_shop_daily", DAILY)
    project.build()
    return project


def test_only_new_and_changed_days_are_redone_and_a_correction_replaces_its_day(shop):
    land(shop, 2, 7)  # sent again, the same
    assert rewritten_by(shop, "dbt", "build") == []
    land(shop, 3, 1)
    assert rewritten_by(shop, "dbt", "build") == [3]

    file = shop.root / "landing/orders/2024-01-01.csv"
    status = file.stat()
    file.write_text("id,qty\n10,400000\n".replace("400000", "4" * (status.st_size - 11)))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))  # same size, same date, one row fewer
    assert rewritten_by(shop, "dbt", "build") == [1]
    assert totals(shop) == {1: int("4" * (status.st_size - 11)), 2: 7, 3: 1}

    shutil.rmtree(shop.root / ".layergate")  # the record of days is in the warehouse
    assert rewritten_by(shop, "dbt", "build") == []


def test_a_missing_or_empty_day_counts_as_no_rows_is_reported_and_loads_when_it_comes(shop):
    land(shop, 4)
    land(shop, 5, 2)
    output = shop.build()
    assert "No file for 2024-01-03: counted as 0 rows" in output
    assert "The files of 2024-01-04 hold no rows" in output
    assert shop.rules("buffer_shop_orders")["expect_no_time_gaps:dt"]["failed_days"] == ["2024-01-03", "2024-01-04"]
    land(shop, 3, 8)
    land(shop, 4, 9)
    assert rewritten_by(shop, "dbt", "build") == [3, 4]


def test_a_blocked_day_stays_owed_and_the_message_says_how_to_publish_the_others(shop):
    land(shop, 1, -5)  # a bad correction
    land(shop, 3, 3)
    output = shop.build(passes=False)
    assert totals(shop) == {1: 10, 2: 7}
    assert "layergate build --date 2024-01-03 -s ods_shop_orders+" in output

    assert rewritten_by(shop, "layergate", "build", "--date", "2024-01-03", "-s", "ods_shop_orders+") == [3]
    assert rewritten_by(shop, "dbt", "build", passes=False) == []
    land(shop, 1, 6)
    shop.build()
    assert totals(shop) == {1: 6, 2: 7, 3: 3}


def test_a_skipped_or_killed_day_stays_owed(shop):
    land(shop, 3, 3)
    shop.build("-s", "buffer_shop_orders")
    endless = ["copy (select 1) to 'paused'", "select sum(hash(i)) from range(1000000000000) t(i)"]
    shop.model("dws_shop_daily", DAILY, post_hook=endless)
    build = shop.start("dbt", "build")
    while not (shop.root / "paused").exists():
        assert build.process.is_alive()
        time.sleep(0.05)
    os.kill(build.process.pid, signal.SIGKILL)
    build.wait()

    assert totals(shop) == {1: 10, 2: 7}
    shop.model("dws_shop_daily", DAILY)
    assert rewritten_by(shop, "dbt", "build") == [3]


def test_a_misfit_blocks_with_file_and_column_and_a_wider_type_reaches_every_layer(shop):
    land(shop, 3, 1, 2.6)
    output = shop.build(passes=False)
    assert "landing/orders/2024-01-03.csv, line 3:" in output
    assert "qty = 2.6 does not fit BIGINT exactly" in output
    assert shop.status()["buffer_shop_orders"] == "blocked"

    shop.edit(
        "models/buffer/shop/source_shop_orders.yml",
        "qty\n            data_type: bigint",
        "qty\n            data_type: double",
    )
    shop.build()
    assert totals(shop) == {1: 10, 2: 7, 3: 3.6}


def test_an_undeclared_column_is_reported(shop):
    shop.land("orders/2024-01-03.csv", "qty,id,tip\n6,2,4\n")
    assert "The column `tip` of 2024-01-03.csv is not loaded" in shop.build()
    assert "tip" in shop.results()["buffer_shop_orders"]["notes"][0]
    assert "added tip" in shop.rules("buffer_shop_orders")["expect_schema_to_be_unchanged"]["detail"]
    assert totals(shop)[3] == 6


def test_files_that_are_archived_or_compressed_delete_and_double_nothing(shop):
    (shop.root / "landing/orders/2024-01-01.csv").unlink()
    second = shop.root / "landing/orders/2024-01-02.csv"
    shop.land("orders/2024-01-02.csv.gz", gzip.compress(second.read_bytes()))
    second.unlink()
    shop.build()
    assert totals(shop) == {1: 10, 2: 7}
    assert "would lose history: the files of 2024-01-01 are gone" in shop.build("--full-refresh", passes=False)

    land(shop, 1, 4, name="2024-01-01_v2.csv")  # an addition or a replacement?
    assert "This file was loaded and is gone" in shop.build(passes=False)
    assert rewritten_by(shop, "layergate", "build", "--date", "2024-01-01") == [1]
    assert totals(shop) == {1: 4, 2: 7}


def test_an_undated_file_keeps_the_day_on_which_it_was_first_loaded(shop):
    first = land(shop, 7, 1, name="first.csv")
    shop.layergate("build", "--date", "2024-01-03")
    land(shop, 7, 2, name="first.csv")
    shop.build()
    assert totals(shop) == {1: 10, 2: 7, 3: 2}

    first.unlink()  # taken away once loaded, and followed by another on the same day
    land(shop, 8, 30, name="second.csv")
    shop.layergate("build", "--date", "2024-01-03")
    assert totals(shop) == {1: 10, 2: 7, 3: 32}


def test_a_day_waits_for_its_done_marker(project):
    for day in (1, 2):
        project.land(f"orders/dt=2024-01-0{day}/part-0.csv", f"id\n{day}\n")
    project.land("orders/dt=2024-01-01/_SUCCESS", "")
    project.new("orders", "--done-marker", "_SUCCESS")
    assert "Waiting for the done marker of 2024-01-02" in project.build()
    assert project.table("ods_shop_orders") == [(1, date(2024, 1, 1), "dt=2024-01-01/part-0.csv")]
    project.land("orders/dt=2024-01-02/_SUCCESS", "")
    project.build()
    assert project.table("ods_shop_orders", "id") == [(1,), (2,)]


def test_a_backfill_rewrites_exactly_its_days_and_a_dry_run_only_says_so(shop):
    exposure = {"name": "board", "type": "dashboard", "owner": {"name": "ops"}, "depends_on": ["ref('dws_shop_daily')"]}
    shop.write("models/exposures.yml", {"exposures": [exposure | {"config": {"meta": {"asset_level": "A1"}}}]})
    assert shop.layergate("build", "--dry-run").stdout == "Every day is current.\n"
    land(shop, 3, 3)
    land(shop, 4, 4)
    forecast = shop.layergate("build", "--from", "2024-01-02", "--to", "2024-01-03", "--dry-run").stdout
    assert (
        "dws_shop_daily      1 day new: 2024-01-03\n                    1 day redone: 2024-01-02 (rows of ods_shop_orders changed)"
        in forecast
    )
    assert "Reaches board (A1, owner ops)" in forecast
    assert totals(shop) == {1: 10, 2: 7}

    for _ in range(2):
        assert rewritten_by(shop, "layergate", "build", "--from", "2024-01-02", "--to", "2024-01-03") == [2, 3]
    assert totals(shop) == {1: 10, 2: 7, 3: 3}
    for mistake in (["--date", "1/2/2024"], ["--to", "2024-01-01"], ["--no-such-flag"]):
        assert shop.layergate("build", *mistake).returncode == 2


def test_days_pass_through_a_plain_table_and_a_model_that_computes_its_day_is_redone_whole(shop):
    shop.model("tmp_shop_orders", "from {{ ref('ods_shop_orders') }}")
    shop.model("dws_shop_daily", DAILY.replace("ods_shop", "tmp_shop"))
    shop.build()
    land(shop, 2)  # corrected to nothing
    land(shop, 3, 3)
    assert rewritten_by(shop, "dbt", "build") == [3]
    assert totals(shop) == {1: 10, 3: 3}

    shop.model(
        "dws_shop_daily", DAILY.replace("select dt,", "select dt - 1 as dt,").replace("group by dt", "group by 1")
    )
    land(shop, 4, 4)
    assert "redoes every day, because the model's day is computed" in shop.build()
    assert totals(shop) == {31: 10, 2: 3, 3: 4}


def test_a_trial_build_never_replaces_published_days_or_marks_them_done(shop):
    land(shop, 1, 6)
    shop.build("--empty")
    assert totals(shop) == {1: 10, 2: 7}
    shop.build("--empty", "--full-refresh")
    shop.build()
    assert totals(shop) == {1: 6, 2: 7}


def test_files_that_are_copied_or_renamed_double_nothing_and_a_date_far_ahead_is_refused(shop):
    folder = shop.root / "landing" / "orders"
    undated = land(shop, 7, 1, name="extra.csv")
    shop.layergate("build", "--date", "2024-01-01")
    (folder / "archive").mkdir()
    undated.rename(folder / "archive" / "extra.csv")
    shutil.copy(folder / "2024-01-01.csv", folder / "2024-01-01 (1).CSV")
    shop.land("orders/2024-01-01.csv.gz", gzip.compress((folder / "2024-01-01.csv").read_bytes()))
    (folder / "2024-01-02.csv").rename(folder / "2024-01-03.csv")
    shop.build()
    assert totals(shop) == {1: 11, 3: 7}

    land(shop, 4, 4, name="2094-01-04.csv")
    assert "Its date is over a year ahead" in shop.build(passes=False)


def test_a_change_of_columns_never_erases_or_rounds_days_whose_files_are_gone(project):
    source, ods = "models/buffer/shop/source_shop_orders.yml", "models/ods/shop/ods_shop_orders.sql"
    first = land(project, 1, 1.5)
    land(project, 2, 2)
    project.new("orders")
    project.build()
    first.unlink()

    project.edit(source, '"decimal(38, 3)"', "integer")
    assert "would round or erase its values on days that are not being rebuilt" in project.build(passes=False)
    project.edit(source, "data_type: integer", "data_type: double")
    project.edit(source, "- name: qty", "- name: quantity\n            config: {meta: {aliases: [qty]}}")
    project.edit(ods, "qty", "quantity")
    project.edit("models/ods/shop/ods_shop_orders.yml", "lifecycle: forever", "restate: none")
    assert "Rebuild them with `layergate build --from`" in project.build(passes=False)
    assert project.layergate("build", "--from", "2024-01-01", "-s", "ods_shop_orders").returncode == 0
    assert project.table("ods_shop_orders", "quantity") == [(1.5,), (2,)]

    project.rows("drop table buffer_shop_orders")
    project.build()
    assert (project.table("buffer_shop_orders", "quantity"), len(project.table("ods_shop_orders"))) == ([(2,)], 2)
