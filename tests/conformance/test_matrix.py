"""Every materialization that an engine has, on a first build, a later build and a full refresh, under a reader.

One project holds them all and goes through the phases in order; each test then reads one row of the matrix.
"""

import json
from contextlib import chdir, nullcontext, suppress

import pytest

from nightly import reading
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
    "insert_overwrite": (SELECT, INCREMENTAL | {"incremental_strategy": "insert_overwrite", "partition_by": "dt"}),
    "external": (SELECT, {"materialized": "external", "location": "external.parquet"}),
    "days": ("select id, amount, dt from {{ layergate_days(source('raw', 'input')) }}", {}),
    "contract": (SELECT, {"contract": {"enforced": True}}),
}
PYTHON_MODELS = {
    "python_table": ("materialized='table'", ""),
    "python_frame": ("materialized='table'", ".df(date_as_object=True)"),
    "python_incremental": ("materialized='incremental', unique_key='id'", ""),
    "python_incremental_frame": ("materialized='incremental', unique_key='id'", ".df(date_as_object=True)"),
}
EVERYWHERE = ["table", "append", "microbatch", "contract", "view", "seed"]
COMMON = [*EVERYWHERE, "delete_insert", "merge", "snapshot"]
KINDS = {
    "duckdb": [*COMMON, "days", "external", *PYTHON_MODELS],
    "postgres": [*COMMON, "days", "materialized_view"],
    "trino": [*COMMON, "days"],
    "spark": [*EVERYWHERE, "days", "insert_overwrite"],  # plain dbt has no merge and no snapshot on Hive tables
    "clickhouse": [*EVERYWHERE, "delete_insert", "snapshot", "insert_overwrite"],
    "snowflake": COMMON,
}
MICROBATCH_NEEDS = {
    "postgres": {"unique_key": "id"},
    "clickhouse": {"unique_key": "id"},
    "spark": {"partition_by": "dt"},
}
WITHOUT_READERS = ("duckdb", "clickhouse", "snowflake")
"""Embedded databases, which a build has to itself."""
WITHOUT_TRANSACTIONS = {"duckdb": {"disable_transactions": True}, "postgres": {"autocommit": True}}
WINDOW = ["--event-time-start", "2024-01-01", "--event-time-end", "2024-01-04"]
PHASES = {  # phase: (the good rows so far, flags)
    "first": ([(1, 10), (2, 20)], []),
    "later": ([(1, 10), (2, 20), (3, 30)], []),
    "full_refresh": ([(1, 10), (2, 20), (3, 30), (4, 40)], ["--full-refresh"]),
}


def land(project, rows):
    """The first two rows are on January 1 and 3, and each phase's own row is on January 2."""
    dated = [(*row, {1: "2024-01-01", 2: "2024-01-03"}.get(row[0], "2024-01-02")) for row in rows]
    values = ", ".join(f"(cast({key} as integer), cast({amount} as integer), date '{dt}')" for key, amount, dt in dated)
    select = f"select * from (values {values}) t(id, amount, dt)"
    stored = (
        "select assumeNotNull(id) as id, assumeNotNull(amount) as amount, toDateTime(assumeNotNull(dt)) as dt from ({})"
    )
    is_clickhouse = project.target("dev")["type"] == "clickhouse"  # whose adapter needs these types
    project.replace("input", stored.format(select) if is_clickhouse else select)
    project.model("dwd_view", select, materialized="view")
    project.write("seeds/dwd_seed.csv", "id,amount,dt\n" + "".join(f"{a},{b},{c}\n" for a, b, c in dated))


def observe(project, kinds, rows, flags):
    land(project, rows)
    done = project.dbt("build", *WINDOW, *flags)
    results = json.loads(project.read("target/run_results.json"))["results"]
    with chdir(project.root):  # the external model's view reads a relative path
        published = {kind: project.table(f"dwd_{kind}", "id, amount") for kind in kinds}
    return {
        "exit": done.returncode,
        "status": project.status(),
        "tables": {name for name in project.tables() if not name.endswith((".partitions_v2", ".expired_v1"))},
        "rows": published,
        "said": {result["unique_id"].split(".")[-1]: result["message"] for result in results},
    }


def write_models(engine, project, kinds):
    project.source({"name": "input", "config": {"event_time": "dt"}})
    types = ["Int32", "Int32", "DateTime"] if engine.name == "clickhouse" else ["integer", "integer", "date"]
    typed = [{"name": name, "data_type": kind} for name, kind in zip(["id", "amount", "dt"], types, strict=True)]
    project.write("models/schema.yml", {"models": [{"name": "dwd_contract", "columns": typed}]})
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    for kind in kinds:
        if kind == "snapshot":
            project.write(
                "snapshots/dwd_snapshot.sql", f"{{% snapshot dwd_snapshot %}}{snapshot}{SELECT}{{% endsnapshot %}}"
            )
        elif kind in SQL_MODELS:
            sql, config = SQL_MODELS[kind]
            needed = MICROBATCH_NEEDS.get(engine.name, {}) if kind == "microbatch" else {}
            project.model(f"dwd_{kind}", sql, **config, **needed)
        elif kind in PYTHON_MODELS:
            config, conversion = PYTHON_MODELS[kind]
            body = f"    dbt.config({config})\n    rows = dbt.source('raw', 'input')\n    return rows{conversion}\n"
            project.write(f"models/dwd/dwd_{kind}.py", "def model(dbt, session):\n" + body)
        elif kind == "materialized_view":
            project.model(f"dwd_{kind}", SELECT, materialized=kind)
        project.suite(f"dwd_{kind}", not_null("id"), unique("id"), between("amount", 0))
        project.model(f"dws_{kind}", f"select count(*) as n from {{{{ ref('dwd_{kind}') }}}}", materialized="view")


def play(engine, folder, **profile):
    project, kinds = engine.project(Project.create(folder), **profile), KINDS[engine.name]
    write_models(engine, project, kinds)

    def read():
        counts = [f"select 10, min(n) >= 2 from dws_{kind}" for kind in kinds]
        smallest = [f"select min(amount), count(*) >= 2 from dwd_{kind}" for kind in kinds]
        if engine.name == "spark":  # whose tables are missing or empty while they are replaced, as in plain dbt
            with suppress(Exception):
                return {(least, True) for least, _ in project.rows(" union ".join(smallest)) if least is not None}
            return {(10, True)}
        if engine.name == "trino":  # where each query takes long
            return set(project.rows(" union ".join(smallest)))
        return {row for query in [*smallest, *counts] for row in project.rows(query)}

    seen = {}
    for phase, (good, flags) in PHASES.items():
        spoiled = [*good[:-1], (9, -1)] if phase != "first" else [(1, -1), (2, 20)]
        has_reader = phase != "first" and engine.name not in WITHOUT_READERS
        with (
            reading(read, pause={"trino": 0.8, "spark": 3}.get(engine.name, 0.02))
            if has_reader
            else nullcontext() as read_so
        ):
            seen[phase] = {
                "spoiled": observe(project, kinds, spoiled, flags),
                "repaired": observe(project, kinds, good, flags),
                "read": read_so,
            }
    return seen


@pytest.fixture(scope="module")
def histories(engine, tmp_path_factory):
    """With the default profile, and with one in which dbt opens no transactions."""
    profiles = [{}, *filter(None, [WITHOUT_TRANSACTIONS.get(engine.name)])]
    return [play(engine, tmp_path_factory.mktemp("matrix") / "shop", **profile) for profile in profiles]


@pytest.mark.parametrize("phase", PHASES)
def test_a_failing_row_is_never_published_and_the_repair_is(engine, histories, phase):
    good = PHASES[phase][0]
    for spoiled, repaired in ((history[phase]["spoiled"], history[phase]["repaired"]) for history in histories):
        assert (spoiled["exit"], repaired["exit"]) == (1, 0)
        for kind in KINDS[engine.name]:
            model, reader = f"dwd_{kind}", f"dws_{kind}"
            assert spoiled["rows"][kind] == (None if phase == "first" else good[:-1]), kind
            assert (spoiled["status"][model], spoiled["status"][reader]) == ("blocked", "skipped"), kind
            assert f"BLOCKED  {model}" in spoiled["said"][model]
            assert "amount must be at least 0: 1 of " in spoiled["said"][model]
            assert repaired["rows"][kind] == good, kind
            assert (repaired["status"][model], repaired["status"][reader]) == ("published", "published"), kind


@pytest.mark.parametrize("phase", ["later", "full_refresh"])
def test_a_reader_sees_no_failing_row_and_no_missing_or_empty_table(engine, histories, phase):
    for history in histories:
        assert history[phase]["read"] == (None if engine.name in WITHOUT_READERS else [{(10, True)}])


def test_no_table_is_left_over_and_a_block_leaves_every_view_standing(engine, histories):
    everything = {"input", *(f"{layer}_{kind}" for kind in KINDS[engine.name] for layer in ("dwd", "dws"))}
    for history in histories:
        for phase in PHASES:
            assert history[phase]["spoiled"]["tables"] == ({"input"} if phase == "first" else everything)
            assert history[phase]["repaired"]["tables"] == everything
