"""A project with a site, and a page of real Chromium that opens it from disk."""

import os

import pytest

from browser import MARKUP, PROGRAM, chromium
from support import Project, between, not_null, rule

ORDERS = "{{ ref('ods_shop_orders') }}"


@pytest.fixture(scope="session")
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
