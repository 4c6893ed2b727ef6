import json
from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine

from layergate.health.deadlines import Cycle, Past
from layergate.ledger.ledger import Ledger
from layergate.ledger.records import ModelResult
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Product
from support import between, rule

pytestmark = pytest.mark.usefixtures("lean_dbt")
MINUTES = {"ods_slow": 60, "ods_quick": 5, "app_report": 30}
NEW_YORK = "America/New_York"


def monitor(project, at):
    done = project.layergate("monitor", "--json", env={"TEST_CLOCK": at})
    found = json.loads(done.stdout)
    rules = {rule["id"]: rule for model in found["models"] for rule in model["rules"]}
    return found | {"code": done.returncode, "rules": rules, "kinds": [one["kind"] for one in found["problems"]]}


@pytest.fixture
def shop(project, inbox):
    project.write("layergate.yml", {"timezone": NEW_YORK, "alerts": [{"url": inbox.webhook}]})
    project.model("ods_slow", "select 1 as id")
    project.model("ods_quick", "select 1 as id")
    project.model("app_report", "from {{ ref('ods_slow') }} join {{ ref('ods_quick') }} using (id)")
    project.products(sales=("app_report", {"asset_level": "A1", "deadline": "00:45"}))
    return project


def night(ledger, start, *, stuck=False):
    """Records a build that took each model's minutes, since no test can wait that long."""
    with time_machine.travel(datetime.fromisoformat(start), tick=False) as clock:
        run = ledger.start_run("id", "build", date(2024, 1, 1), [])
        for name, minutes in MINUTES.items():
            started = datetime.now(UTC)
            if stuck:
                return ledger.record(run, ModelResult(f"model.shop.{name}", "interrupted"))
            clock.shift(timedelta(minutes=minutes))
            ledger.record(
                run, ModelResult(f"model.shop.{name}", "published", started_at=started, finished_at=datetime.now(UTC))
            )
        return ledger.finish_run(run, "passed")


@pytest.fixture
def ledger(shop):
    """Nights that start at 22:50 and end 20 minutes before the deadline, across the change to summer time."""
    with Ledger(shop.root, Config(), "dev") as opened:
        for start in ("03-07T22:50-05:00", "03-08T22:50-05:00", "03-09T22:50-05:00"):
            night(opened, f"2024-{start}")
        yield opened


def test_an_ordinary_night_causes_no_warning(shop, ledger, inbox):
    before = monitor(shop, "2024-03-10T22:49-04:00")
    [deadline] = before["deadlines"]
    assert deadline["critical_path"] == ["ods_slow", "app_report"]
    assert deadline["latest_safe_starts"]["ods_slow"] == "2024-03-11 03:05:00+00:00"  # 00:45 less 10, 30 and 60 minutes
    with ledger.locks.running("id"), ledger.locks.writing():
        night(ledger, "2024-03-10T22:50-04:00", stuck=True)
        assert monitor(shop, "2024-03-10T23:52-04:00")["kinds"] == []
    night(ledger, "2024-03-10T22:50-04:00")
    assert (monitor(shop, "2024-03-11T00:50-04:00")["code"], before["kinds"], inbox.take()) == (0, [], {})


def test_a_slow_model_warns_in_time_and_a_miss_is_told_once(shop, ledger, inbox):
    with ledger.locks.running("id"), ledger.locks.writing():
        night(ledger, "2024-03-10T22:50-04:00", stuck=True)
        assert monitor(shop, "2024-03-11T00:00-04:00")["code"] == 0
        warning = inbox.take()["AT RISK sales (A1), due 2024-03-11 00:45 EDT"]
        assert "ods_slow has been running for 1h 10m" in warning
        assert "ods_slow (1h) -> app_report (30m)" in warning
        for at in ("00:46", "01:30"):
            assert monitor(shop, f"2024-03-11T{at}-04:00")["code"] == 1
        assert list(inbox.take()) == ["MISSED sales (A1), due 2024-03-11 00:45 EDT"]
    shop.build(env={"TEST_CLOCK": "2024-03-11T02:00-04:00"})
    assert monitor(shop, "2024-03-11T02:10-04:00")["code"] == 0
    assert list(inbox.take()) == ["RECOVERED sales"]
    assert [(one["kind"], one["state"]) for one in shop.incidents()] == [("miss", "to review")]


def test_a_build_that_never_started_is_noticed(shop, ledger, inbox):
    assert monitor(shop, "2024-03-10T23:10-04:00")["kinds"] == ["at risk"]
    assert "No build has started" in next(iter(inbox.take().values()))
    shop.products(sales=("app_report", {}))
    assert monitor(shop, "2024-03-11T02:00-04:00")["kinds"] == ["no build"]


@pytest.mark.parametrize(
    ("deadline", "now", "last", "hours_to_next"),
    [
        ("09:00", "2024-03-10T12:59Z", "2024-03-09T14:00Z", 23),
        ("09:00", "2024-11-03T13:30Z", "2024-11-02T13:00Z", 25),
        ("02:30", "2024-03-10T07:31Z", "2024-03-10T07:30Z", 23),  # a time that the day lacks
        ("01:30", "2024-11-03T06:00Z", "2024-11-03T05:30Z", 25),  # and one that it has twice
        ("23:30", "2024-06-02T04:10Z", "2024-06-02T03:30Z", 24),
    ],
)
def test_deadlines_across_midnight_and_clock_changes(tmp_path, deadline, now, last, hours_to_next):
    project, product = (
        Project("shop", tmp_path, Config(timezone=NEW_YORK), {}),
        Product("", "", "", (), deadline=deadline),
    )
    cycle = Cycle.last(project, product, Past([], {}, None, {}), datetime.fromisoformat(now))
    assert (cycle.due, cycle.shifted(1).due - cycle.due) == (
        datetime.fromisoformat(last),
        timedelta(hours=hours_to_next),
    )


def test_health_and_after_publish_rules(project):
    project.land("orders/2024-03-01.csv", "id\n1\n")
    project.new("orders")
    rules = [
        rule("model_to_be_updated", within="26h"),
        rule("data_to_be_fresh", column="dt", within="1 day"),
        rule("release_to_be_fresh", within="2h"),
        rule("build_to_finish", within="5m"),
        rule("build_to_finish", within="0.0001s", severity="info", meta={"id": "instant"}),
        rule("build_to_publish"),
        between("id", 1, meta={"position": "after_publish", "id": "positive"}),
    ]
    project.suite("ods_shop_orders", *rules)
    project.products(sales=("ods_shop_orders", {"release_to": ["file"], "deadline": "09:00"}))

    def failing(at):
        return {name for name, found in monitor(project, at)["rules"].items() if not found["success"]} - {"instant"}

    project.build(env={"TEST_CLOCK": "2024-03-02T03:00Z"})
    healthy = monitor(project, "2024-03-02T04:00Z")
    assert (healthy["code"], [name for name, found in healthy["rules"].items() if not found["success"]]) == (
        0,
        ["instant"],
    )
    assert healthy["rules"]["expect_data_to_be_fresh:dt"]["detail"] == "the newest was 3h old"
    project.build(env={"TEST_CLOCK": "2024-03-03T03:00Z"})  # which finds no new file
    late = {"expect_model_to_be_updated", "expect_data_to_be_fresh:dt"}
    assert failing("2024-03-03T06:00Z") == late | {"expect_release_to_be_fresh"}

    project.land("orders/2024-03-02.csv", "id\n0\n")
    project.build(env={"TEST_CLOCK": "2024-03-03T07:00Z"})
    assert failing("2024-03-03T07:30Z") == {"positive"}
    [deadline] = monitor(project, "2024-03-03T07:35Z")["deadlines"]
    assert (deadline["state"], deadline["waits_for"]) == ("not ready", ["the rules of ods_shop_orders to pass"])
    assert not project.rules("ods_shop_orders")["positive"]["success"]
    with Ledger(project.root, Config(), "dev") as ledger, ledger.locks.writing():
        during = monitor(project, "2024-03-03T07:40Z")
    assert during["models"][0]["deferred"] == ["expect_data_to_be_fresh:dt", "positive"]
    assert (len(during["rules"]), during["kinds"]) == (5, ["check"])

    project.land("orders/2024-03-02.csv", "id\nbroken\n")
    project.build(passes=False, env={"TEST_CLOCK": "2024-03-03T08:00Z"})
    assert failing("2024-03-03T08:10Z") == {"positive", "expect_build_to_publish"}


def test_freshness_can_gate_and_a_length_of_time_needs_its_unit(project):
    fresh = rule("data_to_be_fresh", column="at_", within="2h", meta={"position": "before_publish"})
    project.model("ods_events", "select unnest([now() - interval 3 hour, '9999-12-31']) as at_", fresh)
    assert "the newest was 2h 59m old" in project.build(passes=False).replace("3h", "2h 59m")
    project.suite("ods_events", rule("model_to_be_updated", within=26))
    assert "such as 90m" in project.layergate("monitor").stderr
