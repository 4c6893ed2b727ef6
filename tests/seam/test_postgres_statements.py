"""What PostgreSQL's engine reads from the text of a statement."""

import re

import pytest

from layergate.engines.postgres.statements import (
    ends_transaction,
    keeps_rows,
    locks_readers,
    renamed,
    runs_code,
    with_aliases,
)


@pytest.mark.parametrize("marked", [
    "select * from (select 1)@",
    "select * from (select 1)@ limit 0",
    "select * from (select * from (select 1)@ where true)@, (values (1))@ left join (select 2)@ using (a)",
    "select * from (select 1) -- no alias\n t join (select 2) as u on (select true)",
    "select * from (select 1)@ -- a comment\nwhere a is distinct from (select 1) group by a, (select 2)",
    "select * from ((select 1) union (select 2))@",
    "select * from ((select 1)@ cross join (select 2) as b)",
    "select extract(day from (select now())), 'from (select 1)' from t where a in (select 1 from (select 1)@)",
    "with a as (select 1), b as (select 2) select (select 1) from a, b",
])  # fmt: skip
def test_a_subquery_in_from_gets_an_alias_and_nothing_else_does(marked):
    assert re.sub(r" as layergate_\d+", "@", with_aliases(marked.replace("@", ""))) == marked


@pytest.mark.parametrize(("sql", "commits", "locks"), [
    ("update t set a = 1; COMMIT", True, False),
    ("/* first */ end;", True, False),
    ("select case when a then 'commit' end; -- ; commit", False, False),
    ("create function f() returns void as $$ begin perform 1; end $$ language plpgsql", False, False),
    ("grant select on t to a; alter table t enable row level security", False, True),
    ("create policy p on t using (true)", False, True),
    ("create index on t (a); analyze t; commit", True, False),
    ("vacuum t; commit", True, False),
])  # fmt: skip
def test_which_statements_end_the_transaction_and_which_lock_readers_out(sql, commits, locks):
    assert (ends_transaction(sql), locks_readers(sql)) == (commits, locks)


def test_a_table_is_renamed_outside_strings_only():
    sql = """insert into log select '"s"."t"', $x$"s"."t"$x$, count(*) from "s"."t\""""
    assert renamed(sql, '"s"."t"', "new") == sql.removesuffix('"s"."t"') + "new"


def test_a_do_block_and_a_call_are_read_like_any_other_statement():
    sql = """do $$ begin grant select on "s"."t" to a; end $$; call fill('"s"."t"'); analyze "s"."t\""""
    assert renamed(sql, '"s"."t"', "new") == sql.removesuffix('"s"."t"') + "new"
    assert (ends_transaction(sql), runs_code(sql), runs_code("grant select on t to a")) == (False, True, False)


@pytest.mark.parametrize(("hook", "keeps"), [
    ("alter table {{ this }} enable row level security; create policy p on {{ this }} using (true)", True),
    ("alter table {{ this }} add primary key (id)", True),
    ("alter table {{ this }} add more int default 1", False),
    ("{{ fill() }}", False),
    ("call fill()", False),
])  # fmt: skip
def test_which_hooks_plainly_repair_nothing(hook, keeps):
    assert keeps_rows(hook) == keeps
