"""A small product that is released every night, and a reader of it."""

import socket
import threading
import time
from contextlib import contextmanager

from support import between


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def set_up(project, *destinations):
    source = {"name": "raw", "schema": "main", "tables": [{"name": "input"}]}
    project.write("models/sources.yml", {"sources": [source]})
    project.model("app_orders", "from {{ source('raw', 'input') }}")
    project.model("app_totals", "select sum(amount)::bigint as total from {{ ref('app_orders') }}", between("total", 0))
    project.products(sales=("app_orders", "app_totals", {"asset_level": "A1", "release_to": list(destinations)}))


def load(project, amount, rows=1000, more=""):
    project.rows(f"create or replace table input as select i as id, {amount} as amount {more} from range({rows}) t(i)")


@contextmanager
def reading(read, pause=0.002):
    """Yields the list of every distinct answer, in order. An error is an answer too."""
    seen, stop = [], threading.Event()

    def loop():
        while True:
            is_last = stop.is_set()
            try:
                answer = read()
            except Exception as error:
                answer = repr(error)
            seen.extend([] if seen[-1:] == [answer] else [answer])
            if is_last:
                return
            time.sleep(pause)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def nights(project, read, is_releasing):
    """Passing, blocked and killed builds, a change of columns and a rollback, under a reader of (sum, total)."""
    load(project, 1)
    project.build()
    with reading(read) as seen:
        load(project, -2)
        project.build(passes=False)
        load(project, 3)
        project.build()
        load(project, 4, rows=2_000_000, more=", md5(i::varchar) as padding")
        killed = project.start("dbt", "build")
        while not is_releasing():
            assert killed.process.is_alive(), "the release was over before it could be killed"
            time.sleep(0.002)
        killed.process.kill()
        killed.wait()
        load(project, 5, more=", 'new' as note")
        project.build()
        load(project, 6, more=", 'new' as note")
        project.build()
        for _ in range(2):
            assert project.layergate("rollback", "sales").returncode == 0
    assert seen == [(total, total) for total in (1000, 3000, 5000, 6000, 5000, 3000)]
