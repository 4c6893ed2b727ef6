"""`layergate.validate`, and the places where we differ from GX on pandas on purpose."""

import duckdb
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.expectations.row_conditions import Column

import layergate
import layergate.expectations
from layergate.errors import UserError
from layergate.warehouse import duck


def validate(select, *expectations, **suite):
    connection = duckdb.connect()
    connection.execute(f"set TimeZone = 'America/New_York'; create table t as {select}")
    return layergate.validate(connection, "t", gx.ExpectationSuite("test", expectations=list(expectations), **suite))


def within(low=None, high=None):
    return gxe.ExpectColumnValuesToBeBetween(column="v", min_value=low, max_value=high)


def of_type(name):
    return gxe.ExpectColumnValuesToBeOfType(column="v", type_=name)


CASES = {
    "decimal sum": ("[0.1, 0.2]", gxe.ExpectColumnSumToBeBetween(column="v", max_value=0.3), True),
    "decimal median": (
        "[0.1, 0.2]",
        gxe.ExpectColumnMedianToBeBetween(column="v", min_value=0.15, max_value=0.15),
        True,
    ),
    "float bound": ("[0.1::float]", within(high=0.1), True),
    "float set": ("[0.1::float]", gxe.ExpectColumnValuesToBeInSet(column="v", value_set=[0.1]), True),
    "float max": ("[0.1::float]", gxe.ExpectColumnMaxToBeBetween(column="v", max_value=0.1), True),
    "date text in set": (
        "[date '2024-06-01']",
        gxe.ExpectColumnValuesToBeInSet(column="v", value_set=["2024-06-01"]),
        True,
    ),
    "date bound on timestamp": ("[timestamp '2024-06-01 10:00']", within("2024-06-01"), True),
    "date bound is midnight": ("[timestamp '2024-06-01 10:00']", within(high="2024-06-01"), False),
    "time bound on date": ("[date '2024-06-01']", within("2024-06-01T10:00"), False),
    "local bound on zoned": ("[timestamptz '2024-06-01 03:00+00']", within("2024-06-01"), False),
    "zoned max": (
        "[timestamptz '2024-06-01 03:00+00']",
        gxe.ExpectColumnMaxToBeBetween(column="v", max_value="2024-06-01"),
        True,
    ),
    "type alias": ("[1]", of_type("int"), True),
    "other type": ("[1]", of_type("BIGINT"), False),
    "any decimal": ("[1.5]", of_type("DECIMAL"), True),
    "other decimal": ("[1.5]", of_type("DECIMAL(9,2)"), False),
    "type list": ("['a']", gxe.ExpectColumnValuesToBeInTypeList(column="v", type_list=["DATE", "text"]), True),
    "enum as text": ("['a'::enum('a', 'b')]", gxe.ExpectColumnValuesToBeInSet(column="v", value_set=["a", "z"]), True),
    "name in any case": ("[1]", gxe.ExpectColumnValuesToNotBeNull(column="V"), True),
    "like": (
        "['a%', 'ab']",
        gxe.ExpectColumnValuesToMatchLikePattern(column="v", like_pattern="a!%", escape="!"),
        False,
    ),
    "not like": (
        "['a', 'b']",
        gxe.ExpectColumnValuesToNotMatchLikePatternList(column="v", like_pattern_list=["c%"]),
        True,
    ),
    "on pandas, passing": ("['2024-06-01']", gxe.ExpectColumnValuesToBeDateutilParseable(column="v"), True),
    "on pandas, failing": ("['{']", gxe.ExpectColumnValuesToBeJsonParseable(column="v"), False),
}


@pytest.mark.parametrize(("values", "expectation", "passes"), CASES.values(), ids=CASES)
def test_verdict(values, expectation, passes):
    [result] = validate(f"select unnest({values}) as v", expectation).results
    assert (result.success, result.exception_info["raised_exception"]) == (passes, False)


def test_one_missing_side_fails_a_pair_rule_and_its_row_condition_counts():
    pair = {"column_A": "a", "column_B": "b"}
    greater, in_set = validate(
        "from (values (5, 1), (null, 1)) t(a, b)",
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(**pair),
        gxe.ExpectColumnPairValuesToBeInSet(**pair, value_pairs_set=[(5, 1)], row_condition=Column("a").is_not_null()),
    ).results
    assert (greater.result["unexpected_count"], greater.result["partial_unexpected_list"]) == (1, [(None, 1)])
    assert in_set.success


def test_results_are_gxs_own_in_the_suites_order_and_one_error_spares_the_rest():
    outcome = validate(
        "select unnest([1, 2, 2]) as v",
        gxe.ExpectColumnValuesToBeUnique(column="v"),
        gxe.ExpectColumnValuesToNotBeNull(column="w"),
        gxe.ExpectTableRowCountToEqual(value={"$PARAMETER": "rows"}),
        suite_parameters={"rows": 3},
    )
    assert isinstance(outcome, ExpectationSuiteValidationResult)
    assert [(r.expectation_config.type[-6:], r.success) for r in outcome.results] == [
        ("unique", False),
        ("e_null", False),
        ("_equal", True),
    ]
    assert "There is no column `w`" in outcome.results[1].exception_info["exception_message"]
    assert (outcome.success, outcome.statistics["successful_expectations"]) == (False, 1)


def test_uniqueness_is_exact_when_the_hashes_are_sorted_in_several_passes(monkeypatch):
    monkeypatch.setattr(duck, "HASHES_AT_ONCE", 100)
    [result] = validate(
        "select i % 990 as v from range(1000) t(i)", gxe.ExpectColumnValuesToBeUnique(column="v")
    ).results
    assert result.result["unexpected_count"] == 20


def test_a_table_name_stays_a_name_and_nothing_is_left_on_the_connection():
    connection = duckdb.connect()
    connection.execute('create schema "my s"; create table "my s"."a.b" as from (values (1), (1)) t(v)')
    suite = gx.ExpectationSuite("test", expectations=[gxe.ExpectColumnValuesToBeUnique(column="v")])
    assert layergate.validate(connection, 'my s."a.b"', suite).results[0].result["unexpected_count"] == 2
    with pytest.raises(UserError, match="Cannot read the table"):
        layergate.validate(connection, 'range(1); drop schema "my s" cascade', suite)
    assert connection.execute("select name from (show all tables)").fetchall() == [("a.b",)]


ROWS = "from (values (date '2024-01-05', timestamptz '2024-01-05 00:00Z', time '09:30', 1, '01', true, 'paid'), ('2024-01-06', null, null, 2, '02', false, 'paid')) t(d, z, t, n, code, ok, s)"


@pytest.mark.parametrize("regex", ["^x", "^(?!paid)"], ids=["in SQL", "on pandas"])
@pytest.mark.parametrize(
    "condition",
    [
        "d == '2024-01-05'",
        "d == '2024-01-05' and s.str.startswith('p')",
        "not (d != '2024-01-05')",
        "'2024-01-05' < d",
        "d in ['2024-01-05'] and s.str.len() > 1",
        "z == '2024-01-05T00:00Z' and s.str.len() > 1",
        "t == '09:30' and s.str.len() > 1",
        Column("d") == "2024-01-05",
    ],
)
def test_a_condition_on_a_date_selects_its_rows(condition, regex):
    [found] = validate(
        ROWS, gxe.ExpectColumnValuesToMatchRegex(column="s", regex=regex, row_condition=condition)
    ).results
    assert (found.success, found.result["unexpected_count"]) == (False, 1)


@pytest.mark.parametrize("more", ["", " and s.str.len() > 1"])
@pytest.mark.parametrize("condition", ["n == '1'", "code == 1", "ok == 'true'", "code in ['02', 1]"])
def test_a_condition_that_compares_across_types_cannot_switch_a_rule_off(condition, more):
    [found] = validate(ROWS, gxe.ExpectColumnValuesToBeNull(column="s", row_condition=condition + more)).results
    assert not found.success
    assert "another type" in found.exception_info["exception_message"]


def test_values_that_a_collation_takes_for_one_are_judged_apart():
    connection = duckdb.connect()
    connection.execute(
        "create table t (v varchar collate nocase); insert into t select if(range = 5, 'A', 'a') from range(300000)"
    )
    suite = gx.ExpectationSuite("s", expectations=[gxe.ExpectColumnValuesToMatchRegex(column="v", regex="^a$")])
    assert layergate.validate(connection, "t", suite).results[0].result["unexpected_count"] == 1


def test_nul_is_no_clean_text():
    connection = duckdb.connect()
    connection.execute("create table t as select 'a' || chr(0) as v")
    rule = layergate.expectations.ExpectColumnValuesToBeCleanText(column="v")
    assert not layergate.validate(connection, "t", gx.ExpectationSuite("s", expectations=[rule])).success
