"""The gate's matrix on Trino: every materialization that it has, on a first build, a later one and a full refresh."""

import json

import pytest

from cluster import ClusterProject
from gate import test_matrix as matrix
from nightly import reading
from support import Project, between, not_null, unique

MODELS = {kind: model for kind, model in matrix.SQL_MODELS.items() if kind != "external"}
MODELS["days"] = ("select id, amount, dt from {{ layergate_days(source('raw', 'input')) }}", {})
KINDS = [*MODELS, "view", "seed", "snapshot"]


def observe(project, rows, flags):
    dated = [(*row, {1: "2024-01-01", 2: "2024-01-03"}.get(row[0], "2024-01-02")) for row in rows]
    select = (
        "select * from (values " + ", ".join(f"({a}, {b}, date '{c}')" for a, b, c in dated) + ") t(id, amount, dt)"
    )
    project.rows(f"create or replace table input as {select}")
    project.model("dwd_view", select, materialized="view")
    project.write("seeds/dwd_seed.csv", "id,amount,dt\n" + "".join(f"{a},{b},{c}\n" for a, b, c in dated))
    done = project.dbt("build", *matrix.WINDOW, *flags)
    results = json.loads(project.read("target/run_results.json"))["results"]
    return {
        "exit": done.returncode,
        "status": project.status(),
        "tables": project.tables(),
        "rows": {kind: project.table(f"dwd_{kind}", "id, amount") for kind in KINDS},
        "said": {result["unique_id"].split(".")[-1]: result["message"] for result in results},
    }


@pytest.fixture(scope="module")
def history(trino_port, tmp_path_factory):
    project = ClusterProject.on(trino_port, Project.create(tmp_path_factory.mktemp("matrix") / "shop"))
    project.source({"name": "input", "config": {"event_time": "dt"}})
    typed = [{"name": n, "data_type": t} for n, t in [("id", "integer"), ("amount", "integer"), ("dt", "date")]]
    project.write("models/schema.yml", {"models": [{"name": "dwd_contract", "columns": typed}]})
    for kind, (sql, config) in MODELS.items():
        project.model(f"dwd_{kind}", sql, **config)
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    project.write(
        "snapshots/dwd_snapshot.sql", f"{{% snapshot dwd_snapshot %}}{snapshot}{matrix.SELECT}{{% endsnapshot %}}"
    )
    for kind in KINDS:
        project.suite(f"dwd_{kind}", not_null("id"), unique("id"), between("amount", 0))
        project.model(f"dws_{kind}", f"select count(*) as n from {{{{ ref('dwd_{kind}') }}}}", materialized="view")

    def smallest_and_count():
        return project.rows(" union all ".join(f"select min(amount), count(*) >= 2 from dwd_{kind}" for kind in KINDS))

    seen = {}
    for phase, (good, flags) in matrix.PHASES.items():
        with reading((lambda: None) if phase == "first" else smallest_and_count, pause=0.3) as seen[phase, "read"]:
            seen[phase, "spoiled"] = observe(
                project, [*good[:-1], (9, -1)] if phase != "first" else [(1, -1), (2, 20)], flags
            )
            seen[phase, "repaired"] = observe(project, good, flags)
    return seen


@pytest.mark.parametrize("phase", matrix.PHASES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_failing_row_is_never_published_and_the_repair_is(history, kind, phase):
    matrix.test_a_failing_row_is_never_published_and_the_repair_is(history, kind, phase)


@pytest.mark.parametrize("phase", ["later", "full_refresh"])
def test_a_reader_sees_no_failing_row_and_no_missing_or_empty_table(history, phase):
    assert history[phase, "read"] == [[(10, True)] * len(KINDS)]


def test_no_table_is_left_over(history):
    ours = {"input", "main__layergate.partitions_v2", "main__layergate.expired_v1"}
    assert history["first", "spoiled"]["tables"] == ours
    assert history["full_refresh", "repaired"]["tables"] == ours | {
        f"{layer}_{kind}" for kind in KINDS for layer in ("dwd", "dws")
    }
