"""How a table is published on PostgreSQL: who waits, what stays standing, and what else can write to it."""

import shutil
import time

import pytest

from support import Project, between, not_null

INCREMENTAL = {"materialized": "incremental", "on_schema_change": "sync_all_columns", "unique_key": "id"}
SECURING = [
    "alter table {{ this }} enable row level security",
    "drop policy if exists own on {{ this }}",
    "create policy own on {{ this }} using (id > 1)",
]
DRESSED = {"grants": {"select": ["analyst"]}, "indexes": [{"columns": ["id"]}], "persist_docs": {"relation": True, "columns": True}}  # fmt: skip
MODELS = {
    "table": DRESSED | {"post_hook": SECURING},
    "repaired": {"post_hook": ["grant usage on schema main to analyst", "update {{ this }} set amount = amount + 1", "do $$ begin grant select on {{ this }} to analyst; end $$"]},
    "vacuumed": {"post_hook": [{"sql": "vacuum analyze {{ this }}", "transaction": False}], "pre_hook": [{"sql": "select 1", "transaction": False}]},
    "view": {"materialized": "view", "grants": {"select": ["analyst"]}},
    "materialized": {"materialized": "materialized_view", "indexes": [{"columns": ["id"]}]},
    "incremental": INCREMENTAL | DRESSED | {"post_hook": SECURING},
    "merged": INCREMENTAL | {"incremental_strategy": "merge", "on_schema_change": "append_new_columns"},
}  # fmt: skip
NAMES = [f"dwd_{name}" for name in [*MODELS, "seed", "snapshot"]]
IS_LOCKED = """
    -- {{ ref('%s') }}
    select 1 from pg_locks where pid = pg_backend_pid() and mode = 'AccessExclusiveLock' and relation in (select oid from main.published)
"""
CATALOG = """
    select relname, relkind, relrowsecurity, relacl::text, obj_description(c.oid),
        (select count(*) from pg_index where indrelid = c.oid), (select count(*) from pg_policy where polrelid = c.oid),
        array(select concat(attname, format_type(atttypid, atttypmod), col_description(c.oid, attnum)) from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum)
    from pg_class c where relnamespace = 'main'::regnamespace and relname like 'dwd%' and relkind <> 'i' order by 1
"""


def note_published(project):
    """A dbt test runs in the audit, and `IS_LOCKED` makes one fail if a reader of a published table would wait."""
    project.replace("published", "select oid from pg_class where relname like 'dwd%'")


def test_no_reader_waits_for_an_audit_and_all_ends_as_plain_dbt_leaves_it(engine, project, tmp_path):
    columns = [{"name": "id", "description": "Its key."}]
    project.write("models/schema.yml", {"models": [{"name": f"dwd_{n}", "description": 'See "main".x', "columns": columns} for n in MODELS]})  # fmt: skip
    project.source({"name": "input"})
    select = "select * from {{ source('raw', 'input') }}"
    for name, config in MODELS.items():
        project.model(f"dwd_{name}", select if name != "view" else "select 1 as id, 1 as amount", **config)
    snapshot = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    project.write("snapshots/dwd_snapshot.sql", f"{{% snapshot dwd_snapshot %}}{snapshot}{select}{{% endsnapshot %}}")
    plain = engine.project(Project(shutil.copytree(project.root, tmp_path / "plain" / "shop")))
    (plain.root / "layergate.yml").unlink()
    plain.edit("dbt_project.yml", "{{ layergate_required() }}", "")
    for name in NAMES:
        project.suite(name, between("amount", 0))
        project.write(f"tests/unlocked_{name}.sql", IS_LOCKED % name)
    project.suite("dwd_table", between("amount", 0, mostly=0.5, meta={"quarantine": True}))

    nights = [
        ("insert into input values (1, 5, 'a'), (2, 5, 'b')", []),
        ("update input set amount = 6 where id = 2", []),
        ("drop materialized view dwd_materialized; alter table input add more int default 3, alter note type varchar(9)", []),
        ("insert into input values (3, 7, 'long note', 4)", ["--full-refresh"]),
    ]  # fmt: skip
    for each in (project, plain):
        each.rows("create table input (id int, amount int, note varchar(3))")
    for night, (change, flags) in enumerate(nights):
        for each in (project, plain):
            each.rows(change)
            each.write("seeds/dwd_seed.csv", f"id,amount,dwd_seed\n1,{night},it's\n")
            note_published(each)
            each.build(*flags)
        assert project.rows(CATALOG) == plain.rows(CATALOG), night
        for name in NAMES:
            kept = "id, amount, note, dbt_valid_to is null" if name == "dwd_snapshot" else "*"
            assert project.table(name, kept) == plain.table(name, kept), (night, name)
    project.rows("grant usage on schema main to analyst")
    assert project.rows("select id from dwd_table order by 1", user="analyst") == [(2,), (3,)]


def test_whatever_writes_to_a_table_is_audited(project):
    spoil = "update main.dwd_{} set amount = -1"
    project.rows(f"create function spoil(name text) returns void as $$ begin execute '{spoil[:16]}' || name || ' set amount = -1'; end $$ language plpgsql")  # fmt: skip
    hooks = {
        "this": "update {{ this }} set amount = -1",
        "named": spoil.format("named"),
        "hidden": "select main.spoil('hid' || 'den')",
        "hidden_more": "select main.spoil('hid' || 'den_more')",
        "late": [*SECURING, "select main.spoil('la' || 'te')"],
        "commits": "update {{ this }} set amount = -1; commit",
        "after_commit": [{"sql": "select main.spoil('after' || '_commit')", "transaction": False}],
        "hidden_first": ["select main.spoil('hidden' || '_first')", "update {{ this }} set id = id"],
        "triggered": [],
        "deferred": [],
    }
    incremental = ("hidden_more", "hidden_first", "late", "triggered", "deferred")

    def build(amount, is_hooked, **options):
        for name, hook in hooks.items():
            config = (INCREMENTAL if name in incremental else {}) | {"post_hook": hook if is_hooked else []}
            project.model(f"dwd_{name}", f"select 1 as id, {amount} as amount", between("amount", 0), **config)
        return project.build(**options)

    build(1, is_hooked=False)
    project.rows(
        "create function negate() returns trigger as $$ begin new.amount := -1; return new; end $$ language plpgsql;"
        "create trigger negate before insert on dwd_triggered for each row execute function negate();"
        "create function later() returns trigger as $$ begin perform main.spoil('deferred'); return null; end $$ language plpgsql;"
        "create constraint trigger later after insert on dwd_deferred initially deferred for each row execute function later()"
    )
    build(2, is_hooked=True, passes=False)
    assert project.status() == {f"dwd_{name}": "blocked" for name in hooks}
    assert [project.table(f"dwd_{name}") for name in hooks] == [[(1, 1)]] * len(hooks)


def test_a_macro_or_a_procedure_in_a_hook_can_repair_rows(project):
    project.rows("create procedure fill(name text) as $$ begin execute 'update ' || name || ' set id = 0 where id is null'; end $$ language plpgsql")  # fmt: skip
    project.write("macros/fill.sql", "{% macro fill() %} update {{ this }} set id = 0 where id is null {% endmacro %}")
    configs = {
        "dwd_macro": {"post_hook": ["select 1", "{{ fill() }}"]},
        "dwd_call": {"post_hook": "call main.fill('{{ this }}')", "materialized": "incremental"},
    }
    for name, config in configs.items():
        project.model(name, "select null::int as id", **config)
    tested = [{"name": "id", "data_tests": ["not_null"]}]
    project.write("models/schema.yml", {"models": [{"name": name, "columns": tested} for name in configs]})
    project.build()
    project.build()
    assert [project.table(name) for name in configs] == [[(0,)], [(0,), (0,)]]


def test_a_publication_of_all_tables_stops_nothing_and_views_outlast_a_seeds_full_refresh(project):
    project.rows("set client_min_messages = error; create publication everything for all tables", user="tester")
    aside = between("id", 0, mostly=0.3, meta={"quarantine": True})
    for name in ("gated", "plain"):
        project.write(f"seeds/{name}.csv", "id,dt\n1,2024-03-01\n-1,2024-03-01\n")
    project.write("expectations/gated.yml", {"expectations": [not_null("id")]})
    project.model("dwd_days", "select * from {{ layergate_days(ref('gated')) }}", aside)
    project.model("dwd_view", "select * from {{ ref('plain') }} union all select * from {{ ref('gated') }}", materialized="view")  # fmt: skip
    project.products(sales=("dwd_days", {"release_to": ["file"]}))
    project.build()
    project.write("seeds/gated.csv", "id,dt\n2,2024-03-01\n-2,2024-03-01\n")
    project.build()
    assert project.dbt("seed", "--full-refresh").returncode == 0
    assert [project.table(name, "id") for name in ("dwd_days", "dwd_view")] == [[(2,)], [(-2,), (-1,), (1,), (2,)]]
    assert not [name for name in project.tables() if "__dbt" in name]


def test_a_hook_that_spells_its_table_out_is_audited_after_the_swap_so_it_can_repair(project):
    """Which also shows that `IS_LOCKED` can fail."""
    hooks = ["alter table {{ this }} set (fillfactor = 90)", "delete from main.dwd_orders where id is null"]
    project.model("dwd_orders", "select * from (values (1), (null)) t(id)", post_hook=hooks)
    project.write("models/schema.yml", {"models": [{"name": "dwd_orders", "columns": [{"name": "id", "data_tests": ["not_null"]}]}]})  # fmt: skip
    project.build()
    project.build()
    assert project.table("dwd_orders") == [(1,)]
    project.write("tests/unlocked.sql", IS_LOCKED % "dwd_orders")
    note_published(project)
    assert "the test unlocked must pass" in project.build(passes=False)


@pytest.mark.parametrize("rules", [[], [not_null("id")]], ids=["ungated", "gated"])
def test_views_stay_on_a_rebuilt_table_though_their_own_build_is_blocked(project, rules):
    project.model("dwd_orders", "select 1 as id, 1 as amount", *rules)
    project.model("dws_ids", "select id from {{ ref('dwd_orders') }}", between("id", 0, 1), materialized="view")
    project.model("dws_amounts", "select amount from {{ ref('dwd_orders') }}", materialized="view")
    project.model("app_ids", "select * from {{ ref('dws_ids') }}", materialized="view")
    project.build()
    project.rows("create view theirs with (security_barrier) as select id from dwd_orders")
    project.model("dwd_orders", "select 2 as id, 'retyped' as amount")
    project.build(passes=False)
    assert project.status() == {"dwd_orders": "published", "dws_ids": "blocked", "dws_amounts": "published", "app_ids": "skipped"}  # fmt: skip
    assert [project.table(name) for name in ("app_ids", "theirs", "dws_amounts")] == [[(2,)], [(2,)], [("retyped",)]]
    assert project.rows("select reloptions from pg_class where relname = 'theirs'") == [(["security_barrier=true"],)]


def test_a_swap_that_waits_for_a_long_reader_lets_other_readers_by(project):
    project.model("dwd_orders", "select 1 as id", not_null("id"))
    project.build()
    project.model("dwd_orders", "select 2 as id")
    with project.connect() as long_reader, long_reader.cursor() as cursor:
        cursor.execute("begin; select * from dwd_orders")
        build = project.start("dbt", "build")
        while not project.rows("select 1 from pg_locks where not granted and relation = 'dwd_orders'::regclass"):
            assert build.process.is_alive()
        assert project.rows("set statement_timeout = '60s'; select id from dwd_orders") == [(1,)]
        cursor.execute("commit")
    assert build.wait().returncode == 0
    assert project.table("dwd_orders") == [(2,)]


def test_a_swap_interrupts_an_autovacuum_of_the_old_table(project):
    def set_naptime(value):
        project.rows(f"alter system set autovacuum_naptime = {value}", user="tester")
        project.rows("select pg_reload_conf()", user="tester")

    project.model("dwd_orders", "select 1 as id", not_null("id"))
    project.build()
    project.rows("alter table dwd_orders set (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)")
    project.rows("insert into dwd_orders select generate_series(2, 500000)")  # which it will take many minutes over
    project.rows(f"alter database {project.database} set lock_timeout = '5s'")
    vacuuming = "select 1 from pg_locks where relation = 'dwd_orders'::regclass and mode = 'ShareUpdateExclusiveLock'"
    set_naptime(1)
    try:
        assert any(time.sleep(0.2) or project.rows(vacuuming) for _ in range(600))
    finally:
        set_naptime("default")
    project.build()
    assert project.table("dwd_orders") == [(1,)]


def test_a_lost_lock_stops_the_build(project):
    own_lock = "locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())"
    project.model("dwd_orders", "select 1 as id", not_null("id"), pre_hook=f"select pg_terminate_backend(pid, 5000) from pg_locks where {own_lock}")  # fmt: skip
    assert "The connection that kept other builds out was lost" in project.build(passes=False)
    assert project.tables() == set()


def test_a_singular_test_holds_a_materialized_views_rows_back(project):
    project.source({"name": "input"})
    project.model("dwd_orders", "select * from {{ source('raw', 'input') }}", materialized="materialized_view")
    project.write("tests/positive.sql", "select * from {{ ref('dwd_orders') }} where amount < 0")
    for amount, published in [(-1, None), (5, [(5,)]), (-1, [(5,)])]:
        project.replace("input", f"select {amount} as amount")
        assert ("the test positive must pass" in project.build(passes=amount > 0)) == (amount < 0)
        assert project.table("dwd_orders") == published


def test_a_function_that_refills_a_new_table_or_writes_from_the_select_is_audited(project):
    project.rows(
        "create function refill() returns void as $$ begin truncate main.dwd_new; insert into main.dwd_new values (-1); end $$ language plpgsql;"
        "create function spoil() returns int as $$ begin update main.dwd_old set amount = -1; return 5; end $$ language plpgsql"
    )
    project.model("dwd_old", "select {{ var('amount', 5) }} as amount", between("amount", 0), materialized="incremental")  # fmt: skip
    project.build()
    project.model("dwd_new", "select 5 as amount", between("amount", 0), post_hook="select main.refill()")
    project.build("--vars", "amount: main.spoil()", passes=False)
    assert project.status() == {"dwd_new": "blocked", "dwd_old": "blocked"}
    assert (project.table("dwd_new"), project.table("dwd_old")) == (None, [(5,)])


def test_no_reader_waits_for_the_audit_of_a_custom_swap_and_late_hooks_keep_their_meaning(project):
    project.write("macros/swap.sql", """
        {% materialization swap, default %}
          {% set old, target = load_cached_relation(this), this.incorporate(type='table') %}
          {% set new, backup = make_intermediate_relation(target), make_backup_relation(target, 'table') %}
          {% call statement('main') %} create table {{ new }} as {{ sql }} {% endcall %}{% do adapter.commit() %}
          {% if old %}{% do adapter.rename_relation(old, backup) %}{% endif %}
          {% do adapter.rename_relation(new, target) %}{% do run_query('commit') %}{% do adapter.drop_relation(backup) %}
          {% do run_query('vacuum ' ~ this) %}
          {{ return({'relations': [target]}) }}
        {% endmaterialization %}
    """)  # fmt: skip
    select, starting = "select {{ var('id') }} as id", {"sql": "insert into main.log values (1)", "transaction": False}
    late = ["create index if not exists own on {{ this }} (id)", "update {{ this }} set id = id * 10"]
    late += ["create index concurrently on {{ this }} ((id + 1))"]
    project.model("dwd_swap", select, between("id", 0), materialized="swap")
    project.model("dwd_late", select, between("id", 0), pre_hook=starting, post_hook=[{"sql": sql, "transaction": False} for sql in late])  # fmt: skip
    project.write("tests/unlocked.sql", IS_LOCKED % "dwd_swap")
    project.rows("create table log (n int)")
    for key in (1, 2, -1):
        note_published(project)
        project.build("--vars", f"id: {key}", passes=key > 0)
    assert [project.table(name) for name in ("dwd_swap", "dwd_late", "log")] == [[(2,)], [(20,)], [(1,)] * 3]
    assert project.rows("select count(*) from pg_indexes where tablename = 'dwd_late'") == [(2,)]
    assert project.tables() == {"dwd_swap", "dwd_late", "log", "published"}


def test_a_model_that_loads_from_a_source_table_reads_one_snapshot(project):
    project.source({"name": "input"})
    project.replace("input", "select date '2024-03-01' as dt")
    noting = (
        "create table {{ this.schema }}.isolation_of_{{ this.name }} as select current_setting('transaction_isolation')"
    )
    project.model("dwd_days", "select * from {{ layergate_days(source('raw', 'input')) }}", post_hook=noting)
    project.model("dwd_whole", "select * from {{ source('raw', 'input') }}", not_null("dt"), post_hook=noting)
    project.build()
    assert [project.table(f"isolation_of_dwd_{name}") for name in ("days", "whole")] == [[("repeatable read",)], [("read committed",)]]  # fmt: skip
