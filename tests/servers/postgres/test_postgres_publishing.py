"""How a table is published on PostgreSQL: who waits, what stays standing, and what else can write to it."""

import shutil

import pytest

from layergate.engines.postgres.lock import BuildLock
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
        "triggered": [],
        "deferred": [],
    }
    incremental = ("hidden_more", "late", "triggered", "deferred")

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
    assert "ends the transaction by itself" in build(2, is_hooked=True, passes=False)
    assert project.status() == {f"dwd_{name}": "error" if name == "commits" else "blocked" for name in hooks}
    assert [project.table(f"dwd_{name}") for name in hooks] == [[(1, 1)]] * len(hooks)
    after_commit = {"sql": "select main.spoil('th' || 'is')", "transaction": False}
    project.model("dwd_this", "select 1 as id, 1 as amount", post_hook=after_commit)
    assert "These rows ARE published" in project.build("-s", "dwd_this", passes=False)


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


def test_a_build_from_another_machine_is_refused_and_a_lost_lock_stops_this_one(project):
    project.model("dwd_orders", "select 1 as id", not_null("id"))
    elsewhere = project.connect()
    BuildLock(elsewhere, "shop", "main")
    done = project.dbt("build")
    elsewhere.close()
    assert (done.returncode, project.tables()) == (2, set())
    assert "Another build of shop is running in the schema main" in done.output

    own_lock = "locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())"
    project.model("dwd_orders", "select 1 as id", pre_hook=f"select pg_terminate_backend(pid, 5000) from pg_locks where {own_lock}")  # fmt: skip
    assert "The connection that kept other builds out was lost" in project.build(passes=False)
    assert project.tables() == set()
