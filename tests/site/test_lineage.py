"""The lineage page in real Chromium, opened from disk."""

import json
import shutil
from itertools import combinations
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from browser import MARKUP
from support import Project, between, not_null, rule

LONG = [f"dwd_shop_orders_by_{side}_region_and_customer_segment_and_day" for side in ("billing", "shipping")]
ORDERS, ZIPPER, MIRROR = "dwd_shop_orders", "dwd_shop_orders_zip", "dwd_shop_orders_daily"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def ref(name):
    return f"{{{{ ref('{name}') }}}}"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Landed files with a zipper and a mirror, and tables whose columns only the warehouse knows."""
    project = Project.create(tmp_path_factory.mktemp("lineage") / "store")
    project.land("orders/2024-03-01.csv", "id,shop,amt\n1,a,5\n2,b,7\n")
    project.land("orders/2024-03-02.csv", "id,shop,amt\n1,a,6\n")
    project.new("orders", "--key", "id", "--history")
    project.rows(
        f"""create table shops as select 'a' as shop, 'Oslo' as city, 'hid' || 'den@x' as email, 1 as "{MARKUP}";
        create table cities as select 'Oslo' as city, 'NO' as country, 1 as constructor;
        create table prices as select 1 as sku, date '2024-03-01' as valid_from, date '2024-03-03' as valid_to"""
    )
    columns = [{"name": "ghost"}, {"name": "email", "config": {"meta": {"pii": True}}}]
    tables = [{"name": "shops", "columns": columns}, {"name": "cities"}, {"name": "prices"}]
    project.write("models/raw.yml", {"sources": [{"name": "raw", "schema": "main", "tables": tables}]})
    shops, cities = "{{ source('raw', 'shops') }}", "{{ source('raw', 'cities') }}"
    known = rule("column_values_to_not_be_in_set", column="email", value_set=["listed@x"])
    project.model("dim_shops", f"select * rename (city as town) from {shops}", known)
    project.model("dim_places", f"select shop, country, constructor from {shops} join {cities} using (city)")
    project.model("dim_emails", f"pivot (select shop, email from {shops}) on email using count(*)")
    project.model("dwd_prices_daily", "{{ layergate_mirror(source('raw', 'prices'), every='day') }}")
    project.model(MIRROR, f"{{{{ layergate_mirror(ref('{ZIPPER}'), every='day') }}}}")
    project.model(
        ORDERS,
        f"select o.id, o.dt, o.amt as amount_before_discounts_and_taxes, s.town from {ref('ods_shop_orders')} as o "
        f"left join {ref('dim_shops')} as s on o.shop = s.shop",
    )
    amount = "amount_before_discounts_and_taxes"
    project.model(LONG[0], f"select id, dt, {amount}, town from {ref(ORDERS)}", not_null("id"), between("id", 0))
    project.model(LONG[1], f"select id::text as id, dt, {amount} from {ref(ORDERS)}", not_null("id"))
    project.model("dws_days", f"select dt, count(*) as orders, sum({amount}) as revenue from {ref(ORDERS)} group by dt")
    project.model("dws_large", f"select id from {ref(ORDERS)} where {amount} > 6")
    project.model("dim_late", f"select max(dt) as dt from {ref('dws_days')}")
    project.model(
        "app_sales",
        f"select sum(orders) as orders, sum(revenue) as revenue, min(country) as country from {ref('dws_days')}, "
        f"{ref('dim_places')}",
        meta={"owner": "finance"},
    )
    project.products(sales=("app_sales", "dim_shops", {"asset_level": "A1"}))
    project.build(env={"TEST_CLOCK": "2024-03-03T02:00Z"})
    assert project.layergate("docs", env={"TEST_CLOCK": "2024-03-03T03:00Z"}).returncode == 0
    return project


@pytest.fixture
def visit(browser, store):
    """Opens a view, in one window for the whole test. Any script error fails the test."""
    pages, errors = [], []

    def opened(view="", **window):
        if not pages:
            pages.append(page := browser.new_page(**window))
            page.set_default_timeout(15_000)
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        [page] = pages
        page.goto(f"{(store.root / 'target' / 'site' / 'lineage.html').as_uri()}#{view}")
        return page

    yield opened
    for page in pages:
        page.close()
    assert errors == []


def drawn(page):
    return page.locator(".node").evaluate_all("nodes => nodes.map(node => node.dataset.key)")


def box(page, name):
    return page.locator(f'[data-key="{name}"]')


def listed(page, side):
    return page.locator(f"#{side} li").all_text_contents()


def test_find_a_column_and_trace_it_to_its_source(visit):
    page = visit()
    page.locator("#finder").fill("SALES.REVEN")
    page.keyboard.press("Enter")
    expect(page.locator(".root")).to_have_text("shop.orders.amt")
    page.locator("#finder").fill("town")
    page.get_by_role("button", name=f"{ORDERS}.town").click()
    expect(page.locator(".root")).to_have_text("raw.shops.city")
    assert "joined on ods_shop_orders.shop" in listed(page, "upstream")
    page.locator("#direction").select_option("down")
    assert drawn(page) == [ORDERS, LONG[0]]


def test_a_count_and_a_day_are_traced_to_the_source(visit):
    page = visit("focus=app_sales&column=orders")
    through = ["ods_shop_orders", "ods_shop_orders_changes", "buffer_shop_orders"]
    assert listed(page, "upstream") == [
        "dws_days.orders",
        f"counts the rows of {ORDERS}",
        *(f"rows from {name}" for name in [*through, "shop.orders"]),
    ]
    assert drawn(page) == ["shop.orders", *through[::-1], ORDERS, "dws_days", "app_sales", "sales"]
    page = visit("focus=dws_days&column=dt")
    assert listed(page, "upstream") == [*(f"{name}.dt" for name in [ORDERS, *through]), "the files of shop.orders"]


def test_a_zipper_s_days_come_from_the_day_of_the_change_and_become_the_mirror_s(visit):
    page = visit(f"focus={ZIPPER}&column=valid_from")
    assert listed(page, "downstream") == [f"{MIRROR}.dt", f"{MIRROR}: its rows depend on it"]
    page.locator("#panel .columns").get_by_role("link", name="valid_to").click()
    expect(page.locator("#downstream li")).to_have_text([f"{MIRROR}: its rows depend on it"])
    assert listed(page, "upstream") == [
        "ods_shop_orders_changes.dt",
        "buffer_shop_orders.dt",
        "the files of shop.orders",
    ]
    page = visit("focus=raw.prices&column=valid_from")
    assert listed(page, "downstream") == ["dwd_prices_daily.dt", "dwd_prices_daily: its rows depend on it"]


def test_every_column_in_a_trace_exists_in_the_built_table(visit, store):
    named = visit().evaluate("""() => NODES.flatMap(node => node.names.flatMap(column => {
        location.hash = addressOf({focus: node, column, compared: []});
        const links = [...document.querySelectorAll("#panel a[href*='column=']")];
        return links.map(link => new URLSearchParams(link.hash.slice(1))).map(to => [to.get("focus"), to.get("column")]);
    }))""")
    stored = "select table_name, lower(column_name) from information_schema.columns where table_schema = 'main'"
    built = {(table if "_" in table else f"raw.{table}", column) for table, column in store.rows(stored)}
    built = {(table, column) for table, column in built if table != "dim_emails"}  # its names are personal data
    built |= {("shop.orders", column) for column in ("id", "shop", "amt")}
    assert {(table, column) for table, column in named if table != "ods_shop_orders_changes"} == built


def test_an_edit_shows_before_it_is_built(store, tmp_path):
    edited = Project(shutil.copytree(store.root, tmp_path / "store"))
    edited.edit("models/dws/dws_days.sql", "as orders", "as orders, 1 as added")
    edited.layergate("docs")
    assert '{"name":"added"' in edited.read("target/site/static/graph.js")


def test_the_trace_reaches_the_models_that_impact_names(visit, store):
    impact = json.loads(store.layergate("impact", "shop.orders.amt", "--json").stdout)
    assert set(drawn(visit("focus=shop.orders&column=amt"))) == {"shop.orders", *impact["models"], *impact["products"]}


def test_no_personal_value_is_in_the_graph(store):
    script = store.read("target/site/static/graph.js")
    assert ("hidden@x" in script, "listed@x" in script, "<pii>" in script) == (False, False, True)


def test_a_link_to_an_unknown_column_or_model_says_so(visit):
    whole = drawn(visit("focus=dws_days"))
    page = visit("focus=dws_days&column=revenu")
    expect(page.locator("#notice")).to_contain_text("dws_days has no such column: revenu.")
    assert drawn(page) == whole
    page.locator("#notice").get_by_role("link", name="revenue").click()
    expect(page.locator("#notice")).to_be_hidden()
    assert listed(page, "downstream") == ["app_sales.revenue", "sales, a product of sales-team"]
    expect(visit("focus=raw.shops&column=ghost").locator("#notice")).to_contain_text("no such column: ghost")
    expect(visit("focus=dws_days&column=REVENUE").locator("#panel h2")).to_have_text("dws_days.revenue")
    page = visit(f"focus=dws_dayz&column=dt&compare={MARKUP}")
    expect(page.locator("#notice p")).to_have_text(
        [
            "There is no such model, source or product: dws_dayz. Did you mean dws_days?",
            f"There is no such model, source or product: {MARKUP}.",
        ]
    )


def test_a_trace_can_be_read_and_copied(visit):
    page = visit("focus=ods_shop_orders&column=amt&direction=down", permissions=["clipboard-read", "clipboard-write"])
    amount = "amount_before_discounts_and_taxes"
    page.get_by_label("Copy the downstream list").click()
    expect(page.get_by_label("Copy the downstream list")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").splitlines() == [
        *(f"{name}.{amount}" for name in [ORDERS, *LONG]),
        "dws_days.revenue",
        "dws_large: its rows depend on it",
        "app_sales.revenue",
        "sales, a product of sales-team",
    ]
    assert page.locator("#panel").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    for name in LONG:
        assert "".join(box(page, name).locator(".name, .note").all_text_contents()) == name + amount
        frame = box(page, name).locator(".frame").bounding_box()
        lines = [line.bounding_box() for line in box(page, name).locator("text").all()]
        assert max(line["x"] + line["width"] for line in lines) <= frame["x"] + frame["width"]
        assert max(line["y"] + line["height"] for line in lines) <= frame["y"] + frame["height"]


def test_each_edge_has_its_own_track_and_points_at_the_reader(visit, store):
    page = visit()
    boxes = page.evaluate("""() => Object.fromEntries([...document.querySelectorAll(".node")].map(node => {
        const [{e, f}, {width, height}] = [node.transform.baseVal[0].matrix, node.querySelector(".frame").getBBox()];
        return [node.dataset.key, [e, f, e + width, f + height]];
    }))""")
    edges = page.evaluate("""() => [...document.querySelectorAll(".edge")].map(edge => {
        const [line, arrow] = [edge.querySelector(".line"), edge.querySelector(".arrow")];
        const along = Array.from({length: line.getTotalLength() / 3}, (_, step) => line.getPointAtLength(3 * step));
        return [edge.dataset.from, edge.dataset.to, [...along, arrow.getPointAtLength(0)].map(({x, y}) => [x, y])];
    })""")

    def boxes_at(x, y, margin):
        return [k for k, (a, b, c, d) in boxes.items() if a - margin < x < c + margin and b - margin < y < d + margin]

    parents = json.loads(store.read("target/manifest.json"))["parent_map"]
    assert len(edges) == sum(len(of) for key, of in parents.items() if key.startswith(("model.", "exposure.")))
    assert ["dws_days", "dim_late"] in [edge[:2] for edge in edges]  # against the order of the layers
    cells = {}
    for parent, child, points in edges:
        assert (boxes_at(*points[0], 1), boxes_at(*points[-1], 1)) == ([parent], [child])
        assert [key for point in points for key in boxes_at(*point, -1)] == []
        cells[parent, child] = {(x // 6, y // 3) for x, y in points}
    assert [(a, b) for a, b in combinations(cells, 2) if len(cells[a] & cells[b]) > 4] == []  # more than a crossing

    page.get_by_role("button", name="Fit").click()
    box(page, "dim_places").hover()
    lit = page.locator(".node.lit").evaluate_all("nodes => nodes.map(node => node.dataset.key)")
    assert set(lit) == {"raw.shops", "raw.cities", "dim_places", "app_sales"}


def test_a_double_click_chooses_that_model_once(visit):
    page = visit()
    for name in ("raw.shops", ORDERS, MIRROR, "app_sales", "sales"):  # the last ones lie where the panel opens
        page.get_by_role("button", name="Everything").click()
        page.get_by_role("button", name="Fit").click()
        box(page, name).dblclick()
        assert page.url.endswith(f"lineage.html#focus={name}")
    page.go_back()
    expect(page.locator(".focused")).to_have_count(0)


def test_skipping_to_the_content_keeps_the_view(visit):
    page = visit("focus=dws_days&column=orders")
    before = page.url, drawn(page)
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("main :focus")).to_have_count(1)
    assert (page.url, drawn(page)) == before


def test_a_comparison_marks_the_columns_and_rules_that_differ(visit):
    page = visit(f"focus={LONG[0]}&compare={LONG[1]}")
    page.get_by_role("button", name="Compare").click()
    rows = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    assert page.locator("#comparison .differs").evaluate_all(rows) == [
        ["≠id", "VARCHAR", "BIGINT"],
        ["≠town", "—", "VARCHAR"],
        ["≠id must be at least 0", "—", "critical"],
    ]
    same = page.locator("#comparison tbody tr:not(.differs)").evaluate_all(rows)
    assert ["dt", "DATE", "DATE"] in same
    assert ["id must not be null", "critical", "critical"] in same
    expect(page.locator("#comparison .differs").first).to_be_in_viewport()


def test_a_trace_shows_what_shapes_the_rows(visit):
    shaping = visit("focus=app_sales&column=revenue").locator("#shaping")
    expect(shaping).to_contain_text("dws_days groups by")
    visit(f"focus={ZIPPER}&column=amt")
    expect(shaping).to_contain_text(f"{ZIPPER} starts a version when one of these changes: shop, amt")


def test_a_link_reopens_the_same_view(visit):
    def view(page):
        return (
            page.locator("#world").inner_html(),
            page.locator("#panel").inner_text(),
            page.locator("#comparison").inner_text(),
        )

    page = visit()
    box(page, "dws_days").press("Enter")
    page.get_by_label("Colour").select_option("level")
    for name in (ORDERS, "dws_days"):
        box(page, name).click(modifiers=["Shift"])
    page.get_by_label("Zoom out").click()
    canvas = page.locator("#canvas").bounding_box()
    page.mouse.move(canvas["x"] + 200, canvas["y"] + 5)
    page.mouse.down()
    page.mouse.move(canvas["x"] + 240, canvas["y"] + 25)
    page.mouse.up()
    page.mouse.move(0, 0)
    page.wait_for_function("() => location.hash.includes(encodeURIComponent(camera.rounded()))")
    link, before, place = page.url, view(page), page.locator(".focused").bounding_box()
    page.goto("about:blank")
    page.goto(link)
    assert view(page) == before
    assert page.locator(".focused").bounding_box() == pytest.approx(place, abs=2)
    expect(page.locator("#comparison thead a")).to_have_text([ORDERS, "dws_days"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Export SVG").click()
    assert "app_sales" in "".join(ElementTree.parse(download.value.path()).getroot().itertext())


def test_back_returns_through_each_view(visit):
    def view():
        return drawn(page), page.locator("#panel").inner_text(), page.locator("#direction").input_value()

    page, views = visit(), []
    for step in (
        lambda: box(page, "dws_days").press("Enter"),
        lambda: page.locator("#panel .columns").get_by_role("link", name="orders").click(),
        lambda: page.locator("#direction").select_option("up"),
        lambda: page.locator("#panel h2 a").click(),
    ):
        views.append((page.url, view()))
        step()
        page.wait_for_url(lambda url: url != views[-1][0])
    assert page.url.endswith("models/dws_days.html")
    for address, before in reversed(views):
        page.evaluate("setTimeout(() => history.back())")  # at once, it could end the page before that has answered
        page.wait_for_url(address)
        expect(page.locator("#panel")).to_have_text(before[1], use_inner_text=True)
        expect(page.locator("#direction")).to_have_value(before[2])
        assert view() == before


def test_on_a_phone_it_shows_that_there_is_more_and_a_pinch_zooms(visit):
    page = visit("focus=app_sales&column=revenue", **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for shown in (box(page, "app_sales"), box(page, "sales"), page.get_by_text("published · finance")):
        expect(shown).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#beyond button:visible")).to_have_text(["← 5 more"])

    before, canvas = box(page, "app_sales").bounding_box(), page.locator("#canvas").bounding_box()
    x, y = before["x"] + before["width"] / 2, before["y"] + before["height"] / 2
    touch = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 20), ("touchMove", 30), ("touchMove", 40), ("touchEnd", None)):
        fingers = [{"x": x, "y": y + side * apart, "id": side + 1} for side in (-1, 1)] if apart else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_url("**column=revenue&camera=*")
    after = box(page, "app_sales").bounding_box()
    assert after["width"] == pytest.approx(2 * before["width"], rel=0.05)
    assert after["x"] + after["width"] / 2 == pytest.approx(x, abs=3)
    assert page.locator("#canvas").bounding_box() == canvas  # the drawing has zoomed, and not the page

    page.locator("#beyond .left").tap()
    expect(box(page, "dws_days")).to_be_in_viewport(ratio=0.99)
    box(page, "dws_days").tap()
    expect(page.locator("#panel h2")).to_have_text("dws_days")
