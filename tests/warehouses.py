"""Spark, ClickHouse and a Snowflake emulator, and projects that build there. A test's own SQL is translated for them."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from importlib import import_module
from uuid import uuid4

import sqlglot

from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal, quote
from support import PROCESSES, Project, in_order


@dataclass
class OnAdapter:
    port: int = 0
    reads_files = False

    def project(self, project):
        moved = AdapterProject(project.root)
        moved.engine, moved.schema = self, f"s{uuid4().hex[:12]}"
        own = {"type": self.name, "schema": moved.schema, "threads": 2, "host": "127.0.0.1"}
        moved.set_target("dev", own | self.target())
        self.send(
            moved,
            f"create database {moved.schema}" if self.name == "clickhouse" else f"create schema {moved.schema}",
            is_first=True,
        )
        return moved

    def environment(self, project):
        return {}

    @contextmanager
    def opened(self, folder, monkeypatch):
        """Lets `with_tables_of` use dbt's adapter in this process."""
        from layergate.dbt.invoke import parse_project
        from layergate.project.config import load_config
        from layergate.project.place import Place

        project = self.project(Project.create(folder / "shop"))
        for name, value in self.environment(project).items():
            monkeypatch.setenv(name, value)
        import_module("adapters.stand_ins")
        with parse_project(Place(project.root), load_config(project.root)).engine.opened() as self._warehouse:
            self._warehouse.create_schema(self._warehouse.own_table(project.target("dev").get("database"), ""))
            self._warehouse.run(
                self._warehouse.raw_sql(f"use {'schema' * (self.name == 'snowflake')} {project.schema}")
            )
            yield

    def with_tables_of(self, local):
        """The warehouse itself, since `layergate.validate` takes no adapter."""
        warehouse = self._warehouse
        for (name,) in local.execute("show tables").fetchall():
            columns = list(DuckDB(local).columns(quote(name)))
            rows = local.execute(f"from {quote(name)}").fetchall()
            typed = (
                ", ".join(
                    f"({literal(value)})::{c.type} as {quote(c.name)}" for value, c in zip(row, columns, strict=True)
                )
                for row in rows or [[None] * len(columns)]
            )
            select = warehouse.transpile(
                f"select * from (select {' union all select '.join(typed)}) where {bool(rows)}"
            )
            stored = warehouse.transpile(quote(name))
            warehouse.run(warehouse.raw_sql(f"drop table if exists {stored}"))
            warehouse.run(warehouse.raw_sql(f"create table {stored} {warehouse.known.table_options} as {select}"))
        return warehouse


class OnSpark(OnAdapter):
    name = "spark"

    def target(self):
        return {"method": "thrift", "port": self.port}

    def send(self, project, sql, is_first=False):
        """Each has a session of its own, which has no stale list of files."""
        from pyhive import hive

        with closing(
            hive.connect("127.0.0.1", self.port, database="default" if is_first else project.schema)
        ) as session:
            (cursor := session.cursor()).execute(sql)
            are_dates = [column[1] == "DATE_TYPE" for column in cursor.description]
            rows = [[date.fromisoformat(v) if v and is_date else v for v, is_date in zip(row, are_dates, strict=True)] for row in cursor.fetchall()]  # fmt: skip
            return [column[0] for column in cursor.description], rows

    def listed(self, project):
        schemas = self.send(project, f"show schemas like '{project.schema}*'")[1]
        return [(schema, row[1]) for (schema,) in schemas for row in self.send(project, f"show tables in {schema}")[1]]


class OnClickHouse(OnAdapter):
    """It is embedded, so only one process at a time can have it."""

    name = "clickhouse"

    def target(self):
        return {"driver": "http", "threads": 1}

    def environment(self, project):
        return {"TEST_IMPORT": "adapters.stand_ins", "TEST_CHDB": str(project.root.with_name("clickhouse"))}

    def send(self, project, sql, is_first=False):
        with ProcessPoolExecutor(1, PROCESSES) as process:
            return process.submit(
                _in_chdb, self.environment(project)["TEST_CHDB"], None if is_first else project.schema, sql
            ).result()

    def listed(self, project):
        return self.send(project, f"select database, name from system.tables where database like '{project.schema}%'")[
            1
        ]


def _in_chdb(path, database, sql):
    import clickhouse_connect

    with closing(clickhouse_connect.get_client(interface="chdb", path=path)) as client:
        if database:
            client.command(f"use {database}")
        if not sql.lower().startswith("select"):
            return client.command(sql) and ([], [])
        found = client.query(sql)
        return list(found.column_names), [list(row) for row in found.result_set]


class OnSnowflake(OnAdapter):
    name = "snowflake"

    @property
    def _login(self):
        made_up = {"account": "emulated", "user": "tester", "password": "made-up", "database": "db"}
        return made_up | {
            "host": "127.0.0.1",
            "port": self.port,
            "protocol": "http",
            "platform_detection_timeout_seconds": 0,
        }

    def target(self):
        return self._login | {"threads": 1, "retry_on_database_errors": False}

    def send(self, project, sql, is_first=False):
        from snowflake import connector

        with connector.connect(**self._login, schema=None if is_first else project.schema) as session:
            cursor = session.cursor().execute(sql)
            return [column[0].lower() for column in cursor.description], cursor.fetchall()

    def listed(self, project):
        """The emulator keeps temporary tables."""
        own = f"table_schema ilike '{project.schema}%' and table_name not ilike '%dbt_tmp'"
        listing = "select lower(table_schema), lower(table_name) from information_schema.{} where " + own
        return [row for kind in ("tables", "views") for row in self.send(project, listing.format(kind))[1]]


class AdapterProject(Project):
    def start(self, *command, env=None):
        return super().start(*command, env=self.engine.environment(self) | (env or {}))

    def model(self, name, sql, *rules, **config):
        super().model(
            name, sql if "{" in sql else sqlglot.transpile(sql, "duckdb", self.engine.name)[0], *rules, **config
        )

    def rows(self, sql):
        return self.query(sql)[1]

    def query(self, sql):
        [translated] = sqlglot.transpile(sql.replace("main_", f"{self.schema}_"), "duckdb", self.engine.name)
        return self.native(translated)

    def native(self, sql):
        names, rows = self.engine.send(self, sql) or ([], [])
        return names, list(map(tuple, rows))

    def replace(self, name, select):
        options = "engine = MergeTree order by tuple()" * (self.engine.name == "clickhouse")
        self.native(f"drop table if exists {name}")
        self.native(f"create table {name} {options} as {sqlglot.transpile(select, 'duckdb', self.engine.name)[0]}")

    def delete(self, name, condition):
        """A Hive table has no `delete`."""
        self.native(f"create table kept as select * from {name} where not ({condition})")
        self.native(f"insert overwrite {name} select * from kept")
        self.native("drop table kept")

    def table(self, name, columns="*"):
        return in_order(self.rows(f"select {columns} from {name}")) if name in self.tables() else None

    def tables(self):
        found = ((schema.replace(self.schema, "main"), name) for schema, name in self.engine.listed(self))
        return {name if schema == "main" else f"{schema}.{name}" for schema, name in found if name != "identity_v1"}


def on_adapter(name, request):
    """It starts the server that the adapter needs."""
    if name == "clickhouse":
        return OnClickHouse()
    return {"spark": OnSpark, "snowflake": OnSnowflake}[name](request.getfixturevalue(f"{name}_port"))
