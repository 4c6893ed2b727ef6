"""What other sessions, and a crash, do to a loaded model and its inputs."""

import os
import signal
import time
from contextlib import closing, suppress

import psycopg2

from engines import OnPostgres
from partitions.feeds import D1, D2
from serving import postgresql_server
from support import Project

A = "{{ layergate_days(source('raw', 'a')) }}"


def test_a_row_that_only_the_select_could_see_does_not_stay(project):
    """The model waits for a lock before its transaction, and for another while its SELECT runs."""
    project.source({"name": "a"})
    project.rows(f"create table a as select 1 as k, date '{D1}' as dt")
    waits = {"sql": "select pg_advisory_xact_lock(1)", "transaction": False}
    sql = f"select * from {A} as a where (select pg_advisory_xact_lock(2)::text) = ''"
    project.model("dwd_rows", sql, pre_hook=waits)
    with closing(project.connect()) as connection, connection.cursor() as other:
        other.execute("select pg_advisory_lock(1), pg_advisory_lock(2)")
        build = project.start("dbt", "build")
        for lock, change in ((1, f"insert into a values (9, '{D1}')"), (2, "delete from a where k = 9")):
            while not project.rows(
                f"select 1 from pg_locks where locktype = 'advisory' and objid = {lock} and not granted"
            ):
                assert build.process.is_alive()
                time.sleep(0.05)
            other.execute(change)
            other.execute(f"select pg_advisory_unlock({lock})")
        assert build.wait().returncode == 0
    assert project.table("dwd_rows", "k") == [(1,), (9,)]
    project.build()
    assert project.table("dwd_rows", "k") == [(1,)]


def test_an_unlogged_table_is_refilled_after_a_crash(tmp_path):
    with postgresql_server() as server:
        project = OnPostgres(server.url.port).project(Project.create(tmp_path / "shop"))
        project.source({"name": "a"})
        project.rows(f"create table a as select * from (values (1, date '{D1}'), (2, date '{D2}')) as a (k, dt)")
        project.model("dwd_rows", f"select * from {A} as a", unlogged=True)
        project.build()
        with closing(project.connect()) as connection:
            os.kill(connection.get_backend_pid(), signal.SIGKILL)  # so the server recovers as from a crash
        for _ in range(300):
            time.sleep(0.1)
            with suppress(psycopg2.Error):
                if not project.table("dwd_rows"):
                    break
        assert f"dwd_rows builds {D1} to {D2} (something other than a build" in project.build()
        assert project.table("dwd_rows") == [(1, D1), (2, D2)]
