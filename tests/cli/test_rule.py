"""`layergate rule`, and the edits that it makes to a suite's text."""

import json
import random

import pytest
import yaml

from layergate.scaffold.splicing import Splicer
from support import unique

pytestmark = pytest.mark.usefixtures("lean_dbt")
SUITE = "expectations/dwd/dwd_orders.yml"
ONE, TWO = {"type": "a", "kwargs": {"column": "x"}}, {"type": "b", "kwargs": {"column": "y", "value_set": [1, 2]}}
LAYOUTS = [
    "# top\nexpectations:\n- type: a  # side\n  kwargs: {column: x}\n\n- type: b\n  kwargs:\n    column: y\n    value_set:\n    - 1\n    - 2\npattern: p  # end\n",
    "# top\r\nexpectations:\r\n    - {type: a, kwargs: {column: x}}\r\n    - {type: b, kwargs: {column: y, value_set: [1, 2]}}\r\npattern: p  # end",
    "# top\nexpectations: [{type: a, kwargs: {column: x}}, {type: b, kwargs: {column: y, value_set: [1, 2]}}]\npattern: p  # end\n",
    json.dumps({"expectations": [ONE, TWO], "pattern": "p"}, indent=2),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(15))
def test_edits_give_the_data_that_was_meant_and_keep_the_rest(layout, seed):
    chance, splicer, data = random.Random(seed), Splicer(layout, is_json=layout[0] == "{"), yaml.safe_load(layout)
    entries = data["expectations"]
    for step in range(6):
        action = chance.choice(["append", "put", "delete"]) if entries else "append"
        index, value = chance.randrange(len(entries) or 1), chance.choice([7, "no", "a: b # c", ["x", 1], "é'\""])
        if action == "append":
            entries.append({"type": f"t{step}", "kwargs": {"column": value}})
            splicer.append(("expectations",), entries[-1])
        elif action == "put":
            entries[index]["kwargs"][key := chance.choice(["column", "value_set"])] = value
            splicer.put(("expectations", index, "kwargs"), key, value)
        else:
            del entries[index]
            splicer.delete(("expectations",), index)
        found = yaml.safe_load(splicer.text)
        assert (found["expectations"] or [], found["pattern"]) == (entries, "p")
    assert [mark in splicer.text for mark in ("# top", "# end")] == [mark in layout for mark in ("# top", "# end")]
    assert splicer.text.count("\r\n") == (splicer.text.count("\n") if "\r" in layout else 0)


def test_a_rule_is_tried_by_day_added_and_removed(project):
    for day, amount in enumerate((10, 900, 30), 1):
        project.land(f"orders/2024-03-0{day}.csv", f"id,amount\n{day},{amount}\n")
    project.new("orders")
    project.model(
        "dwd_orders", "select dt, id, amount from {{ layergate_days(ref('buffer_shop_orders')) }}", unique("id")
    )
    project.write(SUITE, text := f"# Agreed with finance.\n{project.read(SUITE)}")
    project.build()
    rule = ("dwd_orders", "column_values_to_be_between", "column=amount", "max_value=100")

    tried = project.layergate("rule", "try", *rule, "--json")
    assert [day["verdict"] for day in json.loads(tried.stdout)["days"]] == ["passed", "failed", "passed"]
    assert (tried.returncode, project.read(SUITE)) == (1, text)
    assert "Did you mean" in project.layergate("rule", "add", *rule[:2], "column=amont", "max_value=1").stderr
    assert "max_value: 100" in project.layergate("rule", "add", *rule).stdout
    assert "has this rule already" in project.layergate("rule", "add", *rule).stderr
    assert "amount must be at most 100" in project.build(passes=False)
    assert project.layergate("rule", "remove", *rule[:3]).returncode == 0
    assert project.read(SUITE) == text

    waiver = ("waive", "dwd_orders", "expect_column_values_to_be_between:amount", "--date", "2024-03-02")
    project.layergate("rule", "add", *rule)
    project.layergate(*waiver, "--reason", "Known")
    tried = project.layergate("rule", "try", *rule)
    assert (tried.returncode, "waived" in tried.stdout) == (0, True)
    assert project.layergate("rule", "add", *rule[:3], "min_value=0").returncode == 0
    assert "cannot be evaluated" in project.layergate("rule", "add", *rule, "row_condition=idd > 1").stderr
    project.build()


def test_a_list_keeps_the_comments_of_its_members():
    splicer = Splicer("kwargs:\n  value_set:\n  - paid  # settled\n  - lost\n  - open  # awaiting\n", is_json=False)
    splicer.put(("kwargs",), "value_set", ["paid", "open", "void"], ["paid", "lost", "open"])
    assert splicer.text == "kwargs:\n  value_set:\n  - paid  # settled\n  - open  # awaiting\n  - void\n"
