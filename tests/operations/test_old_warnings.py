from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

from layergate.health.problems import of_build, still_warns
from layergate.ledger.records import ModelResult, RuleResult
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.nodes import Node, Relation
from support import between

NODE = Node("m", "ods_orders", "model", "", "ods", "incremental", Relation(None, None, "ods_orders"))
PROJECT = Project("shop", Path(), Config(), {"m": NODE})
RESTATED = {"m": {date(2024, 3, 1), date(2024, 3, 2)}}


def warning(rule_id, *days):
    return RuleResult(rule_id, "", "warning", False, "", "", failed_days=[f"2024-03-0{day}" for day in days])


@pytest.mark.parametrize(
    ("rules", "reported"),
    [
        pytest.param([warning("a", 1, 2)], [], id="old days only"),
        pytest.param([warning("a", 2, 3)], [["a"]], id="an old day and a new one"),
        pytest.param([warning("a")], [["a"]], id="a rule on the whole table"),
        pytest.param([warning("a", 1), warning("b", 3)], [["b"]], id="one rule of each kind"),
        pytest.param([replace(warning("a", 3), skipped=True)], [], id="an earlier verdict, repeated"),
    ],
)
def test_a_warning_on_restated_days_opens_no_incident(rules, reported):
    assert [one.rules for one in of_build(PROJECT, {"m": ModelResult("m", "published", rules)}, RESTATED)] == reported


def test_an_old_warning_keeps_only_its_own_incident_open():
    [incident] = of_build(PROJECT, {"m": ModelResult("m", "published", [warning("a", 1)])}, {})
    assert still_warns(incident, ModelResult("m", "published", [warning("a", 1)]))
    assert not still_warns(incident, ModelResult("m", "published", [warning("b", 1)]))


def test_a_build_that_only_repeats_a_warning_leaves_its_incident_open(project):
    project.land("orders/2024-03-01.csv", "id\n-1\n")
    project.new("orders")
    project.suite("ods_shop_orders", between("id", 0, severity="warning"))
    for _ in range(2):
        project.build()
    assert [(one["kind"], one["state"]) for one in project.incidents("--all")] == [("warning", "open")]
