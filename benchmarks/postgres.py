"""The twenty rules on PostgreSQL with its default settings: by themselves, and in a whole build, beside dbt tests."""

import argparse
import os
import sys
from contextlib import closing
from statistics import median
from time import perf_counter

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import duckdb
import great_expectations as gx
import psycopg2
import yaml
from builds import REPOSITORY, fresh, run
from great_expectations.expectations.registry import get_expectation_impl
from lineitem import RULES, database

import layergate
from gate import write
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
    warehouse.server.execute("vacuum analyze")


def compare(title, ways, repeats):
    """Each way returns its verdicts. The first round fills the caches, and is left out."""
    times, verdicts = {name: [] for name in ways}, {}
    for _ in range(repeats + 1):
        for name, way in ways.items():
            started = perf_counter()
            verdicts[name] = way()
            times[name].append(perf_counter() - started)
    if len(set(map(str, verdicts.values()))) > 1:
        raise SystemExit(f"The ways disagree: {verdicts}")
    (ours, our_time), *others = ((name, median(seconds[1:])) for name, seconds in times.items())
    print(f"{title}; medians of {repeats}\n  {ours:<20}{our_time:7.2f} s")
    for name, seconds in others:
        print(f"  {name:<20}{seconds:7.2f} s    {ours} takes {our_time / seconds:.2f}x")


def rules_alone(connection, table, repeats):
    rules = [get_expectation_impl(f"expect_{kind}")(**kwargs) for kind, kwargs, _ in RULES]
    suite, server = gx.ExpectationSuite("lineitem", expectations=rules), Postgres(connection).server
    counts = [f"select count(*) from ({sql.format(table=table)}) as failing" for sql in TESTS]
    ways = {
        "layergate.validate": lambda: [found.success for found in layergate.validate(connection, table, suite).results],
        "one query per rule": lambda: [server.execute(sql) == [(0,)] for sql in counts],
    }
    compare(f"{len(RULES)} rules on {table}", ways, repeats)


def project(name, port, *, gated=False, tested=False):
    folder = fresh(name)
    target = {"type": "postgres", "host": "127.0.0.1", "port": port, "user": "tester", "password": "", "threads": 4}
    write(folder / "dbt_project.yml", "name: bench\nprofile: bench\nmodels: {+materialized: table}")
    outputs = {"dev": target | {"dbname": "postgres", "schema": "built"}}
    write(folder / "profiles.yml", yaml.safe_dump({"bench": {"target": "dev", "outputs": outputs}}))
    write(folder / "models" / "lineitem.sql", "select * from public.clean")
    for position, sql in enumerate(TESTS if tested else ()):
        write(folder / "tests" / f"rule_{position}.sql", sql.format(table="{{ ref('lineitem') }}"))
    if gated:
        run(folder, "layergate", "init")
        suite = {"expectations": [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs, _ in RULES]}
        write(folder / "expectations" / "lineitem.yml", yaml.safe_dump(suite))
    return lambda: run(folder, "dbt", "build") > 0


def main(scale, repeats):
    with postgresql_server() as server:
        port = server.url.port
        with closing(psycopg2.connect(host="127.0.0.1", port=port, user="tester", dbname="postgres")) as connection:
            connection.autocommit = True
            load(warehouse := Postgres(connection), scale)
            print(f"Version {connection.server_version}, {warehouse.value('select count(*) from clean'):,} rows")
            for table in ("clean", "spoiled"):
                rules_alone(connection, table, repeats)
        ways = {"gated": project("pg-gated", port, gated=True), "as dbt tests": project("pg-tests", port, tested=True)}
        compare("dbt build of lineitem with 20 rules", ways, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
