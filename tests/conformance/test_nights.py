"""Random nights of a small shop: after each green build, every table equals what an oracle works out from scratch.

    NIGHTS_SEEDS=0-49 NIGHTS_PER_SEED=20 ENGINES=duckdb pytest tests/conformance/test_nights.py

A seed always gives the same models and, for as long as the builds behave the same, the same story.
"""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import pytest

from nights.player import play
from support import PROCESSES

pytestmark = pytest.mark.loads
SAMPLES = {"duckdb": ("0", 12), "postgres": ("3-4", 12), "trino": ("12", 4), "spark": ("12", 4)}
"""The seeds, and the nights of each, that an engine plays unless others are asked for."""


def listed(seeds):
    """From ranges and single seeds, such as `0-49,77`."""
    ranges = [part.split("-") for part in seeds.split(",")]
    return [seed for ends in ranges for seed in range(int(ends[0]), int(ends[-1]) + 1)]


@pytest.fixture(scope="module")
def totals(pytestconfig):
    counts, started = Counter(), perf_counter()
    yield counts
    summary = ", ".join(f"{number} {name}" for name, number in counts.most_common())
    with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\n{summary}; {(perf_counter() - started) / max(counts['nights'], 1):.2f} s a night")


ASKED = listed(os.environ["NIGHTS_SEEDS"]) if "NIGHTS_SEEDS" in os.environ else [None]


@pytest.mark.parametrize("asked", ASKED)
def test_every_green_build_equals_a_build_from_scratch(engine, asked, tmp_path, totals):
    check(engine, SAMPLES[engine.name], asked, tmp_path, totals)


@pytest.mark.engines("postgres")
@pytest.mark.parametrize("asked", ASKED)
def test_so_it_does_in_new_folders_with_a_bucket_and_a_scheduler(engine, asked, tmp_path, totals, bucket):
    check(engine, ("5", 5), asked, tmp_path, totals, bucket)
    assert totals["scheduled nights"]


def check(engine, sample, asked, tmp_path, totals, bucket=None):
    seeds, nights = sample if asked is None else (str(asked), 20)
    nights = int(os.environ.get("NIGHTS_PER_SEED", nights))
    for seed in listed(seeds):
        with ProcessPoolExecutor(1, PROCESSES) as process:
            counts, failure = process.submit(play, engine, seed, nights, tmp_path / str(seed) / "shop", bucket).result()
        totals.update(counts)
        if failure:
            pytest.fail(failure, pytrace=False)
        assert counts["nights"] == nights
