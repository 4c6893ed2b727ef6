import json
from datetime import date
from pathlib import Path

import pytest
import time_machine
import yaml

from layergate.health.feeds import Feeds
from layergate.ledger.records import Coverage
from layergate.project.config import Config
from layergate.project.files import Files
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation

pytestmark = pytest.mark.usefixtures("lean_dbt")


def at(day, time="02:00"):
    return {"TEST_CLOCK": f"2024-03-{day}T{time}Z"}


def land(project, *days):
    for day in days:
        project.land(f"orders/2024-03-{day:02}.csv", f"id\n{day}\n")


def monitor(project, clock):
    done = project.layergate("monitor", "--json", env=clock)
    found = json.loads(done.stdout)
    late = [one["body"] for one in found["problems"] if one["title"].startswith("LATE FEED")]
    return done.returncode, late, [deadline["state"] for deadline in found["deadlines"]]


@pytest.fixture
def shop(project, inbox):
    """Three weeks of daily files, built in the night after the last."""
    land(project, *range(1, 22))
    project.new("orders")
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook}], "monitor": {"build_every": None}})
    project.products(sales=("ods_shop_orders", {"release_to": ["file"]}))
    assert "LATE FEED" not in project.build(env=at(22))
    inbox.take()
    return project


def test_a_late_feed_warns_and_keeps_a_product_from_being_ready_until_its_file_comes(shop, inbox):
    shop.products(sales=("ods_shop_orders", {"release_to": ["file"], "deadline": "09:00"}))
    output = shop.build(env=at(23))
    assert "LATE FEED  shop.orders usually delivers every day, but no file has come for 2024-03-22" in output
    assert "The release of sales at file is up to date" in output
    assert list(inbox.take()) == ["LATE FEED shop.orders (Ax)"]
    status = shop.layergate("status")
    assert (status.returncode, "no file has come for 2024-03-22" in status.stdout) == (0, True)
    assert shop.results()["buffer_shop_orders"]["late_feed"]["days"] == [["2024-03-22", "2024-03-22"]]
    code, late, states = monitor(shop, at(23, "03:00"))
    assert (code, len(late), states, inbox.take()) == (1, 1, ["not ready"], {})
    shop.layergate("docs", env=at(23, "03:00"))
    for page in (
        "index",
        "products/sales",
        "models/buffer_shop_orders",
        "models/ods_shop_orders",
        "models/shop.orders",
    ):
        assert "no file has come for 2024-03-22" in shop.read(f"target/site/{page}.html")
    assert "not ready" in shop.read("target/site/index.html")

    shop.layergate("build", "--date", "2024-03-05", env=at(23, "04:00"))
    assert [(one["kind"], one["state"]) for one in shop.incidents()] == [("warning", "open")]
    monitor(shop, at(23, "09:10"))
    assert "It waits for the late feed shop.orders." in inbox.take()["MISSED sales (Ax), due 2024-03-23 09:00 UTC"]

    land(shop, 22)
    shop.build(env=at(23, "10:00"))
    assert set(inbox.take()) == {"RECOVERED shop.orders", "RECOVERED sales"}
    assert monitor(shop, at(23, "10:10"))[:2] == (0, [])


def test_the_monitor_notices_with_no_build_and_a_backfill_does_not(shop, inbox):
    for archived in shop.root.glob("landing/orders/2024-03-[12]*"):
        archived.unlink()
    assert monitor(shop, at(23, "00:10")) == (0, [], [])  # the night's build is not due yet
    assert "LATE FEED" not in shop.layergate("build", "--date", "2024-03-05", env=at(23, "04:00")).output
    code, [late], _ = monitor(shop, at(23, "05:00"))
    assert (code, "no file has come for 2024-03-22" in late) == (0, True)
    assert "LATE FEED shop.orders (Ax)" in inbox.take()
    assert shop.results()["buffer_shop_orders"]["late_feed"]

    land(shop, 22)
    assert (monitor(shop, at(23, "06:00")), list(inbox.take())) == ((0, [], []), ["RECOVERED shop.orders"])


def test_a_feed_that_has_ended_is_not_late_and_saying_so_reloads_nothing(shop):
    assert "LATE FEED" in shop.build(env=at(25))
    [path] = shop.root.glob("models/**/*source*.yml")
    declared = yaml.safe_load(path.read_text())
    declared["sources"][0]["tables"][0]["config"]["meta"]["files"]["ended"] = date(2024, 3, 21)
    shop.write(path, declared)
    assert "LATE FEED" not in shop.build(env=at(26))
    assert (shop.results()["buffer_shop_orders"]["is_idle"], shop.incidents()) == (True, [])
    assert monitor(shop, at(28)) == (0, [], [])


def late_nights(newest_by_night):
    """The nights of March on which a build finds the feed late, given the newest file that each finds."""
    files = Files(folder="absent", format="csv")
    source = Node("source", "shop.orders", "source", "", "source", "source", Relation(None, None, "s"), files=files)
    buffer = Node("buffer", "buffer", "model", "", "buffer", "incremental", Relation(None, None, "b"), ("source",))
    project, feeds, late = Project("shop", Path(), Config(), {"source": source, "buffer": buffer}), {}, []
    for night, newest in newest_by_night.items():
        coverage = {"buffer": Coverage(delivered={date(2024, 3, day) for day in range(1, newest + 1)})}
        with time_machine.travel(f"2024-03-{night}T02:00Z"):
            feeds = Feeds(project, coverage, feeds).after_build(coverage, is_backfill=False)
        late += [night] if feeds["buffer"].late else []
    return late


@pytest.mark.parametrize(
    ("newest_by_night", "late"),
    [
        pytest.param({night: night - 3 for night in range(10, 28)}, [], id="always two days behind"),
        pytest.param({20: 17, 21: 18, 22: 19, 23: 20, 24: 20}, [20, 21, 24], id="the habit is learnt, then exceeded"),
        pytest.param({15: 14, 19: 18, 23: 22, 24: 22}, [24], id="rare builds teach no habit"),
        pytest.param({15: 14, 16: 14, 17: 14, 18: 17, 19: 18, 20: 18}, [16, 17, 20], id="nor does an outage"),
    ],
)
def test_builds_learn_how_far_behind_a_feed_usually_is(newest_by_night, late):
    assert late_nights(newest_by_night) == late
