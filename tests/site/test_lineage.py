"""The lineage page in real Chromium, opened from disk."""

from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect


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
