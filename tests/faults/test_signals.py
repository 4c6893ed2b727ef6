"""kill -9 and Ctrl-C at seeded moments of a real build. `make faults` runs 100 of each."""

import os
import random
import signal
import time
from itertools import count

import pytest

pytestmark = pytest.mark.usefixtures("lean_dbt")
MOMENTS = int(os.environ.get("FAULT_MOMENTS", "3"))


def free_dbts_pool(build):
    """A Ctrl-C that comes as dbt's thread pool takes its lock leaves it taken. Plain dbt too then hangs as it exits."""
    build.process.join(30)
    if build.process.is_alive() and "in __enter__\n    return self._semlock" in build.printed_so_far():
        os.kill(build.process.pid, signal.SIGINT)


@pytest.mark.parametrize("seed", range(MOMENTS))
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=lambda how: how.name)
def test_a_build_that_is_stopped_leaks_and_loses_nothing(night, tmp_path, how, seed):
    """The seeds take turns: a good night, a spoiled one, and the first build of all."""
    is_first, moment = seed % 3 == 2, random.Random(f"{how} {seed}").uniform(0.05, 1) * night.seconds
    for attempt in count():  # a build that ends before its moment is run again, with an earlier one
        project = night.copy(tmp_path / str(attempt), spoiled=seed % 3 == 1)
        if is_first:
            (project.root / "warehouse.duckdb").unlink()
        build = project.start("dbt", "build")
        time.sleep(moment * 0.8**attempt)
        if build.process.is_alive():
            os.kill(build.process.pid, how)
            break
        build.wait()
    free_dbts_pool(build)
    assert build.wait(is_interrupted=True).returncode in ((-9, 0, 1) if how == signal.SIGKILL else (-2, 0, 1, 2))
    night.check_whole(project, was_empty=is_first)
    night.check_recovers(project)
