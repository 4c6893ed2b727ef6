"""The site in real Chromium, opened from disk."""

import os
from xml.etree import ElementTree

import duckdb
import pytest
from playwright.sync_api import expect

from browser import PROGRAM, chromium
from support import Project, between, not_null, rule

MARKUP = "<img src=x onerror=alert(1)></script><b id=planted>"
ORDERS = "{{ ref('ods_shop_orders') }}"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Published on 2 March, and blocked and late on 3 March."""
    project = Project.create(tmp_path_factory.mktemp("site") / "shop")
    project.write(
        "models/sources.yml", {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "orders"}]}]}
    )
    project.rows(
        f"create table orders as select i as amt, 'secret' || i || '@example.com' as email, 987650 + i as salary, '{MARKUP}' as \"{MARKUP}\", date '2024-03-01' as dt from range(1, 9) t(i)"
    )
    project.model(
        "ods_shop_orders",
        f"select amt as amount, email, salary, \"{MARKUP}\", dt from {{{{ source('raw', 'orders') }}}}",
    )
    rules = [
        between("amount", 0),
        not_null("email"),
        rule("column_max_to_be_between", column="salary", max_value=0, severity="info"),
    ]
    project.model("dwd_shop_orders", f"from {ORDERS}", *rules, rule("table_row_count_to_be_between", min_value=1))
    project.model("app_shop_sales", "select sum(amount) as revenue from {{ ref('dwd_shop_orders') }}")
    project.model("app_crm_people", f"select count(email) as people from {ORDERS}", meta={"owner": MARKUP})
    columns = [{"name": name, "config": {"meta": {"pii": True}}} for name in ("email", "salary")]
    description = f"**Bold** {MARKUP} ![x](http://127.0.0.1:9/x.png) [x](javascript:alert(1))"
    project.write(
        "models/schema.yml", {"models": [{"name": "ods_shop_orders", "description": description, "columns": columns}]}
    )
    project.products(sales=("app_shop_sales", {"asset_level": "A1", "deadline": "09:00", "release_to": ["file"]}))
    project.build(env={"TEST_CLOCK": "2024-03-02T02:00Z"})
    project.rows("update orders set amt = -41 where amt = 1; update orders set dt = '2024-03-02'")
    project.build(passes=False, env={"TEST_CLOCK": "2024-03-03T02:00Z"})
    project.layergate("incidents", "1", "--cause", MARKUP)
    assert project.layergate("docs", env={"TEST_CLOCK": "2024-03-03T10:00Z"}).returncode == 0
    return project


@pytest.fixture(scope="module")
def browser():
    if not PROGRAM:
        (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)("Chromium is not installed")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, shop):
    site, trouble = (shop.root / "target" / "site").as_uri(), []
    page = browser.new_page(base_url=f"{site}/")
    page.set_default_timeout(15_000)
    page.on("console", lambda message: trouble.append(message.text) if message.type in ("error", "warning") else None)
    page.on("request", lambda request: None if request.url.startswith(site) else trouble.append(request.url))
    for event in ("pageerror", "requestfailed", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    yield page
    page.close()
    assert trouble == []


def drawn(page):
    return page.locator(".node").evaluate_all("nodes => nodes.map(node => node.dataset.key)")


def test_find_a_column_and_trace_it_to_its_source(page):
    page.goto("lineage.html")
    page.get_by_role("searchbox").fill("REVEN")
    page.keyboard.press("Enter")
    assert drawn(page) == ["raw.orders", "ods_shop_orders", "dwd_shop_orders", "app_shop_sales", "sales"]
    expect(page.locator(".root")).to_have_text("raw.orders: amt")
    page.get_by_role("searchbox").fill("orders.email")
    page.get_by_role("button", name="ods_shop_orders.email").click()
    page.get_by_label("Trace").select_option("down")
    assert drawn(page) == ["ods_shop_orders", "dwd_shop_orders", "app_crm_people"]


def test_from_a_late_product_to_the_offending_rows(page):
    page.goto("index.html")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 of 1 product needs attention")
    card = page.locator(".cards section")
    expect(card).to_contain_text("late")
    expect(card).to_contain_text("2024-03-01")
    card.get_by_role("link", name="sales").click()
    expect(page.locator("main")).to_contain_text("For 2024-03-02 it was ready 420 minutes early")
    page.locator(".callout").get_by_role("link").click()
    expect(page.locator(".sample td").first).to_have_text("-41")
    expect(page.locator(".sample")).to_be_in_viewport()
    assert page.locator(".strip").first.locator("title").all_text_contents() == [
        "2024-03-01: passed",
        "2024-03-02: failed",
    ]


def test_a_link_reopens_the_same_view(page):
    def view():
        return drawn(page), page.locator("#world").inner_html(), page.locator("#comparison").inner_text()

    page.goto("lineage.html")
    page.locator("[data-key=dwd_shop_orders]").press("Enter")
    page.get_by_label("Colour").select_option("level")
    for name in ("ods_shop_orders", "dwd_shop_orders"):
        page.locator(f"[data-key={name}]").click(modifiers=["Shift"])
    page.get_by_label("Zoom out").click()
    page.mouse.move(300, 150)
    page.mouse.down()
    page.mouse.move(340, 170)
    page.mouse.up()
    page.wait_for_url("**camera=*")
    page.wait_for_timeout(400)  # the address follows the camera after a pause
    link, before, box = page.url, view(), page.locator(".focused").bounding_box()
    page.goto("index.html")
    page.goto(link)
    assert view() == before
    assert page.locator(".focused").bounding_box() == pytest.approx(box, abs=2)
    assert page.locator("#comparison tr").count() == 3
    with page.expect_download() as download:
        page.get_by_role("button", name="Export SVG").click()
    assert "app_shop_sales" in "".join(ElementTree.parse(download.value.path()).getroot().itertext())


def test_models_are_filtered_and_sorted(page):
    page.goto("index.html")
    names = page.locator(".sortable tbody tr:visible td:first-child")
    page.get_by_role("button", name="State").click()
    expect(names.first).to_have_text("dwd_shop_orders")
    page.get_by_label("Layer").select_option("app")
    page.get_by_label("Business").select_option("crm")
    expect(names).to_have_text(["app_crm_people"])


def test_on_every_page_markup_is_inert_and_nothing_overflows_a_phone(page, shop):
    site = shop.root / "target" / "site"
    page.set_viewport_size({"width": 375, "height": 700})
    pages = [file.relative_to(site).as_posix() for file in site.rglob("*.html")]
    for address in [*pages, "lineage.html#focus=ods_shop_orders&compare=app_crm_people"]:
        page.goto(address)
        assert page.locator("img, #planted, [href^=javascript]").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, address
    expect(page.locator("#comparison")).to_contain_text(MARKUP)
    page.goto("models/ods_shop_orders.html")
    expect(page.locator(".prose strong")).to_have_text("Bold")
    expect(page.locator(".prose").first).to_contain_text(MARKUP)
    expect(page.locator(".distribution")).to_have_count(1)


def leaks(project, *values):
    files = [file for file in (project.root / "target" / "site").rglob("*") if file.is_file()]
    return [(file.name, value) for file in files for value in values if value in file.read_text(encoding="utf-8")]


def test_no_personal_value_is_on_the_site(shop):
    assert leaks(shop, "@example.com", "98765", "987,65") == []


def test_a_column_that_becomes_pii_leaves_the_site_at_once(project):
    wrong = rule("column_values_to_be_in_set", column="email", value_set=["x"], severity="warning")
    project.model("ods_people", "select 'secret@' || 'example.com' as email", wrong)
    project.build()
    project.layergate("docs")
    assert leaks(project, "secret@example")
    project.write(
        "models/schema.yml",
        {"models": [{"name": "ods_people", "columns": [{"name": "email", "config": {"meta": {"pii": True}}}]}]},
    )
    project.layergate("docs")
    assert leaks(project, "secret@example") == []


def test_the_site_is_written_while_the_warehouse_is_held(project):
    project.model("ods_orders", "select 1 as id")
    project.build()
    project.model("ods_orders", "select 1 as id, 2 as amount")
    project.build()
    with duckdb.connect(project.root / "warehouse.duckdb"):
        assert project.layergate("docs").returncode == 0
    html = project.read("target/site/models/ods_orders.html")
    assert ("added amount (INTEGER)" in html, "not profiled this time" in html) == (True, True)


def test_a_partition_column_that_is_pii_shows_no_day(project):
    sql = "select id, make_date(1987, 6, 1 + id) as born from range(4) t(id)"
    config = {"materialized": "incremental", "meta": {"partition": "born"}}
    project.model("ods_people", sql, between("id", 2, severity="warning"), **config)
    column = {"name": "born", "config": {"meta": {"pii": True}}}
    project.write("models/schema.yml", {"models": [{"name": "ods_people", "columns": [column]}]})
    said = project.build()
    project.suite("ods_people", between("id", 2))
    said += project.build(passes=False) + project.layergate("status", "--json").output
    project.layergate("docs")
    assert ("1987-06" in said, leaks(project, "1987-06")) == (False, [])


def test_a_source_in_a_file_has_results_and_lineage_and_an_unbuilt_product_no_state(project):
    project.write("users.csv", "ssn,amt\n1,-1\n2,1\n")
    table = {"name": "users", "config": {"meta": {"external_location": "users.csv"}}}
    table["columns"] = [{"name": "ssn", "config": {"meta": {"pii": True}}}]
    exposure = {"name": "raw", "type": "dashboard", "owner": {"name": "crm"}}
    project.write("models/schema.yml", {"sources": [{"name": "crm", "tables": [table]}], "exposures": [exposure]})
    project.write("expectations/crm.users.yml", {"expectations": [between("amt", 0, severity="warning")]})
    project.model("ods_users", "select ssn as tax from {{ source('crm', 'users') }}")
    project.products(sales=("ods_users", {"deadline": "01:00"}))
    project.build(env={"TEST_CLOCK": "2024-03-02T02:00Z"})
    project.layergate("docs", env={"TEST_CLOCK": "2024-03-02T03:00Z"})
    assert "1 of 2 rows" in project.read("target/site/models/crm.users.html")
    assert '["tax",[[0,"ssn"]]]' in project.read("target/site/static/graph.js")
    assert "not due yet" in project.read("target/site/products/sales.html")
    assert "published" not in project.read("target/site/products/raw.html")
