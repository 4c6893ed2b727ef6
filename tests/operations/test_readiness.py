"""Whether a product is ready, from a ledger that is written in process."""

from datetime import UTC, date, datetime

import pytest
import time_machine

from layergate.health.incidents import Incidents
from layergate.health.lateness import Lateness
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import Incident, ModelResult, Release, now
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Node, Product, Relation

SALES = Product("exposure.shop.sales", "sales", "", ("model.shop.app",), deadline="09:00", release_to=("file",))


def at(moment):
    """A time on 2 March, or with its day first."""
    return datetime.fromisoformat(f"2024-03-{moment if 'T' in moment else '02T' + moment}").replace(tzinfo=UTC)


class Shop:
    def __init__(self, root, ledger):
        nodes = [
            Node(
                id=f"model.shop.{name}",
                name=name,
                kind="model",
                path="",
                layer=name,
                relation=Relation("db", "main", name),
                parents=parents,
                materialized="table",
            )
            for name, parents in [("ods", ()), ("app", ("model.shop.ods",))]
        ]
        self.project, self.ledger = Project("shop", root, Config(), {n.id: n for n in nodes}, [SALES]), ledger

    def build(self, moment, *, releases=True, **statuses):
        with time_machine.travel(at(moment), tick=False):
            run = self.ledger.start_run("id", "build", date(2024, 3, 1), [])
            for name, status in (statuses or {"ods": "published", "app": "published"}).items():
                self.ledger.record(run, ModelResult(f"model.shop.{name}", status, finished_at=now()))
            if releases:
                self.ledger.releases.add(Release("sales", "file", moment, moment, run, {}))
            self.ledger.finish_run(run, "passed")

    def problem(self, moment, key, kind, subject):
        with time_machine.travel(at(moment), tick=False):
            found = Incident(key, kind, subject, "", "", ["A1"], [], ["sales"], [])
            Incidents(self.ledger, Config()).reconcile([found], lambda _: False)

    def recover(self, moment):
        with time_machine.travel(at(moment), tick=False):
            Incidents(self.ledger, Config()).reconcile([], lambda _: True)

    def verdict(self, moment):
        """The site's word, the monitor's word, what it waits for, and the problems."""
        with time_machine.travel(at(moment), tick=False):
            lateness = Lateness(self.project, self.ledger)
            outlook, kinds = lateness.outlook(SALES), [one.kind for one in lateness.problems()]
            return lateness.state(SALES), outlook.state, outlook.waits_for, [k for k in kinds if k != "no build"]


@pytest.fixture
def shop(tmp_path):
    with Ledger(tmp_path, Config(), "dev") as ledger:
        shop = Shop(tmp_path, ledger)
        shop.build("01T02:00")
        yield shop


def fail_release(shop, moment):
    shop.build(moment, releases=False)
    shop.problem(moment, "release:sales:file", "release", "sales")


def roll_back(shop, moment):
    shop.ledger.releases.change(shop.ledger.releases.where()[-1], rolled_back_at=at(moment))


def block(shop, moment):
    shop.build(moment, releases=False, ods="blocked")


def fail_rule(shop, moment):
    shop.problem(moment, "check:model.shop.ods", "check", "ods")


def fail_test(shop, moment):
    shop.problem(moment, "model:test.shop.sums", "error", "sums")


SETBACKS = {
    fail_release: "a new release to file",
    roll_back: "a new release to file",
    block: "a build of ods that publishes",
    fail_rule: "the rules of ods to pass",
    fail_test: "the test sums to pass",
}


def test_a_product_is_not_built_yet_until_that_night_builds_it(shop):
    assert shop.verdict("01T12:00") == ("on time", "not built yet", [], [])
    assert shop.verdict("08:00") == ("not built yet", "not built yet", [], [])
    assert shop.verdict("08:45") == ("at risk", "at risk", [], ["at risk"])
    shop.build("08:50")
    assert shop.verdict("08:55") == ("on time", "ready", [], [])


@pytest.mark.parametrize("setback", SETBACKS)
def test_a_failure_after_a_success_takes_readiness_back(shop, setback):
    shop.build("02:00")
    setback(shop, "03:00")
    assert shop.verdict("04:00") == ("not ready", "not ready", [SETBACKS[setback]], [])
    assert shop.verdict("09:10") == ("late", "not ready", [SETBACKS[setback]], ["miss"])
    shop.build("10:00")
    shop.recover("10:00")
    assert shop.verdict("10:10") == ("was late", "not built yet", [], ["miss"])


@pytest.mark.parametrize("setback", SETBACKS)
def test_a_failure_that_is_repaired_in_time_or_comes_after_the_deadline_is_no_miss(shop, setback):
    shop.build("02:00")
    setback(shop, "03:00")
    shop.build("04:00")
    shop.recover("04:00")
    assert shop.verdict("05:00") == ("on time", "ready", [], [])
    setback(shop, "11:00")
    assert shop.verdict("12:00") == ("not ready", "not ready", [SETBACKS[setback]], [])


def test_a_rule_counts_from_when_it_failed_until_the_build_that_repaired_it(shop):
    shop.problem("01T05:00", "check:model.shop.ods", "warning", "ods")
    fail_rule(shop, "01T12:00")
    assert shop.verdict("01T13:00") == ("not ready", "not ready", ["the rules of ods to pass"], [])
    shop.build("02:00")
    shop.recover("09:30")
    assert shop.verdict("09:30") == ("on time", "not built yet", [], [])
