"""Adapters that have no engine of their own. `ADAPTERS="spark clickhouse"` chooses among them."""

import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

import pytest

from engines import OnPostgres
from nightly import free_port
from serving import absent, listens, program, running
from support import REPOSITORY, Project

ADAPTERS = os.environ.get("ADAPTERS", "otherduck").split()
SERVERS = REPOSITORY / ".venv" / "servers"
"""An environment with Spark and fakesnow, whose versions of pandas and sqlglot need not be ours."""


class OnAnyAdapter(Project):
    def rows(self, sql):
        done = self.dbt("show", "--inline", sql, "--output", "json", "--quiet", "--limit", "-1")
        assert done.returncode == 0, done.output
        return [tuple(row.values()) for row in json.loads(done.stdout)["show"]]

    def table(self, name, columns="*"):
        return sorted(self.rows(f"select {columns} from {{{{ ref('{name}') }}}}"))

    def listed(self, suffix=""):
        """The names of the tables in the target's schema, or in the one with this suffix."""
        schema = f"api.Relation.create(target.database or none, target.schema ~ '{suffix}').quote(false, false)"
        macro = f"{{% macro listed() %}}{{% for row in list_relations_without_caching({schema}) %}}{{{{ print('listed ' ~ row[0 if target.type == 'clickhouse' else 1]) }}}}{{% endfor %}}{{% endmacro %}}"
        self.write("macros/listed.sql", macro)
        done = self.dbt("run-operation", "listed", "--quiet")
        assert done.returncode == 0, done.output
        names = {line.split()[1].lower() for line in done.stdout.splitlines() if line.startswith("listed ")}
        # The emulator keeps temporary tables.
        return {name for name in names if self.adapter != "snowflake" or not name.endswith("__dbt_tmp")}


@pytest.fixture(params=ADAPTERS)
def project(request, project, monkeypatch):
    monkeypatch.setenv("TEST_IMPORT", "adapters.stand_ins")
    kind, own = request.param, {"schema": f"s{uuid4().hex[:8]}", "threads": 2, "host": "127.0.0.1"}
    if kind in ("spark", "clickhouse", "snowflake") and not find_spec(f"dbt.adapters.{kind}"):
        absent(f"dbt-{kind}")
    if kind == "otherduck":
        target = project.target("dev")
    elif kind == "otherpg":
        target = OnPostgres(request.getfixturevalue("postgresql").url.port).project(project).target("dev")
    elif kind == "spark":
        target = own | {"method": "thrift", "port": request.getfixturevalue("spark_port")}
    elif kind == "clickhouse":
        monkeypatch.setenv("TEST_CHDB", str(project.root.with_name("clickhouse")))
        target = own | {"driver": "http", "threads": 1}
    else:
        made_up = {"account": "emulated", "user": "tester", "password": "made-up", "database": "db", "threads": 1}
        target = own | made_up | {"port": request.getfixturevalue("snowflake_port"), "protocol": "http"}
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        target |= {"platform_detection_timeout_seconds": 0, "retry_on_database_errors": False}
    project.set_target("dev", target | {"type": kind})
    moved = OnAnyAdapter(project.root)
    moved.adapter = kind
    return moved


@pytest.fixture(scope="session")
def spark_port(tmp_path_factory):
    home = next(SERVERS.glob("lib/*/site-packages/pyspark"), None) or absent("pyspark")
    folder, port = tmp_path_factory.mktemp("spark"), free_port()
    settings = ["sql.shuffle.partitions=1", "ui.enabled=false", "sql.session.timeZone=UTC", f"sql.warehouse.dir={folder}/tables"]  # fmt: skip
    settings += ["driver.bindAddress=127.0.0.1", "driver.host=127.0.0.1"]
    command = [home / "bin/spark-submit", "--master", "local[1]", "--driver-memory", "1g"]
    command += [part for setting in settings for part in ("--conf", f"spark.{setting}")]
    command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]
    command += [
        "--hiveconf",
        "hive.server2.thrift.bind.host=127.0.0.1",
        "--hiveconf",
        f"hive.server2.thrift.port={port}",
    ]
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": str(SERVERS / "bin/python"),
    }
    program("java")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with running(command, lambda: listens(port), cwd=folder, env=os.environ | environment, **quiet):
        yield port


@pytest.fixture(scope="session")
def snowflake_port():
    python, port = SERVERS / "bin/python", free_port()
    if not python.exists():
        absent("fakesnow")
    with running([python, Path(__file__).with_name("snowflake_emulator.py"), str(port)], lambda: listens(port)):
        yield port


def pytest_collection_modifyitems(items):
    """A test that is marked `adapter(...)` concerns only that one."""
    marked = ((item, item.get_closest_marker("adapter")) for item in items)
    items[:] = [item for item, marker in marked if not marker or item.callspec.params["project"] in marker.args]
