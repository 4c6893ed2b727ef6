"""`layergate docs --serve --edit`, in real Chromium and through plain requests."""

import json
import re
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support import Project

SUITE = "expectations/dwd/dwd_orders.yml"
TEXT = "# Agreed with finance.\nexpectations:\n  - type: expect_column_values_to_not_be_null  # the key\n    kwargs: {column: id}\n"
ADD = {"action": "save", "model": "dwd_orders", "type": "expect_column_values_to_be_unique", "column": "id"}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("editor") / "shop")
    for day, amount in enumerate((10, 900, 30), 1):
        project.land(f"orders/2024-03-0{day}.csv", f"id,amount\n{day},{amount}\n1{day},5\n")
    project.new("orders")
    project.model("dwd_orders", "select dt, id, amount from {{ layergate_days(ref('buffer_shop_orders')) }}")
    project.model("dwd_linked", "select 1 as id")
    project.write(SUITE, TEXT)
    project.write("outside.yml", TEXT)
    (project.root / "expectations/dwd/dwd_linked.yml").symlink_to(project.root / "outside.yml")
    project.build()
    server = project.start("layergate", "docs", "--serve", "--edit", "--port", "0")
    while not (link := re.search(r"(http://\S+/)index.html", server.printed_so_far())):
        assert server.process.is_alive(), server.wait().output
        time.sleep(0.1)
    yield project, link[1]
    server.process.terminate()
    server.wait(is_interrupted=True)


def test_a_rule_is_tried_added_changed_and_removed_and_each_build_obeys(served, browser):
    project, link = served
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{link}models/dwd_orders.html")
    answer, limit = page.locator("#answer"), page.get_by_label("At most")

    def press(name, then):
        page.get_by_role("button", name=name).click()
        expect(answer).to_contain_text(then, timeout=60_000)

    page.locator("[name=column]").select_option("amount")
    page.locator("[name=type]").select_option(label="lies in a range")
    assert float(limit.input_value()) >= 900
    limit.fill("100")
    press("Try it", "It would block 1 of 3 days")
    expect(page.locator(".failed-days tbody td:first-child")).to_have_text(["2024-03-02"])
    assert project.read(SUITE) == TEXT
    press("Save", "max_value: 100")
    assert project.read(SUITE).startswith(TEXT)
    assert "amount must be between 0 and 100" in project.build(passes=False)

    page.get_by_role("button", name="Change amount").click()
    limit.fill("1000")
    press("Save", "max_value: 1000")
    project.build()
    assert project.rules("dwd_orders")["expect_column_values_to_be_between:amount"]["success"]

    press("Remove amount", "-  - type: expect_column_values_to_be_between")
    assert project.read(SUITE) == TEXT
    project.build()
    assert list(project.rules("dwd_orders")) == ["expect_column_values_to_not_be_null:id"]
    page.close()
    assert errors == []


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"path": "/rules"}, 403),
        ({"path": "/wrong/rules"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "example.com", "Origin": "http://example.com"}, 403),
        ({"model": "../outside"}, 422),
        ({"model": "dwd_linked"}, 422),
        ({"file": "outside.yml"}, 400),
        ({"type": "unexpected_rows_expectation"}, 400),
        ({"settings": {"row_condition": "1 = 1"}}, 400),
        ({"column": "id or true"}, 422),
    ],
)
def test_other_requests_change_nothing(served, change, status):
    project, link = served[0], urlsplit(served[1])
    headers = {"Host": link.netloc, "Origin": f"http://{link.netloc}"}
    body = ADD | {key: value for key, value in change.items() if key not in (*headers, "path")}
    connection = HTTPConnection(link.netloc)
    connection.request(
        "POST",
        change.get("path", f"{link.path}rules"),
        json.dumps(body),
        {k: change.get(k, v) for k, v in headers.items()},
    )
    assert connection.getresponse().status == status
    connection.close()
    assert (project.read(SUITE), project.read("outside.yml")) == (TEXT, TEXT)
