"""Names, types and values that PostgreSQL treats in a way of its own."""

import math
import os
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb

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
    assert "2024-03-02.jsonl" in output
    assert "In row 2, `note` holds the character NUL" in output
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
    project.set_target("dev", project.target("dev") | {"port": free_port(), "retries": 0})
    unreachable = project.dbt("build").output + project.layergate("profile", "dwd_rule").output
    assert unreachable.count("Cannot reach PostgreSQL") == 2
    assert project.layergate("docs").returncode == 0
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
