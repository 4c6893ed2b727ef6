"""The twenty rules on PostgreSQL with its default settings: by themselves, and in a whole build, beside dbt tests."""

import argparse
import os
import sys
from contextlib import closing

from served import compare, project

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import duckdb
import great_expectations as gx
import psycopg2
from builds import REPOSITORY
from great_expectations.expectations.registry import get_expectation_impl
from lineitem import RULES, database

import layergate
from layergate.engines.postgres.warehouse import Postgres
from layergate.warehouse.duck import DuckDB

sys.path.append(str(REPOSITORY / "tests"))
from serving import postgresql_server

TESTS = [sql.replace("regexp_matches(", "regexp_like(") for _, _, sql in RULES]


def load(warehouse, scale):
    with duckdb.connect(database(scale), read_only=True) as local:
        for name in ("clean", "spoiled"):
            with warehouse.scratch():
                warehouse.run(f"create table {name} as select * from {warehouse.upload(DuckDB(local), name)}")


def rules_alone(connection, table, repeats):
    rules = [get_expectation_impl(f"expect_{kind}")(**kwargs) for kind, kwargs, _ in RULES]
    suite, server = gx.ExpectationSuite("lineitem", expectations=rules), Postgres(connection).server
    counts = [f"select count(*) from ({sql.format(table=table)}) as failing" for sql in TESTS]
    ways = {
        "layergate.validate": lambda: [found.success for found in layergate.validate(connection, table, suite).results],
        "one query per rule": lambda: [server.execute(sql) == [(0,)] for sql in counts],
    }
    compare(f"{len(RULES)} rules on {table}", ways, repeats)


def main(scale, repeats):
    with postgresql_server() as server:
        port = server.url.port
        with closing(psycopg2.connect(host="127.0.0.1", port=port, user="tester", dbname="postgres")) as connection:
            connection.autocommit = True
            load(warehouse := Postgres(connection), scale)
            connection.cursor().execute("vacuum analyze")
            print(f"Version {connection.server_version}, {warehouse.value('select count(*) from clean'):,} rows")
            for table in ("clean", "spoiled"):
                rules_alone(connection, table, repeats)
        target = {"type": "postgres", "port": port, "user": "tester", "password": "", "dbname": "postgres"}
        ways = {
            "gated": project("pg-gated", target, "public.clean", gated=True),
            "as dbt tests": project("pg-tests", target, "public.clean", tests=TESTS),
        }
        compare("dbt build of lineitem with 20 rules", ways, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
