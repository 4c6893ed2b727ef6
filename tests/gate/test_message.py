"""What a user reads, and what must never be in it."""

import json

from support import between, not_null, rule


def test_a_block_says_what_failed_what_stays_who_is_affected_and_what_to_run(project):
    good = "select 1 as id, 'UA' as carrier, date '2024-03-13' as dt"
    project.model("dwd_flights", good, meta={"owner": "flight-data"})
    project.write(
        "expectations/dwd/dwd_flights.yml",
        """
        expectations:
          - type: expect_column_max_to_be_between
            kwargs: {column: id, max_value: 9}
          - type: expect_column_values_to_not_be_null
            kwargs: {column: id}
    """,
    )
    project.model("app_report", "from {{ ref('dwd_flights') }}")
    meta = {"asset_level": "A1", "deadline": "09:00"}
    exposure = {"name": "morning", "type": "dashboard", "owner": {"name": "ops"}, "depends_on": ["ref('app_report')"]}
    project.write("models/exposures.yml", {"exposures": [exposure | {"config": {"meta": meta}}]})
    assert "OK 1, 2 rules passed" in project.build()

    bad = "select unnest([null, 12]) as id, 'B6' as carrier, date '2024-03-14' as dt"
    project.model("dwd_flights", bad, meta={"owner": "flight-data"})
    output = project.build(passes=False)

    expected = """\
BLOCKED  dwd_flights (A1), 2024-03-14: 2 of 2 rules failed
  Failed    the largest id must be at most 9: observed 12
            expectations/dwd/dwd_flights.yml:2
  Failed    id must not be null: 1 of 2 rows (50%)
            expectations/dwd/dwd_flights.yml:4
  Sample    id    dt
            NULL  2024-03-14
  Kept      The published table is unchanged, with data up to 2024-03-13.
            The batch was discarded.
  Affects   1 skipped model: app_report
            morning (A1, due 09:00 UTC), owner ops
            model owner: flight-data
  Next      Fix the data or the SQL, then run:
            dbt build -s +dwd_flights+"""
    assert expected in output
    results = {r["unique_id"]: r for r in json.loads(project.read("target/run_results.json"))["results"]}
    assert (results["model.shop.dwd_flights"]["status"], results["model.shop.dwd_flights"]["message"]) == (
        "error",
        expected,
    )

    assert project.dbt("retry").returncode == 1
    project.model("dwd_flights", good)
    assert project.dbt("retry").returncode == 0
    assert set(project.status().values()) == {"published"}


def test_pii_and_secrets_reach_no_output_log_ledger_or_site(project):
    project.write("layergate.yml", {"samples": "rows"})
    project.rows(
        "create table people as select null::int as id, 'Zelda' || 'Quux' as name, 4815162342 as phone, 'Oslo' as city"
    )
    project.write(
        "models/schema.yml",
        {
            "sources": [{"name": "raw", "schema": "main", "tables": [{"name": "people"}]}],
            "models": [
                {
                    "name": "dwd_people",
                    "columns": [{"name": n, "config": {"meta": {"pii": True}}} for n in ("name", "phone")],
                }
            ],
        },
    )
    noted = {"severity": "warning"}
    rules = [not_null("id", **noted), rule("column_max_to_be_between", column="phone", max_value=1, **noted)]
    rules.append(rule("column_distinct_values_to_be_in_set", column="name", value_set=["x"], **noted))
    project.model("ods_people", "from {{ source('raw', 'people') }}", *rules)
    project.model("dwd_people", "from {{ ref('ods_people') }}", *rules)
    project.model(
        "tmp_renamed", "select id, city, upper(name) as shout from {{ ref('dwd_people') }}", materialized="view"
    )
    derived = "select id, city, lower(shout) as whisper, 'hunter' || '2' as token from {{ ref('tmp_renamed') }}"
    project.model("dws_derived", derived, not_null("id"))
    project.model("dws_unreadable", "from {{ ref('dwd_people') }}", between("name", 0))
    pivoted = "pivot {{ ref('dwd_people') }} on name using count(*) group by id"
    project.model(
        "dws_pivot", pivoted, not_null("id"), not_null("zz"), rule("table_columns_to_match_set", column_set=["a"])
    )
    copying = "update {{ this }} set city = name, id = -1"
    project.model(
        "dws_hook", "select name, city, 1 as id from {{ ref('dwd_people') }}", between("id", 0), post_hook=copying
    )
    env = {"DBT_ENV_SECRET_TOKEN": "hunter2"}
    outputs = [project.build(passes=False, env=env), project.build("-s", "dws_derived", passes=False, env=env)]
    outputs += [
        project.layergate(*command).output for command in (["status", "--json"], ["status", "dws_derived"], ["docs"])
    ]

    assert "id must be at least 0: 1 of 1 row" in outputs[0]
    assert all("NULL  Oslo  <pii>    *****" in output for output in outputs[:2])
    written = [
        file.read_bytes()
        for top in ("logs", "target", ".layergate")
        for file in (project.root / top).rglob("*")
        if file.is_file()
    ]
    everything = b"".join([*written, *(output.encode() for output in outputs)]).lower()
    assert [planted for planted in (b"zeldaquux", b"4815162342", b"hunter2") if planted in everything] == []


def test_odd_names_and_values_stay_text(project):
    project.write("layergate.yml", {"samples": "rows"})
    hostile = "'); drop table x; -- {{ 1/0 }} <script>alert(1)</script>"
    project.rows(
        f"""create table x as select '{hostile.replace("'", "''")}' as "a ""b", chr(27) || '[2J' as "列", 1 as "select" """
    )
    project.model(
        "dwd_odd",
        "from x",
        rule("column_values_to_not_be_in_set", column='a "b', value_set=[hostile]),
        not_null("SELECT"),
    )
    output = project.build(passes=False)
    project.layergate("docs")

    assert "\\x1b[2J" in output
    assert "\x1b[2J" not in output
    assert project.tables() == {"x"}
    assert "<script>" not in project.read("target/site/models/dwd_odd.html")
    assert "&lt;script&gt;" in project.read("target/site/models/dwd_odd.html")


def test_the_next_command_keeps_a_backfills_dates_and_never_repeats_vars(project):
    project.model("dwd_orders", "select null as id", not_null("id"))
    dates = "--event-time-start 2024-01-01 --event-time-end 2024-02-01"
    assert f"dbt build -s +dwd_orders+ {dates}\n" in project.build(*dates.split(), passes=False)
    assert "then run the same command again." in project.build("--vars", "token: x", passes=False)


def test_one_rules_error_is_not_put_down_to_another(project):
    broken = {
        "type": "unexpected_rows_expectation",
        "kwargs": {"unexpected_rows_query": "select * from {batch} where s::int > 0"},
    }
    project.model("dwd_orders", "select 'abc' as s, 1 as n", broken, rule("rows_to_satisfy", condition="n > 0"))
    output = project.build(passes=False)
    assert "Conversion Error" in output
    assert "aborted" not in output
