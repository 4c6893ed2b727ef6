"""A build starts its SQL before it has GX, if its suites are known to be sound. These builds import GX themselves."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import not_null

SELECT = "select nullif({{ env_var('ID') }}, 0) as id"


def build(project, value, *, passes):
    """Returns the output, and whether a model started before the suites were loaded."""
    environment = os.environ | {"ID": str(value), "PYTHONPATH": str(project.root / "lib"), "DO_NOT_TRACK": "1"}
    command = [Path(sys.executable).parent / "dbt", "build"]
    done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode == 0) == passes, done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    return done.stdout, "START sql" in done.stdout.partition("loading the suites")[0]


@pytest.fixture
def built(project):
    project.model("dwd_orders", SELECT, not_null("id"))
    project.write("models/dwd/dwd_orders.yml", {"models": [{"name": "dwd_orders", "columns": [{"name": "id", "data_tests": ["unique"]}]}]})  # fmt: skip
    project.write("expectations/own.py", "print('loading the suites', flush=True)\nimport shared_rules")
    project.write("lib/shared_rules.py", "")
    assert not build(project, 1, passes=True)[1]
    return project


def test_the_rules_still_block_and_a_new_mistake_stops_the_build_before_any_model(built):
    output, went_ahead = build(built, 0, passes=False)
    assert went_ahead
    assert "BLOCKED" in output

    built.suite("dwd_orders", not_null("id", mostli=0.5))
    output, _ = build(built, 2, passes=False)
    assert "takes no argument `mostli`" in output
    assert "START" not in output
    assert built.table("dwd_orders") == [(1,)]


def test_a_model_that_is_lost_from_the_outline_is_still_gated(built):
    outline = json.loads(built.read("target/layergate_suites.json"))
    del outline["suites"]["model.shop.dwd_orders"]
    built.write("target/layergate_suites.json", json.dumps(outline))
    assert "BLOCKED" in build(built, 0, passes=False)[0]
    assert built.table("dwd_orders") == [(1,)]


def test_a_new_model_gets_the_suite_of_its_layer(built):
    built.write("expectations/dwd/_layer.yml", {"expectations": [not_null("id")]})
    build(built, 1, passes=True)
    built.model("dwd_refunds", "select null::int as id")
    build(built, 1, passes=False)
    assert built.table("dwd_refunds") is None


def test_nothing_is_published_if_the_suites_turn_out_not_to_load(built):
    built.write("models/ods/ods_other.sql", "select 1 as id")
    built.write("tests/of_nothing.sql", "select 1 where false")
    build(built, 1, passes=True)
    (built.root / "lib/shared_rules.py").unlink()

    output, went_ahead = build(built, 2, passes=False)
    assert went_ahead
    assert "No module named 'shared_rules'" in output
    assert built.table("dwd_orders") == [(1,)]
    assert "START" not in build(built, 2, passes=False)[0]
