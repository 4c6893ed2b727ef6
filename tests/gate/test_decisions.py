"""What the gate publishes, sets aside and blocks, decided in this process."""

from collections import Counter
from datetime import date, timedelta
from random import Random

import duckdb
import pytest

from gate.appending import Orders
from support import between, in_order, not_null, rule, unique

FIRST, SECOND = date(2024, 3, 1), date(2024, 3, 2)
AMOUNT = "expect_column_values_to_be_between:amount"
OLD, GOOD, NEGATIVE = (1, 5, FIRST), (2, 5, SECOND), (3, -1, SECOND)
SETS_ASIDE = {"mostly": 0.5, "meta": {"quarantine": True}}


@pytest.fixture
def orders(tmp_path):
    """One row is published."""
    with duckdb.connect() as connection:
        orders = Orders(connection, tmp_path)
        orders.rules(not_null("id"))
        assert orders.build(OLD).status == "published"
        yield orders


@pytest.mark.parametrize(
    ("check", "batch", "added"),
    [
        pytest.param(between("amount", 0), [GOOD], [GOOD], id="a good row"),
        pytest.param(between("amount", 0), [GOOD, NEGATIVE], None, id="one bad row stops the batch"),
        pytest.param(between("amount", 0, severity="warning"), [NEGATIVE], [NEGATIVE], id="a warning"),
        pytest.param(between("amount", 0, mostly=0.5), [GOOD, NEGATIVE], [GOOD, NEGATIVE], id="within mostly"),
        pytest.param(between("amount", 0, mostly=0.5), [(4, 5, FIRST), (5, 5, FIRST), NEGATIVE], None, id="mostly is per day"),
        pytest.param(between("amount", 0, **SETS_ASIDE), [GOOD, NEGATIVE], [GOOD], id="quarantine"),
        pytest.param(between("amount", 0, **SETS_ASIDE), [NEGATIVE], None, id="too much for quarantine"),
        pytest.param(unique("id"), [(1, 6, SECOND)], None, id="the key of a published row"),
        pytest.param(not_null("nothing", severity="info"), [GOOD], None, id="a rule that cannot be evaluated"),
        pytest.param(between("amount", 6), [(2, 6, SECOND)], None, id="a new rule that an old row fails"),
        pytest.param(between("amount", 6, meta={"since": str(SECOND)}), [(2, 6, SECOND)], [(2, 6, SECOND)], id="since"),
        pytest.param(rule("table_row_count_to_be_between", max_value=1), [GOOD], [GOOD], id="a count of the batch"),
        pytest.param(rule("table_row_count_to_be_between", max_value=1, meta={"scope": "table"}), [GOOD], None, id="a count of the table"),
        pytest.param(rule("table_row_count_to_be_between", min_value=1), [], None, id="an empty batch has 0 rows"),
        pytest.param(rule("column_mean_to_be_between", column="amount", min_value=1), [], [], id="and no mean to judge"),
    ],
)  # fmt: skip
def test_what_a_batch_adds(orders, check, batch, added):
    orders.rules(check)
    assert orders.build(*batch).status == ("blocked" if added is None else "published")
    assert orders.rows() == [OLD, *(added or ())]


def test_a_waiver_lets_only_its_own_day_through(orders):
    orders.rules(between("amount", 0))
    assert orders.build(NEGATIVE, waivers={AMOUNT: {FIRST: "Refunds"}}).status == "blocked"
    result = orders.build(NEGATIVE, waivers={AMOUNT: {SECOND: "Refunds"}})
    assert (result.status, result.rules[0].success, result.rules[0].waiver) == ("published", False, "Refunds")


def test_a_rejected_batch_is_kept_whole_and_its_quarantine_is_undone(orders):
    orders.rules(between("amount", 0, **SETS_ASIDE), unique("id"), pattern="write-audit-publish")
    orders.build(GOOD, NEGATIVE)
    batch = [(1, 7, SECOND), (4, -4, SECOND)]
    assert "The batch is in audit.orders__rejected." in orders.build(*batch).message
    assert orders.rows("audit.orders__rejected") == batch
    assert orders.rows("audit.orders__quarantine") == [NEGATIVE]


def test_a_block_shows_the_row_without_its_personal_data(orders):
    orders.rules(between("amount", 0))
    message = orders.build((987654, -40, SECOND), hidden=["id"]).message
    assert "-40" in message
    assert "987654" not in message
    assert "The published table is unchanged, with data up to 2024-03-01." in message


@pytest.mark.parametrize("seed", range(3))
def test_random_batches_end_where_plain_python_puts_them(orders, seed):
    orders.rules(between("amount", 0, **SETS_ASIDE), not_null("id"), unique("id"))
    random, published, held, statuses = Random(seed), [OLD], Counter(), set()
    for _ in range(15):
        batch = [
            (random.choice([None, *range(25)]), random.randint(-1, 3), FIRST + timedelta(random.randint(0, 1)))
            for _ in range(random.randint(0, 4))
        ]
        good, bad = [row for row in batch if row[1] >= 0], [row for row in batch if row[1] < 0]
        ids = [row[0] for row in published + good]
        has_bad_day = bool(Counter(row[2] for row in bad) - Counter(row[2] for row in good))
        passes = not has_bad_day and None not in ids and len(set(ids)) == len(ids)
        statuses.add(status := orders.build(*batch).status)
        assert status == ("published" if passes else "blocked"), batch
        if passes:
            published, held = published + good, held | Counter(bad)
        assert orders.rows() == in_order(published)
    assert orders.rows("audit.orders__quarantine") == in_order(held.elements())
    assert statuses == {"published", "blocked"}
