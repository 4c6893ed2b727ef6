"""What a user's statement is proven to leave alone."""

import pytest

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
