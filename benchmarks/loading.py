"""A buffer's first build and `layergate new`, beside DuckDB's own readers; then the same at ten times the size.

`python benchmarks/loading.py --rows 300000 --only csv,jsonl` takes another size, or only some formats.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

from builds import ENVIRONMENT, fresh, run

SMALL, MEMORY_LIMIT_MB = 1_000, 500
ROW = """select range as id, 'customer ' || hash(range) % 99991 as name,
    (hash(range, 1) % 1000000 / 100)::decimal(12, 2) as amount, date '2023-01-01' + (range % 400)::int as ordered_on
    from range({rows})"""
MESSAGE = f"""select null as before, change as after, 'c' as op, 1709251200000 + id as ts_ms,
    {{{{'db': 'shop', 'table': 'orders', 'lsn': id + 1, 'ts_ms': 1709251200000 + id}}}} as source
    from ({ROW}) as change"""


def struct(name, types):
    fields = [{"type": kind, "optional": True, "field": field} for field, kind in types.items()]
    return {"type": "struct", "fields": fields, "optional": True, "name": f"shop.orders.{name}", "field": name}


def with_schema(query):
    """As Kafka Connect writes a message by default: after a schema of its rows and of its source, here 1.4 kB."""
    row = {"id": "int64", "name": "string", "amount": "double", "ordered_on": "string"}
    source = dict.fromkeys(["version", "connector", "name", "snapshot", "db", "sequence", "schema", "table"], "string")
    source |= dict.fromkeys(["ts_ms", "txId", "lsn", "xmin"], "int64")
    parts = [struct("before", row), struct("after", row), struct("source", source)]
    schema = json.dumps({"type": "struct", "fields": parts, "name": "shop.orders.Envelope"}, separators=(",", ":"))
    return f"select '{schema.replace('{', '{{').replace('}', '}}')}'::json as schema, payload from ({query}) as payload"


FORMATS = {  # the share of the rows, the file's query and extension, DuckDB's reader, and the target
    "csv": (1, ROW, "csv", "read_csv", 2.5),
    "jsonl": (1 / 3, ROW, "jsonl", "read_json", 3),
    "parquet": (1, ROW, "parquet", "read_parquet", 2),
    "debezium": (1 / 10, MESSAGE, "jsonl", "read_json", 8),
    "debezium-schema": (1 / 10, with_schema(MESSAGE), "jsonl", "read_json", 5),
}


def measured(folder, program, *arguments):
    """A command's seconds, its seconds of CPU, and its peak memory in MB."""
    command, started = [Path(sys.executable).parent / program, *arguments], perf_counter()
    with (folder / "command.log").open("w") as log:
        child = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit((folder / "command.log").read_text())
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes


def in_duckdb(folder, database, sql):
    return measured(
        folder,
        "python",
        "-c",
        "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()",
        database,
        sql,
    )


class Case:
    def __init__(self, kind, rows):
        _, query, extension, self.reader, _ = FORMATS[kind]
        self.kind, self.rows, self.folder = kind, rows, fresh(f"loading-{kind}-{rows}")
        self.file = f"landing/2024-03-01.{extension}"
        run(self.folder, "layergate", "init")
        (self.folder / "landing").mkdir(exist_ok=True)
        written_as = extension.replace("jsonl", "json")
        in_duckdb(self.folder, ":memory:", f"copy ({query.format(rows=rows)}) to '{self.file}' (format {written_as})")
        os.utime(self.folder / self.file, (1e9, 1e9))  # the loader waits for a file that is under a second old

    def reading(self):
        (self.folder / "plain.duckdb").unlink(missing_ok=True)
        return in_duckdb(self.folder, "plain.duckdb", f"create table orders as from {self.reader}('{self.file}')")

    def new(self):
        for written in ("models", "expectations"):
            shutil.rmtree(self.folder / written, ignore_errors=True)
        key = ["--key", "id"] if self.kind.startswith("debezium") else []
        return measured(self.folder, "layergate", "new", "shop", "orders", "--files", "landing", *key)

    def build(self):
        (self.folder / "warehouse.duckdb").unlink(missing_ok=True)
        for state in (".layergate", "target"):
            shutil.rmtree(self.folder / state, ignore_errors=True)
        figures = measured(self.folder, "dbt", "build", "-s", "buffer_shop_orders")
        whole = f"select if(count(*) = {self.rows}, 1, error('rows are missing')) from buffer_shop_orders"
        in_duckdb(self.folder, "warehouse.duckdb", whole)
        return figures

    def limit_memory(self):
        profiles = self.folder / "profiles.yml"
        limit = f"type: duckdb\n      settings: {{memory_limit: {MEMORY_LIMIT_MB}MB}}"
        profiles.write_text(profiles.read_text().replace("type: duckdb", limit))


def beyond(small, large, repeats):
    """For each step, the medians of what the large case takes more than the small one, and of its memory."""
    found = {"reading": [], "new": [], "build": []}
    for _ in range(repeats):
        for step, figures in found.items():
            less, more = getattr(small, step)(), getattr(large, step)()
            figures.append((more[0] - less[0], more[1] - less[1], more[2]))
    return {step: [median(column) for column in zip(*figures, strict=True)] for step, figures in found.items()}


def show(title, found, targets):
    print(title)
    plain = found["reading"]
    for step, (seconds, cpu, megabytes) in found.items():
        ratios = f"  {seconds / plain[0]:5.1f}x, by CPU {cpu / plain[1]:5.1f}x" if step != "reading" else ""
        target = f" (target {targets[step]}x)" if step in targets else ""
        print(f"  {step:<8}{seconds:7.2f} s, {cpu:7.2f} s of CPU, peak {megabytes:6,.0f} MB{ratios}{target}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="of CSV; the other formats have a share of them")
    parser.add_argument("--only", default=",".join(FORMATS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--growth", type=int, default=10, help="how many times larger the second size is; 0 for none")
    options = parser.parse_args()
    for kind in options.only.split(","):
        share, *_, target = FORMATS[kind]
        small, rows = Case(kind, SMALL), round(options.rows * share)
        found = beyond(small, Case(kind, rows), options.repeats)
        show(f"{kind}, {rows:,} rows", found, {"build": target} | ({"new": 4} if kind == "csv" else {}))
        if options.growth and not kind.startswith("debezium"):  # which would take a quarter of an hour
            large = Case(kind, rows * options.growth)
            grown = beyond(small, large, 1)
            show(
                f"{kind}, {large.rows:,} rows: the build takes {grown['build'][0] / found['build'][0]:.1f}x", grown, {}
            )
            large.limit_memory()
            print(f"  under a memory_limit of {MEMORY_LIMIT_MB} MB, the build peaks at {large.build()[2]:,.0f} MB")
            shutil.rmtree(large.folder)


if __name__ == "__main__":
    main()
