"""The world on disk, as a dbt project that is built inside this process."""

import io
import os
import re
import sys
import textwrap
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from decimal import Decimal
from unittest.mock import patch

import duckdb
from dbt.cli.main import dbtRunner

from layergate.cli.main import main
from nights.world import COLUMNS
from support import Project, between, not_null, rule

FAST = ["--threads", "1", "--log-level-file", "none", "--no-write-json", "--no-use-colors"]
SET_ASIDE = {"severity": "warning", "meta": {"quarantine": True, "id": "not_too_many"}}


class SharedWithDbt(Project):
    opened = staticmethod(duckdb.connect)  # dbt runs in this process, and keeps the file open


class Shop(Project):
    def __init__(self, root, world, engine):
        super().__init__(root)
        self.world, self.output, self.counts = world, "", Counter()
        self.root.mkdir(parents=True)
        os.chdir(self.root)
        assert self.command("layergate", "init") == 0, self.output
        self.warehouse = engine.project(SharedWithDbt(root))

    def command(self, program, *arguments):
        """The exit status. What it printed is in `output`."""
        arguments = [*map(str, arguments), *(FAST if arguments[0] == "build" else [])]
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            status = _dbt(arguments) if program == "dbt" else _layergate(arguments)
        self.output = output.getvalue()
        return status

    def everything(self):
        """The rows of each published table and each quarantine."""
        names = [name for name in self.warehouse.tables() if "." not in name or name.endswith("quarantine")]
        return {name.rpartition(".")[2]: _rows(self.warehouse, name) for name in names if name not in COLUMNS}

    def write_project(self):
        world = self.world
        sources = [_source(feed, self.folder_of(feed)) for feed in world.feeds.values()]
        self.write(
            "models/sources.yml",
            {"sources": [{"name": "shop", "schema": self.warehouse.schema, "tables": sources}]},
        )
        lifecycles = [
            {"name": name, "config": {"meta": {"lifecycle": f"{days}d"}}} for name, days in world.lifecycles.items()
        ]
        self.write("models/lifecycles.yml", {"models": lifecycles})
        for name, model in world.models.items():
            self.write(f"models/{name.split('_')[0]}/{name}.sql", _sql(model, world))
        for name, rows in world.seeds.items():
            self.write(f"seeds/{name}.csv", _csv(rows[0], rows))
        held = {"severity": "warning", "meta": {"quarantine": True}}
        known = {
            "ods_events": rule("column_values_to_exist_in", column="channel", model="channels", **held),
            "ods_orders": not_null("category", **held),
        }
        for name in known.keys() & world.models.keys():
            limits = world.limits[name]
            self.suite(
                name, between("qty", limits.lowest), between("qty", None, limits.highest, **SET_ASIDE), known[name]
            )

    def folder_of(self, feed):
        return f"landing/{feed.name}"

    def deliver(self, feed, day, files):
        for number, rows in enumerate(files, 1):
            name = f"{day}_{number}.csv" if day else "export.csv"
            self.put(f"{feed.name}/{name}", _csv(COLUMNS[feed.name], rows))

    def put(self, name, text):
        os.utime(self.land(name, text), (time.time() - 10,) * 2)  # the loader waits for a file under a second old

    def archive(self, feed, day):
        for file in self.root.glob(f"landing/{feed.name}/{day}_*"):
            file.unlink()


class ShopWithoutFiles(Shop):
    """For an engine that reads no files. Each delivery replaces its day in the feed's source table."""

    def deliver(self, feed, day, files):
        columns = COLUMNS[feed.name] | {"dt": "date", "_seq": "bigint"}
        rows = [row for position, rows in enumerate(files) if rows not in files[:position] for row in rows]
        cells = [[(row | {"dt": day, "_seq": i})[name] for name in columns] for i, row in enumerate(rows)]
        typed = [", ".join(f"cast('{v}' as {t})" for v, t in zip(row, columns.values(), strict=True)) for row in cells]
        self.warehouse.rows(f"create table if not exists {feed.name} ({', '.join(map(' '.join, columns.items()))})")
        self.warehouse.delete(feed.name, f"dt = date '{day}'")
        if typed:
            self.warehouse.rows(f"insert into {feed.name} values ({'), ('.join(typed)})")

    def archive(self, feed, day):
        """A source table keeps its rows."""


def _dbt(arguments):
    outcome = dbtRunner().invoke(arguments)
    return 0 if outcome.success else 2 if outcome.exception else 1


def _layergate(arguments):
    with patch.object(sys, "argv", ["layergate", *arguments]):
        try:
            main()
        except SystemExit as end:
            return end.code or 0
    return 0


def _rows(warehouse, table):
    columns, rows = warehouse.query(f"select * from {table}")
    kept = [i for i, name in enumerate(columns) if name not in ("_file", "_change", "_quarantined_at")]
    return [{columns[i]: int(row[i]) if isinstance(row[i], Decimal) else row[i] for i in kept} for row in rows]


def _source(feed, folder):
    files = {"folder": folder, "format": "csv"}
    files |= {"snapshot": True, "key": ["id"]} if feed.name == "customers" else {}
    columns = [{"name": name, "data_type": kind} for name, kind in COLUMNS[feed.name].items()]
    return {"name": feed.name, "config": {"meta": {"files": files}}, "columns": columns}


def _sql(model, world):
    sql = textwrap.dedent(model.sql).replace("$factor", str(world.factors[model.name]))
    sql = re.sub(r"\[\[(.*?)]]", r"\1" if model.name in world.widened else "", sql)
    sql = re.sub(r"\bdays\((\w+)(.*?)\)", r"{{ layergate_days(ref('\1')\2) }}", sql)
    sql = re.sub(r"\bwhole\((\w+)\)", r"{{ ref('\1') }}", sql)
    return world.comments.get(model.name, "") + sql


def _csv(columns, rows):
    lines = [columns, *([str(row[column]) for column in columns] for row in rows)]
    return "".join(",".join(line) + "\n" for line in lines)
