"""Checksums that were taken in another way: by 0.4.0, or with another hash of the engine's."""

import json
import re

import pytest

from partitions.feeds import D1, D2, D3, D4, days, land
from partitions.released import released
from support import between

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]
COMMIT_OF_0_4_0 = "2dc1be9"
A = "{{ layergate_days(source('raw', 'a')) }} as a"
MODELS = {
    "dwd_sales": (f"select dt, v * rate as v, tags from {A}, {{{{ source('raw', 'rates') }}}} as rates", {}),
    "dwd_frozen": (f"select dt, v * 1 as v from {A}", {"meta": {"restate": "none"}}),
    "dwd_natural": (
        f"select dt, v * 1 as v from {A} natural join (select array[1] as tags) as b",
        {"meta": {"restate": "none"}},
    ),
    "dwd_hooked": (f"select dt, v from {A}", {"post_hook": "update {{ this }} set v = v * {{ var('by', 100) }}"}),
    "dws_sums": (f"select dt, sum(v) as v from {days('dwd_sales')} as sales group by dt", {}),
    "dws_frozen": (f"select dt, v * 1 as v from {days('dws_sums')} as sums", {"meta": {"restate": "none"}}),
    "dws_orders": (f"select dt, sum(n) * 1 as v from {days('ods_shop_orders')} as orders group by dt", {}),
    "dws_mirror": ("{{ layergate_mirror(ref('dwd_shop_orders_zip'), every='day') }}", {}),
}


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    return released(COMMIT_OF_0_4_0, tmp_path_factory.mktemp("old"))


def set_up(shop, build):
    """Three days are built, of which three models keep theirs under SQL that has changed since."""
    shop.source({"name": "a"}, {"name": "rates"})
    rows = ", ".join(f"(date '{day}', {v}::decimal(18, 2), array[1])" for day, v in ((D1, 0), (D2, 2), (D3, 3)))
    shop.rows(
        f"create table a as select * from (values {rows}) as a (dt, v, tags); create table rates as select 1 as rate"
    )
    for day in (D1, D2, D3):
        land(shop, "orders", day, f"id,n / {day.day},{day.day}")
    shop.new("orders", "--key", "id", "--history")
    for name, (sql, config) in MODELS.items():
        shop.model(name, sql, **config)
    shop.suite("dwd_sales", between("v", -5, mostly=0.5, meta={"quarantine": True}))
    build()
    for name in ("dwd/dwd_frozen", "dws/dws_frozen", "dwd/dwd_natural"):
        shop.edit(f"models/{name}.sql", "v * 1", "v * 2")
    build()


@pytest.fixture
def shop(project, old_release):
    for file in (project.root / "macros/layergate").iterdir():
        file.unlink()
    old_release(project, "layergate", "init")
    set_up(project, lambda: old_release(project, "dbt", "build"))
    assert project.layergate("init").returncode == 0
    return project


def redone(output):
    return dict(re.findall(r"(\w+) builds ([^(]+) \(", output))


def values(shop, name):
    return [float(v) for _, v in shop.table(name, "dt, v")]


def test_the_upgrade_redoes_and_unfreezes_nothing(shop):
    before = {name: shop.table(name) for name in MODELS}
    assert redone(shop.build("-s", "dwd_sales")) == redone(shop.build()) == {}
    assert {name: shop.table(name) for name in MODELS} == before

    shop.edit("models/dwd/dwd_sales.sql", "v * rate", "rate * v")  # the same rows again, under their old checksums
    assert redone(shop.build()) == {"dwd_sales": f"{D1} to {D3}"}
    assert values(shop, "dws_frozen") == [0, 2, 3]


def test_the_upgrade_misses_no_change_that_was_waiting(shop):
    shop.rows(f"update a set v = -0.01 where dt = '{D1}'; delete from dws_mirror where dt = '{D2}' and id = 1")
    shop.rows("truncate dws_orders")
    land(shop, "orders", D4, "id,n / 4,4")
    mirrored = shop.rows("select count(*) from dws_mirror")[0][0]
    output = shop.build()
    assert {name: redone(output)[name] for name in ("dwd_sales", "dws_sums", "dws_frozen", "dws_mirror")} == {
        **dict.fromkeys(["dwd_sales", "dws_sums", "dws_frozen"], str(D1)),
        "dws_mirror": str(D2),
    }
    assert values(shop, "dws_frozen") == values(shop, "dwd_frozen") == values(shop, "dwd_natural") == [-0.02, 2, 3]
    assert (values(shop, "dwd_hooked"), values(shop, "dws_orders")) == ([-1, 200, 300], [1, 2, 3, 4])
    assert shop.rows("select count(*) from dws_mirror") == [(mirrored + 1 + 4,)]
    assert redone(shop.build()) == {}


def test_rows_that_0_4_0_rolled_back_stay_held(project, old_release):
    for file in (project.root / "macros/layergate").iterdir():
        file.unlink()
    old_release(project, "layergate", "init")
    project.products(report=["app_report", {"release_to": ["file"]}])
    for value in (1, 2):
        project.model("app_report", f"select {value} as v")
        old_release(project, "dbt", "build")
    old_release(project, "layergate", "rollback", "report")
    assert "report is held since its rollback" in project.dbt("build").output


def test_under_another_hash_unfrozen_days_are_redone_and_frozen_ones_only_restamped(project, engine):
    set_up(project, project.build)
    state = "_layergate.partitions_v2" if engine.name == "duckdb" else "main__layergate.partitions_v2"
    for model, day, text in project.rows(f"select model, day, state from {state} where model like '%dwd_frozen' or model like '%dwd_sales'"):  # fmt: skip
        record = json.loads(text)
        record |= {"inputs": {"raw.a": "other"}, "restamped": "other"} if day else {"checksum_version": "2-other"}
        own = f"model = '{model}' and day " + (f"= '{day}'" if day else "is null")
        project.rows(f"update {state} set state = '{json.dumps(record)}' where {own}")
    project.rows(f"update a set tags = null where dt = '{D1}'")
    assert redone(project.build("--exclude", "dwd_hooked", "dwd_natural")) == {
        "dwd_sales": f"{D1} to {D3}",
        "dws_sums": str(D1),
    }
    assert project.rows("select dt from dwd_sales where tags is null") == [(D1,)]
    assert values(project, "dwd_frozen") == [0, 2, 3]

    project.rows(f"update a set v = 5 where dt = '{D2}'")
    project.build()
    assert values(project, "dwd_frozen") == [0, 10, 3]
