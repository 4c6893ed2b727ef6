"""How a test gets a project, or a connection, on each engine.

Each imports its driver only when it is used, and can be handed to another process.
"""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from uuid import uuid4

from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import quote
from support import Project, in_order

ZONE = "America/New_York"


class OnDuckDB:
    name, reads_files = "duckdb", True

    def project(self, project, **profile):
        project.set_target("dev", project.target("dev") | profile)
        return project

    def with_tables_of(self, local):
        return local


@dataclass
class OnPostgres:
    """Each database sorts text as English does, and belongs to a role that is no superuser."""

    port: int
    name, reads_files = "postgres", True

    def connect(self, database, user="etl"):
        import psycopg2

        connection = psycopg2.connect(host="127.0.0.1", port=self.port, user=user, dbname=database)
        connection.autocommit = True
        return connection

    def new_database(self):
        name = f"d{uuid4().hex}"
        with closing(self.connect("postgres", "tester")) as server:
            server.cursor().execute(
                "do $$ begin create role etl login; create role analyst login; exception when duplicate_object then end $$"
            )
            server.cursor().execute(
                f"create database {name} owner etl template template0 locale_provider icu icu_locale 'en-US'"
            )
        return name

    @cached_property
    def _shared_database(self):
        return self.new_database()

    def project(self, project, **profile):
        moved = PostgresProject(project.root)
        moved.engine, moved.database = self, self.new_database()
        moved.rows("create schema main")
        target = {"type": "postgres", "host": "127.0.0.1", "port": self.port, "user": "etl", "password": "s3cret-word"}
        moved.set_target("dev", target | {"dbname": moved.database, "schema": "main", "threads": 4} | profile)
        return moved

    def with_tables_of(self, local):
        from layergate.engines.postgres.warehouse import Postgres

        connection, schema = self.connect(self._shared_database), f"s{uuid4().hex}"
        warehouse = Postgres(connection)
        warehouse.server.execute(f"create schema {schema}; set search_path = {schema}; set time zone '{ZONE}'")
        for (name,) in local.execute("show tables").fetchall():
            with warehouse.scratch():
                uploaded = warehouse.upload(DuckDB(local), quote(name))
                warehouse.server.execute(f"create table {quote(name)} as table {uploaded}")
        return connection


class PostgresProject(Project):
    """`rows` takes PostgreSQL's SQL."""

    def connect(self, user="etl"):
        connection = self.engine.connect(self.database, user)
        connection.cursor().execute("set search_path = main")
        return connection

    def rows(self, sql, user="etl"):
        return self.query(sql, user)[1]

    def query(self, sql, user="etl"):
        with closing(self.connect(user)) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return ([c.name for c in cursor.description], cursor.fetchall()) if cursor.description else ([], [])

    def replace(self, name, select):
        """In place where the table exists, as a view can stand on it."""
        self.rows(f"create table if not exists {name} as {select}; delete from {name}; insert into {name} {select}")

    def table(self, name, columns="*"):
        return in_order(self.rows(f"select {columns} from {name}")) if name in self.tables() else None

    def tables(self):
        own = "relkind in ('r', 'v', 'm') and nspname ~ '^main' and nspname != 'main__layergate'"
        found = self.rows(
            f"select nspname, relname from pg_class join pg_namespace n on n.oid = relnamespace where {own}"
        )
        return {name if schema == "main" else f"{schema}.{name}" for schema, name in found}


@dataclass
class OnTrino:
    port: int
    name, reads_files = "trino", False

    def project(self, project):
        import cluster

        return cluster.ClusterProject.on(self.port, project)

    def with_tables_of(self, local):
        import cluster
        from load_example_sources import upload

        connection = cluster.connect(self.port, cluster.new_schema(self.port), ZONE)
        for (name,) in local.execute("show tables").fetchall():
            upload(local, name, connection, connection.schema, name)
        return connection
