import json
import shutil

import pytest

from support import Project, not_null

ORDERS = "{{ ref('ods_shop_orders') }}"
USE_AMOUNT = {
    "star": f"with a as (select * from {ORDERS}), b as (from a) select * from b",
    "renamed": f"select AMOUNT * 2 as twice, id from {ORDERS}",
    "after_renamed": "select twice from {{ ref('dwd_renamed') }}",
    "filter": f"select id from {ORDERS} where amount > 0",
    "after_filter": "select id from {{ ref('dwd_filter') }}",
    "join": f"select a.id from {ORDERS} as a join {ORDERS} as b on a.id = b.amount",
    "using": f"select a.id from {ORDERS} as a join {ORDERS} as b using (amount)",
    "union": f"select id from {ORDERS} union all select amount from {ORDERS}",
    "group": f"select count(*) as n from {ORDERS} group by amount",
    "window": f"select rank() over w as n from {ORDERS} window w as (order by amount)",
    "qualify": f"select id from {ORDERS} qualify row_number() over (order by amount) = 1",
    "subquery": f"select id from {ORDERS} as a where exists (select 1 from {ORDERS} where amount = a.id)",
    "pivot": f"pivot {ORDERS} on region using sum(amount)",
    "step": f"{{{{ config(materialized='ephemeral') }}}} select amount as x, id from {ORDERS}",
    "after_step": "select x from {{ ref('dwd_step') }}",
    "unparsed": f"select ((( from {ORDERS}",
}
DO_NOT = {
    "other": f"select id, region from {ORDERS}",
    "exclude": f"select * exclude (amount) from {ORDERS}",
    "replace": f"select * replace (0 as amount) from {ORDERS}",
    "shadow": f"with a as (select id as amount from {ORDERS}) select amount from a",
    "unused": f"with a as (select * from {ORDERS}) select id from a",
    "count": f"select count(*) as n from {ORDERS}",
    "beside_renamed": "select id from {{ ref('dwd_renamed') }}",
    "beside_step": "select id from {{ ref('dwd_step') }}",
}


def create(root):
    project = Project.create(root)
    project.write("models/sources.yml", {"sources": [{"name": "shop", "tables": [{"name": "orders"}]}]})
    project.model("ods_shop_orders", "select id, region, amt as amount from {{ source('shop', 'orders') }}")
    for name, sql in (USE_AMOUNT | DO_NOT).items():
        project.model(f"dwd_{name}", sql)
    project.write("models/dwd/dwd_python.py", "def model(dbt, session):\n    return dbt.ref('ods_shop_orders')\n")
    exposures = [
        {"name": name, "type": "dashboard", "owner": {"name": owner}, "depends_on": [f"ref('{model}')"]}
        | {"config": {"meta": {"asset_level": level}}}
        for name, owner, model, level in [
            ("revenue", "finance", "dwd_after_renamed", "A1"),
            ("map", "sales", "dwd_other", "A3"),
        ]
    ]
    project.write("models/exposures.yml", {"exposures": exposures})
    return project


@pytest.fixture
def shop(tmp_path):
    return create(tmp_path / "shop")


def impact(project, *arguments):
    return json.loads(project.layergate("impact", *arguments, "--json").stdout)


def test_a_column_reaches_exactly_what_uses_it(shop):
    found = impact(shop, "shop.orders.amt")
    assert set(found["models"]) == {"ods_shop_orders", "dwd_python", *(f"dwd_{name}" for name in USE_AMOUNT)}
    assert (found["products"], found["owners"], found["levels"]["revenue"]) == (["revenue"], ["finance"], "A1")


def test_a_model_reaches_everything_downstream(shop):
    found = impact(shop, "dwd_renamed")
    assert (found["models"], found["products"]) == (["dwd_after_renamed", "dwd_beside_renamed"], ["revenue"])


def test_a_wrong_name_gets_the_nearest(shop):
    assert "`amount`" in shop.layergate("impact", "ods_shop_orders.amonut").stderr
    assert "`ods_shop_orders`" in shop.layergate("impact", "ods_shop_order").stderr
    assert "manifest.json" in shop.layergate("impact", "--state", "nowhere").stderr


def test_changes_since_an_earlier_manifest_as_markdown(shop, tmp_path):
    shop.dbt("parse")
    earlier = shutil.copytree(shop.root / "target", tmp_path / "earlier")
    assert "No model or source has changed" in shop.layergate("impact", "--state", earlier).stdout
    shop.edit("models/dwd/dwd_renamed.sql", "* 2", "* 3")
    markdown = shop.layergate("impact", "--state", earlier).stdout
    assert "| `dwd_renamed` | A1 |  | changed |" in markdown
    assert "| `dwd_after_renamed` | A1 |  | downstream |" in markdown
    assert "| `revenue` | A1 | `finance` |" in markdown
    assert "`map`" not in markdown


def test_an_a1_chain_finishes_before_an_a4_model_starts(project):
    project.model("dwd_z1", "select 1 as id", not_null("id"))
    project.model("dwd_z2", "from {{ ref('dwd_z1') }}")
    project.model("dwd_z3", "from {{ ref('dwd_z2') }}")
    for name in ("dwd_a_none", "dwd_b_low", "dwd_c_middle"):
        project.model(name, "select 1 as id")
    project.write("tests/holds.sql", "from {{ ref('dwd_z1') }} where id < 0")
    exposures = [
        {"name": f"for_{model}", "type": "dashboard", "owner": {"name": "sales"}, "depends_on": [f"ref('{model}')"]}
        | {"config": {"meta": {"asset_level": level}}}
        for model, level in [("dwd_z3", "A1"), ("dwd_b_low", "A4"), ("dwd_c_middle", "A2")]
    ]
    project.write("models/exposures.yml", {"exposures": exposures})
    project.build("--threads", "1")
    ran = [result["unique_id"].split(".") for result in json.loads(project.read("target/run_results.json"))["results"]]
    models = [name for kind, _, name, *_ in ran if kind == "model"]
    assert models == ["dwd_z1", "dwd_z2", "dwd_z3", "dwd_c_middle", "dwd_b_low", "dwd_a_none"]
