"""`layergate run --every 1s` from PostgreSQL to Redis: the delay of a change, and the cost of many rounds."""

import argparse
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter, sleep

import redis
from builds import ENVIRONMENT, REPOSITORY, fresh, run

sys.path.append(str(REPOSITORY / "tests"))
from serving import postgresql_server, redis_server

BOARD = "{{ config(unique_key='id') }} select id, amount from {{ ref('ods_shop_orders') }}"
SUITE = "expectations: [{type: expect_column_values_to_be_between, kwargs: {column: amount, min_value: 0}}]"
PRODUCT = """exposures:
  - name: board
    type: application
    owner: {name: ops}
    depends_on: ["ref('app_board')"]
    config: {meta: {release_to: [live]}}
"""


def project(source, port):
    """A buffer, current rows and the board."""
    folder = fresh("rounds")
    run(folder, "layergate", "init")
    changed = "now() - interval '9 days' - i * interval '1 minute'"
    source(f"create table orders as select i as id, 0 as amount, {changed} as changed from generate_series(1, 1000) i")
    source("alter table orders add primary key (id)")
    settings = f"connections: {{db: '{source.url}'}}\ndestinations: {{live: 'redis://127.0.0.1:{port}/0'}}\n"
    (folder / "layergate.yml").write_text(settings)
    run(
        folder, "layergate", "new", "shop", "orders", "--files", "landing/orders", "--from", "db", "--cursor", "changed"
    )
    for path, text in {
        "models/app_board.sql": BOARD,
        "expectations/app_board.yml": SUITE,
        "models/board.yml": PRODUCT,
    }.items():
        (folder / path).write_text(text)
    run(folder, "dbt", "build")
    return folder


@contextmanager
def looping(folder, every):
    command = [Path(sys.executable).parent / "layergate", "run", "--every", every]
    with (
        (folder / "run.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def usage(process):
    """Its seconds of CPU so far, and its resident memory in MB, on Linux."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") >> 20


def main(rounds):
    with postgresql_server() as server, server.connect() as connection, redis_server() as port:

        def source(sql):
            connection.exec_driver_sql(sql)

        source.url = server.url.set(drivername="postgresql").render_as_string()
        folder, cache, rng, amounts = (
            project(source, port),
            redis.Redis("127.0.0.1", port),
            Random(0),
            iter(range(1, 10**9)),
        )

        def delay(meanwhile=lambda: None):
            key, amount, started = rng.randrange(1, 1001), next(amounts), perf_counter()
            source(f"update orders set amount = {amount}, changed = now() where id = {key}")
            meanwhile()
            while int(cache.hget(f"app_board:{key}", "amount")) != amount:
                assert perf_counter() - started < 60, (folder / "run.log").read_text()
                sleep(0.01)
            return perf_counter() - started

        cold = median(delay(lambda: run(folder, "layergate", "ingest") + run(folder, "dbt", "build")) for _ in range(5))
        with looping(folder, "1s"):
            delay()
            warm = median(sleep(1 + rng.random()) or delay() for _ in range(21))
        print(f"From a change to Redis: {warm:.2f} s against {cold:.2f} s cold: {warm / cold:.2f}x; target 0.33x")

        with looping(folder, "0s") as process:
            delay()
            for tenth in range(1, 11):
                before = usage(process)[0]
                seconds = median(delay() for _ in range(rounds // 10))
                (cpu, megabytes), ledger = usage(process), (folder / ".layergate/ledger.db").stat().st_size // 1024
                cpu = (cpu - before) / (rounds // 10)
                print(
                    f"After {tenth * (rounds // 10):>5} rounds: {seconds:.2f} s and {cpu:.2f} s "
                    f"of CPU each, {megabytes} MB of memory, a ledger of {ledger} kB, "
                    f"{len(list(folder.glob('landing/orders/*/*')))} landed files",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000)
    main(**vars(parser.parse_args()))
