"""Runs ingest, in process or killed again and again, and reads what it landed."""

import json
import sqlite3
import time
from contextlib import closing

from layergate.ingest.fetching import fetch
from layergate.ingest.request import FetchRequest
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import list_files
from layergate.landing.parquet import is_full_load, read_parquet
from layergate.project.config import load_config
from layergate.project.files import Files, Ingest


def killed_and_rerun(project, rng, folder, change, *, rounds, env=None):
    """Each round changes the source, then kills an ingest soon after it starts to write. Returns how many died."""
    died = 0
    for _ in range(rounds):
        change()
        stale = set(folder.glob(".draft-*"))
        running = project.start("layergate", "ingest", env=env)
        while running.process.is_alive() and not set(folder.glob(".draft-*")) - stale:
            time.sleep(0.001)
        time.sleep(rng.choice([0, 0.002, 0.01, 0.05, 0.2]) * rng.random())
        running.process.kill()
        died += running.wait().returncode == -9
    assert project.layergate("ingest", env=env).returncode == 0
    assert not list(folder.glob(".draft-*"))
    return died


def fetcher(project, address, *, key=("id",), kind="parquet", zone="UTC", **declared):
    """Returns a function that ingests one source into landing/orders, in this process."""
    project.write("layergate.yml", {"connections": {"db": address}, "timezone": zone})
    layout = Layout(Files(folder="landing/orders", format=kind, key=list(key)), [])

    def ingest(*, full=False, appends=False, **changed):
        spec = Ingest(connection="db", **declared | changed)
        return fetch(
            project.root, load_config(project.root), FetchRequest(spec, layout, "tests", full, appends=appends)
        )

    return ingest


def landed(project, *columns):
    """The changes in landing/orders, in order: each one's operation, and these columns."""
    layout, changes = Layout(Files(folder="landing/orders", format="parquet"), [Field(name) for name in columns]), []
    for file in list_files(project.root, layout.spec).files:
        changes += [("truncate",)] * is_full_load(file)
        for rows in read_parquet(file, layout):
            changes += [(row.get("_change.op", "upsert"), *map(row.get, columns)) for row in rows.to_pylist()]
    return changes


def as_written_by_0_2_0(folder):
    """Takes out of a folder all that ingest has recorded since that release."""
    with closing(sqlite3.connect(folder / ".ingest.db")) as database:
        [(stored,)] = database.execute("select json from position")
        known = ("columns", "shape", "floor", "full", "day", "number", "renames", "offsets of ")
        position = {name: value for name, value in json.loads(stored).items() if name.startswith(known)}
        database.execute("update position set json = ?", [json.dumps(position)])
        database.executescript("drop table keys; pragma user_version = 0")
