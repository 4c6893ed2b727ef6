"""Builds that are killed, that run at once, or that find the warehouse or the ledger taken."""

import json
import os
import signal
import time

import duckdb
import pytest

from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")
PAUSING = """
    import pathlib, time

    def model(dbt, session):
        dbt.ref("ods_orders")
        pathlib.Path("paused").touch()
        for _ in range(1200):
            if not pathlib.Path("hold").exists():
                break
            time.sleep(0.05)
        return session.sql("select 1 as id")
"""


def paused_build(project):
    project.write("hold", "")
    (project.root / "paused").unlink(missing_ok=True)
    build = project.start("dbt", "build")
    while not (project.root / "paused").exists():
        assert build.process.is_alive()
        time.sleep(0.05)
    return build


@pytest.fixture
def pausing(project):
    project.model("ods_orders", "select 1 as id", between("id", 1), materialized="incremental")
    project.write("models/dwd/dwd_slow.py", PAUSING)
    return project


def test_status_works_during_a_build_and_a_second_build_waits_its_turn(pausing):
    build = paused_build(pausing)
    status = json.loads(pausing.layergate("status", "--json").stdout)
    second = pausing.start("dbt", "build", "-s", "ods_orders")
    while "Another process is building the target dev." not in second.printed_so_far():
        assert second.process.is_alive()
        time.sleep(0.05)
    site = pausing.layergate("docs")
    (pausing.root / "hold").unlink()

    assert build.wait().returncode == 0
    assert (status["run"]["status"], status["run"]["building"]) == ("running", ["dwd_slow"])
    assert [(model["name"], model["status"]) for model in status["models"]] == [("ods_orders", "published")]
    assert second.wait().returncode == 0
    assert site.returncode == 0
    assert pausing.table("ods_orders") == [(1,), (1,)]


def test_a_killed_build_is_recorded_as_interrupted_and_the_next_finishes_the_work(pausing):
    build = paused_build(pausing)
    os.kill(build.process.pid, signal.SIGKILL)
    build.wait()
    assert pausing.status() == {"ods_orders": "published", "dwd_slow": "interrupted"}
    (pausing.root / "hold").unlink()
    pausing.build()
    assert pausing.table("dwd_slow") == [(1,)]


def test_a_kill_between_the_write_and_the_audit_publishes_nothing(project):
    project.model("dwd_orders", "select 1 as id", between("id", 1), materialized="incremental")
    project.build()
    endless = "select sum(hash(i)) from range(1000000000000) t(i)"
    hooks = ["insert into {{ this }} values (-1)", "copy (select 1) to 'paused'", endless]
    project.model("dwd_orders", "select 2 as id", materialized="incremental", post_hook=hooks)
    build = paused_build(project)
    os.kill(build.process.pid, signal.SIGKILL)
    build.wait()
    assert project.table("dwd_orders") == [(1,)]


def test_a_held_warehouse_is_named_with_its_process_and_status_still_works(project):
    project.model("dwd_orders", "select 1 as id")
    project.build()
    with duckdb.connect(project.root / "warehouse.duckdb"):
        refused = project.dbt("build")
        assert project.status() == {"dwd_orders": "published"}
    assert refused.returncode == 2
    assert f"(PID {os.getpid()}). Close it and run again." in refused.output.splitlines()[-1]


def test_a_damaged_ledger_stops_the_build_with_its_path_and_the_fix(project):
    project.model("dwd_orders", "select 1 as id")
    project.write(".layergate/ledger.db", "not a database, but long enough to be taken for one" * 50)
    for done in (project.dbt("build"), project.layergate("status")):
        assert done.returncode == 2
        assert "ledger.db: file is not a database. Restore it, or move it away" in done.output
