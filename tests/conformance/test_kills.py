"""kill -9 at seeded moments after a build has begun its models."""

import random
import time

import pytest

from support import between

pytestmark = pytest.mark.loads
ROUNDS = 3
MODELS = ("dwd_orders", "dws_orders")


def test_a_killed_build_publishes_no_failing_row_and_the_next_one_equals_a_build_from_scratch(project):
    rng = random.Random(0)
    project.source({"name": "input"})
    aside = between("amount", 0, mostly=0.3, meta={"quarantine": True})
    project.model("dwd_orders", "select * from {{ layergate_days(source('raw', 'input')) }}", aside)
    project.model("dws_orders", "select * from {{ ref('dwd_orders') }}", between("amount", 0, 50))

    def land(amount):
        rows = f"(1, {amount}, date '2024-01-01'), (2, -{amount}, date '2024-01-01')"
        project.replace("input", f"select * from (values {rows}) t(id, amount, dt)")

    def started():
        log = project.root / "logs" / "dbt.log"
        log.unlink(missing_ok=True)
        build = project.start("dbt", "build")
        while not (log.exists() and "START sql" in log.read_text(encoding="utf-8", errors="replace")):
            assert build.process.is_alive()
            time.sleep(0.005)
        return build, time.monotonic()

    land(1)
    build, start = started()
    assert build.wait().returncode == 0
    seconds, killed = time.monotonic() - start, 0
    for turn in range(ROUNDS):
        land(99)  # which the second model must block
        build, _ = started()
        time.sleep(seconds * (turn + rng.random()) / (ROUNDS + 1))
        build.process.kill()
        killed += build.wait(is_interrupted=True).returncode == -9
        project.wait_for_statements()
        assert project.table("dwd_orders", "amount") in ([(1,)], [(99,)])
        assert project.table("dws_orders", "amount") == [(1,)]
        land(1)  # back to what the record of days was made from
        project.build()
        found = [project.table(name, "amount") for name in (*MODELS, "main_audit.dwd_orders__quarantine")]
        assert found == [[(1,)], [(1,)], [(-1,)]]
    assert killed
    assert not [name for name in project.tables() if "tmp" in name or "backup" in name]
