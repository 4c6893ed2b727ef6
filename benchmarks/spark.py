"""The twenty rules on Spark: on a table that is built, and in a whole build, beside the same as dbt tests."""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from builds import REPOSITORY
from lineitem import RULES, database
from pyhive import hive
from served import compare, project

sys.path.append(str(REPOSITORY / "tests"))
from serving import spark_server

TESTS = [sql.replace("regexp_matches(", "regexp_like(") for _, _, sql in RULES]


def main(scale, repeats):
    with TemporaryDirectory() as folder, spark_server(Path(folder)) as port:
        with duckdb.connect(database(scale), read_only=True) as local:
            [(rows,)] = local.execute(f"copy clean to '{folder}/clean.parquet'").fetchall()
        hive.connect("127.0.0.1", port).cursor().execute(
            f"create table clean using parquet location '{folder}/clean.parquet'"
        )
        target = {"type": "spark", "method": "thrift", "port": port, "poll_interval": 0}
        ways = {
            "gated": project("spark-gated", target, "default.clean", gated=True),
            "as dbt tests": project("spark-tests", target, "default.clean", tests=TESTS),
        }
        compare(f"dbt build of {rows:,} rows with {len(RULES)} rules", ways, repeats)
        compare("dbt test of that table", {name: partial(way, "test") for name, way in ways.items()}, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
