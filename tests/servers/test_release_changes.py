"""A release sends what changed, and leaves the destination as a whole one would."""

import random

import pytest
from delivering import Series

from layergate.warehouse.sql import literal
from servers.test_servers import address, execute

AWKWARD = ["a", "a ", "A", "%s", "é:'", "", "b:c"]


def tables(seed, *, may_repeat=False):
    """Yields the rows of one release after another, with a query for them."""
    rng, rows = random.Random(seed), {}
    for _ in range(12):
        for _ in range(rng.choice([0, 1, 3, 10])):
            key = (rng.choice(AWKWARD + [None] * may_repeat), rng.randrange(3))
            rows[key] = rng.choice([None, "", "x", "y %"]) if rng.random() < 0.7 else ...
        found = [(*key, note) for key, note in rows.items() if note is not ...]
        found += found[:1] * (may_repeat and rng.random() < 0.2)
        listed = ", ".join(f"({', '.join(map(literal, row))})" for row in [("", -1, ""), *found])
        yield found, f'select code as "a %", n, note from (values {listed}) t(code, n, note) where n >= 0'


@pytest.mark.parametrize("seed", range(3))
def test_random_releases_leave_a_database_with_just_their_rows(database, tmp_path, seed):
    series = Series(address(database), tmp_path, ["A %", "n"])
    for rows, select in tables(seed, may_repeat=True):
        series.send(select)
        assert sorted(execute(database, "select * from orders"), key=repr) == sorted(rows, key=repr)


@pytest.mark.parametrize("seed", range(3))
def test_random_releases_leave_redis_with_just_their_rows(cache, tmp_path, seed):
    series = Series(cache.url, tmp_path, ["a %", "n"])
    for rows, select in tables(seed):
        series.send(select)
        expected = {
            f"orders:{code}:{n}": {"a %": code, "n": str(n)} | ({} if note is None else {"note": note})
            for code, n, note in rows
        }
        assert {key: cache.hgetall(key) for key in cache.keys("orders:*")} == expected


@pytest.mark.parametrize(("key", "rewritten"), [(["id"], 1), ([], 10)], ids=["by key", "by day"])
def test_only_the_changed_key_or_day_is_written(database, tmp_path, key, rewritten):
    series = Series(address(database), tmp_path, key)
    select = "select i as id, date '2024-03-01' + (i // 10)::int as dt, {} as amount from range(100) t(i)"
    series.send(select.format("1"))
    execute(database, "update orders set amount = 7")  # which marks the rows that a release leaves alone
    series.send(select.format("case when i = 42 then 2 else 1 end"))
    assert execute(database, "select count(*) from orders where amount <> 7") == [(rewritten,)]

    execute(database, "delete from orders where id = 3")
    series.send(select.format("1"))
    assert execute(database, "select count(*), sum(amount) from orders") == [(100, 100)]


def test_ten_thousand_changed_keys_of_two_columns_are_one_statement(database, tmp_path):
    series, select = Series(address(database), tmp_path, ["id", "code"]), "select i as id, 'c' || i as code, {} as amount from range(12000) t(i)"  # fmt: skip
    series.send(select.format("1"))
    series.send(select.format("1 + (i < 10000)::int"))
    assert execute(database, "select count(*), sum(amount) from orders") == [(12_000, 22_000)]
