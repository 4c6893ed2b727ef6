"""The workload: TPC-H lineitem with 20 rules, each as a GX expectation and as the SQL that a dbt test would run."""

import subprocess
import sys
from pathlib import Path

import duckdb
from builds import FOLDER

KEYS = ["l_orderkey", "l_linenumber"]
NOT_NULL = [*KEYS, "l_partkey", "l_suppkey", "l_shipdate", "l_quantity"]
RANGES = {"l_quantity": (1, 50), "l_extendedprice": (0, 110_000), "l_discount": (0, 0.1), "l_tax": (0, 0.08)}
SETS = {
    "l_returnflag": ["A", "N", "R"],
    "l_linestatus": ["F", "O"],
    "l_shipmode": ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"],
}


def _where(condition):
    return f"select 1 from {{table}} where {condition}"


def _having(condition):
    return f"select 1 from {{table}} having {condition}"


# (expectation type without `expect_`, its arguments, a query that returns rows if it fails)
RULES = [
    ("table_row_count_to_be_between", {"min_value": 1000}, _having("count(*) < 1000")),
    *(("column_values_to_not_be_null", {"column": name}, _where(f"{name} is null")) for name in NOT_NULL),
    *(
        (
            "column_values_to_be_between",
            {"column": name, "min_value": low, "max_value": high},
            _where(f"{name} not between {low} and {high}"),
        )
        for name, (low, high) in RANGES.items()
    ),
    *(
        (
            "column_values_to_be_in_set",
            {"column": name, "value_set": members},
            _where(f"{name} not in {tuple(members)}"),
        )
        for name, members in SETS.items()
    ),
    (
        "column_values_to_match_regex",
        {"column": "l_shipinstruct", "regex": "^[A-Z ]+$"},
        _where("not regexp_matches(l_shipinstruct, '^[A-Z ]+$')"),
    ),
    (
        "column_value_lengths_to_be_between",
        {"column": "l_comment", "min_value": 10, "max_value": 44},
        _where("length(l_comment) not between 10 and 44"),
    ),
    (
        "column_pair_values_a_to_be_greater_than_b",
        {"column_A": "l_receiptdate", "column_B": "l_shipdate"},
        _where("not l_receiptdate > l_shipdate"),
    ),
    (
        "column_mean_to_be_between",
        {"column": "l_quantity", "min_value": 20, "max_value": 30},
        _having("avg(l_quantity) not between 20 and 30"),
    ),
    ("column_max_to_be_between", {"column": "l_discount", "max_value": 0.1}, _having("max(l_discount) > 0.1")),
    (
        "compound_columns_to_be_unique",
        {"column_list": KEYS},
        "select 1 from {table} group by l_orderkey, l_linenumber having count(*) > 1",
    ),
]

# One row in a hundred is spoiled, in one of five ways.
SPOILED = """
    select * replace (
        if(rowid % 500 = 0, null, l_partkey) as l_partkey,
        if(rowid % 500 = 100, 99, l_quantity)::decimal(15, 2) as l_quantity,
        if(rowid % 500 = 200, 'BOAT', l_shipmode) as l_shipmode,
        if(rowid % 500 = 300, l_shipdate - 1, l_receiptdate) as l_receiptdate,
        if(rowid % 500 = 400, 1, l_linenumber) as l_linenumber
    ) from clean
"""


def parquet(scale=1):
    file = FOLDER / f"scale-{scale}" / "lineitem.parquet"
    if not file.exists():
        options = ["--scale-factor", str(scale), "--tables", "lineitem", "--output-dir", file.parent]
        subprocess.run([Path(sys.executable).parent / "tpchgen-cli", "parquet", *options], check=True)
    return file


def database(scale=1):
    """A DuckDB file with the tables `clean` and `spoiled`."""
    file = parquet(scale).with_name("tpch.duckdb")
    with duckdb.connect(file) as connection:
        connection.execute("create table if not exists clean as from read_parquet(?)", [str(parquet(scale))])
        connection.execute(f"create table if not exists spoiled as {SPOILED}")
    return file
