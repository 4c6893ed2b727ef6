"""Severities, layer suites, dbt's own tests, source suites and asset levels."""

import json

from support import between, given, not_null, rule, unique


def test_only_critical_rules_block_and_a_warning_is_shown_and_recorded(project):
    project.write("layergate.yml", {"samples": "rows"})
    rules = [not_null("a", severity="warning"), not_null("b", severity="info"), not_null("id")]
    project.model("dwd_orders", "select 1 as id, null::int as a, null::int as b", *rules)
    output = project.build()

    assert "1 rule passed, 1 warning, 1 noted" in output
    assert "a must not be null: 1 of 1 row (100%)" in output
    assert "b must not be null" not in output
    assert project.table("dwd_orders") == [(1, None, None)]
    assert project.rules("dwd_orders")["expect_column_values_to_not_be_null:a"]["sample"][1] == ["NULL", "1", "NULL"]
    recorded = [
        (r["id"][-2:], r["severity"], r["success"], r["unexpected_count"]) for r in project.rules("dwd_orders").values()
    ]
    assert recorded == [(":a", "warning", False, 1), (":b", "info", False, 1), ("id", "critical", True, 0)]


def test_a_tightened_rule_runs_on_an_unchanged_model_and_after_publish_rules_stay_out(project):
    later = not_null("note", meta={"position": "after_publish"})
    project.model("dwd_orders", "select 5 as amount, null as note", between("amount", 0), later)
    project.build()
    project.suite("dwd_orders", between("amount", 6))
    project.build(passes=False)


def test_a_layer_suite_covers_its_folder_and_a_models_rule_replaces_its_namesake(project):
    project.write("expectations/dwd/_layer.yml", {"expectations": [between("amount", 0)]})
    project.write("models/dwd/sales/orders.sql", "select -1 as amount")
    project.model("dwd_refunds", "select -1 as amount", between("amount", None, 0))
    project.model("ods_orders", "select -1 as amount")
    project.build(passes=False)
    assert project.status() == {"orders": "blocked", "dwd_refunds": "published", "ods_orders": "published"}


def test_dbt_tests_join_the_gate_with_dbts_meaning_whatever_is_selected(project):
    def accepted(values, **more):
        return {"accepted_values": given(values=values, **more)}

    cases = {  # name: (its one column, the test, whether it blocks)
        "null": ("[1, null]", "not_null", True),
        "twice": ("[1, 1]", "unique", True),
        "strange": ("['a', 'z']", accepted(["a", "b"]), True),
        "from_var": ("['a', 'z']", accepted("{{ var('allowed', ['a']) }}"), True),
        "nan": ("['nan'::double]", "not_null", False),
        "cast": ("[1, 2, null]", accepted([1, 2]), False),
        "unquoted": ("[true]", accepted(["true", "false"], quote=False), False),
        "warns": ("[null::int]", {"not_null": {"config": {"severity": "warn"}}}, False),
        "where": ("[null::int]", {"not_null": {"config": {"where": "false"}}}, False),
        "left_out": ("[null::int]", {"not_null": {"config": {"meta": {"gate": False}}}}, False),
        "threshold": ("[null::int]", {"not_null": {"config": {"error_if": ">5"}}}, False),
    }
    models = [
        {"name": f"dwd_{name}", "columns": [{"name": "v", "data_tests": [test]}]}
        for name, (_, test, _) in cases.items()
    ]
    models.append({"name": "dwd_sum", "data_tests": [{"unique": given(column_name="a + b")}]})
    project.write("models/schema.yml", {"models": models})
    for name, (values, _, _) in cases.items():
        project.model(f"dwd_{name}", f"select unnest({values}) as v")
    project.model("dwd_sum", "from (values (1, 2), (2, 1)) t(a, b)")
    project.suite("dwd_null", not_null("v", severity="warning"))  # a lenient twin does not switch the test off

    assert project.dbt("run", "--exclude", "test_type:generic").returncode == 1
    blocked = {name for name, status in project.status().items() if status == "blocked"}
    assert blocked == {"dwd_sum", *(f"dwd_{name}" for name, (_, _, blocks) in cases.items() if blocks)}


def test_a_source_suite_runs_once_and_blocks_all_its_readers(project):
    project.rows("create table orders as from (values (1), (1)) t(id)")
    project.write(
        "models/sources.yml", {"sources": [{"name": "raw", "schema": "main", "tables": [{"name": "orders"}]}]}
    )
    project.write("expectations/raw.orders.yml", {"expectations": [unique("id")]})
    project.model("ods_hidden", "from {{ source('raw', 'orders') }}", materialized="ephemeral")
    project.model("ods_direct", "from {{ source('raw', 'orders') }}")
    project.model("ods_through", "from {{ ref('ods_hidden') }}")

    assert project.build(passes=False).count("id must be unique: 2 of 2 rows") == 1
    assert project.status() == dict.fromkeys(["raw.orders", "ods_direct", "ods_through"], "blocked")
    project.rows("delete from orders")
    project.build()


def test_a_source_suite_judges_the_days_that_each_of_its_buffers_owes(project):
    project.land("orders/2024-03-01.csv", "id,amount\n1,-5\n")
    project.land("orders/2024-03-02.csv", "id,amount\n2,5\n")
    project.new("orders")
    project.build()
    buffer = next((project.root / "models/buffer").rglob("*.sql"))
    source = next(
        name for name in project.dbt("ls", "-q", "--resource-type", "source", "--output", "name").stdout.split()
    )
    project.write(
        "models/buffer/buffer_second.sql", f"-- depends_on: {{{{ ref('{buffer.stem}') }}}}\n{buffer.read_text()}"
    )
    project.land("orders/2024-03-03.csv", "id,amount\n3,5\n")
    project.write(f"expectations/{source}.yml", {"expectations": [between("amount", 0)]})

    assert "amount must be at least 0" in project.build(passes=False)
    status = project.status()
    assert (status[buffer.stem], status["buffer_second"]) == ("published", "blocked")
    assert project.table("buffer_second") is None


def test_a_block_undoes_a_hook_that_empties_the_table_before_the_transaction(project):
    project.model("dwd_orders", "select 1 as id", not_null("id"), materialized="incremental")
    project.build()
    emptying = [{"sql": "delete from {{ this }}", "transaction": False}]
    project.model("dwd_orders", "select null::int as id", materialized="incremental", pre_hook=emptying)
    assert "The published table is unchanged" in project.build(passes=False)
    assert project.table("dwd_orders") == [(1,)]

    project.edit("models/dwd/dwd_orders.sql", "null::int", "2")
    project.build()
    assert project.table("dwd_orders") == [(2,)]


def test_levels_pass_upstream_as_tags_and_the_highest_wins(project):
    def exposure(name, level, model):
        return {
            "name": name,
            "type": "dashboard",
            "owner": {"name": "ops"},
            "depends_on": [f"ref('{model}')"],
            "config": {"meta": {"asset_level": level}},
        }

    def tagged(tag):
        listed = project.dbt("ls", "-q", "--no-write-json", "-s", f"tag:{tag}", "--output", "name").stdout
        return set(listed.split())

    sources = [{"name": "raw", "tables": [{"name": "orders"}]}]
    project.write(
        "models/schema.yml",
        {"sources": sources, "exposures": [exposure("board", "A1", "app_a"), exposure("lab", "a3", "app_b")]},
    )
    project.model("ods_orders", "from {{ source('raw', 'orders') }}")
    project.model("app_a", "from {{ ref('ods_orders') }}")
    project.model("app_b", "from {{ ref('ods_orders') }}")
    project.model("dim_own", "from {{ ref('dim_base') }}", meta={"asset_level": "A2"})
    project.model("dim_base", "select 1")
    project.model("tmp_loose", "select 1")

    assert tagged("A1") == {"raw.orders", "ods_orders", "app_a", "board"}
    assert tagged("A3-lab") == {"raw.orders", "ods_orders", "app_b", "lab"}
    project.write("models/schema.yml", {"sources": sources, "exposures": [exposure("lab", "A3", "app_b")]})
    assert project.dbt("parse").returncode == 0
    tags = {node["name"]: node["tags"] for node in json.loads(project.read("target/manifest.json"))["nodes"].values()}
    assert [tags[name] for name in ("ods_orders", "app_a", "dim_base", "tmp_loose")] == [
        ["A3", "A3-lab"],
        ["Ax"],
        ["A2"],
        ["Ax"],
    ]


def test_yaml_never_turns_a_value_into_one_that_stops_matching(project):
    sql = "select 'NO' as country, '01' as code, '1:30' as slot, '1.10' as version, 10 as n, time '01:30' as t, false as b, date '2024-06-01' as d"
    project.model("dwd_codes", sql)
    members = {
        "country": "NO",
        "code": "01",
        "slot": "1:30",
        "version": "1.10",
        "n": "010",
        "t": "1:30",
        "b": "no",
        "d": "2024-06-01",
    }
    lines = [
        f"  - {{type: expect_column_values_to_{kind}_set, severity: info, kwargs: {{column: {column}, value_set: [{member}]}}}}"
        for column, member in members.items()
        for kind in ("be_in", "not_be_in")
    ]
    condition = "{type: comparison, column: {name: code}, operator: ==, parameter: 01}"
    lines.append(f"  - {{type: expect_table_row_count_to_equal, kwargs: {{value: 1, row_condition: {condition}}}}}")
    project.write("expectations/dwd_codes.yml", "expectations:\n" + "\n".join(lines))
    project.build()
    assert [r["success"] for r in project.rules("dwd_codes").values()] == [True, False] * len(members) + [True]


def test_a_rule_that_cannot_be_evaluated_blocks_whatever_its_severity(project):
    project.model(
        "dwd_type",
        "select 1 as amount",
        rule("column_values_to_be_of_type", column="amout", type_="INTEGER", severity="info"),
    )
    project.model("dwd_text", "select 'x' as amount", between("amount", 0, severity="warning"), not_null("amount"))
    output = project.build(passes=False)
    assert "There is no column `amout`. Did you mean `amount`?" in output
    assert project.status() == {"dwd_type": "blocked", "dwd_text": "blocked"}
    assert [r["success"] for r in project.rules("dwd_text").values()] == [False, True]
