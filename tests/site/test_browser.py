"""The site in real Chromium, opened from disk."""

import re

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
    card.get_by_role("link", name="sales", exact=True).click()
    page.wait_for_url("**/products/sales.html")
    expect(page.locator("#deadlines")).to_contain_text("For 2024-03-03 it is still not ready, 1h after its deadline")
    page.locator("#trust").get_by_role("link").click()
    page.wait_for_url("**/dwd_shop_orders.html#rules")
    expect(page.locator(".sample td").first).to_have_text("-41")
    expect(page.locator(".sample")).to_be_in_viewport()
    strip = page.locator(".strip").first
    expect(strip.get_by_role("img")).to_have_accessible_name("passed on 2024-03-01. failed on 2024-03-02.")
    expect(strip.get_by_text("failed: 2024-03-02")).to_be_visible()


def test_a_shared_link_and_back_give_the_same_models(page):
    def view():
        boxes = [box.get_attribute("value") for box in page.locator("input:checked").all()]
        return names.all_inner_texts(), boxes, page.get_by_label("Layer").input_value()

    page.goto("models.html")
    names = page.locator(".sortable tbody tr:visible td:first-child")
    everything = view()
    for state in ("blocked", "skipped"):
        page.get_by_role("checkbox", name=state).check()
    for _ in range(2):
        page.get_by_role("button", name="State").click()
    both, link = (["app_shop_sales", "dwd_shop_orders"], ["blocked", "skipped"], ""), page.url
    assert view() == both
    page.get_by_label("Layer").select_option("app")
    names.get_by_role("link").click()
    page.wait_for_url("**/app_shop_sales.html")
    page.go_back()
    assert view() == (["app_shop_sales"], ["blocked", "skipped"], "app")
    page.go_back()
    assert view() == both
    page.get_by_role("button", name="Clear").click()
    assert view() == everything

    page.goto(link)
    page.get_by_text("Skip to the content").press("Enter")
    assert view() == both
    page.goto("models.html?Layer=app&Business=crm&Model=PEO")
    expect(names).to_have_text(["app_crm_people"])
    page.goto("models.html?State=stale&Layer=gone")  # as on a later morning
    assert view() == ([], ["stale"], "gone")


def test_search_finds_models_columns_and_descriptions_from_any_page(page):
    search, found = page.get_by_label("Search the site"), page.locator("#site-matches a")
    for address in ("index.html", "lineage.html", "incidents/1.html"):
        page.goto(address)
        search.fill("bold")
        expect(found).to_have_text([re.compile(f"^ods_shop_ordersmodel · Bold {re.escape(MARKUP)}")])
    search.fill("shop_sales")
    expect(found).to_have_text(["app_shop_salesmodel"])
    search.fill("no such thing")
    expect(page.locator("#site-matches")).to_have_text("No model, column, description, owner or incident matches.")
    search.press("Escape")
    page.keyboard.press("/")
    search.fill("shop_orders.Sal")
    expect(found).to_have_text(["ods_shop_orders.salarycolumn", "dwd_shop_orders.salarycolumn"])
    search.press("ArrowDown")
    search.press("Enter")
    page.wait_for_url("**/dwd_shop_orders.html#column-salary")
    expect(page.locator("tr:target")).to_contain_text("salary")
    expect(page.locator("tr:target")).to_be_in_viewport()


def test_terms_values_and_copying_work_by_keyboard(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("index.html")
    for term, explanation in {"A1": "highest of four asset levels", "gate": "before anyone sees them"}.items():
        page.get_by_role("button", name=term, exact=True).first.press("Enter")
        expect(page.locator(".explanation:visible")).to_contain_text(explanation)
        expect(page.locator(".explanation:visible")).to_be_in_viewport(ratio=1)
    page.goto("models/dwd_shop_orders.html")
    page.get_by_text("Values by day").press("Enter")
    expect(page.locator("details.values tbody tr").first).to_be_visible()
    page.get_by_label("Copy the name").press("Enter")
    expect(page.get_by_label("Copy the name")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == '"warehouse"."main"."dwd_shop_orders"'


def test_on_a_phone_the_cause_the_product_and_the_owner_are_in_view(page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("index.html")
    for text in ("amount must be at least 0", "sales-team"):
        expect(page.locator(".task").get_by_text(text)).to_be_in_viewport(ratio=1)
    expect(page.locator(".task").get_by_role("link", name="sales", exact=True)).to_be_in_viewport(ratio=1)
    assert page.locator("meta[name=viewport]").get_attribute("content") == "width=device-width, initial-scale=1"


def test_on_every_page_markup_is_inert_and_nothing_overflows_a_phone(page, shop):
    site = shop.root / "target" / "site"
    page.set_viewport_size({"width": 375, "height": 700})
    pages = [file.relative_to(site).as_posix() for file in site.rglob("*.html")]
    for address in [*pages, "lineage.html#focus=ods_shop_orders&compare=app_crm_people&compare=ods_shop_orders"]:
        page.goto(address)
        assert page.locator("img, #planted, [href^=javascript]").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, address
        cut = page.locator(".scroll:has(> .stack)").evaluate_all(
            "all => all.filter(one => one.scrollWidth > one.clientWidth)"
        )
        assert cut == [], address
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
    project.write("layergate.yml", {"samples": "rows"})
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
    project.build()  # the incident still has the first build's rows
    project.layergate("docs")
    assert leaks(project, "secret@example") == []
    assert "email must be one of" in project.read("target/site/incidents/1.html")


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
