"""Published plus quarantined equals the input, on every kind of model that can quarantine."""

import pytest

from support import between, not_null, rule, unique

pytestmark = pytest.mark.usefixtures("lean_dbt")
ASIDE = {"meta": {"quarantine": True}}
SELECT = "select id, amount, dt from {{ source('raw', 'input') }}"
INCREMENTAL = {"materialized": "incremental"}
MODELS = {
    "table": (SELECT, {}),
    "merge": (SELECT, INCREMENTAL | {"unique_key": "id", "incremental_strategy": "merge"}),
    "microbatch": (
        SELECT,
        INCREMENTAL
        | {"incremental_strategy": "microbatch", "event_time": "dt", "begin": "2024-01-01", "batch_size": "day"},
    ),
    "days": ("select id, amount, dt from {{ layergate_days(source('raw', 'input')) }}", {}),
}
WINDOW = ["--event-time-start", "2024-01-01", "--event-time-end", "2024-01-03"]


def test_rows_are_set_aside_once_and_a_repaired_row_publishes(project):
    def build(changes, passes=True):
        project.rows(changes)
        return project.build(*WINDOW, passes=passes)

    def check(quarantined):
        everything = project.table("input")
        for name in [*MODELS, "python"]:
            held = project.table(f"main_audit.dwd_{name}__quarantine", "id, amount, dt")
            assert [row[0] for row in held] == quarantined, name
            assert sorted(project.table(f"dwd_{name}") + held, key=lambda row: row[0]) == everything, name

    source = {"name": "raw", "schema": "main", "tables": [{"name": "input", "config": {"event_time": "dt"}}]}
    project.write("models/schema.yml", {"sources": [source]})
    project.write(
        "models/dwd/dwd_python.py",
        "def model(dbt, session):\n    return dbt.source('raw', 'input').df(date_as_object=True)\n",
    )
    for name, (sql, config) in MODELS.items():
        project.model(f"dwd_{name}", sql, **config)
    # The last rule would block the rows that the first two set aside, if it saw them.
    rules = [
        between("amount", 0, mostly=0.8, **ASIDE),
        rule("rows_to_satisfy", condition="amount <> -2", severity="info", **ASIDE),
    ]
    project.write(
        "expectations/dwd/_layer.yml",
        {"expectations": [*rules, rule("column_min_to_be_between", column="amount", min_value=0)]},
    )

    output = build(
        "create table input as select i::int as id, if(i < 3 and i > 0, -i, 5)::int as amount, date '2024-01-01' + (i % 2)::int as dt from range(20) t(i)"
    )
    assert output.count("2 rows quarantined") == 5
    check([1, 2])
    assert project.rows("select _rule, length(_run), _day = dt from main_audit.dwd_days__quarantine where id = 2") == [
        ("expect_column_values_to_be_between:amount, expect_rows_to_satisfy", 36, True)
    ]
    build("update input set amount = 6 where id in (1, 4)")
    check([2])

    held = project.table("main_audit.dwd_days__quarantine")
    build("update input set amount = -9 where id >= 10", passes=False)  # past `mostly`
    assert set(project.status().values()) == {"blocked"}
    assert project.table("main_audit.dwd_days__quarantine") == held


def test_a_block_by_another_rule_takes_the_quarantine_back_and_keeps_the_whole_batch(project):
    rules = [not_null("id", severity="warning", **ASIDE), unique("id")]
    project.model("dwd_orders", "select unnest([null, 1, 1]) as id", *rules, pattern="write-audit-publish")
    project.build(passes=False)
    assert project.tables() == {"main_audit.dwd_orders__rejected"}
    assert len(project.table("main_audit.dwd_orders__rejected")) == 3


def test_an_append_holds_a_resent_row_once_and_a_row_that_turns_bad_on_its_way_in_blocks(project):
    positive = between("amount", 0, strict_min=True, mostly=0.1, **ASIDE)
    project.model("dwd_orders", "select unnest([-1, -1, 5]) as amount", positive, **INCREMENTAL)
    for _ in range(2):
        project.build()
    assert project.table("main_audit.dwd_orders__quarantine", "amount") == [(-1,), (-1,)]

    project.model("dwd_orders", "select unnest([0.4, 5]) as amount", **INCREMENTAL)
    project.build(passes=False)
    assert project.table("dwd_orders") == [(5,), (5,)]


def test_views_seeds_and_snapshots_cannot_quarantine(project):
    project.model("dwd_view", "select 1 as id", not_null("id", mostly=0.5, **ASIDE), materialized="view")
    assert "dwd_view is a view, which cannot quarantine" in project.dbt("build").output


def test_quarantine_can_be_added_to_a_model_that_is_already_published(project):
    project.model("dwd_orders", "select 1 as id, 5 as amount", **INCREMENTAL)
    project.build()
    project.model("dwd_orders", "from (values (2, 5), (3, -1)) t(id, amount)", **INCREMENTAL)
    project.suite("dwd_orders", between("amount", 0, mostly=0.5, **ASIDE))
    project.build()
    assert project.table("dwd_orders") == [(1, 5), (2, 5)]
    assert project.table("main_audit.dwd_orders__quarantine", "id") == [(3,)]
