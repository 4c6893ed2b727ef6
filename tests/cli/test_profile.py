import json

import yaml

ORDERS = """
    select i as order_id, date '2024-01-01' + (i // 100)::int as dt, ['new', 'paid', 'NO'][i % 3 + 1] as status,
        if(i % 10 = 0, null, i % 50 + {shift}) as amount, 'Zelda' || i as name, i as running_total
    from range({rows}) t(i)
"""


def test_a_profile_describes_each_column_and_suggests_a_suite_that_lasts_and_bites(project):
    project.write(
        "models/schema.yml",
        {"models": [{"name": "dwd_orders", "columns": [{"name": "name", "config": {"meta": {"pii": True}}}]}]},
    )
    project.model("dwd_orders", ORDERS.format(rows=600, shift=0), materialized="table")
    assert "Build it first" in project.layergate("profile", "dwd_orders").stderr
    project.build()

    shown = project.layergate("profile", "dwd_orders", "--suggest").stdout
    columns = {
        column["name"]: column
        for column in json.loads(project.layergate("profile", "dwd_orders", "--json").stdout)["columns"]
    }
    assert (columns["amount"]["nulls"], columns["amount"]["distinct"], columns["amount"]["quartiles"]) == (
        60,
        45,
        [1, 13, 25, 37, 49],
    )
    assert (columns["status"]["lengths"], columns["status"]["patterns"]) == ([2, 3, 4], [["a", 400], ["AA", 200]])
    suite = project.read("expectations/dwd/dwd_orders.yml")
    assert "Zelda" not in shown + suite + json.dumps(columns)
    assert suite.count("  # ") > len(yaml.safe_load(suite)["expectations"]) > 8

    assert "exists and is unchanged" in project.layergate("profile", "dwd_orders", "--suggest").stdout
    assert project.read("expectations/dwd/dwd_orders.yml") == suite
    project.model("dwd_orders", ORDERS.format(rows=6000, shift=20))  # ten times the days, and dearer orders
    assert "WARNING" not in project.build()
    project.model("dwd_orders", ORDERS.format(rows=600, shift=0).replace("i % 50", "i % 50 * 10"))
    assert "amount must be between 0 and 150" in project.build()
