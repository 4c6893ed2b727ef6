import json
import re
import shlex

import pytest

from layergate.ledger.ledger import Ledger
from layergate.project.config import Config
from support import between

pytestmark = pytest.mark.usefixtures("lean_dbt")
MARCH_2 = [["2024-03-02", "2024-03-02"]]


def at(time, day=4):
    return {"TEST_CLOCK": f"2024-03-0{day}T{time}Z"}


def monitor(project, clock):
    done = project.layergate("monitor", "--json", env=clock)
    found = json.loads(done.stdout)
    return done.returncode, [one["kind"] for one in found["problems"]], found["deadlines"][0]["state"]


@pytest.fixture
def shop(project, inbox):
    """1 March is published and released. The files of 2 and 3 March have landed, and the first has a bad row."""
    project.land("orders/2024-03-01.csv", "id\n1\n")
    project.new("orders")
    project.model("app_total", "select count(*) as orders from {{ ref('ods_shop_orders') }}")
    project.model("app_other", "select 1 as id")
    project.products(sales=("app_total", {"release_to": ["file"], "deadline": "09:00"}))
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook}]})
    project.build(env=at("02:00", day=3))
    project.land("orders/2024-03-02.csv", "id\n-2\n")
    project.land("orders/2024-03-03.csv", "id\n3\n")
    return project


def test_a_window_that_leaves_a_day_is_unhealthy_everywhere_until_the_day_is_loaded(shop, inbox):
    sentence = "buffer_shop_orders has not loaded its input for 2024-03-02. Run "
    done = shop.layergate("build", "--date", "2024-03-03", env=at("02:00"))
    assert (done.returncode, done.output.count("MISSING DAYS"), sentence in done.output) == (0, 1, True)
    assert "sales is not released: buffer_shop_orders has not loaded 2024-03-02" in done.output
    assert list(inbox.take()) == ["MISSING DAYS buffer_shop_orders (Ax)"]

    shop.build("-s", "app_other", env=at("02:30"))  # which does not reach the hole, and so does not forget it
    for arguments in ([], ["app_total"]):
        status = shop.layergate("status", *arguments)
        assert (status.returncode, f"{sentence}`dbt build`" in status.stdout) == (1, True)
    results = shop.results()
    assert (results["buffer_shop_orders"]["missing"], results["app_other"]["incomplete"]) == (MARCH_2, False)
    assert results["app_total"]["missing_upstream"] == {"buffer_shop_orders": MARCH_2}
    assert monitor(shop, at("03:00")) == (1, ["hole"], "not ready")
    with Ledger(shop.root, Config(), "dev") as ledger, ledger.locks.writing():
        assert monitor(shop, at("03:00"))[:2] == (0, [])
    shop.layergate("docs", env=at("03:00"))
    for page in ("index", "products/sales", "models/buffer_shop_orders", "models/app_total"):
        html = shop.read(f"target/site/{page}.html")
        assert sentence in html
        assert re.search(r"<h1>.*(badge bad|needs attention)", html)
    assert inbox.take() == {}

    assert "Released sales" in shop.build(env=at("09:30"))
    assert (shop.layergate("status").returncode, list(inbox.take())) == (0, ["RECOVERED buffer_shop_orders"])
    monitor(shop, at("09:40"))
    assert "It was ready 30m" in inbox.take()["MISSED sales (Ax), due 2024-03-04 09:00 UTC"]


def test_a_blocks_incident_stays_open_while_its_hole_remains(shop, inbox):
    shop.suite("ods_shop_orders", between("id", 0))
    output = shop.build(passes=False, env=at("02:00"))
    assert list(inbox.take()) == ["BLOCKED ods_shop_orders (Ax)"]
    status = shop.layergate("status", "app_total").stdout
    assert "ods_shop_orders has not loaded its input for 2024-03-02 to 2024-03-03, because it is blocked." in status
    command = re.search(r"To publish the other days now:\s+layergate (.*)", output)[1]
    assert shop.layergate(*shlex.split(command), env=at("02:30")).returncode == 0
    assert ([(one["kind"], one["state"]) for one in shop.incidents()], inbox.take()) == ([("block", "open")], {})
    assert (shop.layergate("status").returncode, shop.results()["ods_shop_orders"]["missing"]) == (1, MARCH_2)

    shop.land("orders/2024-03-02.csv", "id\n2\n")
    shop.build(env=at("03:00"))
    assert (shop.incidents(), list(inbox.take())) == ([], ["RECOVERED ods_shop_orders"])


def test_a_block_answers_for_the_hole_below_it_until_that_is_loaded(shop, inbox):
    shop.model("dwd_orders", "select id, dt from {{ layergate_days(ref('ods_shop_orders')) }}")
    shop.build("-s", "dwd_orders", env=at("01:00"))
    shop.suite("ods_shop_orders", between("id", 0))
    shop.build(passes=False, env=at("02:00"))
    shop.suite("ods_shop_orders", between("id", -5))
    shop.build("-s", "ods_shop_orders", env=at("03:00"))
    assert list(inbox.take()) == ["BLOCKED ods_shop_orders (Ax)"]
    shop.build("-s", "dwd_orders", env=at("04:00"))
    assert list(inbox.take()) == ["RECOVERED ods_shop_orders"]


def test_a_failed_dbt_test_answers_for_the_hole_that_it_leaves(shop, inbox):
    shop.write(
        "tests/positive.sql", "{{ config(meta={'gate': false}) }} from {{ ref('buffer_shop_orders') }} where id < 0"
    )
    shop.build(passes=False, env=at("02:00"))
    assert (list(inbox.take()), shop.results()["ods_shop_orders"]["incomplete"]) == (["FAILED positive"], True)


def test_a_partial_selection_leaves_a_hole_but_not_in_a_model_that_was_never_built(shop):
    shop.model("dwd_orders", "select id, dt from {{ layergate_days(ref('ods_shop_orders')) }}")
    assert "MISSING DAYS" not in shop.build("-s", "buffer_shop_orders", env=at("10:00", day=3))
    shop.build("--empty", "-s", "ods_shop_orders", env=at("10:10", day=3))  # a trial fills no hole
    with Ledger(shop.root, Config(), "dev") as ledger:
        holes = {node_id: len(record.missing) for node_id, record in ledger.coverage.latest().items() if record.missing}
    assert holes == {"model.shop.ods_shop_orders": 2}
    assert monitor(shop, at("10:20", day=3))[:2] == (0, [])
    assert monitor(shop, at("11:20", day=3)) == (1, ["hole"], "not ready")  # the deadline that it had met stays met


def test_a_backfill_of_an_earlier_day_does_not_clear_a_warning(shop, inbox):
    shop.suite("ods_shop_orders", between("id", 0, severity="warning"))
    shop.build(env=at("02:00"))
    assert list(inbox.take()) == ["WARNING ods_shop_orders (Ax)"]

    assert shop.layergate("build", "--date", "2024-03-01", env=at("03:00")).returncode == 0
    shop.build(env=at("04:00"))
    assert [one["title"] for one in shop.incidents()] == ["WARNING ods_shop_orders (Ax)"]
    assert list(inbox.take()) == ["BACKFILL rewrote 2024-03-01"]

    shop.land("orders/2024-03-02.csv", "id\n2\n")
    shop.build(env=at("05:00"))
    assert (shop.incidents(), list(inbox.take())) == ([], ["RECOVERED ods_shop_orders"])
