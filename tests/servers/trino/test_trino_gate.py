"""What is particular to Trino: refusals, ways in, commits, kills between them, and releases."""

import time
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlparse

import duckdb
import pytest

import cluster
from engines import OnPostgres
from layergate.engines.trino.preparing import not_iceberg
from layergate.engines.trino.warehouse import Trino
from layergate.project.nodes import Relation
from support import between, not_null, rule, unique

INCREMENTAL = {"materialized": "incremental"}
MERGE = INCREMENTAL | {"incremental_strategy": "merge", "unique_key": "id"}
ASIDE = {"meta": {"quarantine": True}}


def values(rows, columns="id, amount"):
    return f"select * from (values {rows}) t({columns})"


def test_what_cannot_keep_the_promise_is_refused_with_its_fix_before_anything_is_built(lake):
    refused = {
        "rename": ({"on_table_exists": "rename"}, "Set `on_table_exists: replace`"),
        "drop": ({"on_table_exists": "drop"}, "Set `on_table_exists: replace`"),
        "mv": ({"materialized": "materialized_view"}, "Set `materialized: table`"),
        "hook": ({"post_hook": "update {{ this }} set id = null"}, "Remove that `pre_hook` or `post_hook`"),
        "custom": (INCREMENTAL | {"incremental_strategy": "mine"}, "Set `incremental_strategy: merge`"),
        "narrow": (MERGE | {"incremental_predicates": ["true"]}, "Remove that setting"),
    }
    for name, (config, _) in refused.items():
        lake.model(f"dwd_{name}", "select 1 as id", not_null("id"), **config)
    lake.model("dwd_memory", "select 1 as id", not_null("id"), database="scratch")
    done = lake.dbt("build")
    assert (done.returncode, lake.tables()) == (2, set())
    for name, (_, fix) in refused.items():
        assert any(f"dwd_{name} cannot be gated" in line and fix in line for line in done.output.splitlines()), name
    assert "The catalog scratch uses the memory connector. Set `database` to an Iceberg catalog." in done.output


def test_a_macro_in_a_hook_cannot_write_rows_and_other_hooks_and_properties_reach_the_table(lake):
    lake.write(
        "macros/spoil.sql",
        "{% macro spoil() %}{% if execute %}{% do run_query('insert into ' ~ this ~ ' values (null)') %}{% endif %}{% endmacro %}",
    )
    lake.model("dwd_spoiled", "select 1 as id", not_null("id"), post_hook="{{ spoil() }}")
    hooks = ["comment on table {{ this }} is 'hooked'", "alter table {{ this }} execute optimize"]
    lake.model(
        "dwd_kept",
        "select 1 as Id",
        rule("column_to_exist", column="Id"),
        post_hook=hooks,
        properties={"partitioning": "array['id']"},
    )
    assert "That statement was not run. The audited rows are published." in lake.build(passes=False)
    assert lake.table("dwd_spoiled") == [(1,)]
    [(definition,)] = lake.rows("show create table dwd_kept")
    assert "hooked" in definition
    assert "partitioning = ARRAY['id']" in definition


def test_rows_that_turn_bad_on_their_way_into_the_table_are_blocked(lake):
    positive = between("amount", 0, strict_min=True)
    cases = {  # the rules, the config, and a second batch
        "rounded": ([positive], INCREMENTAL, values("(2, 0.4)")),
        "repeated": ([unique("id")], INCREMENTAL, values("(1, 7)")),
        "compound": ([rule("compound_columns_to_be_unique", column_list=["id", "amount"])], INCREMENTAL, values("(1, 5)")),
        "filled": ([not_null("amount")], INCREMENTAL | {"on_schema_change": "append_new_columns"}, "select 2 as id"),
        "total": ([rule("column_sum_to_be_between", column="amount", max_value=9, meta={"scope": "table"})], INCREMENTAL, values("(2, 5)")),
    }  # fmt: skip
    for name, (rules, config, _) in cases.items():
        lake.model(f"dwd_{name}", values("(1, 5)"), *rules, **config)
    errors = {"lossy": values("(2, '7')"), "wide": values("(2, 5000000000)"), "twice": values("(1, 2), (1, 3)")}
    for name in errors:
        lake.model(f"dwd_{name}", values("(1, 5)"), not_null("amount"), **MERGE)
    syncing = INCREMENTAL | {"on_schema_change": "sync_all_columns"}
    lake.model("dwd_narrowed", values("(1, 0.4)"), positive, **syncing)
    lake.build()
    lake.model("dwd_narrowed", values("(2, 3)"), **syncing)
    for name, (_, config, batch) in cases.items():
        lake.model(f"dwd_{name}", batch, **config)
    for name, batch in errors.items():
        lake.model(f"dwd_{name}", batch, **MERGE)
    output = lake.build(passes=False)
    for said in (
        "is now VARCHAR, and does not fit the table's INTEGER",
        "is now BIGINT, and does not fit",
        "several rows for one",
    ):
        assert said in output
    assert lake.status() == {
        f"dwd_{name}": "error" if name in errors else "blocked" for name in [*cases, *errors, "narrowed"]
    }
    assert [lake.table(f"dwd_{name}") for name in [*cases, *errors]] == [[(1, 5)]] * (len(cases) + len(errors))
    assert lake.table("dwd_narrowed") == [(1, Decimal("0.4"))]


def test_each_increment_is_one_commit_and_gives_what_plain_dbt_gives(lake):
    configs = {
        "merge": MERGE,
        "some": MERGE | {"merge_exclude_columns": ["note"]},
        "delete": MERGE | {"incremental_strategy": "delete+insert"},
        "keyless": INCREMENTAL | {"incremental_strategy": "append", "unique_key": "id"},
        "grows": MERGE | {"on_schema_change": "append_new_columns"},
    }
    for batch in (
        values("(1, 5, 'a'), (2, 5, 'a')", "id, amount, note"),
        values("(2, 6, 'b', 1), (3, 6, 'b', 1)", "id, amount, note, more"),
    ):
        for name, config in configs.items():
            lake.model(f"dwd_{name}", batch, between("amount", 0), **config)
            lake.model(f"dws_{name}", batch, **config)
        lake.build()
    for name in configs:
        assert lake.table(f"dwd_{name}") == lake.table(f"dws_{name}"), name
        assert lake.rows(f'select count(*) from "dwd_{name}$snapshots"') == [(2,)], name
    assert lake.table("dwd_some") == [(1, 5, "a"), (2, 6, "a"), (3, 6, "b")]


def test_a_kill_at_any_step_publishes_no_failing_row_and_the_next_build_finishes(lake):
    lake.source({"name": "input"})
    lake.model(
        "dwd_orders",
        "select * from {{ layergate_days(source('raw', 'input')) }}",
        between("amount", 0, mostly=0.3, **ASIDE),
    )

    def land(amount):
        rows = f"(1, {amount}, date '2024-01-01'), (2, -{amount}, date '2024-01-01')"
        lake.rows(f"create or replace table input as {values(rows, 'id, amount, dt')}")

    def commits(table):
        return lake.rows(f'select count(*) from {table}$snapshots"')

    land(1)
    lake.build()
    for table in ('main_audit."dwd_orders__quarantine', 'main__layergate."partitions_v2', '"dwd_orders'):
        land(2)
        before, build = commits(table), lake.start("dbt", "build")
        while commits(table) == before:
            time.sleep(0.02)
        build.process.kill()
        build.wait()
        while lake.rows(
            "select 1 from system.runtime.queries where state <> 'FINISHED' and state <> 'FAILED' and source like 'dbt%' and query like 'merge%'"
        ):
            time.sleep(0.2)
        assert lake.table("dwd_orders", "amount") in ([(1,)], [(2,)])
        land(1)  # back to what the record of days was made from
        lake.build()
        assert (lake.table("dwd_orders", "amount"), lake.table("main_audit.dwd_orders__quarantine", "amount")) == (
            [(1,)],
            [(-1,)],
        )
    assert not [name for name in lake.tables() if "tmp_" in name]


def test_a_release_carries_every_type_exactly_and_the_other_commands_work(lake):
    cells = {
        "1": 1, "decimal '12345678901234567890.50'": Decimal("12345678901234567890.50"), "0.1e0 + 0.2e0": 0.1 + 0.2,
        "cast(null as double)": None, "''": "", "'it''s 航班'": "it's 航班", "date '2024-02-29'": date(2024, 2, 29), "true": True,
        "timestamp '2024-03-10 02:30:00.000001'": datetime(2024, 3, 10, 2, 30, 0, 1), "x'00ff'": b"\0\xff",
        "cast(row(1, array['a,b']) as row(n integer, tags array(varchar)))": {"n": 1, "tags": ["a,b"]},
    }  # fmt: skip
    select = "select timestamp '2024-03-01 12:00 +02:00' as z, " + ", ".join(
        f"{sql} as c{i}" for i, sql in enumerate(cells)
    )
    lake.model("app_orders", select, unique("c0"), rule("data_to_be_fresh", column="z", within="99999d"))
    lake.products(sales=("app_orders", {"release_to": ["file"]}))
    assert "Released sales to file" in lake.build()
    with duckdb.connect(lake.root / "releases" / "sales.duckdb", read_only=True) as release:
        moment = datetime(2024, 3, 1, 10, tzinfo=UTC).timestamp()
        assert release.execute("select epoch(z), * exclude (z) from app_orders").fetchall() == [
            (moment, *cells.values())
        ]
    lake.model("app_orders", select.replace("true as", "false as"))
    assert "true" in lake.layergate("diff", "app_orders").stdout
    assert "it's 航班" in lake.layergate("profile", "app_orders", "--suggest").stdout
    assert "fresh" not in lake.layergate("monitor").stderr
    assert lake.rules("app_orders")["expect_data_to_be_fresh:z"]["success"]
    assert lake.layergate("docs").returncode == 0
    assert "航班" in next((lake.root / "target" / "site").rglob("*app_orders.html")).read_text()
    assert lake.tables() == {"app_orders"}


def test_expire_frees_the_snapshots_that_are_older_than_the_catalog_keeps(lake):
    for day in (1, 9):
        lake.model(
            "dwd_orders", f"select date '2024-01-0{day}' as dt", not_null("dt"), meta={"lifecycle": "2d"}, **INCREMENTAL
        )
        lake.build()

    def snapshots():
        return lake.rows('select count(*) from "dwd_orders$snapshots"')

    [(first_file,)] = lake.rows("""select "$path" from dwd_orders where dt = date '2024-01-01'""")
    assert "snapshot" not in lake.layergate("expire").stdout  # they are not yet 7 days old
    assert (snapshots(), Path(urlparse(first_file).path).exists()) == ([(3,)], True)
    lake.set_target(
        "cluster", lake.target("cluster") | {"session_properties": {"lake.expire_snapshots_min_retention": "0s"}}
    )
    assert "dropped 2 old snapshots" in lake.layergate("expire").stdout
    assert (snapshots(), lake.table("dwd_orders")) == ([(1,)], [(date(2024, 1, 9),)])


@pytest.mark.parametrize(("default", "existing", "says"), [
    ("ICEBERG", "ICEBERG", None),
    ("ICEBERG", "HIVE", "wh.orders is not an Iceberg table"),
    ("DELTA", "ICEBERG", "does not make Iceberg tables"),
])  # fmt: skip
def test_a_lakehouse_catalog_is_accepted_only_for_iceberg_tables(default, existing, says):
    """The Trino that these tests run has no such connector, so its answers are given here."""

    class Lakehouse(Trino):
        def exists(self, relation):
            return relation.name == "orders"

        def rows(self, sql):
            answers = {
                "connector_name": "lakehouse",
                "default_value": default,
                "show create": f"WITH (type = '{existing}')",
            }
            return [(answer,) for asked, answer in answers.items() if asked in self.transpile(sql)]

    tables = [Relation("lake", "wh", name) for name in ("orders", "not_built_yet")]
    problems = list(
        not_iceberg(
            Lakehouse(SimpleNamespace(catalog="lake", schema="wh")), Relation("lake", "wh__layergate", ""), tables
        )
    )
    assert [says in problem for problem in problems] == [True] * bool(says)


def test_a_row_of_300_columns_has_a_hash_that_its_last_column_changes(trino_port):
    warehouse = Trino(cluster.connect(trino_port, cluster.new_schema(trino_port), "UTC"))
    tables = [f"(select {', '.join(f'{i} as c{i}' for i in range(299))}, {last} as z)" for last in (1, 1, 2)]
    first, same, other = (
        warehouse.value(f"select {warehouse.checksum(warehouse.columns(t))} from {t}") for t in tables
    )
    assert first == same != other


def test_a_build_beside_another_leaves_its_staged_table_alone(lake, postgresql):
    ledger = f"postgresql://etl@127.0.0.1:{postgresql.url.port}/{OnPostgres(postgresql.url.port).new_database()}"
    lake.write("layergate.yml", {"ledger": ledger})
    for name in ("ods_a", "ods_b"):
        lake.model(name, "select 1 as id")
    waiting = "{% if execute %}{{ log('testing', true) }}{% set seen = [] %}{% for _ in range(9999) if not seen %}"
    waiting += "{% do seen.extend(run_query('show tables in ' ~ target.schema ~ \" like 'ods_b'\").rows) %}{% endfor %}{% endif %}"
    lake.write("tests/slow.sql", f"{waiting} select * from {{{{ ref('ods_a') }}}} where id < 0")
    first = lake.start("dbt", "run", "-s", "ods_a")
    while "testing" not in first.printed_so_far():
        assert first.process.is_alive(), first.wait().output
        time.sleep(0.05)
    assert lake.dbt("run", "-s", "ods_b", "--target-path", "other").returncode == 0
    assert (first.wait().returncode, lake.table("ods_a")) == (0, [(1,)])
