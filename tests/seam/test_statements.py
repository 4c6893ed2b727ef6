"""What a user's statement is proven to leave alone."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from dbt.adapters.base import BaseRelation

from layergate.dbt.stages.committed_hooks import run_hooks
from layergate.dbt.stages.hooks import outline
from layergate.errors import UserError
from layergate.project.nodes import Relation
from layergate.warehouse.statements import called_names, statements

LEAVE_IT = [
    "grant select on main.orders to analyst",
    "create unique index on main.orders (id); analyze orders",
    'alter table "db"."main"."orders" enable row level security, add primary key (id, dt)',
    "alter table if exists only main.orders alter column id set not null",
    "insert into log select count(*), 'update orders' from main.orders -- delete from orders",
    "update other.orders set v = 1",
    "merge into log using orders on true when matched then delete when not matched then insert values (1)",
    "begin; select 1; commit;",
    "set search_path = main",
    "copy orders to 'rows.csv'",
    "refresh materialized view concurrently totals",
    "alter table log alter column v set default 1",
    "drop table if exists scratch; create table scratch as select * from orders",
]
MAY_WRITE = [
    "update orders set v = v * 100",
    'DELETE FROM "Main"."ORDERS" USING erased WHERE true',
    "insert into main.orders (id) values (1)",
    "with gone as (delete from orders returning *) select count(*) from gone",
    "select 1; truncate log, orders",
    "truncate log cascade",
    "alter table orders add column c int",
    "alter table orders owner to etl, alter column v type int",
    "alter table scratch rename to orders",
    "drop schema main",
    "copy orders from 'rows.csv'",
    "call tidy()",
    "copy (delete from orders returning *) to stdout",
    "select * into orders from scratch",
    "alter table log drop column v cascade",
    "explain analyze delete from orders",
    "do $$ begin perform 1; end $$",
    "select 'never closed",
    "some statement of a later version",
]


@pytest.mark.parametrize("sql", [*LEAVE_IT, *MAY_WRITE])
def test_a_statement_may_write_a_table_unless_its_text_proves_otherwise(sql):
    assert any(each.may_write("main", "orders") for each in statements(sql, "postgres")) == (sql in MAY_WRITE)


def test_functions_are_named_as_they_are_written():
    sql = """select safe_divide(a, b), util."Gross" (v), 'rate(' /* tax( */ from t"""
    assert called_names(sql, "duckdb") == {"safe_divide", "gross"}


@pytest.mark.parametrize(("table", "may_write"), [("shop.orders", True), ("shop.main.orders", True), ("copy.orders", False), ("copy.main.orders", False)])  # fmt: skip
def test_on_duckdb_a_table_can_be_named_by_its_database(table, may_write):
    [statement] = statements(f"update {table} set v = 1", "duckdb")
    assert statement.may_write("main", "orders", "shop") == may_write


@pytest.mark.parametrize(("sql", "commits"), [
    ("update t set a = 1; COMMIT", [False, True]),
    ("/* first /* nested */ ; */ end;", [True]),
    ("select case when a then 'commit' end; -- ; commit", [False]),
    ("select E'\\'; commit'; do $x$ begin commit; end $x$; commit and chain", [False, False, True]),
    ("create function f() returns int begin atomic select case when true then 1 end; end; end", [False, True]),
    ("select begin atomic from t; commit", [False, True]),
    ("create rule r as on insert to t do (select 1; select 2); commit", [False, True]),
])  # fmt: skip
def test_statements_end_where_the_engine_ends_them(sql, commits):
    assert [each.commits for each in statements(sql, "postgres")] == commits


@pytest.mark.parametrize(("hook", "is_inert", "writes"), [
    ("alter table {{ this }} enable row level security; create policy p on {{this}} using (true)", True, False),
    ("alter table {{ this }} add more int default 1", False, True),
    ("{# tidy #} update {{ this }} set v = {{ var('v') }}", False, True),
    ("call fill()", False, True),
    ("{{ fill() }}", False, False),
    ("grant select on {{ this }} to {{ var('who') }}", False, False),
    ("{% if false %} delete from {{ this }} {% endif %}", False, False),
])  # fmt: skip
def test_what_a_hooks_template_shows_before_it_is_rendered(hook, is_inert, writes):
    found = outline(hook, '"main"."orders"', "postgres")
    assert (found.is_inert, found.is_known_to_be_unsafe(Relation(None, "main", "orders"))) == (is_inert, writes)


@pytest.mark.parametrize(("sql", "is_refused"), [
    ("comment on table {{ this }} is 'hooked'", False),
    ("alter table {{ this }} execute optimize(file_size_threshold => '10MB')", False),
    ("alter table {{ this }} set properties format = 'ORC', format_version = 2", False),
    ("insert into wh.log select count(*) from {{ this }}", False),
    ("insert into {{ this }} values (null)", True),
    ("call lake.system.rollback_to_snapshot('wh', 'orders', 1)", True),
])  # fmt: skip
def test_trino_refuses_a_hook_that_may_write_both_beforehand_and_when_it_is_sent(sql, is_refused):
    this, sent = BaseRelation.create("lake", "wh", "orders"), []
    adapter = Mock(execute=sent.append)
    context = {"this": this, "adapter": adapter, "post_hooks": sql.replace("{{ this }}", str(this))}
    context["run_hooks"] = lambda hook: context["adapter"].execute(hook)
    with pytest.raises(UserError, match="gate: false") if is_refused else nullcontext():
        run_hooks(context, "trino", "post_hooks")
    assert (
        (not sent) == outline(sql, this, "trino").is_known_to_be_unsafe(Relation("lake", "wh", "orders")) == is_refused
    )
