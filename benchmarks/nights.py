"""A night's cost with current rows and a zipper of 3M rows, against 1,000; and its memory under a limit.

`python benchmarks/nights.py 50000` takes another size for the large table.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

import duckdb
import yaml
from builds import fresh, run

SMALL, LARGE, NEW_ROWS = 1_000, 3_000_000, 1_000
MEMORY_LIMIT_MB = 500
STATE = ("warehouse.duckdb", ".layergate/ledger.db")
NEW_DAY = "landing/orders/2024-03-02.csv"
REPEATS = 5


def land(file, ids, amount):
    columns = f"id, 'customer ' || id % 9973 as name, ({amount})::decimal(12, 2) as amount"
    rows = f"select {columns}, date '2023-01-01' + (id % 400)::int as ordered_on from ({ids}) as ids (id)"
    with duckdb.connect(config={"memory_limit": "100MB", "threads": 1}) as connection:
        connection.sql(f"copy ({rows}) to '{file}'")
    os.utime(file, (file.stat().st_mtime - 60,) * 2)  # the loader waits for a file that is under a second old


def project(name, rows):
    """One day has landed. The next waits outside its folder: half of it changes keys from all over, and half is new."""
    folder = fresh(name)
    run(folder, "layergate", "init")
    (folder / "landing" / "orders").mkdir(parents=True)
    land(folder / "landing/orders/2024-03-01.csv", f"from range({rows})", "id % 10007 / 100")
    half = NEW_ROWS // 2
    ids = f"select range * {rows // half} from range({half}) union all from range({rows}, {rows + half})"
    land(folder / "next.csv", ids, "id % 10007 / 100 + 1")
    run(folder, "layergate", "new", "shop", "orders", "--files", "landing/orders", "--key", "id", "--history")
    return folder


def built(name, rows):
    folder = project(name, rows)
    run(folder, "dbt", "build")
    for path in STATE:
        shutil.copy(folder / path, folder / f"{path}.before")
    return folder


def two_nights(folder, rows):
    """Seconds for a build with nothing new, and for one with the new day."""
    (folder / NEW_DAY).unlink(missing_ok=True)
    for path in STATE:
        shutil.copy(folder / f"{path}.before", folder / path)
    os.sync()  # or the build would wait for that copy to be written
    idle = run(folder, "dbt", "build")
    shutil.copy2(folder / "next.csv", folder / NEW_DAY)
    one_day = run(folder, "dbt", "build")
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as connection:
        assert connection.sql("select count(*) from dwd_shop_orders_zip").fetchall() == [(rows + NEW_ROWS,)]
    return idle, one_day


def peak_memory(folder):
    """The most resident memory of a `dbt build`, in MB, and whether it passed."""
    command = [Path(sys.executable).parent / "dbt", "build"]
    with (folder / "build.log").open("a") as log:
        build = subprocess.Popen(command, cwd=folder, env=os.environ | {"DO_NOT_TRACK": "1"}, stdout=log, stderr=log)
        _, build.returncode, usage = os.wait4(build.pid, 0)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, build.returncode == 0


def memory(rows):
    folder = project("nights-limited", rows)
    profiles = yaml.safe_load((folder / "profiles.yml").read_text())
    next(iter(profiles.values()))["outputs"]["dev"]["settings"] = {"memory_limit": f"{MEMORY_LIMIT_MB}MB"}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profiles))
    print(
        f"Peak memory with {rows:,} rows and a memory_limit of {MEMORY_LIMIT_MB} MB; target {MEMORY_LIMIT_MB + 500} MB"
    )
    for night in ("the first build", "nothing new", "one new day"):
        if night == "one new day":
            shutil.copy2(folder / "next.csv", folder / NEW_DAY)
        megabytes, has_passed = peak_memory(folder)
        print(f"  {night:<17}{megabytes:6.0f} MB" + ("" if has_passed else f"; it failed: see {folder / 'build.log'}"))


def times(large):
    folders = {SMALL: built("nights-small", SMALL), large: built("nights-large", large)}
    seconds = {rows: [] for rows in folders}
    for _ in range(REPEATS):
        for rows, folder in folders.items():
            seconds[rows].append(two_nights(folder, rows))
    medians = [[median(column) for column in zip(*pairs, strict=True)] for pairs in seconds.values()]
    print(f"dbt build with current rows and a zipper of {SMALL:,} rows, and of {large:,}; medians of {REPEATS}")
    for night, target, few, many in zip(("nothing new", "one new day"), (1.1, 1.3), *medians, strict=True):
        print(f"  {night:<17}{few:6.2f} s {many:6.2f} s    {many / few:.2f}x; target {target}x")


def main():
    large = int(sys.argv[1]) if sys.argv[1:] else LARGE
    memory(large)  # first: a child's peak starts from this process's, which is still small
    times(large)


if __name__ == "__main__":
    main()
