"""layergate's own expectations and GX's query rules, through `layergate.validate`."""

import duckdb
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest

import layergate
from layergate import expectations as ours


@pytest.fixture
def engine_for():
    """The connection on which the tables of a DuckDB connection are judged."""
    return lambda connection: connection


@pytest.fixture
def result(engine_for):
    def judge(select, expectation, **others):
        connection = duckdb.connect()
        connection.execute("set TimeZone = 'America/New_York'")
        for name, sql in {"t": select, **others}.items():
            connection.execute(f"create table {name} as {sql}")
        suite = gx.ExpectationSuite("test", expectations=[expectation])
        [found] = layergate.validate(engine_for(connection), "t", suite).results
        assert not found.exception_info["raised_exception"], found.exception_info
        return found.result

    return judge


HONEST = [
    "São Paulo",
    "“café” – naïve…",
    "«\u00a0été\u00a0»",
    "Åsa Öberg",
    "Příliš žluťoučký",
    "Привет",
    "日本語 😀",
    "a\tb\r\n",
    "NÃO",
]


@pytest.mark.parametrize("text", HONEST)
def test_clean_text_passes_honest_text_and_fails_it_once_garbled(result, text):
    def unexpected(value):
        return result(
            f"select decode(from_hex('{value.encode().hex()}')) as v", ours.ExpectColumnValuesToBeCleanText(column="v")
        )["unexpected_count"]

    garbled = [text.encode().decode("latin-1"), text.encode().decode("cp1252", "replace")] if not text.isascii() else []
    assert [unexpected(value) for value in [text, text + "\x01", text + "\ufffd", *garbled]] == [
        0,
        1,
        1,
        *[1] * len(garbled),
    ]


def hours(first, last, *, zoned, without="false"):
    every = f"select range as at from range(timestamptz '{first}', timestamptz '{last}', interval 1 hour)"
    return f"select distinct {'at' if zoned else 'at::timestamp'} as v from ({every}) where not ({without})".replace(
        " at", ' "at"'
    ).replace("(at", '("at"')


@pytest.mark.parametrize("zoned", [True, False])
@pytest.mark.parametrize(("first", "last"), [("2013-03-09", "2013-03-12"), ("2013-11-02", "2013-11-05")])
def test_a_change_of_clocks_is_no_gap_and_a_missing_hour_is(result, first, last, zoned):
    rule = ours.ExpectNoTimeGaps(column="v", interval="hour")
    assert result(hours(first, last, zoned=zoned), rule.copy())["unexpected_count"] == 0
    assert result(hours(first, last, zoned=zoned, without="hour(at) = 12"), rule.copy())["unexpected_count"] == 3


def test_the_repeated_hour_is_due_twice_and_each_group_is_judged_from_its_own_start(result):
    one_of_two = hours("2013-11-02", "2013-11-05", zoned=True, without="at = timestamptz '2013-11-03 06:00+00'")
    assert result(one_of_two, ours.ExpectNoTimeGaps(column="v", interval="hour"))["unexpected_count"] == 1
    days = (
        "select g, date '2024-01-01' + d as v from (values ('a', 0), ('a', 3), (null, 2), (null, 4), ('c', 9)) t(g, d)"
    )
    assert result(days, ours.ExpectNoTimeGaps(column="v", group_by="g"))["unexpected_count"] == 3


def test_row_rules_count_what_they_should(result):
    numbers = "select unnest([1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 'inf'::double, 'nan', null]) as v"
    assert sorted(result(numbers, ours.ExpectColumnValuesToBeWithinFences(column="v"))["partial_unexpected_list"]) == [
        15,
        16,
        float("inf"),
    ]
    words = "select unnest(['paid', 'paid', 'pai', null]) as v"
    assert result(words, ours.ExpectColumnValuesToNotBeRare(column="v", min_count=2))["partial_unexpected_list"] == [
        "pai"
    ]
    keys = result(
        "select unnest(['7', '007', null]) as v",
        ours.ExpectColumnValuesToExistIn(column="v", model="o"),
        o="select unnest([7, null]) as v",
    )
    assert keys["partial_unexpected_list"] == ["007"]
    visits = "from (values (2, 1), (1, 2), (null, 1)) t(pv, uv)"
    assert result(visits, ours.ExpectRowsToSatisfy(condition="pv >= uv -- why"))["unexpected_count"] == 2


def test_totals_allow_their_tolerance_and_miss_no_group(result):
    here, there = (
        "from (values ('a', 100), (null, 5), ('here', 1)) t(g, n)",
        "from (values ('a', 101), (null, 5), ('there', 1)) t(g, m)",
    )

    def differing(**tolerance):
        return result(
            here,
            ours.ExpectTotalsToMatch(model="o", column="n", other_column="m", group_by=["g"], **tolerance),
            o=there,
        )["unexpected_count"]

    assert [differing(), differing(tolerance=0.01), differing(absolute_tolerance=1)] == [3, 2, 0]


def test_gxs_query_rules_count_as_gx_defines_them(result):
    rows, other = "select unnest([1, 1, 2, null]) as v", "select unnest([1, 2, 2, null, 5]) as v"
    assert (
        result(
            rows,
            gxe.UnexpectedRowsExpectation(unexpected_rows_query="select * from {batch} where v < 2 and '{x}' <> '';"),
        )["observed_value"]
        == 2
    )
    comparison = gxe.ExpectQueryResultsToMatchComparison(
        base_query="select * from {batch}", comparison_query="select * from {o}", comparison_data_source_name="any"
    )
    assert result(rows, comparison, o=other)["unexpected_count"] == 2
    assert result(rows, gxe.ExpectTableRowCountToEqualOtherTable(other_table_name="o"), o=other)["observed_value"] == {
        "self": 4,
        "other": 5,
    }
