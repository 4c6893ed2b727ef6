"""One night of the example, built undisturbed, to hold disturbed builds of it against."""

import os
import shutil
import time

import duckdb
import pytest

from support import Project, run

LAST, CORRECTED = "2013-02-14", "2013-02-11"


def contents(file):
    """A digest of each table's rows. Which run quarantined or released a row, and when, differs from build to build."""
    if not file.exists():
        return {}
    with duckdb.connect(file) as connection:
        found = connection.execute(
            "select schema_name, table_name from duckdb_tables() where schema_name <> '_layergate'"
        )
        kept = "columns(lambda c: c not in ('_run', '_quarantined_at', 'run', 'released_at'))"
        return {
            name: connection.execute(
                f"select count(*), sum(hash(t)::hugeint) from (select {kept} from {schema}.{name}) t"
            ).fetchone()
            for schema, name in found.fetchall()
        }


class Night:
    """The last day lands, and an earlier one is corrected. Spoiled, three of its flights have no destination."""

    def __init__(self, folder):
        assert run("layergate", "init", "--example", cwd=folder).returncode == 0
        self._template = project = Project(folder)
        for file in folder.glob("data/*/2013-01-*"):  # two weeks are enough
            file.unlink()
        self._files = {file.relative_to(folder): file.read_bytes() for file in folder.glob(f"data/*/{LAST}.*")}
        for path in self._files:
            (folder / path).unlink()
        project.build()
        self.before = self.state(project)
        earlier = (folder / f"data/flights/{CORRECTED}.csv").read_bytes()
        self._files[f"data/flights/{CORRECTED}.csv"] = b"".join(earlier.splitlines(keepends=True)[:-5])
        undisturbed, started = self.copy(folder.with_name(f"{folder.name}-undisturbed")), time.monotonic()
        undisturbed.build()
        self.seconds, self.after = time.monotonic() - started, self.state(undisturbed)
        assert self.after["release"] != self.before["release"]
        blocked = self.copy(folder.with_name(f"{folder.name}-blocked"), spoiled=True)
        blocked.build(passes=False)
        assert blocked.rows("select count_if(destination is null) from ods_flights_departures") == [(0,)]
        as_received = ("buffer_flights_departures", "ods_flights_departures__rejected")
        self._holding_bad_rows = {name: self.state(blocked)[name] for name in as_received}

    def copy(self, folder, *, spoiled=False):
        project = Project(shutil.copytree(self._template.root, folder))
        self.land(project, spoiled=spoiled)
        return project

    def land(self, project, *, spoiled=False):
        for path, content in self._files.items():
            file = project.write(
                path, content.replace(b",IAH,", b",NA,", 3) if spoiled and LAST in str(path) else content
            )
            os.utime(file, (time.time() - 60,) * 2)  # or a build would spend its first second waiting for it

    def state(self, project):
        release = contents(project.root / "releases" / "morning_report.duckdb")
        return contents(project.root / "warehouse.duckdb") | {"release": release}

    def check_whole(self, project, *, was_empty=False):
        """Each table is as it was, or as the good night leaves it: so it has no failing row, and has lost none."""
        now = self.state(project)
        allowed = {name: [rows, self.before[name], *([None, {}] * was_empty)] for name, rows in self.after.items()}
        for name, rows in self._holding_bad_rows.items():  # whose rules, if any, those rows pass
            allowed.setdefault(name, [None]).append(rows)
        # dbt drops the table that it has replaced only after the commit.
        allowed |= {f"{name}__dbt_backup": [None, rows] for name, rows in self.before.items()}
        assert [name for name in {*now, *allowed} if now.get(name) not in allowed.get(name, [])] == []

    def check_recovers(self, project):
        self.land(project)
        output = project.build()
        assert {name: rows for name, rows in self.state(project).items() if "__rejected" not in name} == self.after
        return output


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    return Night(tmp_path_factory.mktemp("night"))


@pytest.fixture
def tonight(night, tmp_path):
    """The example, with the night's files landed and not yet built."""
    return night.copy(tmp_path / "example")
