"""Suites as GX 0.18 and 1.x save them."""

import json
from datetime import date

import duckdb
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from great_expectations.expectations.row_conditions import Column

from layergate.gate.disclosure import Disclosure
from layergate.gate.results import rule_result
from layergate.project.pii import Withheld
from layergate.project.yaml_file import read_document
from layergate.rules.evaluation.judging import judge
from layergate.rules.metrics.domain import Rows
from layergate.rules.suites.suite_file import read_suite
from layergate.warehouse.duck import DuckDB

ORDERS = """from (values (1, 5.5, 'paid', date '2024-06-01', time '08:30'), (2, -1.0, null, date '2024-06-02', time '17:00:30'))
    t(id, amount, status, day, opens)"""
BETWEEN = "expect_column_values_to_be_between"


def old(kind, meta=None, **kwargs):
    return {"expectation_type": f"expect_{kind}", "kwargs": kwargs, "meta": meta or {}, "ge_cloud_id": None}


def old_suite(*rules):
    return {
        "data_asset_type": None,
        "evaluation_parameters": {"most": 2},
        "expectation_suite_name": "orders.warning",
        "expectations": list(rules),
        "ge_cloud_id": None,
        "meta": {"citations": [], "great_expectations_version": "0.18.22"},
    }


@pytest.fixture
def read(tmp_path):
    def read(suite):
        (tmp_path / "s.json").write_text(json.dumps(suite, indent=2))
        return read_suite(read_document(tmp_path / "s.json", tmp_path)).rules

    return read


def results(rules, select=ORDERS):
    with duckdb.connect() as connection:
        warehouse = DuckDB(connection)
        connection.execute(f"create table t as {select}")
        with warehouse.scratch():
            verdicts = judge(warehouse, Rows("t", warehouse.columns("t")), rules)
            return [rule_result(warehouse, verdict, Disclosure("rows", Withheld())) for verdict in verdicts]


def outcome(result):
    """The count of failing rows, or else whether it passed, or the error."""
    return (
        result.detail
        if result.errored
        else result.success
        if result.unexpected_count is None
        else result.unexpected_count
    )


def where(condition, parser="great_expectations__experimental__"):
    return old(
        "column_values_to_be_between", column="amount", min_value=0, row_condition=condition, condition_parser=parser
    )


def bounded(kind, **bounds):
    return old(f"column_{kind}_to_be_between", column="opens", **bounds)


OFF = {"parse_strings_as_datetimes": False, "allow_cross_type_comparisons": None, "strict_min": None, "mostly": None}
CASES = {
    "arguments that are off": (old("column_values_to_be_between", column="amount", min_value=0, **OFF), 1),
    "arguments of the result": (
        old("column_values_to_not_be_null", column="status", result_format="BOOLEAN_ONLY", include_config=True),
        1,
    ),
    "labels": (old("column_values_to_be_null", {"severity": "low", "dimension": "Completeness"}, column="id"), 2),
    "mostly on an aggregate": (old("column_max_to_be_between", column="id", max_value=1, mostly=1.0), False),
    "capitals": (old("column_pair_values_A_to_be_greater_than_B", column_A="amount", column_B="id"), 1),
    "a renamed type": (old("multicolumn_values_to_be_unique", column_list=["id", "amount"]), 0),
    "a parameter": (old("table_row_count_to_equal", value={"$PARAMETER": "most"}), True),
    "infinity": (old("column_values_to_be_between", column="amount", min_value=float("-inf"), max_value=0), 1),
    "cross types": (
        old("column_values_to_be_between", column="id", min_value=1.5, allow_cross_type_comparisons=True),
        1,
    ),
    "NaN": (old("column_values_to_be_in_set", column="status", value_set=["NaN", float("nan")]), 1),
    "parsed dates": (
        old("column_values_to_be_between", column="day", min_value="2024-06-02", parse_strings_as_datetimes=True),
        1,
    ),
    "null": (where('col("status").null()'), 1),
    "null without a parser": (where('col("status").isNull()', None), 1),
    "not null": (where('col("status").notNull()'), 0),
    "a term without a parser": (where('col("id") > 1', None), 1),
    "a date term": (where('col("day") >= date("2024-06-02")'), 1),
    "the advised query": (where("id == 2 and status.isnull()", None), 1),
    "times": (bounded("values", min_value="9:00", max_value="17:00:30"), 1),
    "strict times": (bounded("values", min_value="00:00", max_value="17:00:30", strict_max=True), 1),
    "the earliest time": (bounded("min", min_value="08:30"), True),
    "the latest time": (bounded("max", max_value="17:00"), False),
}


@pytest.mark.parametrize(("rule", "expected"), CASES.values(), ids=CASES)
def test_a_rule_of_gx_0_18(read, rule, expected):
    [result] = results(read(old_suite(rule)))
    assert (repr(outcome(result)), result.severity) == (repr(expected), "critical")


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        (old("column_values_to_be_increasing", column="status", parse_strings_as_datetimes=True), "Cast it"),
        (old("column_values_to_be_between", column="id", min_value="09:00"), "of a TIME column"),
        (old("column_values_to_be_between", column="opens", min_value=9), "write each value in the rule as 09:30"),
        (old("column_values_to_be_of_type", column="id", type_="flaot"), "`flaot` is no type"),
    ],
)
def test_a_rule_that_cannot_be_judged_says_why(read, rule, says):
    assert says in outcome(*results(read(old_suite(rule))))


@pytest.mark.parametrize(
    ("value", "passing", "failing"),
    [
        ("1", "int int64 int32 Int64 IntegerType INT", "int16 float64 str object BIGINT"),
        ("1::bigint", "int int64 int8 LongType", "int32 INT"),
        ("1.5", "float float64 DecimalType", "int64 float32 FLOAT DOUBLE"),
        ("1.5::double", "float float64 DoubleType", "FLOAT str"),
        ("'a'", "str object O string StringType category", "int64 datetime64[ns]"),
        ("true", "bool bool_", "int64 object"),
        ("timestamp '2024-06-01'", "datetime64[ns] datetime64[us] datetime64 Timestamp", "str datetime64[ns,UTC]"),
        ("date '2024-06-01'", "datetime64[ns] object DateType", "str"),
        ("timestamptz '2024-06-01'", "datetime64[ns,UTC] TimestampType", "datetime64[ns]"),
    ],
)
def test_type_names_of_pandas_and_spark(read, value, passing, failing):
    expected = dict.fromkeys(passing.split(), True) | dict.fromkeys(failing.split(), False)
    rules = read(old_suite(*(old("column_values_to_be_of_type", column="v", type_=name) for name in expected)))
    assert dict(zip(expected, map(outcome, results(rules, f"select {value} as v")), strict=True)) == expected


def twins(low=0, high=5):
    return [
        gxe.ExpectColumnValuesToBeBetween(column="amount", min_value=low),
        gxe.ExpectColumnValuesToBeBetween(column="amount", min_value=low, row_condition=Column("status").is_not_null()),
        *(
            gxe.ExpectColumnValuesToBeBetween(
                column="amount",
                max_value=high - position,
                severity=severity,
                row_condition=(Column("day") >= date(2024, 6, 1)) | Column("status").is_in(["paid"]),
            )
            for position, severity in enumerate(["critical", "warning"])
        ),
    ]


def saved(expectations):
    return gx.ExpectationSuite("orders", expectations=expectations).to_json_dict()


def test_rules_of_one_type_on_one_column_all_run_and_keep_their_ids(read):
    rules = read(saved(twins()))
    ids = [rule.id for rule in rules]
    assert [outcome(result) for result in results(rules)] == [1, 0, 1, 1]
    assert (ids[0], len(set(ids))) == (f"{BETWEEN}:amount", 4)
    assert ids[1] == f"{BETWEEN}:amount:b4a0b9"  # waivers in users' ledgers name it
    assert [rule.id for rule in read(saved(twins(-3, 100)[::-1]))] == ids[::-1]
    assert [rule.id for rule in read(saved(twins()[:2]))] == ids[:2]


def test_rules_that_differ_only_in_thresholds_both_run_and_a_repeated_one_runs_once(read):
    loose, tight = (old("column_values_to_be_between", column="amount", min_value=low) for low in (-5, 0))
    rules = read(old_suite(loose, tight, loose))
    assert [outcome(result) for result in results(rules)] == [0, 1]
    assert [rule.id for rule in read(old_suite(tight, loose))] == [rules[1].id, rules[0].id]


def test_a_build_runs_a_suite_of_gx_0_18_in_place_of_its_layers_rule(project):
    rules = [
        old("column_values_to_be_between", column="amount", **bound) for bound in ({"min_value": -5}, {"max_value": 5})
    ]
    project.model("dwd_orders", ORDERS)
    project.write("expectations/dwd/_layer.json", json.dumps(old_suite(where("id > 0", "pandas"))))
    project.write("expectations/dwd_orders.json", json.dumps(old_suite(*rules, bounded("max", max_value="18:00"))))
    assert "amount must be at most 5" in project.build(passes=False)
    found = [(rule["success"], rule["observed_value"]) for rule in project.rules("dwd_orders").values()]
    assert found == [(True, None), (False, None), (True, "17:00:30")]
