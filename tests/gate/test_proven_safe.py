"""Hooks, macros, conditions and test arguments are trusted only where their text proves them harmless."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from layergate.lineage.hooks import may_move_values, may_write_rows
from layergate.lineage.privacy import Privacy
from layergate.partitions.rules import judges_changes
from layergate.project.config import Config
from layergate.project.graph import Project
from layergate.project.jinja import is_literal
from layergate.project.nodes import ColumnDoc, Node, Relation
from layergate.rules.expressions import depends_only_on_its_row
from layergate.rules.queries import compares_rows, models_read
from layergate.rules.rule import Rule
from support import between, given

pytestmark = pytest.mark.usefixtures("lean_dbt")


def node(name, **more):
    return Node(name, name, "model", "", "dwd", "table", Relation(None, "main", name), **more)


@pytest.mark.parametrize(
    ("hook", "writes", "moves"),
    [
        ("grant select on {{ this }} to reader", False, False),
        ("create index {{ this.name }}_id on {{- this }} (id) {# update #}", False, False),
        ("comment on table {{ this }} is 'we update it'", False, False),
        ("begin; select 1; commit;", False, False),
        ("set threads = 2", False, False),
        ("delete from {{ this }} where id in (select id from gone)", True, False),
        ("insert into log values (1)", False, True),
        ("update /* all */ main.orders set note = email", True, True),
        ("create or replace table {{ this }} as select email as note from people", True, True),
        ("copy {{ this }} from 'people.csv'", True, True),
        ("call repair()", True, True),
        ("select repair()", True, True),
        ("with moved as (update orders set note = email returning 1) select 1", True, True),
        ("set variable note = (select max(email) from people)", False, True),
        ("{{ repair(this) }}", True, True),
        ("{% if true %}select 1{% endif %}", True, True),
    ],
)
def test_what_a_hook_may_do(hook, writes, moves):
    assert (may_write_rows(hook, node("orders"), "duckdb"), may_move_values(hook, node("orders"), "duckdb")) == (
        writes,
        moves,
    )


@pytest.mark.parametrize(
    "reads", ["towns, people", "/* all */ people", "(people)", "main . People", "query_table('people')"]
)
def test_a_model_that_names_a_table_with_pii_may_hold_some(reads):
    people = node("people", columns=(ColumnDoc("email", pii=True),))
    reader, other = node("reader", code=f"select email from {reads}"), node("other", code="from towns")
    project = Project("p", Path(), Config(), {each.id: each for each in (people, reader, other)})
    privacy = Privacy(project, lambda each: each.code, lambda each: each.code)
    assert (privacy.touches_pii(reader), privacy.touches_pii(other)) == (True, False)


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (["a", 1, "variable (x)"], True),
        (["a", "var('x')"], False),
        ("{% if x %}a{% endif %}", False),
        ({"a": "{{ b }}"}, False),
    ],
)
def test_only_text_is_the_same_in_every_build(argument, expected):
    assert is_literal(argument) == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("dt >= date '2024-03-01' and lower(kind) in ('a', 'b')", True),
        ("dt < current_date", False),
        ("dt < 'today'", False),
        ("id in (select id from active)", False),
        ("is_active(id)", False),
    ],
)
def test_what_gives_a_row_the_same_value_in_every_build(sql, expected):
    assert depends_only_on_its_row(sql) == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("amount * 2 > 0 and note <> 'valid_to'", True),
        ("id in (select * from {other})", True),
        ("VALID_TO > valid_from", False),
        ("columns('valid.*') is not null", False),
        ("#4 is not null", False),
    ],
)
def test_a_rule_judges_changes_only_if_it_cannot_read_a_column_that_they_lack(condition, expected):
    from layergate.expectations import ExpectRowsToSatisfy

    assert judges_changes(Rule("r", ExpectRowsToSatisfy(condition=condition))) == expected


def test_a_word_in_a_string_is_no_window():
    conditions = ["state <> 'over'", "v > avg(v) OVER ()", "v < (select max(v) from {batch})"]
    assert list(map(compares_rows, conditions)) == [False, True, True]


@pytest.mark.parametrize("query", ["select 1 from Rates", "select 1 from {batch} where ??? in (select k from rates)"])
def test_a_rule_reads_a_table_however_it_is_spelled(query):
    assert ("rates", False) in models_read(SimpleNamespace(unexpected_rows_query=query))


def test_old_rows_are_tested_again_when_a_test_may_have_changed_its_mind(project):
    tests = {
        "dwd_called": {"accepted_values": given(values=["env_var('ALLOWED')"])},
        "dwd_looked_up": {"accepted_values": given(values=[2]) | {"config": {"where": "id in (from main.watched)"}}},
    }
    for name in tests:
        project.model(name, "select {{ env_var('ALLOWED') }} as id", materialized="incremental")
    models = [{"name": name, "columns": [{"name": "id", "data_tests": [test]}]} for name, test in tests.items()]
    project.write("models/schema.yml", {"models": models})
    project.replace("watched", "select 0 as id")
    project.build(env={"ALLOWED": "1"})

    project.replace("watched", "select 1 as id")
    project.build(passes=False, env={"ALLOWED": "2"})
    assert project.status() == dict.fromkeys(tests, "blocked")


def test_what_an_overridden_macro_of_dbts_writes_is_audited(project):
    project.model(
        "dwd_orders",
        "select 1 as amount",
        between("amount", 0),
        materialized="incremental",
        incremental_strategy="append",
    )
    project.build()
    negated = "insert into {{ target }} select -amount from {{ source }}"
    project.write(
        "macros/own.sql", f"{{% macro get_insert_into_sql(target, source, columns) %}}{negated}{{% endmacro %}}"
    )
    assert "BLOCKED  dwd_orders" in project.build(passes=False)
    assert project.table("dwd_orders") == [(1,)]
