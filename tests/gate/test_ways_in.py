"""Ways for a bad row to get past an audit of the SELECT alone."""

from datetime import date

import pytest

from support import between, not_null, rule, unique

pytestmark = pytest.mark.usefixtures("lean_dbt")
KEYED = {"materialized": "incremental", "unique_key": "id"}
APPEND = {"materialized": "incremental"}
POSITIVE = between("amount", 0, strict_min=True)


def rows(*values, columns="id, amount"):
    return f"from (values {', '.join(values)}) t({columns})"


def test_rows_that_change_on_their_way_into_the_target_are_audited_again(project):
    summing = {
        "incremental_strategy": "merge",
        "merge_update_set_expressions": {"amount": "DBT_INTERNAL_DEST.amount - 9"},
    }
    spoil = "{% if var('spoil', false) %} update {{ this }} set amount = -1 where id = 1 {% endif %}"
    sneak = "{% if var('spoil', false) %} insert into {{ this }} values (7, -1) {% endif %}"
    configs = {
        "cast": KEYED,
        "merge": KEYED | summing,
        "hook": KEYED | {"post_hook": spoil},
        "prehook": APPEND | {"pre_hook": sneak},
        "table_hook": {"post_hook": spoil},
        "dropped": KEYED | {"on_schema_change": "append_new_columns"},
    }
    later = {
        "cast": rows("(2, 0.4)"),
        "merge": rows("(1, 5)"),
        "table_hook": rows("(1, 5)"),
        "dropped": "select 2 as id",
    }
    for name, config in configs.items():
        project.model(f"dwd_{name}", rows("(1, 5)"), POSITIVE, not_null("amount"), **config)
    project.build()

    for name, config in configs.items():
        project.model(f"dwd_{name}", later.get(name, rows("(2, 5)")), **config)
    output = project.build("--vars", "spoil: true", passes=False)

    assert project.status() == {f"dwd_{name}": "blocked" for name in configs}
    assert all(project.table(f"dwd_{name}") == [(1, 5)] for name in configs)
    assert "amount must not be null: 1 of 1 row" in output


def test_old_rows_block_only_under_table_scope_or_by_sharing_a_key(project):
    touching = APPEND | {"post_hook": "update {{ this }} set amount = 6 where id = 3"}
    models = {
        "dwd_batch": ("(3, 5)", [POSITIVE, unique("id")], APPEND),
        "dwd_hooked": ("(3, 5)", [POSITIVE, unique("id")], touching),
        "dwd_scoped": ("(3, 5)", [POSITIVE | {"meta": {"scope": "table"}}], APPEND),
        "dwd_shares": ("(2, 7)", [unique("id")], APPEND),
    }
    for name, (_, rules, config) in models.items():
        project.model(name, rows("(2, 5)"), *rules, **config)
    project.build()

    for name, (batch, _, config) in models.items():
        project.rows(f"insert into {name} {rows('(1, -5)', '(1, -5)')}")
        project.model(name, rows(batch), **config)
    project.build(passes=False)

    blocked = {name for name, status in project.status().items() if status == "blocked"}
    assert blocked == {"dwd_scoped", "dwd_shares"}
    assert project.table("dwd_hooked")[-1] == (3, 6)
    assert project.rules("dwd_shares")["expect_column_values_to_be_unique:id"]["unexpected_count"] == 2


def test_a_key_twice_in_one_batch_blocks_every_strategy_and_a_snapshot(project):
    def write(sql):
        for strategy in ("merge", "delete+insert"):
            project.model(f"dwd_{strategy[:5]}", sql, unique("id"), incremental_strategy=strategy, **KEYED)
        config = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
        project.write("snapshots/dwd_snap.sql", f"{{% snapshot dwd_snap %}}{config} select * {sql}{{% endsnapshot %}}")
        project.suite("dwd_snap", unique("id"))

    twice = rows("(1, 'a')", "(1, 'b')", columns="id, v")
    for expected in (None, [(1, "a")]):
        write(twice)
        project.build(passes=False)
        assert set(project.status().values()) == {"blocked"}
        assert [project.table(name, "id, v") for name in ("dwd_merge", "dwd_delet", "dwd_snap")] == [expected] * 3
        write(rows("(1, 'a')", columns="id, v"))
        project.build()


def test_a_snapshot_counts_a_change_once_and_is_unique_in_its_current_versions(project):
    def write(*values):
        config = "{{ config(unique_key='id', strategy='check', check_cols='all', hard_deletes='new_record') }}"
        project.write(
            "snapshots/dwd_snap.sql", f"{{% snapshot dwd_snap %}}{config} select * {rows(*values)}{{% endsnapshot %}}"
        )

    write("(1, -5)", "(2, 5)", "(3, -5)")
    project.build()
    project.suite(
        "dwd_snap", unique("id"), POSITIVE, not_null("dbt_valid_from"), rule("table_row_count_to_equal", value=2)
    )
    write("(1, 5)", "(2, -6)")
    project.build(passes=False)
    assert project.rules("dwd_snap")["expect_column_values_to_be_between:amount"]["unexpected_count"] == 1

    write("(1, 5)", "(2, 6)")  # closing the versions that were bad before the rule existed must not block
    assert "5 rules passed" in project.build()
    assert project.rows("select count(*) from dwd_snap") == [(6,)]


def test_a_python_model_drops_the_candidate_that_a_killed_build_left(project):
    project.write(
        "models/dwd/dwd_py.py",
        """
        def model(dbt, session):
            dbt.config(materialized="incremental")
            return session.sql("select 1 as id")
    """,
    )
    project.suite("dwd_py", not_null("id"))
    project.rows("create table dwd_py__dbt_tmp as select 0 as id; create table dwd_py__dbt_tmp20240101 as select 0")
    project.build()
    assert project.tables() == {"dwd_py"}


def test_microbatch_over_a_parent_without_event_time_never_multiplies_rows(project):
    project.model("ods_days", "select i as id, date '2024-01-01' + i::int as dt from range(3) t(i)")
    batches = {"incremental_strategy": "microbatch", "event_time": "dt", "begin": "2024-01-01", "batch_size": "day"}
    batches["concurrent_batches"] = False  # or dbt 1.10 deadlocks on one thread, with or without us
    project.model(
        "dwd_days", "from {{ ref('ods_days') }}", unique("id"), indexes=[{"columns": ["id"]}], **APPEND, **batches
    )
    window = ["--event-time-start", "2024-01-01", "--event-time-end", "2024-01-04", "--threads", "1"]
    for flags in ([], ["--full-refresh"]):
        project.build(*window, *flags)
        assert project.table("dwd_days", "id") == [(0,), (1,), (2,)]
        assert project.rows("select table_name from duckdb_indexes()") == [("dwd_days",)]

    project.model(
        "dwd_days", "from {{ ref('ods_days') }}", pre_hook="update main.dwd_days set id = 0", **APPEND, **batches
    )
    refresh = project.start("dbt", "build", *window, "--full-refresh")
    refused = refresh.wait(is_interrupted=True)  # dbt calls any error in a batch unhandled
    assert (refused.returncode, "Name the table as `{{ this }}`" in refused.output) == (1, True)
    assert project.table("dwd_days", "id") == [(0,), (1,), (2,)]


def test_the_rejected_batch_survives_the_rollback_exactly_and_a_pre_hooks_delete_does_not(project):
    columns = (
        "2 ** 0 as id, {} as amount, 170141183460469231731687303715884105727::hugeint as big, 'b'::enum('a', 'b') as e"
    )
    config = APPEND | {"pre_hook": "{% if is_incremental() %} delete from {{ this }} {% endif %}"}
    project.model("dwd_orders", "select " + columns.format(5), POSITIVE, pattern="write-audit-publish", **config)
    project.model("dwd_plain", rows("(1, -1)"), POSITIVE)
    project.build(passes=False)
    project.model("dwd_orders", "select " + columns.format(-1), **config)

    output = project.build(passes=False)

    assert project.table("dwd_orders", "amount") == [(5,)]
    assert project.table("main_audit.dwd_orders__rejected") == [(1, -1, 2**127 - 1, "b")]
    assert "The batch is in main_audit.dwd_orders__rejected." in output
    assert project.tables() == {"dwd_orders", "main_audit.dwd_orders__rejected"}


def test_empty_and_sample_builds_run_row_rules_only(project):
    project.model("ods_orders", rows("(1, 5)"))
    project.model("dwd_orders", "from {{ ref('ods_orders') }}", POSITIVE, rule("table_row_count_to_equal", value=9))
    assert "1 rule passed" in project.build("--empty")
    project.model("ods_orders", rows("(1, -5)"))
    assert "amount must be above 0" in project.build("--sample", "3 days", passes=False)


def test_a_child_built_after_its_parent_was_blocked_is_stale_until_both_are_rebuilt(project):
    project.model("ods_orders", rows("(1, 5)"), POSITIVE)
    project.model("dwd_orders", "from {{ ref('ods_orders') }}")
    project.model("dws_orders", "from {{ ref('dwd_orders') }}")
    project.build()
    project.model("ods_orders", rows("(1, -5)"))
    project.build(passes=False)

    assert "STALE  dws_orders is built on old data: the last build of ods_orders" in project.build("-s", "dwd_orders+")
    assert project.results()["dws_orders"]["stale_from"] == ["ods_orders"]

    project.model("ods_orders", rows("(1, 5)"))
    assert "STALE" not in project.build()
    assert not project.results()["dws_orders"]["stale"]


def test_views_are_checked_and_models_without_rows_are_passed_by(project):
    project.write("expectations/dwd/_layer.yml", {"expectations": [not_null("id")]})
    project.model("dwd_view", "select 1 as id", materialized="view")
    project.model("dwd_table", "select 1 as id")
    project.model("dwd_ephemeral", "select null as id", materialized="ephemeral")
    project.model("dwd_function", "select null as id", materialized="table_function")
    project.build()
    assert {name: r["guarded"] for name, r in project.results().items() if r["rules"]} == {
        "dwd_view": False,
        "dwd_table": True,
    }

    project.suite("dwd_ephemeral", not_null("id"))
    project.suite("dwd_function", not_null("id"))
    refused = project.dbt("build")
    assert refused.returncode == 2
    assert refused.output.count("there is nothing to audit") == 2


def test_a_hook_that_takes_an_old_rows_hugeint_from_zero_to_minus_one_is_blocked(project):
    """DuckDB's `hash` is the same for the two."""
    hook = "update {{ this }} set amount = amount - {{ var('less', 0) }} where id = 1"
    sql = "select {{ var('id') }} as id, 0::hugeint as amount"
    project.model("dwd_orders", sql, between("amount", 0), post_hook=hook, **APPEND)
    project.build("--vars", "id: 1")
    assert "amount must be at least 0: 1 of 2 rows" in project.build("--vars", "{id: 2, less: 1}", passes=False)
    assert project.table("dwd_orders") == [(1, 0)]


def test_a_late_hook_copies_only_audited_rows_to_another_database_and_a_file(project):
    export = ["attach 'copy.duckdb'", "create or replace table copy.dwd_orders as from {{ this }}; detach copy"]
    export += ["copy {{ this }} to 'rows.csv'", "{{ 'check' ~ 'point' }}"]
    late = [{"sql": sql, "transaction": False} for sql in export]
    project.model("dwd_orders", "select 1 as id, {{ var('amount', 5) }} as amount", POSITIVE, post_hook=late)
    project.build()
    project.build("--vars", "amount: -1", passes=False)
    with project.opened(project.root / "copy.duckdb") as copy:
        assert copy.execute("from dwd_orders").fetchall() == [(1, 5)]
    assert project.read("rows.csv") == "id,amount\n1,5\n"


def test_a_block_after_an_external_models_file_is_written_does_not_call_it_unchanged(project):
    hook = "create or replace view {{ this }} as select 1 as id, -1 as amount"
    project.model("dwd_file", rows("(1, 5)"), POSITIVE, materialized="external", location="out.parquet", post_hook=hook)
    assert "The file was written with audited rows, and then a hook" in project.build(passes=False)
    assert project.tables() == set()


def test_mostly_cannot_dilute_a_bad_day_and_an_empty_batch_skips_column_aggregates(project):
    days = "select i as id, date '2024-01-01' + (i // 10)::int as dt, if(i in (31, 32), null, 5) as amount from range(100) t(i)"
    lenient = not_null("amount", mostly=0.9)
    project.model("dwd_daily", days, lenient, **APPEND)
    project.model("dwd_whole", days, lenient)
    mean = rule("column_mean_to_be_between", column="amount", min_value=1)
    project.model("dwd_empty", days + " where false", mean, **APPEND)
    project.model("dwd_empty_table", days + " where false", mean)
    output = project.build(passes=False)

    assert "BLOCKED  dwd_daily, 2024-01-04: 1 of 1 rule failed" in output
    assert project.status() == {
        "dwd_daily": "blocked",
        "dwd_whole": "published",
        "dwd_empty": "published",
        "dwd_empty_table": "blocked",
    }


def test_zoned_timestamps_are_cut_into_days_in_the_projects_timezone(project):
    project.write("layergate.yml", "timezone: America/New_York")
    sql = "select timestamptz '2024-03-10 03:30:00+00' as seen_at, null::int as amount"
    project.model("dwd_events", sql, not_null("amount"), meta={"partition": "seen_at"}, **APPEND)
    assert f"BLOCKED  dwd_events, {date(2024, 3, 9)}" in project.build(passes=False)


def test_an_external_model_is_audited_as_it_will_be_read_back(project):
    sql = "select 1 as id, 'x' as kind, {} as name"
    outputs = {"csv": {"location": "out.csv"}, "parts": {"location": "parts", "options": {"partition_by": "kind"}}}
    for name, config in outputs.items():
        project.model(f"dwd_{name}", sql.format("'Ann'"), not_null("name"), materialized="external", **config)
    project.build()
    project.model("dwd_csv", sql.format("''"), materialized="external", **outputs["csv"])
    assert "name must not be null" in project.build("-s", "dwd_csv", passes=False)
    assert project.read("out.csv") == "id,kind,name\n1,x,Ann\n"
