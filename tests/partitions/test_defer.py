"""`--defer`: a developer builds one model on production's inputs, whichever macro it uses."""

import shutil

import yaml

from partitions.feeds import D1, D2, D3, OPEN, buffer, days, land

BY_DAY = days("buffer_stock", "by='day'")
CHANGES = "{{ config(materialized='ephemeral') }} select id, n, dt, _change from {{ ref('buffer_stock') }}"
MODELS = {  # the SQL, the columns to compare, and their rows after all three days
    "buffer_copy": (
        "select * from {{ layergate_files(source('shop', 'stock')) }}",
        "n, dt",
        [(1, D1), (2, D2), (4, D3)],
    ),
    "dwd_days": (f"select dt, n from {days('buffer_stock')}", "*", [(D1, 1), (D2, 2), (D3, 4)]),
    "dwd_by": (f"select day as dt, sum(n) as n from {BY_DAY} group by day", "*", [(D1, 5), (D2, 2)]),
    "dwd_before": (
        f"""
        select today.dt, sum(recent.n) as n from {days("buffer_stock")} as today
        join {days("buffer_stock", "before=1")} as recent on recent.dt between today.dt - 1 and today.dt group by today.dt
        """,
        "*",
        [(D1, 1), (D2, 3), (D3, 6)],
    ),
    "dwd_as_of": (
        f"""
        select stock.dt, versions.n from {days("buffer_stock")} as stock
        join {days("dwd_production_zip")} as versions on valid_from <= stock.dt and stock.dt < valid_to
        """,
        "*",
        [(D1, 1), (D2, 2), (D3, 4)],
    ),
    "ods_current": ("{{ layergate_current_rows(ref('ods_changes'), key=['id']) }}", "*", [(1, 4, D3, D1)]),
    "dwd_zip": (
        "{{ layergate_zipper(ref('ods_changes'), key=['id']) }}",
        "*",
        [(1, 1, D1, D2), (1, 2, D2, D3), (1, 4, D3, OPEN)],
    ),
    "dws_mirror": (
        "{{ layergate_mirror(ref('dwd_production_zip'), every='day') }}",
        "dt, n",
        [(D1, 1), (D2, 2), (D3, 4)],
    ),
    "dws_rolling": (
        "{{ layergate_rolling(ref('buffer_stock'), sums=['n'], windows=[2]) }}",
        "*",
        [(D1, 1), (D2, 3), (D3, 6)],
    ),
    "dws_breakdown": (
        "{{ layergate_breakdown(ref('buffer_stock'), by=['id'], measures={'n': 'sum(n)'}) }}",
        "dt, n",
        [(D1, 1), (D2, 2), (D3, 4)],
    ),
}


def test_every_macro_builds_and_catches_up_on_deferred_inputs(project):
    def build_production_then_defer_to_it():
        project.build()
        shutil.copy(project.root / "target/manifest.json", project.write("state/manifest.json", ""))
        project.build("-s", *MODELS, "--target", "own", "--defer", "--state", "state")

    profiles = yaml.safe_load(project.read("profiles.yml"))
    outputs = profiles["shop"]["outputs"]
    outputs["own"] = outputs["dev"] | {"schema": "own"}
    project.write("profiles.yml", profiles)
    buffer(project, "stock", id="bigint", n="bigint", day="date")
    project.model("ods_changes", CHANGES)
    project.model("dwd_production_zip", MODELS["dwd_zip"][0])
    for name, (sql, _, _) in MODELS.items():
        project.model(name, sql)

    land(project, "stock", D1, f"id,n,day / 1,1,{D1}")
    land(project, "stock", D2, f"id,n,day / 1,9,{D2}")
    build_production_then_defer_to_it()
    land(project, "stock", D2, f"id,n,day / 1,2,{D2}")
    land(project, "stock", D3, f"id,n,day / 1,4,{D1}")
    build_production_then_defer_to_it()

    assert {name for name in project.tables() if name.startswith("own.")} == {f"own.{name}" for name in MODELS}
    for name, (_, columns, rows) in MODELS.items():
        assert project.table(f"own.{name}", columns) == project.table(name, columns) == rows, name
