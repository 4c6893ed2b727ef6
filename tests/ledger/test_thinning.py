"""A ledger that gets a run every few seconds stays small."""

from datetime import UTC, date, datetime, timedelta

import time_machine

from layergate.ledger.ledger import Ledger
from layergate.ledger.pruning import thin
from layergate.ledger.records import ModelResult, Release, now
from layergate.project.config import Config
from layergate.release.history import releases_to_keep, versions_to_keep

START = datetime(2024, 3, 1, 22, tzinfo=UTC)


def test_of_runs_that_end_alike_the_first_of_each_hour_stays_with_the_kept_releases_and_the_last_thirty(tmp_path):
    config = Config.model_validate({"releases": {"keep": 2}})
    with Ledger(tmp_path, config, "dev") as ledger:
        for minute in range(240):
            with time_machine.travel(START + timedelta(minutes=minute), tick=False):
                is_blocked = 70 <= minute < 80
                run = ledger.start_run(f"run{minute}", "build", date(2024, 2, 29), [])
                ledger.record(run, ModelResult("a", "blocked" if is_blocked else "published", finished_at=now()))
                ledger.finish_run(run, "failed" if is_blocked else "passed")
                if not is_blocked:
                    ledger.releases.add(Release("sales", "file", f"{minute:03}", "", run, {}))
                thin(ledger.database, "dev", START, releases_to_keep(ledger.releases.where(), config))
        minutes = [(run.started_at - START).seconds // 60 for run in ledger.timeline.runs(START)]
        assert minutes == [0, 60, 70, 79, 80, 119, 120, 180, *range(210, 240)]
        assert versions_to_keep(ledger.releases.where(), config) == {"119", "238", "239"}
