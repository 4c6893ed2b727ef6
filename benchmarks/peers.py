"""The 20 rules in Pointblank and in Soda, each in an environment of its own, as a process that waits for tables."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import duckdb
from builds import FOLDER
from lineitem import KEYS, NOT_NULL, RANGES, SETS

PACKAGES = {
    "Pointblank": ["pointblank[duckdb]==1.1.1", "polars", "importlib-resources"],
    "Soda": ["soda-duckdb==4.28.0"],
}


@contextmanager
def peer(name, database):
    """Yields a function of (connection, table, suite) that gives each rule's verdict."""
    home = FOLDER / name.lower()
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        packages = [*PACKAGES[name], f"duckdb=={duckdb.__version__}"]
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *packages], check=True)
        (home / "installed").touch()
    quiet = os.environ | {"DO_NOT_TRACK": "1", "SODA_CORE_TELEMETRY_ENABLED": "false"}
    command, pipe = [home / "bin" / "python", __file__, name, database], subprocess.PIPE
    with subprocess.Popen(command, env=quiet, stdin=pipe, stdout=pipe, text=True) as process:

        def verdicts(connection, table, suite):
            print(table, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield verdicts


def pointblank(database, table):
    import ibis
    import pointblank as pb

    rules = pb.Validate(ibis.duckdb.connect(database, read_only=True).table(table))
    rules = rules.row_count_match(count=10**9, tol=(10**9 - 1000, 10**9)).col_vals_not_null(NOT_NULL)
    for name, (low, high) in RANGES.items():
        rules = rules.col_vals_between(name, low, high, na_pass=True)
    for name, members in SETS.items():
        rules = rules.col_vals_in_set(name, members)
    rules = rules.col_vals_regex("l_shipinstruct", "^[A-Z ]+$")
    rules = rules.col_vals_between("n", 10, 44, pre=lambda rows: rows.mutate(n=rows.l_comment.length()))
    rules = rules.col_vals_gt("l_receiptdate", pb.col("l_shipdate"))
    rules = rules.col_vals_between("v", 20, 30, pre=lambda rows: rows.aggregate(v=rows.l_quantity.mean()))
    rules = rules.col_vals_le("v", 0.1, pre=lambda rows: rows.aggregate(v=rows.l_discount.max()))
    return [failed == 0 for failed in rules.rows_distinct(KEYS).interrogate(collect_extracts=False).n_failed().values()]


def soda(database, table):
    from soda_core.contracts import verify_contract_locally
    from soda_duckdb import DuckDBDataSource

    checks = [(None, "row_count", {"threshold": {"must_be_greater_than": 999}})]
    checks += [(name, "missing", {}) for name in NOT_NULL]
    checks += [(name, "invalid", {"valid_min": low, "valid_max": high}) for name, (low, high) in RANGES.items()]
    checks += [(name, "invalid", {"valid_values": members}) for name, members in SETS.items()]
    within = {"must_be_between": {"greater_than_or_equal": 20, "less_than_or_equal": 30}}
    checks += [
        ("l_shipinstruct", "invalid", {"valid_format": {"name": "capitals", "regex": "^[A-Z ]+$"}}),
        ("l_comment", "invalid", {"valid_min_length": 10, "valid_max_length": 44}),
        (None, "failed_rows", {"expression": "not l_receiptdate > l_shipdate"}),
        ("l_quantity", "aggregate", {"function": "avg", "threshold": within}),
        ("l_discount", "aggregate", {"function": "max", "threshold": {"must_be_less_than_or_equal": 0.1}}),
        (None, "duplicate", {"columns": KEYS}),
    ]
    by_column = {}
    for position, (column, kind, settings) in enumerate(checks):
        by_column.setdefault(column, []).append({kind: settings | {"name": str(position)}})
    contract = {"dataset": f"tpch/main/{table}", "checks": by_column.pop(None)}
    contract["columns"] = [{"name": name, "checks": own} for name, own in by_column.items()]
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(database, read_only=True) as connection:
        (file := Path(folder, "contract.yml")).write_text(json.dumps(contract))
        source = DuckDBDataSource.from_existing_cursor(connection, name="tpch")
        [done] = verify_contract_locally(
            data_sources=[source], contract_file_path=str(file)
        ).contract_verification_results
    return [one.outcome.name == "PASSED" for one in sorted(done.check_results, key=lambda one: int(one.check.name))]


if __name__ == "__main__":
    with duckdb.connect(sys.argv[2], read_only=True):  # keeps what has been read in memory, as for the other ways
        for line in sys.stdin:
            with redirect_stdout(sys.stderr):
                found = {"Pointblank": pointblank, "Soda": soda}[sys.argv[1]](sys.argv[2], line.strip())
            print(json.dumps(found), flush=True)
