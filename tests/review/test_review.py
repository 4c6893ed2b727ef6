import json

import jsonschema
import pytest

from support import REPOSITORY

SARIF_SCHEMA = REPOSITORY / ".venv" / "sarif-schema.json"


@pytest.fixture
def shop(project):
    rules = dict.fromkeys(["missing-description", "missing-owner", "missing-lifecycle"], "off")
    project.write("layergate.yml", {"review": {"rules": rules}})
    return project


def found(project):
    done = project.layergate("review", "--format", "json")
    return [(finding["rule"], finding["line"]) for finding in json.loads(done.stdout)]


def test_lines_are_the_users_own_whatever_jinja_does(shop):
    shop.write("macros/ratio.sql", "{% macro ratio(a, b) %}\n\n({{ a }}\n / {{ b }})\n{% endmacro %}")
    shop.model("dwd_shop_step", "select\n1 as a,\n1 as b\nfrom t", materialized="ephemeral")
    lines = [
        "",
        "",
        "{{ config(",
        "    materialized='table'",
        ") }}",
        "select",
        "{% for n in range(4) %}",
        "    a + {{ n }} as a{{ n }},",
        "{% endfor %}",
        "    {{ ratio('a', 'x') }} as r,",
        "    a / y as s",
        "from {{ ref('dwd_shop_step') }}, other",
        "where a = null",
    ]
    shop.write("models/dwd/dwd_shop_rates.sql", "\r\n".join(lines).encode())
    assert found(shop) == [("zero-denominator", 10), ("zero-denominator", 11), ("null-comparison", 13)]


def test_silencing_needs_the_rules_name_and_a_reason(shop):
    sql = """\
        select
            a / b as r1,  -- layergate: ignore zero-denominator: b is a count of seats
            -- layergate: ignore zero-denominator, null-comparison: checked by the source
            a / c as r2,
            a / d as r3,  -- layergate: ignore zero-denominator
            a / e as r4,  -- layergate: ignore naming: another rule
            a / f as r5
        from t"""
    shop.model("dwd_shop_rates", sql)
    shop.model("dwd_legacy", "{# layergate: ignore naming: a dashboard reads this name #}\nselect 1 as a")
    assert found(shop) == [("zero-denominator", line) for line in (5, 6, 7)]
    assert shop.layergate("review").stdout.count("give a reason") == 1


def test_a_baseline_fails_only_on_new_findings(shop):
    shop.model("dwd_shop_rates", "select a / b as r from t")
    assert shop.layergate("review").returncode == 1
    assert shop.layergate("review", "--write-baseline").returncode == 0
    shop.model("dwd_shop_rates", "\n\nselect a / b as r from t")
    assert shop.layergate("review").returncode == 0
    shop.model("dwd_shop_rates", "select a / b as r,\nc / b as s from t")
    assert found(shop) == [("zero-denominator", 2)]
    shop.write("review-baseline.json", "<<<<<<< HEAD")
    assert "--write-baseline" in shop.layergate("review").stderr


def test_severity_and_failure_are_configured(shop):
    shop.model("dwd_shop_rates", "select a / b as r from t")
    settings = {"fail_on": "error", "severity": {"Ax": "warning"}}
    shop.write("layergate.yml", {"review": settings})
    assert shop.layergate("review").returncode == 0
    shop.write("layergate.yml", {"review": settings | {"rules": {"zero-denominator": "error"}}})
    done = shop.layergate("review")
    assert done.returncode == 1
    assert "models/dwd/dwd_shop_rates.sql:1: error [zero-denominator]" in done.stdout
    shop.write("layergate.yml", "review:\n  rules: {zero-denominator: off}\n")  # which YAML reads as false
    assert "zero-denominator" not in dict(found(shop))
    shop.write("layergate.yml", {"review": {"rules": {"zero-denominater": "off"}}})
    assert "zero-denominator" in shop.layergate("review").stderr


def test_share_of_app_models_served_from_dws(shop):
    shop.model("dwd_shop_orders", "select 1 as a")
    shop.model("dim_shop_stores", "select 1 as a")
    shop.model("dws_shop_daily", "from {{ ref('dwd_shop_orders') }}")
    shop.model("app_shop_summary", "from {{ ref('dws_shop_daily') }} join {{ ref('dim_shop_stores') }} using (a)")
    shop.model("app_shop_detail", "from {{ ref('dwd_shop_orders') }}")
    assert "APP models served from DWS: 1 of 2 (50%" in shop.layergate("review").stdout


def test_sarif_is_valid_and_placed_in_the_repository(shop):
    if not SARIF_SCHEMA.exists():
        pytest.skip("run: make .venv/sarif-schema.json")
    (shop.root.parent / ".git").mkdir()
    shop.write("models/dwd/my rates/dwd_rates.sql", "select\na / b as r from t")
    log = json.loads(shop.layergate("review", "--format", "sarif").stdout)
    jsonschema.validate(log, json.loads(SARIF_SCHEMA.read_text()), format_checker=jsonschema.FormatChecker())
    [run] = log["runs"]
    result = run["results"][-1]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "zero-denominator"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "shop/models/dwd/my%20rates/dwd_rates.sql"},
        "region": {"startLine": 2},
    }


def test_a_query_in_jinja_that_fails_is_named(shop):
    shop.model("dwd_shop_pivot", "{% do run_query('from not_built') %} select 1 as a")
    assert "not_built does not exist" in shop.layergate("review").stdout


def test_type_drift_points_at_the_cast(shop):
    shop.model("ods_shop_orders", "select 1.5::double as amount")
    shop.model(
        "dwd_shop_orders", "select amount * 2 as twice,\namount::int as amount\nfrom {{ ref('ods_shop_orders') }}"
    )
    assert found(shop) == [("type-drift", 2)]
