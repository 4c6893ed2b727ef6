"""Random tests on random rows, built with the gate and by plain dbt. A model is blocked exactly when dbt's test fails."""

import json
import os
import random
import shutil

import pytest

from support import Project, given

MODELS = {"duckdb": 24, "postgres": 24, "trino": 10, "spark": 6, "clickhouse": 10, "snowflake": 10}
TOO_BIG = "{% test too_big(model, column_name, top) %} select * from {{ model }} where {{ column_name }} > {{ top }} {% endtest %}"


def random_test(rng, casts_text):
    kind, arguments = rng.choice(
        [
            ("not_null", {}),
            ("unique", {}),
            ("accepted_values", {"values": rng.sample(range(6), 4), "quote": rng.random() < 0.5 and casts_text}),
            ("relationships", {"to": "ref('dim_known')", "field": "id"}),
            ("too_big", {"top": rng.randint(2, 5)}),
        ]
    )
    options = {
        "where": rng.choice(["w = 0", "v > 1", "v is null"]),
        "error_if": rng.choice([">1", ">=3", "=1", ">0"]),
        "warn_if": rng.choice([">0", ">2"]),
        "limit": rng.randint(1, 2),
        "fail_calc": "count(*) * 2",
        "severity": "warn",
    }
    config = {name: value for name, value in options.items() if rng.random() < 0.2}
    return {kind: (given(**arguments) if arguments else {}) | {"config": config}}


def random_rows(rng):
    rows = [f"({rng.choice([*range(6), 'null'])}, {rng.randint(0, 1)})" for _ in range(rng.randint(1, 4))]
    return f"select cast(v as integer) as v, w from (values {', '.join(rows)}) t(v, w)"


def outcomes(project):
    results = json.loads(project.read("target/run_results.json"))["results"]
    tests = (result for result in results if result["unique_id"].startswith("test."))
    return {int(test["unique_id"].split(".")[2][1:]): (test["status"], test["failures"]) for test in tests}


@pytest.mark.parametrize("seed", range(int(os.environ.get("DBT_TEST_SEEDS", "1"))))
def test_a_gated_test_fails_exactly_when_plain_dbts_does_and_the_table_is_then_unchanged(
    engine, project, tmp_path, seed
):
    rng, models, schema = random.Random(seed), range(MODELS[engine.name]), []
    kinds = [rng.choice(["table", "incremental"]) for _ in models]
    project.write("macros/too_big.sql", TOO_BIG)
    project.model("dim_known", "select id from (values (0), (1), (2), (3)) t(id)")
    for n in models:
        if rng.random() < 0.15:
            project.write(f"tests/t{n}.sql", f"select w from {{{{ ref('dwd_{n}') }}}} group by w having sum(v) > 6")
        else:
            test = random_test(rng, casts_text=engine.name != "trino")
            if engine.name == "clickhouse" and "relationships" in test:  # whose adapter writes no valid SQL for it
                test["relationships"]["config"].pop("limit", None)
            named = {name: settings | {"name": f"t{n}"} for name, settings in test.items()}
            schema.append({"name": f"dwd_{n}", "columns": [{"name": "v", "data_tests": [named]}]})
    project.write("models/schema.yml", {"models": schema})
    plain = engine.project(Project(shutil.copytree(project.root, tmp_path / "plain" / "shop")))
    (plain.root / "layergate.yml").unlink()
    plain.edit("dbt_project.yml", "{{ layergate_required() }}", "")

    seen, published, selects = set(), dict.fromkeys(models), {n: [] for n in models}
    for _ in range(3):
        batches = [random_rows(rng) for _ in models]
        for n in models:  # plain dbt builds, in one go, the table that the gate is about to judge
            project.model(f"dwd_{n}", batches[n], materialized=kinds[n])
            plain.model(f"dwd_{n}", " union all ".join([*selects[n], batches[n]]))
        project.dbt("build")
        plain.dbt("build")
        expected = outcomes(plain)
        assert outcomes(project) == expected
        for n, (status, _) in expected.items():
            if status != "fail":
                published[n] = plain.table(f"dwd_{n}")
                selects[n] += [batches[n]] if kinds[n] == "incremental" else []
            assert project.table(f"dwd_{n}") == published[n]
        seen |= {status for status, _ in expected.values()}
    assert seen >= {"pass", "fail"} | ({"warn"} if len(models) > 10 else set())
