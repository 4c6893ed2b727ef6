"""The site in real Chromium, opened from disk."""

import duckdb
from playwright.sync_api import expect

from browser import MARKUP
from support import between, rule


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
    assert '"inputs":[[0,"ssn"]]' in project.read("target/site/static/graph.js")
    assert "not due yet" in project.read("target/site/products/sales.html")
    assert "published" not in project.read("target/site/products/raw.html")
