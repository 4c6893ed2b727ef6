"""Random tests on random rows, built with the gate and by plain dbt. A model is blocked exactly when dbt's test fails."""

import json
import os
import random
import shutil

import pytest

from support import Project, given

MODELS = 24
TOO_BIG = (
    "{% test too_big(model, column_name, top) %} from {{ model }} where {{ column_name }} > {{ top }} {% endtest %}"
)


def random_test(rng):
    kind, arguments = rng.choice(
        [
            ("not_null", {}),
            ("unique", {}),
            ("accepted_values", {"values": rng.sample(range(6), 4), "quote": rng.random() < 0.5}),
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
    return f"select v::int as v, w from (values {', '.join(rows)}) t(v, w)"


def outcomes(project):
    results = json.loads(project.read("target/run_results.json"))["results"]
    tests = (result for result in results if result["unique_id"].startswith("test."))
    return {int(test["unique_id"].split(".")[2][1:]): (test["status"], test["failures"]) for test in tests}


@pytest.mark.parametrize("seed", range(int(os.environ.get("DBT_TEST_SEEDS", "1"))))
def test_a_gated_test_fails_exactly_when_plain_dbts_does_and_the_table_is_then_unchanged(project, tmp_path, seed):
    rng, plain = random.Random(seed), Project(tmp_path / "plain" / "shop")
    kinds = [rng.choice(["table", "incremental"]) for _ in range(MODELS)]
    schema = []
    project.write("macros/too_big.sql", TOO_BIG)
    project.model("dim_known", "select range as id from range(4)")
    for n, kind in enumerate(kinds):
        project.model(f"dwd_{n}", f"from arrived_{n}", materialized=kind)
        if rng.random() < 0.15:
            project.write(f"tests/t{n}.sql", f"select w from {{{{ ref('dwd_{n}') }}}} group by w having sum(v) > 6")
        else:
            test = {name: settings | {"name": f"t{n}"} for name, settings in random_test(rng).items()}
            schema.append({"name": f"dwd_{n}", "columns": [{"name": "v", "data_tests": [test]}]})
    project.write("models/schema.yml", {"models": schema})
    shutil.copytree(project.root, plain.root)
    (plain.root / "layergate.yml").unlink()
    plain.edit("dbt_project.yml", "{{ layergate_required() }}", "")

    seen = set()
    for _ in range(3):
        project.rows("; ".join(f"create or replace table arrived_{n} as {random_rows(rng)}" for n in range(MODELS)))
        before = project.contents()
        shutil.copy(project.root / "warehouse.duckdb", plain.root)
        project.dbt("build")
        plain.dbt("build")
        expected, gated, ungated = outcomes(plain), project.contents(), plain.contents()
        assert outcomes(project) == expected
        for n, (status, _) in expected.items():
            assert gated.get(f"dwd_{n}") == (before if status == "fail" else ungated).get(f"dwd_{n}")
        seen |= {status for status, _ in expected.values()}
    assert seen == {"pass", "warn", "fail"}
