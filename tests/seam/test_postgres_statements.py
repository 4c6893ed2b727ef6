"""What PostgreSQL's engine reads from the text of a statement."""

import re
from itertools import islice

import pytest

from layergate.engines.postgres.statements import locks_readers, renamed, with_aliases
from layergate.engines.postgres.swapping import lock_waits
from layergate.warehouse.statements import statements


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


@pytest.mark.parametrize(("sql", "locks"), [
    ("update t set a = 1; COMMIT", False),
    ("grant select on t to a; alter table t enable row level security", True),
    ("create policy p on t using (true)", True),
    ("create index on t (a); analyze t; commit", False),
    ("some statement of a later version", True),
])  # fmt: skip
def test_which_statements_may_lock_readers_out(sql, locks):
    assert any(map(locks_readers, statements(sql, "postgres"))) == locks


@pytest.mark.parametrize("locks", [1, 2, 30])
def test_readers_never_queue_behind_a_swap_for_a_second_however_long_it_waits(locks):
    attempts = list(islice(lock_waits(locks, limit=0), 1000))
    assert sum(wait * locks for wait, _ in attempts) > 55_000
    assert max(wait * locks for wait, _ in attempts) < 1000
    assert not any(is_last for _, is_last in attempts)


def test_a_swap_gives_up_once_the_users_lock_timeout_is_used_up():
    assert list(islice(lock_waits(1, limit=2000), 5)) == [(100, False), (200, False), (400, False), (800, False), (800, True)]  # fmt: skip


def test_a_table_is_renamed_outside_strings_only():
    sql = """insert into log select '"s"."t"', $x$"s"."t"$x$, count(*) from "s"."t\""""
    assert renamed(sql, '"s"."t"', "new") == sql.removesuffix('"s"."t"') + "new"


def test_a_do_block_and_a_call_are_read_like_any_other_statement():
    sql = """do $$ begin grant select on "s"."t" to a; end $$; call fill('"s"."t"'); analyze "s"."t\""""
    assert renamed(sql, '"s"."t"', "new") == sql.removesuffix('"s"."t"') + "new"
