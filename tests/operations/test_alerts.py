import json

import pytest

from nightly import free_port
from support import between, not_null, rule


@pytest.fixture
def shop(project, inbox):
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook}, {"url": inbox.email}]})
    project.model("ods_orders", "select {{ env_var('AMOUNT', '1') }} as amount", between("amount", 0))
    for number in range(5):
        project.model(f"dwd_m{number}", f"from {{{{ ref('{f'dwd_m{number - 1}' if number else 'ods_orders'}') }}}}")
    project.products(sales=("dwd_m4", {"asset_level": "A1"}))
    return project


def block(project, **env):
    return project.build(passes=False, env={"AMOUNT": "-1"} | env)


def test_one_alert_for_a_block_none_for_its_repeat_and_one_for_the_repair(shop, inbox):
    block(shop)
    [(title, body)] = inbox.take().items()
    assert title == "BLOCKED ods_orders (A1)"
    assert all(text in body for text in ("dwd_m0, dwd_m1, dwd_m2, dwd_m3, dwd_m4", "sales (A1)", "at least 0"))
    block(shop)
    assert inbox.take() == {}
    shop.build()
    assert list(inbox.take()) == ["RECOVERED ods_orders"]
    assert [mail["subject"] for mail in inbox.mails] == [title, "RECOVERED ods_orders"]


def test_alerts_wait_for_a_server_that_is_down_or_silent(shop, inbox):
    inbox.stop()
    assert "Could not deliver 1 alert" in block(shop)
    inbox.is_silent = True
    inbox.start()
    assert "Could not deliver 2 alerts to entry 1" in shop.build()
    inbox.is_silent = False
    shop.layergate("monitor")
    titles = ["BLOCKED ods_orders (A1)", "RECOVERED ods_orders"]
    assert (list(inbox.take()), [mail["subject"] for mail in inbox.mails]) == (titles, titles)


def test_routes_go_by_level_and_owner(shop, inbox):
    routes = {
        "high": {"levels": ["A1", "A2"]},
        "low": {"levels": "A4"},
        "own": {"owners": ["Sales-Team"]},
        "other": {"owners": ["hr"]},
    }
    shop.write(
        "layergate.yml", {"alerts": [{"url": f"{inbox.webhook}/{name}"} | more for name, more in routes.items()]}
    )
    block(shop)
    assert sorted(post["path"].rpartition("/")[2] for post in inbox.posts) == ["high", "own"]


def test_a_source_or_a_dbt_test_is_one_root_cause(shop, inbox):
    shop.rows("create table input as select null::int as id")
    shop.write("models/sources.yml", {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "input"}]}]})
    shop.write("expectations/source/raw.input.yml", {"expectations": [not_null("id")]})
    for name in ("ods_a", "ods_b"):
        shop.model(name, "from {{ source('raw', 'input') }}")
    shop.write("tests/never.sql", "{{ config(meta={'gate': false}) }} from {{ ref('dwd_m2') }}")
    shop.build(passes=False)
    alerts = inbox.take()
    assert set(alerts) == {"BLOCKED raw.input (Ax)", "FAILED never"}
    assert "Skipped: dwd_m3, dwd_m4" in alerts["FAILED never"]
    shop.rows("update input set id = 1")
    shop.write("tests/never.sql", "{{ config(meta={'gate': false}) }} from {{ ref('dwd_m2') }} limit 0")
    shop.build()
    assert set(inbox.take()) == {"RECOVERED raw.input", "RECOVERED never"}


def test_owners_hear_of_new_source_columns_and_of_backfills(project, inbox):
    project.write("layergate.yml", {"alerts": [{"url": inbox.webhook, "owners": "sales-team"}]})
    project.rows("create table input as select 1 as id")
    project.write("models/sources.yml", {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "input"}]}]})
    project.model("ods_input", "from {{ source('raw', 'input') }}")
    project.land("orders/2024-03-01.csv", "id\n1\n")
    project.new("orders")
    project.products(sales=("ods_shop_orders", "ods_input", {}))
    project.build()
    assert inbox.take() == {}
    project.rows("alter table input alter id type varchar")
    project.land("orders/2024-03-02.csv", "id,<!channel>\n2,x\n")
    project.build()
    alerts = inbox.take()
    assert "id was INTEGER, is VARCHAR" in alerts["SCHEMA CHANGE in the source raw.input"]
    assert "added <\u200b!channel>" in alerts["SCHEMA CHANGE in the source shop.orders"]
    project.layergate("build", "--date", "2024-03-01")
    assert "ods_shop_orders: 2024-03-01" in inbox.take()["BACKFILL rewrote 2024-03-01"]


def test_no_personal_value_or_secret_gets_anywhere(shop, inbox):
    closed = f"127.0.0.1:{free_port()}"
    routes = [inbox.webhook, inbox.email, f"json://u:planted-password@{closed}/planted-token", "https://planted-token"]
    destinations = {name: f"{name}://user:planted-password@{closed}/db" for name in ("postgresql", "mysql")}
    settings = {"alerts": [{"url": url} for url in routes], "destinations": destinations}
    config = shop.write("layergate.yml", settings)
    shop.rows("create table input as select 'planted-' || 'person' as email")
    shop.write("models/sources.yml", {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "input"}]}]})
    later = {"meta": {"position": "after_publish"}}
    wrong = rule("column_values_to_be_in_set", column="email", value_set=["x"])
    shop.model("ods_people", "from {{ source('raw', 'input') }}", wrong | {"severity": "warning"})
    shop.model("dwd_blocked", "from {{ ref('ods_people') }}", wrong)
    shop.model(
        "dwd_checked",
        "from {{ ref('ods_people') }}",
        wrong | later,
        rule("rows_to_satisfy", condition="email::int > 0", **later),
    )
    column = {"name": "email", "config": {"meta": {"pii": True}}}
    shop.write("models/schema.yml", {"models": [{"name": "ods_people", "columns": [column]}]})
    shop.products(sales=("ods_people", {"release_to": list(destinations)}))

    said = shop.build("--log-level", "debug", passes=False)
    for command in (["monitor"], ["monitor", "--json"], ["incidents", "--json"], ["status", "--json"], ["docs"]):
        said += shop.layergate(*command).output
    assert len(inbox.mails) == 5
    said += json.dumps([post["message"] for post in inbox.posts]) + "".join(map(str, inbox.mails))
    files = [file for file in shop.root.rglob("*") if file.is_file() and file != config and file.suffix != ".duckdb"]
    assert "planted-" not in said
    assert [file for file in files if b"planted-" in file.read_bytes()] == []


def test_an_incident_that_lasts_is_a_fault_until_it_is_reviewed(shop):
    block(shop, TEST_CLOCK="2024-03-01T02:00Z")
    soon = {"TEST_CLOCK": "2024-03-01T03:00Z"}
    [incident] = shop.incidents("1", "--ack", env=soon)
    assert (incident["state"], incident["is_fault"]) == ("acknowledged", False)
    shop.build(env={"TEST_CLOCK": "2024-03-01T08:01Z"})
    assert "in place of WHY" in shop.layergate("incidents", "1", "--cause", "WHY", "--prevention", "HOW").stderr
    assert shop.incidents("1", "--cause", "A refund")[0]["state"] == "to review"
    assert shop.incidents("1", "--prevention", "A rule upstream")[0]["state"] == "closed"
    block(shop, TEST_CLOCK="2024-03-02T02:00Z")
    shop.build(env={"TEST_CLOCK": "2024-03-02T04:01Z"})
    output = shop.layergate("incidents").stdout
    assert "2 incidents: 2 closed. 1 fault. Median time to repair: 4h" in output
    assert "2  ods_orders expect_column_values_to_be_between:amount" in output
    assert "no incident 9" in shop.layergate("incidents", "9").stderr
