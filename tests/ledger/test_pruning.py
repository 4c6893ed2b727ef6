"""Pruning drops old results, and changes no answer that the ledger gives about the present."""

import random
from datetime import UTC, date, datetime, timedelta

import time_machine

from layergate.ledger.ledger import Ledger
from layergate.ledger.pruning import prune
from layergate.ledger.records import ModelResult, RuleResult, now
from layergate.project.config import Config
from support import not_null

FIRST = datetime(2023, 1, 1, tzinfo=UTC)
RULE = RuleResult("id", "type", "critical", True, "a sentence", "s.yml:2", "accuracy")


def record_nights(ledger, rng, nights):
    """Each node stops being built at some point, and backfills make the days go back and forth."""
    for night in range(nights):
        with time_machine.travel(FIRST + timedelta(night), tick=False):
            day = date(2023, 1, 1) + timedelta(night - rng.choice([0, 0, 9]))
            run = ledger.start_run(str(night), "build", day, [], is_trial=rng.random() < 0.1)
            for node in (node for node in range(1, 6) if night < node * 16):
                status, is_idle = rng.choice(["published", "published", "blocked", "skipped"]), rng.random() < 0.3
                last_day = None if is_idle else day
                ledger.record(
                    run, ModelResult(f"m{node}", status, [RULE], last_day=last_day, is_idle=is_idle, finished_at=now())
                )
            ledger.finish_run(run, "passed")


def answers(ledger, since):
    timeline = ledger.timeline
    days = [ledger.business_days(status) for status in ("published", "blocked")]
    times = [timeline.published_at(with_news=with_news) for with_news in (False, True)]
    return ledger.latest(), days, times, timeline.newest_days(), timeline.spans(since)


def test_pruning_changes_no_answer_and_leaves_other_targets_alone(tmp_path):
    before = FIRST + timedelta(70)
    with Ledger(tmp_path, Config(), "dev") as dev, Ledger(tmp_path, Config(), "prod") as prod:
        record_nights(prod, random.Random(1), 35)
        record_nights(dev, random.Random(0), 80)
        expected, others = answers(dev, before), answers(prod, FIRST)
        counts = [prune(dev.database, "dev", before, dry_run=dry_run) for dry_run in (True, False, False)]
        assert counts[0] == counts[1] > 50
        assert counts[2] == 0
        assert (answers(dev, before), answers(prod, FIRST)) == (expected, others)


def test_expire_prunes_the_ledger(project):
    project.model("dwd_orders", "select 1 as id", not_null("id"))
    with Ledger(project.root, Config(), "dev") as ledger:
        record_nights(ledger, random.Random(0), 80)
    project.write("layergate.yml", {"keep_results": "99999d"})
    assert project.layergate("expire").stdout == "Nothing is past its lifecycle.\n"
    project.write("layergate.yml", {})
    assert project.layergate("expire").stdout.startswith("The ledger: dropped ")
