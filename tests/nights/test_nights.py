"""Random nights of a small shop: after each green build, every table equals what an oracle works out from scratch.

    NIGHTS_SEEDS=0-49 NIGHTS_PER_SEED=20 pytest tests/nights

A seed always gives the same models and, for as long as the builds behave the same, the same story.
"""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import pytest

from nights.player import play
from support import PROCESSES


def chosen_seeds():
    """From ranges and single seeds, such as `0-49,77`."""
    ranges = [part.split("-") for part in os.environ.get("NIGHTS_SEEDS", "0-2").split(",")]
    return [seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)]


@pytest.fixture(scope="module")
def totals(pytestconfig):
    counts, started = Counter(), perf_counter()
    yield counts
    summary = ", ".join(f"{counts[name]} {name}" for name in ("nights", "green comparisons", "blocks", "expiries"))
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\n{summary}; {(perf_counter() - started) / max(counts['nights'], 1):.2f} s a night")


@pytest.mark.parametrize("seed", chosen_seeds())
def test_every_green_build_equals_a_build_from_scratch(seed, tmp_path, totals):
    nights = int(os.environ.get("NIGHTS_PER_SEED", "20" if "NIGHTS_SEEDS" in os.environ else "12"))
    with ProcessPoolExecutor(1, PROCESSES) as process:
        counts, failure = process.submit(play, seed, nights, tmp_path / "shop").result()
    totals.update(counts)
    if failure:
        pytest.fail(failure, pytrace=False)
    assert counts["nights"] == nights
