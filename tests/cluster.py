"""Trino with Iceberg on local files, and projects that build there."""

import subprocess
import time
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import trino

from layergate.engines.trino.warehouse import Trino
from nightly import free_port
from support import Project, in_order

JVM = ["-Xmx2G", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=400M", "-Djdk.attach.allowAttachSelf=true"]  # fmt: skip


@contextmanager
def running(java, home, folder, *, with_worker):
    """Yields the coordinator's port. With a worker, the coordinator runs no part of any query."""
    ports = [free_port() for _ in range(1 + with_worker)]
    with ExitStack() as stack:
        started = []
        for port in ports:
            node = folder / f"node{port}"
            settings = {
                "node.environment": "test", "node.id": node.name, "node.bind-ip": "127.0.0.1",
                "node.internal-address": "127.0.0.1", "http-server.http.port": port,
                "coordinator": str(port == ports[0]).lower(), "discovery.uri": f"http://127.0.0.1:{ports[0]}",
                "plugin.dir": node / "plugin", "query.max-history": 20, "query.min-expire-age": "20s",
            } | ({"node-scheduler.include-coordinator": "false"} if with_worker and port == ports[0] else {})  # fmt: skip
            lake = {"connector.name": "iceberg", "iceberg.catalog.type": "TESTING_FILE_METASTORE"}
            files = {
                "config": settings,
                "catalog/lake": lake | {"hive.metastore.catalog.dir": (folder / "lake").as_uri()},
                "catalog/scratch": {"connector.name": "memory"},
            }
            for name, values in files.items():
                Project(node).write(f"etc/{name}.properties", "".join(f"{k}={v}\n" for k, v in values.items()))
            (node / "plugin").mkdir()
            for plugin in ("iceberg", "memory"):
                (node / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
            command = [
                java,
                *JVM,
                "-Dconfig=etc/config.properties",
                "-cp",
                f"{home}/lib/*",
                "io.trino.server.TrinoServer",
            ]
            log = stack.enter_context((node / "log").open("w"))
            process = stack.enter_context(subprocess.Popen(command, cwd=node, stdout=log, stderr=log))
            stack.callback(process.kill)
            started.append((process, node / "log"))
        for process, log in started:
            while "SERVER STARTED" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
        while Trino(connect(ports[0], "any")).value("select count(*) from system.runtime.nodes") < len(ports):
            time.sleep(0.2)
        yield ports[0]


def connect(port, schema, timezone="UTC"):
    return trino.dbapi.connect(
        host="127.0.0.1", port=port, user="tester", catalog="lake", schema=schema, timezone=timezone
    )


def new_schema(port):
    schema = f"s{uuid4().hex[:12]}"
    connect(port, schema).cursor().execute(f"create schema {schema}").fetchall()
    return schema


class ClusterProject(Project):
    """Its default target is Trino, in a schema of its own. `rows` takes Trino's SQL."""

    @classmethod
    def on(cls, port, project):
        moved = cls(project.root)
        moved.schema = new_schema(port)
        moved.connection = connect(port, moved.schema)
        cluster = {"type": "trino", "method": "none", "user": "tester", "host": "127.0.0.1", "port": port}
        moved.set_target(
            "cluster", cluster | {"database": "lake", "schema": moved.schema, "threads": 4, "timezone": "UTC"}
        )
        return moved

    def rows(self, sql):
        return self.query(sql)[1]

    def query(self, sql):
        cursor = self.connection.cursor().execute(sql.replace("main_", f"{self.schema}_"))
        rows = [tuple(row) for row in cursor.fetchall()]
        return [column[0] for column in cursor.description or ()], rows

    def wait_for_statements(self):
        running = "state not in ('FINISHED', 'FAILED') and source like 'dbt%' and not regexp_like(query, '(?i)^select')"
        deadline = time.monotonic() + 10  # a statement whose client has gone can stay FINISHING
        while time.monotonic() < deadline and self.rows(
            f"select 1 from system.runtime.queries where {running} and query like '%{self.schema}%'"
        ):
            time.sleep(0.2)

    def table(self, name, columns="*"):
        try:
            rows = self.rows(f"select {columns} from {name}")
        except trino.exceptions.TrinoUserError as error:
            assert error.error_name in ("TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND")
            return None
        return in_order(rows)

    def tables(self):
        own = f"table_schema in ('{self.schema}', 'main_audit', 'main__layergate') and table_name != 'identity_v1'"
        found = self.rows(f"select table_schema, table_name from information_schema.tables where {own}")
        return {
            name if schema == self.schema else f"{schema.replace(self.schema, 'main')}.{name}" for schema, name in found
        }
