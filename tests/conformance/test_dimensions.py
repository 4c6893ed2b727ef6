"""A change to a dimension redoes the days that hold its changed keys."""

import re

import pytest

pytestmark = pytest.mark.loads
MODEL = """
with shops as (select * from {{ ref('dim_shops') }})
select f.dt, f.shop, shops.city from {{ layergate_days(source('raw', 'input')) }} as f
left join shops on f.shop = shops.id
"""


def test_only_the_days_of_a_changed_key_are_redone_and_none_for_a_column_that_is_not_read(project):
    def with_shops(*shops):
        rows = " union all ".join(f"select {key} as id, {city} as city, {phone} as phone" for key, city, phone in shops)
        project.model("dim_shops", rows)
        return next(iter(re.findall(r"dwd_sales builds (.*)", project.build())), None)

    project.source({"name": "input"})
    facts = " union all ".join(f"select {day} as shop, date '2024-03-0{day}' as dt" for day in (1, 2, 3))
    project.replace("input", facts)
    project.model("dwd_sales", MODEL)
    with_shops((1, 10, 0), (2, 20, 0))
    assert with_shops((1, 10, 5), (2, 20, 0), (9, 90, 0)) is None
    assert with_shops((1, 10, 5), (2, 21, 0)) == "2024-03-02 (dim_shops changed)"
    assert with_shops((2, 21, 0), (3, 30, 0)) == "2024-03-01, 2024-03-03 (dim_shops changed)"
    assert project.table("dwd_sales", "shop, city") == [(1, None), (2, 21), (3, 30)]
    assert with_shops((2, 21, 0), (3, 30, 0)) is None
