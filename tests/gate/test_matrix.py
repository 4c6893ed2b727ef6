"""Every materialization, on a first build, a later build and a full refresh.

One project holds them all and goes through the phases in order; each test then reads one cell of the matrix.
"""

import json

import pytest

from support import Project, between, not_null, unique

SELECT = "select id, amount, dt from {{ source('raw', 'input') }}"
NEW_ROWS = SELECT + " {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
MICROBATCH = {"incremental_strategy": "microbatch", "event_time": "dt", "begin": "2024-01-01", "batch_size": "day"}
INCREMENTAL = {"materialized": "incremental"}
SQL_MODELS = {
    "table": (SELECT, {}),
    "append": (NEW_ROWS, INCREMENTAL | {"incremental_strategy": "append"}),
    "delete_insert": (SELECT, INCREMENTAL | {"incremental_strategy": "delete+insert", "unique_key": "id"}),
    "merge": (SELECT, INCREMENTAL | {"incremental_strategy": "merge", "unique_key": "id"}),
    "microbatch": (SELECT, INCREMENTAL | MICROBATCH),
    "external": (SELECT, {"materialized": "external", "location": "external.parquet"}),
    "contract": (SELECT, {"contract": {"enforced": True}}),
}
PYTHON_MODELS = {
    "python_table": ("materialized='table'", ""),
    "python_frame": ("materialized='table'", ".df(date_as_object=True)"),
    "python_incremental": ("materialized='incremental', unique_key='id'", ""),
    "python_incremental_frame": ("materialized='incremental', unique_key='id'", ".df(date_as_object=True)"),
}
KINDS = [*SQL_MODELS, *PYTHON_MODELS, "view", "seed", "snapshot"]
WINDOW = ["--event-time-start", "2024-01-01", "--event-time-end", "2024-01-04"]
PHASES = {  # phase: (the good rows so far, flags)
    "first": ([(1, 10), (2, 20)], []),
    "later": ([(1, 10), (2, 20), (3, 30)], []),
    "full_refresh": ([(1, 10), (2, 20), (3, 30), (4, 40)], ["--full-refresh"]),
}


def land(project, rows, day):
    """The first two rows are on January 1 and 3; each phase's own row is on `day`."""
    dated = [(*row, {1: "2024-01-01", 2: "2024-01-03"}.get(row[0], day)) for row in rows]
    values = "values " + ", ".join(f"({key}, {amount}, date '{dt}')" for key, amount, dt in dated)
    project.rows(f"create or replace table input as from ({values}) t(id, amount, dt)")
    project.model("dwd_view", f"from ({values}) t(id, amount, dt)", materialized="view")
    project.write("seeds/dwd_seed.csv", "id,amount,dt\n" + "".join(f"{a},{b},{c}\n" for a, b, c in dated))


def observe(project, *flags):
    done = project.dbt("build", *WINDOW, *flags)
    results = json.loads(project.read("target/run_results.json"))["results"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)  # the external model's view reads a relative path
        rows = {kind: project.table(f"dwd_{kind}", "id::int, amount::int") for kind in KINDS}
    messages = {result["unique_id"].split(".")[-1]: result["message"] for result in results}
    return {
        "exit": done.returncode,
        "status": project.status(),
        "tables": project.tables(),
        "rows": rows,
        "said": messages,
    }


@pytest.fixture(scope="module", params=[{}, {"disable_transactions": True}], ids=["default", "disable_transactions"])
def history(request, tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("matrix") / "shop", **request.param)
    source = {"name": "raw", "schema": "main", "tables": [{"name": "input", "config": {"event_time": "dt"}}]}
    typed = [{"name": n, "data_type": t} for n, t in [("id", "integer"), ("amount", "integer"), ("dt", "date")]]
    project.write("models/schema.yml", {"sources": [source], "models": [{"name": "dwd_contract", "columns": typed}]})
    for kind, (sql, config) in SQL_MODELS.items():
        project.model(f"dwd_{kind}", sql, **config)
    for kind, (config, conversion) in PYTHON_MODELS.items():
        body = f"    dbt.config({config})\n    rows = dbt.source('raw', 'input')\n    return rows{conversion}\n"
        project.write(f"models/dwd/dwd_{kind}.py", "def model(dbt, session):\n" + body)
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    project.write("snapshots/dwd_snapshot.sql", f"{{% snapshot dwd_snapshot %}}{snapshot}{SELECT}{{% endsnapshot %}}")
    for kind in KINDS:
        project.suite(f"dwd_{kind}", not_null("id"), unique("id"), between("amount", 0))
        project.model(f"dws_{kind}", f"select count(*) as n from {{{{ ref('dwd_{kind}') }}}}")

    seen = {}
    for phase, (good, flags) in PHASES.items():
        land(project, [*good[:-1], (9, -1)] if phase != "first" else [(1, -1), (2, 20)], "2024-01-02")
        seen[phase, "spoiled"] = observe(project, *flags)
        land(project, good, "2024-01-02")
        seen[phase, "repaired"] = observe(project, *flags)
    return seen


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_failing_row_is_never_published_and_the_repair_is(history, kind, phase):
    spoiled, repaired = history[phase, "spoiled"], history[phase, "repaired"]
    good = PHASES[phase][0]

    assert spoiled["exit"] == 1
    assert spoiled["rows"][kind] == (None if phase == "first" else good[:-1])
    assert (spoiled["status"][f"dwd_{kind}"], spoiled["status"][f"dws_{kind}"]) == ("blocked", "skipped")
    assert f"BLOCKED  dwd_{kind}" in spoiled["said"][f"dwd_{kind}"]
    assert "amount must be at least 0: 1 of " in spoiled["said"][f"dwd_{kind}"]

    assert repaired["exit"] == 0
    assert repaired["rows"][kind] == good
    assert (repaired["status"][f"dwd_{kind}"], repaired["status"][f"dws_{kind}"]) == ("published", "published")


def test_no_table_is_left_over(history):
    everything = {"input", *(f"{layer}_{kind}" for kind in KINDS for layer in ("dwd", "dws"))}
    for (phase, state), seen in history.items():
        assert seen["tables"] == ({"input"} if (phase, state) == ("first", "spoiled") else everything)
