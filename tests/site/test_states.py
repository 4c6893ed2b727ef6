"""States that the example never shows, and statements that once misled."""

import json

import pytest
from pages import Site, at, text
from playwright.sync_api import expect

from support import Project, between, not_null

ORDERS, DWD = "{{ layergate_days(ref('buffer_shop_orders')) }}", "models/dwd_orders"
KEY = {"LAYERGATE_ERASURE_KEY": "a secret of the test"}


def land(project, day, *amounts):
    rows = "".join(f"{day * 100 + n},{amount},p{day}{n}@example.com\n" for n, amount in enumerate(amounts))
    project.land(f"orders/2024-03-{day:02}.csv", f"id,amount,email\n{rows}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A daily feed that stops after 11 March, and a weekly one that is on time. It is the 14th."""
    project = Project.create(tmp_path_factory.mktemp("states") / "shop")
    for day in range(1, 10):
        land(project, day, 1, 2)
    for day in range(1, 30):
        project.land(f"orders/2024-02-{day:02}.csv", f"id,amount,email\n{day},2,x@example.com\n")
    land(project, 10, 1, 500, -7)
    for monday in ("01-15", "01-22", "01-29", "02-05", "02-12", "02-19", "02-26", "03-04", "03-11"):
        project.land(f"prices/2024-{monday}.csv", "sku,price\n1,5\n")
    for feed in ("orders", "prices"):
        project.new(feed)
    project.write("layergate.yml", {"samples": "rows"})
    project.write("seeds/sizes.csv", "size\n1\n2\n4\n10\n")
    email = {"name": "email", "config": {"meta": {"pii": True}}}
    project.write("models/schema.yml", {"models": [{"name": "dwd_orders", "columns": [email]}]})
    rules = [between("amount", 0), between("amount", None, 100, severity="warning", meta={"id": "large"})]
    rules.append(between("id", 0, mostly=0.9, meta={"quarantine": True}))
    project.model("dwd_orders", f"select dt, id, amount, email from {ORDERS}", *rules, meta={"owner": "treasury"})
    project.model("dwd_ones", f"select dt, id, amount from {ORDERS}", between("amount", 2, severity="info"))
    project.model("app_sales", "select sum(amount) as revenue from {{ ref('dwd_orders') }}", not_null("revenue"))
    for number in range(45):
        project.model(f"app_view_{number}", "select id from {{ ref('dwd_ones') }}", materialized="ephemeral")
    project.products(
        sales=("app_sales", {"asset_level": "A1", "release_to": ["file"]}),
        prices=("ods_shop_prices", {"asset_level": "A2"}),
    )
    waiver = ("waive", "dwd_orders", "expect_column_values_to_be_between:amount", "--date", "2024-03-10")
    project.layergate(*waiver, "--reason", "A refund", env=at(11, "01:00"))
    project.build(env=at(11, "02:00"))
    land(project, 11, 1, 2)
    project.build(env=at(12, "02:00"))
    closing = ("close", "-s", "dwd_orders", "--through", "2024-03-05", "--reason", "Booked")
    assert project.layergate(*closing, env=at(12, "03:00")).returncode == 0
    assert project.layergate("rollback", "sales", env=at(12, "04:00")).returncode == 0
    project.build(env=at(14, "22:00"))
    return Site(project, "site", at(14, "23:00"))


@pytest.fixture
def visit(browser, site):
    page, errors = browser.new_page(), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield lambda address: (page.goto(f"{site.folder.as_uri()}/{address}"), page)[1]
    page.close()
    assert errors == []


def test_a_warning_about_a_day_ends_with_a_good_day_and_is_not_repaired(site):
    assert site.texts("incidents/2", ".lede") == [
        "It ended at 2024-03-12 02:00 UTC, after 1d. A later day was good, but no build has changed 2024-03-10."
    ]
    assert "time to repair" not in site.texts("incidents", ".lede")[0]


def test_a_sample_masks_personal_data(site):
    [row] = site.rule("incidents/2", "at most 100").select("tbody tr")
    assert text(row) == "500 2024-03-10 1001 <pii>"


def test_all_offending_rows_are_those_of_every_day_that_failed(site):
    assert len(site.run(site.rule("models/dwd_ones", "at least 2"))) == 12


def test_a_median_is_the_mean_of_the_middle_two(site):
    assert "median 3" in site.texts("models/sizes", "figcaption span")


def test_a_seed_shows_its_file_and_no_unknown_date(site):
    facts = site.facts("models/sizes")
    assert (facts["File"], "Data to" in facts) == ("seeds/sizes.csv", False)


def test_a_model_shows_its_waiver_its_watermark_and_its_close(site):
    facts = site.facts(DWD)
    assert (facts["Complete to"][:10], facts["Closed to"]) == ("2024-03-11", "2024-03-05")
    assert "Booked" in site.texts(DWD, "#decisions + section")[0]
    assert "A refund" in text(site.page(DWD).main)


def test_a_late_feed_and_a_held_product_are_tasks(site):
    assert [task.split(" A")[0] for task in site.texts("index", ".task h3")] == [
        "held sales is held",
        "late feed shop.orders is late",
    ]
    assert "layergate resume sales" in site.texts("index", ".task code")


def test_a_product_lists_its_releases(site):
    newer, older = site.texts("products/sales", ".releases tbody tr")
    assert "rolled back" in newer and "kept for the close through 2024-03-05" in newer and "Waived" in newer
    assert "current at file 2024-03-10" in older


def test_freshness_goes_by_each_feeds_rhythm(site):
    script = (site.folder / "static/graph.js").read_text()
    nodes = {node["name"]: node["freshness"] for node in json.loads(script[script.index("{") : -2])["nodes"]}
    assert [nodes[name] for name in ("shop.prices", "ods_shop_prices", "prices")] == ["good"] * 3
    assert [nodes[name] for name in ("shop.orders", "dwd_orders", "sales")] == ["bad"] * 3


def test_lineage_draws_the_nearest_40_until_it_is_asked_for_more(visit):
    page = visit("lineage.html#focus=dwd_ones&direction=down")
    expect(page.locator(".node")).to_have_count(41)
    page.get_by_role("button", name="Draw 5 more").click()
    expect(page.locator(".node")).to_have_count(46)


def test_a_trace_shows_the_rules_that_can_remove_rows(visit):
    shaping = visit("lineage.html#focus=app_sales&column=revenue").locator("#shaping")
    expect(shaping).to_contain_text("dwd_orders sets rows aside by the rule: id must be at least 0")


def test_two_sources_are_compared_with_their_rules(visit):
    page = visit("lineage.html#focus=shop.orders&compare=shop.prices")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#comparison")).to_contain_text("every file must be whole")


@pytest.mark.parametrize(
    ("typed", "found"),
    [("main.dwd_orders", "models/dwd_orders"), ("treasury", "models/dwd_orders"), ("#2", "incidents/2")],
)
def test_search_takes_qualified_names_owners_and_incidents(visit, site, typed, found):
    page = visit("index.html")
    page.locator("#site-search").fill(typed)
    page.get_by_role("option").first.click()
    expect(page).to_have_url(f"{site.folder.as_uri()}/{found}.html")


def test_the_lineage_finder_follows_the_arrow_keys(visit):
    page = visit("lineage.html")
    page.locator("#finder").fill("main.dwd_o")
    for key in ("ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    expect(page.locator("#matches button").first).to_be_focused()


def test_rules_met_sort_as_numbers(visit):
    cells = visit("models.html?sort=Rules+met").locator("td[data-label='Rules met']").all_text_contents()
    met = [int(cell.split()[0]) for cell in cells if cell]
    assert met == sorted(met) and len(set(met)) > 1


def test_a_deadline_at_risk_and_an_erasure_are_shown(project):
    land(project, 1, 1, 2)
    project.new("orders")
    project.model("app_sales", f"select dt, amount from {ORDERS}", between("amount", 0))
    project.products(sales=("app_sales", {"asset_level": "A1", "deadline": "09:00"}))
    project.build(env=at(2, "02:00"))
    project.layergate("erase", "shop.orders.id", "100", "--reason", "Request 12", "--yes", env=KEY | at(2, "03:00"))
    site = Site(project, "risk", KEY | at(3, "08:50"))
    assert site.texts("index", ".task h3") == ["at risk sales is at risk A1"]
    assert "Request 12" in site.texts("models/buffer_shop_orders", "#decisions + section")[0]
