"""A marker in a pii column reaches no output, log, artifact, ledger or page, whatever SQL is wrapped around it."""

import json

import pytest
from shapes import MARKER, TABLES, Shapes

from support import Project, rule

RANDOM_MODELS = 20
KNOWN = [
    "select * from people a join people b using (id)",
    "select id, unnest([email]) from people",
    "select * from people, (values (email))",
    "select id, s.* from (select id, {'a': email} as s from people)",
]
INPUTS = """with people as (from {{ ref('ods_people') }}), towns as (from {{ source('raw', 'towns') }}),
members as (from {{ source('raw', 'members') }})
"""
CUSTOM = """
from great_expectations.expectations import ExpectColumnMaxToBeBetween

class ExpectAccountToBeSmall(ExpectColumnMaxToBeBetween):
    pass
"""
NEVER = rule("rows_to_satisfy", condition="false")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The project, and the output of each command by name."""
    project = Project.create(tmp_path_factory.mktemp("leaks") / "shop")
    project.rows(TABLES)
    marked = [{"name": "email", "config": {"meta": {"pii": True}}}]
    tables = [{"name": "people"}, {"name": "towns"}, {"name": "members", "columns": marked}]
    models = [{"name": name, "columns": marked} for name in ("ods_people", "dws_renaming")]
    project.write(
        "models/schema.yml", {"sources": [{"name": "raw", "schema": "main", "tables": tables}], "models": models}
    )
    project.write("layergate.yml", {"samples": "rows"})
    project.model("ods_people", "from {{ source('raw', 'people') }}")

    shapes = Shapes(seed=14)
    queries = [*KNOWN, *(shapes.model("made", "people") for _ in range(RANDOM_MODELS))]
    for number, sql in enumerate(queries):
        shapes.database.execute(f"create or replace table made as {sql}")
        holding = ['"' + name.replace('"', '""') + '"' for name in shapes.marked_columns("made")]
        sql = f"{INPUTS}select * from ({{% raw %}}{sql}{{% endraw %}})"
        severity = "warning" if number % 3 == 2 else "critical"  # what is published is profiled for the site
        project.model(f"dwd_shape_{number}", sql, NEVER | {"severity": severity})
        if holding and number % 2 == 0 and MARKER not in holding[0].lower():
            project.model(
                f"dws_cast_{number}", sql.replace("select * from (", f"select {holding[0]}::text::int from (", 1)
            )

    people = "{{ ref('ods_people') }}"
    project.model("dws_own_error", f"select id from {people} where email::int > 0")
    project.model("dws_gated_error", f"select error(email) as id from {people}", NEVER)
    project.model("dws_hook_error", f"from {people}", post_hook="select email::date from {{ this }}")
    project.model("dws_macro_error", "{% do run_query('select email::int from ' ~ ref('ods_people')) %} select 1 as id")
    renaming = "{% do run_query('select 1') %} select city as email from {{ ref('ods_renamed') }}"
    project.model("ods_renamed", f"select '{MARKER[:2]}' || '{MARKER[2:]}' as city", NEVER)
    project.model("dws_renaming", renaming)
    project.model("dws_typo", f"select emial from {people}")
    project.model("dws_public_error", "select ('pub' || 'lic')::int as id")
    project.write(
        "models/dws/dws_python.py",
        "def model(dbt, session):\n    people = dbt.ref('ods_people')\n    return int(people.df()['email'][0])\n",
    )
    project.model("dws_tested", f"from {people}")
    project.write("tests/gates.sql", "from {{ ref('dws_tested') }} where email::int > 0")
    project.model("dws_tested_later", f"from {people}")
    later = "{{ config(meta={'gate': false}) }} from {{ ref('dws_tested_later') }} where email::int > 0"
    project.write("tests/casts.sql", later)
    project.write("expectations/custom.py", CUSTOM)
    project.model(
        "dws_custom",
        f"select 4815162::bigint * 1000 + 342 as email from {people}",
        rule("account_to_be_small", column="email", max_value=1),
    )
    others = {
        "type": "unexpected_rows_expectation",
        "kwargs": {"unexpected_rows_query": "select email from {ods_people}"},
    }
    project.model("dws_reads_another", f"select 1 as id -- depends_on: {people}", others)

    said = {"build": project.build(passes=False)}
    said["results"] = project.read("target/run_results.json")
    said["test"] = project.dbt("test").output
    for command in (
        ["status", "--json"],
        ["incidents", "--json"],
        ["docs"],
        ["review"],
        ["diff", "dws_python"],
        ["profile", "dwd_shape_2"],
    ):
        said[command[0]] = project.layergate(*command).output
    return project, said


def messages(said):
    return {result["unique_id"].split(".")[2]: result["message"] for result in json.loads(said["results"])["results"]}


def test_the_marker_is_nowhere_but_in_the_warehouse(built):
    project, said = built
    files = [file for file in project.root.rglob("*") if file.is_file() and ".duckdb" not in file.suffixes]
    assert {"dbt.log", "run_results.json", "dwd_shape_0.html"} <= {file.name for file in files}
    for planted in (MARKER, "4815162342"):
        assert [name for name, output in said.items() if planted in output.lower()] == []
        assert [file for file in files if planted.encode() in file.read_bytes().lower()] == []


def test_blocks_still_show_the_safe_columns(built):
    found = messages(built[1])
    for number in (0, 1, 3):
        assert ("BLOCKED" in found[f"dwd_shape_{number}"], "<pii>" in found[f"dwd_shape_{number}"]) == (True, True)
    assert found["dwd_shape_0"].count("Oslo") == 2
    assert "<pii>" in found["ods_renamed"]
    assert "observed <pii>" in found["dws_custom"]
    assert "observed 1" in found["dws_reads_another"]


def test_an_error_keeps_its_kind_and_all_its_words_where_they_are_safe(built):
    found = messages(built[1])
    for name in ("dws_cast_0", "dws_own_error", "dws_hook_error", "dws_macro_error", "dws_tested", "casts"):
        assert "Conversion Error (the details are withheld" in found[name]
    assert "Conversion Error (the details are withheld" in built[1]["test"]
    assert "Invalid Input Error (the details are withheld" in found["dws_gated_error"]
    assert "ValueError (the details are withheld" in found["dws_python"]
    assert '"emial" not found' in found["dws_typo"]
    assert "'public'" in found["dws_public_error"]
