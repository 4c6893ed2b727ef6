"""Builds of the example with a full disk, a ledger in trouble, rivals, a file in mid-write and the wrong versions."""

import os
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import duckdb
import pytest

from layergate import __version__

FREE_KB = [int(kb) for kb in os.environ.get("FAULT_FREE_KB", "1500").split()]


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "none", folder], capture_output=True, check=False
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("free_kb", FREE_KB)
def test_a_full_disk(night, tmp_path, free_kb):
    with small_disk(tmp_path / "disk") as disk:
        project = night.copy(disk / "example")
        (disk / "ballast").write_bytes(b"x" * (shutil.disk_usage(disk).free - free_kb * 1000))
        done = project.start("dbt", "build").wait(is_interrupted=True)  # dbt prints tracebacks when it cannot log
        assert done.returncode != 0
        assert "No space left" in done.output or "disk is full" in done.output
        (disk / "ballast").unlink()
        night.check_whole(project)
        night.check_recovers(project)


def refused(night, project, cause, *, env=None):
    done = project.dbt("build", env=env)
    assert (done.returncode, cause in done.output) == (2, True)
    assert night.state(project) == night.before


def once_it_has_started(project, build):
    with closing(sqlite3.connect(project.root / ".layergate" / "ledger.db", timeout=30)) as ledger:
        while not ledger.execute("select 1 from model_results where finished_at is null").fetchall():
            assert build.process.is_alive()
            time.sleep(0.005)


def take_the_release_over(night, project):
    """A new ledger does not have the run that made the release."""
    night.land(project)
    output = project.build(passes=False)
    assert "layergate take-over morning_report file" in output
    assert project.layergate("take-over", "morning_report", "file").returncode == 0
    return output


def test_a_ledger_that_is_read_only_or_damaged_stops_the_build(night, tonight):
    ledger = tonight.root / ".layergate" / "ledger.db"
    ledger.chmod(0o444)
    refused(night, tonight, "ledger.db: attempt to write a readonly database", env={"TEST_UNPRIVILEGED": "1"})
    for file in ledger.parent.glob("ledger.db*"):
        file.chmod(0o644)
    whole = ledger.read_bytes()
    ledger.write_bytes(whole[:4096] + b"\xff" * (len(whole) - 4096))
    refused(night, tonight, "malformed. Restore it, or move it away")
    ledger.rename(ledger.with_name("damaged"))
    assert "The ledger lacks the last build of this warehouse" in take_the_release_over(night, tonight)
    night.check_recovers(tonight)


@pytest.mark.parametrize("fault", ["locked", "deleted"])
def test_a_ledger_that_fails_in_mid_build_leaves_the_gate_standing(night, tmp_path, fault):
    project = night.copy(tmp_path / "example", spoiled=True)
    ledger, build = project.root / ".layergate" / "ledger.db", project.start("dbt", "build")
    once_it_has_started(project, build)
    with closing(sqlite3.connect(ledger, isolation_level=None, timeout=30)) as rival:
        if fault == "locked":
            rival.execute("begin immediate")
        else:
            for file in ledger.parent.glob("ledger.db*"):
                file.unlink()
        output = build.wait().output
    assert "BLOCKED  ods_flights_departures" in output
    assert {"locked": "is locked. Close the program", "deleted": "was deleted"}[fault] in output
    night.check_whole(project)
    if fault == "deleted":
        take_the_release_over(night, project)
    night.check_recovers(project)


def test_two_builds_at_once_and_another_process_on_the_warehouse(night, tonight):
    with duckdb.connect(tonight.root / "warehouse.duckdb"):
        assert f"(PID {os.getpid()}). Close it and run again." in tonight.dbt("build").output
    assert night.state(tonight) == night.before
    both = [build.wait() for build in [tonight.start("dbt", "build") for _ in range(2)]]
    assert [done.returncode for done in both] == [0, 0]
    assert night.state(tonight) == night.after


@pytest.mark.parametrize("unit", ["bytes", "lines"])
def test_a_file_that_is_still_being_written(night, tonight, unit):
    file = tonight.root / "data/flights/2013-02-14.csv"
    whole, stop = file.read_bytes(), threading.Event()
    pieces = (
        whole.splitlines(keepends=True) if unit == "lines" else [whole[i : i + 37] for i in range(0, len(whole), 37)]
    )

    def write():
        with file.open("wb", buffering=0) as growing:
            for piece in pieces[:-1]:
                growing.write(piece)
                if stop.wait(0.05):
                    return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        output = tonight.build(passes=False)
    finally:
        stop.set()
        writer.join()
    assert "still being written" in output
    night.check_whole(tonight)
    night.check_recovers(tonight)


def test_stale_macros_and_an_unsupported_dbt(night, tonight):
    def stamp(old, new):
        for file in (tonight.root / "macros/layergate").iterdir():
            tonight.edit(file, f"layergate {old}.", f"layergate {new}.")

    refused(
        night,
        tonight,
        "cannot gate dbt-core 1.14.0. Install dbt-core 1.10",
        env={"TEST_DBT_VERSION": "1.14.0"},
    )
    stamp(__version__, "99.0.0")
    refused(night, tonight, "Upgrade layergate.")
    stamp("99.0.0", "0.0.1")
    refused(night, tonight, f"from layergate 0.0.1, and {__version__} is installed. Run `layergate init`")
    assert "The old ones are in .layergate/macros-0.0.1" in tonight.layergate("init").stdout
    assert "layergate init" not in night.check_recovers(tonight)
