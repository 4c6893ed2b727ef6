"""A NULL in a `unique_key` warns or blocks."""

import shutil

import pytest

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]


def test_a_null_in_the_unique_key_warns_and_blocks_only_the_build_that_would_repeat_its_row(project):
    keyed = {"materialized": "incremental", "unique_key": ["shop", "sku"]}
    select = "select {{ var('shop') }} as shop, null::int as sku, {{ var('amount') }} as amount"
    project.model("dwd_stock", select, **keyed)
    project.model("dwd_merged", select, incremental_strategy="merge", **keyed)
    project.model("dwd_matched", select, pre_hook="{% if is_incremental() %}delete from {{ this }}{% endif %}", **keyed)
    config = "{{ config(unique_key=['shop', 'sku'], strategy='check', check_cols='all') }}"
    project.write("snapshots/snap.sql", f"{{% snapshot snap %}}{config} {select}{{% endsnapshot %}}")
    repeating = ["dwd_stock", "dwd_merged", "snap"]
    tested = {"columns": [{"name": "shop", "data_tests": ["not_null"]}]}
    models = [{"name": name} | tested for name in ("dwd_stock", "dwd_merged", "dwd_matched")]
    project.write("models/schema.yml", {"models": models, "snapshots": [{"name": "snap"} | tested]})

    for shop in (1, 2):
        said = project.build("--vars", f"{{shop: {shop}, amount: 5}}")
        assert said.count("sku is in the unique_key and should not be null") == 4
    said = project.build("--vars", "{shop: 2, amount: 6}", passes=False)

    assert "(this build would repeat it): 2 of 2 rows" in said
    assert project.status() == dict.fromkeys(repeating, "blocked") | {"dwd_matched": "published"}
    assert [project.table(name, "shop, amount") for name in repeating] == [[(1, 5), (2, 5)]] * 3
    assert "hold rows back: 4 of 4" in project.layergate("status").stdout
    assert project.table("dwd_matched", "shop, amount") == [(2, 6)]


def test_current_rows_and_zippers_block_a_null_key_at_once(project):
    project.land("orders/2024-03-01.csv", "id,amount\n1,5\n")
    project.new("orders", "--key", "id", "--history")
    shutil.rmtree(project.root / "expectations")  # so that only the key's own rule is left
    project.land("orders/2024-03-02.csv", "id,amount\n,6\n")
    for name in ("ods_shop_orders", "dwd_shop_orders_zip"):
        said = project.build("-s", "buffer_shop_orders", "ods_shop_orders_changes", name, passes=False)
        assert f"BLOCKED  {name}" in said
        assert "id is in the unique_key and must not be null" in said
