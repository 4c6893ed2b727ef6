"""Names, types and values that PostgreSQL treats in a way of its own."""

import math
import os
import time
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb

from layergate.engines.postgres.warehouse import Postgres
from layergate.warehouse.duck import DuckDB
from nightly import free_port
from support import between, not_null, rule, unique

ASIDE = {"meta": {"quarantine": True}}


def land(project, name, content):
    os.utime(project.land(name, content), (time.time() - 10,) * 2)


def test_long_names_letter_case_collations_and_nan(project):
    project.edit("dbt_project.yml", "\nmodels:", "\nquoting: {identifier: false}\nmodels:")
    names = [f"dwd_{'x' * 49}_{end}" for end in ("a", "b")]
    for amount, name in enumerate(names, start=1):
        rows = f"select * from (values (1), (-{amount})) t(amount)"
        project.model(name, rows, between("amount", 0, mostly=0.3, **ASIDE), materialized="incremental")
    project.rows("create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    cased = (
        """select 1 as Id, v collate main.blind as "Name", n::numeric from (values ('a', '1'), ('A', 'NaN')) t(v, n)"""
    )
    rules = [
        rule("column_to_exist", column="Id"),
        unique("name"),
        between("n", 0, 5),
        not_null("n", severity="warning"),
    ]
    project.model("dwd_Cased", cased, *rules, rule("column_values_to_match_regex", column="Name", regex="^[aA]$"))
    project.build()
    held = sorted(name for name in project.tables() if name.endswith("__quarantine"))
    assert sorted(project.table(name, "amount") for name in held) == [[(-2,)], [(-1,)]]
    assert [found["success"] for found in project.rules("dwd_Cased").values()] == [True, True, True, False, True]


def test_landed_values_arrive_exactly_and_leave_so_in_a_release(project):
    cells = {
        "1::tinyint": 1, "18446744073709551615::ubigint": 18446744073709551615, "0.1::double + 0.2::double": 0.1 + 0.2,
        "12345678901234567890.50": Decimal("12345678901234567890.50"), "null::double": None, "''": "", "'\\.'": "\\.",
        "'a,\"b\"' || chr(10) || '航班' || chr(13)": 'a,"b"\n航班\r', "date '2024-02-29'": date(2024, 2, 29), "true": True,
        "timestamp '2024-03-10 02:30:00.000001'": datetime(2024, 3, 10, 2, 30, 0, 1), "'\\x00\\xff'::blob": b"\0\xff",
        "['a,\"b\\', null, 'NULL']": ['a,"b\\', None, "NULL"], "[]::int[]": [], "'-inf'::double": -math.inf,
    }  # fmt: skip
    select = ", ".join(f"{sql} as c{i}" for i, sql in enumerate(cells))
    file = project.land("rows/2024-03-01.parquet", b"")
    duckdb.execute(f"copy (select timestamptz '2024-03-01 12:00:00+02' as z, {{'n': 1}} as s, {select}) to '{file}'")
    project.new("rows")
    listed = ", ".join(f"c{i}" for i in range(len(cells)))
    mean = "(select avg(n) from (values (1), (2)) t(n)) as mean, array[1.5, 0.1234567890123456789] as parts, interval '-1 mon 2 days' as span"
    project.model("app_rows", f"select z, s, {mean}, {listed} from {{{{ ref('ods_shop_rows') }}}}", not_null("c0"))
    project.products(sales=("app_rows", {"release_to": ["file"]}))
    assert "Released sales to file" in project.build()
    with duckdb.connect(project.root / "releases" / "sales.duckdb", read_only=True) as release:
        found = release.execute(
            "select epoch(z), s ->> 'n', span::varchar, * exclude (z, s, span) from app_rows"
        ).fetchall()
    assert found == [
        (
            datetime(2024, 3, 1, 10, tzinfo=UTC).timestamp(),
            "1",
            "-1 month 2 days",
            Decimal("1.5"),
            [Decimal("1.5"), Decimal("0.1234567890123456789")],
            *cells.values(),
        )
    ]


def test_nul_blocks_its_file_and_a_change_of_type_that_would_round_is_refused(project):
    land(project, "orders/2024-03-01.jsonl", '{"id": 1, "note": "a"}\n')
    project.new("orders")
    project.model("dwd_halves", "select dt, id / 2.0 as half from {{ layergate_days(ref('ods_shop_orders')) }}")
    project.build()
    land(project, "orders/2024-03-02.jsonl", '{"id": 2, "note": "b"}\n{"id": 3, "note": "a\\u0000b"}\n')
    output = project.build(passes=False)
    assert "2024-03-02.jsonl, line 2" in output
    assert "`note` holds the character NUL" in output
    land(project, "orders/2024-03-02.jsonl", '{"id": 2, "note": "b"}\n')
    project.model("dwd_halves", "select dt, id / 2 as half from {{ layergate_days(ref('ods_shop_orders')) }}", meta={"restate": "none"})  # fmt: skip
    assert "This change to `half` would round or erase its values" in project.build(passes=False)
    assert project.table("dwd_halves", "half") == [(Decimal("0.5"),)]


def test_errors_show_no_pii_and_no_password(project):
    project.rows("create table input as select 'ada@example.org' as mail")
    project.source({"name": "input", "columns": [{"name": "mail", "config": {"meta": {"pii": True}}}]})
    select = "select {} from {{{{ source('raw', 'input') }}}}".format
    project.model("dwd_cast", select("mail::int"))
    project.model("dwd_typo", select("male"))
    project.model("dwd_rule", select("mail"), rule("rows_to_satisfy", condition="mail::int > 0"), not_null("mail"))
    output = project.build(passes=False)
    assert "Data Error (the details are withheld" in output
    assert 'column "male" does not exist' in output
    assert project.rules("dwd_rule")["expect_column_values_to_not_be_null:mail"]["success"]  # the error aborts nothing
    assert project.layergate("docs").returncode == 0
    project.set_target("dev", project.target("dev") | {"port": free_port(), "retries": 0})
    commands = [("dbt", "build"), ("layergate", "profile", "dwd_rule"), ("layergate", "docs")]
    unreachable = "".join(project.start(*command).wait().output for command in commands)
    assert unreachable.count("Cannot reach PostgreSQL") == 3
    stored = [file.read_bytes() for file in project.root.rglob("*") if file.is_file() and file.name != "profiles.yml"]
    assert not [text for text in [(output + unreachable).encode(), *stored] if b"ada@" in text or b"s3cret" in text]


def test_loaded_models_and_their_quarantines_follow_every_change_of_type(project):
    project.rows("create type mood as enum ('ok'); create table input (id int, dt date, at timestamp(0), code varchar(2), m text, doc json)")  # fmt: skip
    project.source({"name": "input"})
    aside, frozen = between("id", 0, mostly=0.3, **ASIDE), {"restate": "none"}
    select = "select *{} from {{{{ layergate_days(source('raw', 'input')) }}}}".format
    project.model("dwd_days", select(""), aside, meta=frozen)
    project.model("dws_view", "select code from {{ ref('dwd_days') }}", materialized="view")
    project.model("dwd_appended", "select id, doc from {{ source('raw', 'input') }}", aside, materialized="incremental")
    changes = (
        "select id, doc, dt, jsonb_build_object('seq', id, 'op', 'upsert') as _change from {{ source('raw', 'input') }}"
    )
    project.model("ods_changes", changes)
    project.model("ods_current", "{{ layergate_current_rows(ref('ods_changes'), key=['id']) }}")

    def night(day, code):
        rows = (f"({key}, '{day}', '{day} 23:59:59.678', '{code}', 'ok', '{{}}')" for key in (1, -1))
        project.rows(f"insert into input values {', '.join(rows)}")

    night("2024-03-01", "ab")
    project.build()
    project.rows(
        "alter table input alter at type timestamp, alter code type varchar(9), alter m type mood using m::mood"
    )
    project.model("dwd_days", select(", array[id] as ids"), meta=frozen)
    night("2024-03-02", "abcdefghi")
    project.build()
    assert project.table("dwd_days", "at, code, pg_typeof(m)::text, ids")[1] == (datetime(2024, 3, 2, 23, 59, 59, 678000), "abcdefghi", "mood", [1])  # fmt: skip
    assert (
        project.table("main_audit.dwd_days__quarantine", "code")
        == project.table("dws_view")
        == [("ab",), ("abcdefghi",)]
    )
    assert "0 changed" in project.layergate("diff", "ods_current").stdout

    project.model("dwd_days", "select id, dt, at::timestamp(0), code, m, doc, array[id] as ids from {{ layergate_days(source('raw', 'input')) }}", meta=frozen)  # fmt: skip
    night("2024-03-03", "ab")
    assert "which would round or cut its values" in project.build("-s", "dwd_days", passes=False)


def test_rules_do_not_depend_on_the_sessions_settings_and_leave_them_as_they_are(project):
    settings = {"extra_float_digits": "0", "DateStyle": "SQL, DMY", "IntervalStyle": "iso_8601", "bytea_output": "escape"}  # fmt: skip
    header = "".join(f"set {name} = '{value}'; " for name, value in settings.items())
    noting = (
        f"create table main.seen as select {', '.join(f'current_setting({name!r}) as {name}' for name in settings)}"
    )
    select = "select {}::real as v, date '2024-03-02' as dt, interval '1 day' as span, '\\x00ff'::bytea as raw".format
    rules = [between("v", None, 12345.62), rule("column_max_to_be_between", column="v", max_value=12345.62)]
    rules += [rule("column_max_to_be_between", column="dt", min_value="2024-03-02", max_value="2024-03-02")]
    late = {"sql": f"update {{{{ this }}}} set v = v; {noting}", "transaction": False}
    project.model("dwd_good", select(12345.61), *rules, sql_header=header, post_hook=late)
    project.model("dwd_bad", select(12345.64), *rules, sql_header=header)
    project.build(passes=False)
    assert project.status() == {"dwd_good": "published", "dwd_bad": "blocked"}
    assert [found["success"] for found in project.rules("dwd_bad").values()] == [False, False, True]
    assert project.table("seen") == [tuple(settings.values())]

    with closing(project.connect()) as connection, duckdb.connect() as local:
        connection.cursor().execute(header)
        warehouse, embedded = Postgres(connection), DuckDB(local)
        expected = [(date(2024, 3, 2), timedelta(1), b"\0\xff")]
        assert [(*row[:2], bytes(row[2])) for row in warehouse.rows("select dt, span, raw from dwd_good")] == expected
        downloaded = warehouse.download("dwd_good", embedded)
        assert embedded.rows(f"select dt, span, raw from {downloaded} where v = 12345.61::float") == expected
        assert [warehouse.server.execute(f"show {name}", as_user=True)[0][0] for name in settings] == [*settings.values()]  # fmt: skip


def test_quarantine_takes_only_the_failing_row_out_of_a_partitioned_table(project):
    project.write("macros/partitioned.sql", """
        {% macro postgres__create_table_as(temporary, relation, sql) %}
          create table {{ relation }} (id int, amount int) partition by list (id);
          {% for i in range(4) %} create table main.part_{{ i }} partition of {{ relation }} for values in ({{ i }}); {% endfor %}
          insert into {{ relation }} {{ sql }}
        {% endmacro %}
    """)  # fmt: skip
    rows = "select * from (values (0, 5), (1, -1), (2, 5), (3, 5)) t(id, amount)"
    project.model("dwd_orders", rows, between("amount", 0, mostly=0.5, **ASIDE))
    project.build()
    assert project.rows("select id from dwd_orders order by 1") == [(0,), (2,), (3,)]
    assert project.table("main_audit.dwd_orders__quarantine", "id") == [(1,)]
