"""Seeded differential test: our SQL against GX's own pandas engine, on success, unexpected count and observed value."""

import math
import random
import runpy
import warnings
from datetime import date, datetime
from decimal import Decimal

import duckdb
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.registry import get_expectation_impl, list_registered_expectation_implementations
from great_expectations.expectations.row_conditions import Column
from great_expectations.validator.validator import Validator

import layergate
import layergate.expectations
from layergate.rules.catalogue import CATALOGUE
from layergate.rules.evaluation import through_gx
from layergate.warehouse import duck
from support import REPOSITORY

pytestmark = pytest.mark.filterwarnings("ignore")

TEXTS = ["", "a", "A", "ab", "abc\n", "é", "日本語", "٣", "12", "x y", "x\u00a0y", "it's", "100%", "😀", "_", "a\nb"]
ODD = 'odd "name"; --'
COLUMNS = {
    "i": ("integer", [-2, 0, 1, 1, 2, 3, 5, 8, 100]),
    "j": ("bigint", [0, 1, 2, 3, 4]),
    "f": ("double", [-1.5, 0.0, 0.1, 0.5, 1.0, 2.0, 2.25, 1e9, math.nan]),
    "g": ("double", [0.0, 0.5, 1.0, 2.0, math.nan]),
    "wild": ("double", [1.0, 2.0, 3.0, math.inf, -math.inf, math.nan]),
    "money": ("decimal(9, 2)", [Decimal("0.25"), Decimal("1.50"), Decimal("2.00"), Decimal("-3.75")]),
    "select": ("varchar", TEXTS),
    ODD: ("varchar", TEXTS[:5]),
    "b": ("boolean", [True, False]),
    "d": ("date", [date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 1)]),
    "ts": ("timestamp", [datetime(2024, 2, 28, 1), datetime(2024, 2, 29, 12, 30), datetime(2024, 3, 1, 23)]),
}
NUMBERS, STRINGS = ["i", "j", "f", "wild", "money"], ["select", ODD]
REGEXES = [
    r"^a", r"c$", r"^\w+$", r"\d", r"\s", r"^\S*$", r"\W", r"^[^\d\s]+$", r"^.$", r"a.b", r"(?s)a.b", r"^(a|ab|é)$",
    r"^a{,2}$", r"c\Z", r"^[a-z]{1,3}$", r"'", r"%$|^_",
]  # fmt: skip
PANDAS_ONLY_REGEXES = [r"^(?=a)", r"(a)\1", r"\bx", r"(?i)^a$", r"\p{L}", r"[[:alpha:]]", r"$\n"]
CONDITIONS = [
    Column("j") > 1, Column("i") != 1, Column("f") != 0.5, Column(ODD) != "a", Column("j").is_not_in([1, 2]),
    Column("select").is_in(["a", "é"]), Column("g").is_null(), (Column("j") <= 2) & (Column("g") >= 0.5),
    (Column("j") == 0) | Column("i").is_not_null(), "j > 1 & g < 2", "j in [1, 2] or g != 1", "j > 99",
]  # fmt: skip


def bounds(rng, values=(-1, 0, 0.1, 0.5, 1, 2, 2.25, 3, 10)):
    low, high = sorted(rng.choices(values, k=2))
    sides = rng.choice([{"min_value": low}, {"max_value": high}, {"min_value": low, "max_value": high}])
    return sides | {"strict_min": rng.random() < 0.3, "strict_max": rng.random() < 0.3}


def value_set(rng, column):
    members = [float(v) if isinstance(v, Decimal) else v for v in COLUMNS[column][1] if v == v]
    return {"column": column, "value_set": rng.sample(members, rng.randint(1, min(len(members), 4)))}


def cases(rng):
    """Every expectation that runs in SQL and on pandas, with random arguments."""
    pick, every = rng.choice, list(COLUMNS)
    pair = dict(zip(["column_A", "column_B"], pick([("f", "g"), ("select", ODD), ("g", "money")]), strict=True))
    pair["ignore_row_if"] = pick(["both_values_are_missing", "either_value_is_missing", "neither"])
    several = {"ignore_row_if": pick(["all_values_are_missing", "any_value_is_missing", "never"])}
    yield gxe.ExpectColumnValuesToNotBeNull, {"column": pick(every)}
    yield gxe.ExpectColumnValuesToBeNull, {"column": pick(every)}
    yield gxe.ExpectColumnValuesToBeUnique, {"column": pick(every)}
    yield gxe.ExpectCompoundColumnsToBeUnique, {"column_list": rng.sample(every, 2), **several}
    yield gxe.ExpectColumnValuesToBeBetween, {"column": pick(NUMBERS), **bounds(rng)}
    yield gxe.ExpectColumnValuesToBeBetween, {"column": "d", **bounds(rng, COLUMNS["d"][1])}
    yield gxe.ExpectColumnValuesToBeBetween, {"column": "ts", **bounds(rng, COLUMNS["ts"][1])}
    yield gxe.ExpectColumnValuesToBeInSet, value_set(rng, pick(every))
    yield gxe.ExpectColumnValuesToBeInSet, {"column": pick(["i", "select", "f"]), "value_set": [1.0, "12", 12, None]}
    yield gxe.ExpectColumnValuesToNotBeInSet, value_set(rng, pick([*NUMBERS, *STRINGS, "b", "d"]))
    yield gxe.ExpectColumnValuesToMatchRegex, {"column": pick([*STRINGS, "i", "d"]), "regex": pick(REGEXES)}
    yield gxe.ExpectColumnValuesToNotMatchRegex, {"column": "select", "regex": pick(REGEXES)}
    regexes = {"column": "select", "regex_list": rng.sample(REGEXES, 2)}
    yield gxe.ExpectColumnValuesToMatchRegexList, regexes | {"match_on": pick(["any", "all"])}
    yield gxe.ExpectColumnValuesToNotMatchRegexList, regexes
    yield gxe.ExpectColumnValueLengthsToBeBetween, {"column": pick([*STRINGS, "i"]), **bounds(rng, (0, 1, 2, 3))}
    yield gxe.ExpectColumnValueLengthsToEqual, {"column": pick(STRINGS), "value": pick([1, 2, 3])}
    for kind in (gxe.ExpectColumnValuesToBeIncreasing, gxe.ExpectColumnValuesToBeDecreasing):
        yield kind, {"column": pick([*NUMBERS, "ts"]), "strictly": pick([True, False])}
    scores = {"threshold": pick([0.6, 1.3]), "double_sided": pick([True, False])}
    yield gxe.ExpectColumnValueZScoresToBeLessThan, {"column": pick(["i", "f", "money"]), **scores}
    outliers = {"method": pick(["iqr", "std"]), "multiplier": pick([0.6, 1.3])}
    yield gxe.ExpectColumnValuesToNotBeOutliers, {"column": pick(["i", "f", "money"]), **outliers}
    yield gxe.ExpectColumnPairValuesAToBeGreaterThanB, pair | {"or_equal": pick([True, False])}
    yield gxe.ExpectColumnPairValuesToBeEqual, pair
    yield gxe.ExpectColumnPairValuesToBeInSet, pair | {"value_pairs_set": [(0.5, 0.5), ("a", "a"), (None, 1.0), (2, 2)]}
    yield gxe.ExpectMulticolumnSumToEqual, {"column_list": ["f", "g"], "sum_total": pick([1, 2, 2.5]), **several}
    yield gxe.ExpectMulticolumnValuesToBeEqual, {"column_list": pick([["f", "g", "money"], STRINGS]), **several}
    yield gxe.ExpectSelectColumnValuesToBeUniqueWithinRecord, {"column_list": ["f", "g", "money"], **several}
    for name in ("Min", "Max", "Sum", "Mean", "Median", "Stdev"):
        yield getattr(gxe, f"ExpectColumn{name}ToBeBetween"), {"column": pick(NUMBERS), **bounds(rng)}
    yield gxe.ExpectColumnMaxToBeBetween, {"column": "ts", **bounds(rng, COLUMNS["ts"][1])}
    for name in ("UniqueValueCount", "ProportionOfUniqueValues", "ProportionOfNonNullValues"):
        yield getattr(gxe, f"ExpectColumn{name}ToBeBetween"), {"column": pick(every), **bounds(rng, (0, 0.5, 1))}
    ranges = {"quantiles": [0, 0.25, 0.5, 0.9], "value_ranges": [[None, 1], [0, 2], [0, 3], [1, None]]}
    yield gxe.ExpectColumnQuantileValuesToBeBetween, {"column": pick(["f", "g", "money"]), "quantile_ranges": ranges}
    yield gxe.ExpectColumnMostCommonValueToBeInSet, value_set(rng, pick(["j", "g", ODD])) | {"ties_okay": pick([1, 0])}
    for name in ("BeIn", "Contain", "Equal"):
        yield getattr(gxe, f"ExpectColumnDistinctValuesTo{name}Set"), value_set(rng, pick(["j", "g", ODD, "b", "d"]))
    yield gxe.ExpectTableRowCountToBeBetween, bounds(rng, (0, 1, 5, 20))
    yield gxe.ExpectTableRowCountToEqual, {"value": pick([0, 1, 12])}
    yield gxe.ExpectColumnToExist, {"column": pick(["i", "I", "nope"])}
    yield gxe.ExpectTableColumnCountToEqual, {"value": pick([2, len(COLUMNS)])}
    yield gxe.ExpectTableColumnCountToBeBetween, {"min_value": pick([2, 50])}
    yield gxe.ExpectTableColumnsToMatchOrderedList, {"column_list": pick([every, every[::-1]])}
    yield gxe.ExpectTableColumnsToMatchSet, {"column_set": pick([every, every[:3]]), "exact_match": pick([True, False])}


def random_table(rng):
    connection = duckdb.connect()
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in COLUMNS}
    connection.execute(f"create table t ({', '.join(f'{quoted[n]} {kind}' for n, (kind, _) in COLUMNS.items())})")
    nulls = {name: rng.choice([0, 0.2, 0.2, 0.5, 1]) for name in COLUMNS}
    for _ in range(rng.choice([0, 1, 2, 5, 12, 12, 30, 30])):
        row = [None if rng.random() < nulls[name] else rng.choice(values) for name, (_, values) in COLUMNS.items()]
        connection.execute(f"insert into t values ({', '.join('?' * len(row))})", [v if v == v else "nan" for v in row])
    return connection


class QuietValidator(Validator):
    def _determine_progress_bars(self):
        return False


def on_pandas(connection, expectation):
    engine = PandasExecutionEngine()
    engine.load_batch_data("t", connection.table("t").df(date_as_object=True))
    with warnings.catch_warnings(action="ignore"):
        return QuietValidator(engine).graph_validate([expectation.configuration])[0]


def raised(result):
    info = result.exception_info or {}
    return info.get("raised_exception", bool(info))  # otherwise it is keyed by the metrics that raised


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(member) for key, member in value.items()}
    if isinstance(value, list):
        return [rounded(member) for member in value]
    if value != value or value == "NaT":  # pandas' spellings of "no value"
        return None
    return float(f"{value:.9g}") if isinstance(value, float) else value


def essentials(result):
    found = result.to_json_dict()["result"]
    return (
        result.success,
        found.get("unexpected_count"),
        found.get("missing_count"),
        rounded(found.get("observed_value")),
    )


@pytest.mark.parametrize("seed", range(30))
def test_sql_agrees_with_gx_on_pandas(seed, monkeypatch):
    monkeypatch.setattr(through_gx, "judge_on_pandas", None)  # else this would compare pandas with itself
    if seed % 2:  # the shortcuts for large tables
        monkeypatch.setattr(duck, "MANY_ROWS", 0)
        monkeypatch.setattr(duck, "HASHES_AT_ONCE", 7)
    compare(seed, lambda connection: connection)


def compare(seed, engine_for, left_out=()):
    """`engine_for` gives the connection on which we judge the table `t` of a DuckDB connection."""
    rng = random.Random(seed)
    connection = random_table(rng)
    expectations = []
    for kind, kwargs in cases(rng):
        if "mostly" in kind.__fields__ and rng.random() < 0.5:
            kwargs["mostly"] = rng.choice([0.2, 0.5, 0.75, 0.9])
        takes_condition = "row_condition" in kind.__fields__ and kind is not gxe.ExpectColumnPairValuesToBeInSet
        if takes_condition and rng.random() < 0.3:
            kwargs["row_condition"] = rng.choice(CONDITIONS)
        expectations += [] if kind in left_out or kwargs.get("column") in left_out else [kind(**kwargs)]

    suite = gx.ExpectationSuite("random", expectations=expectations)
    ours = layergate.validate(engine_for(connection), "t", suite).results

    compared = 0
    for expectation, our in zip(suite.expectations, ours, strict=True):
        assert not raised(our), (expectation, our.exception_info)
        theirs = on_pandas(connection, expectation)
        if not raised(theirs):  # pandas trips over its own types in empty and all-NULL columns
            assert essentials(our) == essentials(theirs), expectation
            compared += 1
    assert compared >= 0.85 * len(expectations)


def test_every_expectation_of_gx_is_classed_and_each_that_both_engines_run_is_compared():
    registered = {
        name
        for name in list_registered_expectation_implementations()
        if get_expectation_impl(name).__module__.startswith(("great_expectations.", "layergate."))
    }
    assert registered == set(CATALOGUE)
    compared = {kind.expectation_type for kind, _ in cases(random.Random(0))} | {e.expectation_type for e in ON_PANDAS}
    sql_only = {
        name
        for name in CATALOGUE
        if "like_pattern" in name or "other_table" in name or CATALOGUE[name].judges in ("query", "type", "health")
    }
    ours = {getattr(layergate.expectations, name).expectation_type for name in layergate.expectations.__all__}
    assert registered - compared == sql_only | ours
    assert {e.expectation_type for e in ON_PANDAS} == {name for name, entry in CATALOGUE.items() if entry.on_pandas}


def test_the_table_in_the_docs_is_up_to_date():
    script = runpy.run_path(REPOSITORY / "scripts" / "expectation_table.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


ON_PANDAS = [
    gxe.ExpectColumnValuesToBeDateutilParseable(column="select", mostly=0.2),
    gxe.ExpectColumnValuesToMatchStrftimeFormat(column="select", strftime_format="%m", row_condition=Column("j") > 0),
    gxe.ExpectColumnValuesToBeJsonParseable(column="select"),
    gxe.ExpectColumnValuesToMatchJsonSchema(
        column="select", json_schema={"type": "string"}, row_condition="`select` == '12'"
    ),
    gxe.ExpectColumnKLDivergenceToBeLessThan(
        column="j", partition_object={"values": [0, 1, 2, 3, 4], "weights": [0.2] * 5}, threshold=0.1
    ),
]


@pytest.mark.parametrize("seed", range(6))
def test_what_falls_back_on_some_columns_agrees_with_gx_on_all(seed):
    connection = random_table(random.Random(seed))
    for expectation in ON_PANDAS:
        [ours] = layergate.validate(
            connection, "t", gx.ExpectationSuite("one", expectations=[expectation.copy()])
        ).results
        theirs = on_pandas(connection, expectation)
        assert raised(ours) if raised(theirs) else essentials(ours) == essentials(theirs), expectation


@pytest.mark.parametrize("regex", REGEXES + PANDAS_ONLY_REGEXES)
def test_each_regex_matches_what_gx_matches(regex):
    connection = duckdb.connect()
    connection.execute("create table t as select unnest(?) as v", [[*TEXTS, "aa", None]])
    expectation = gxe.ExpectColumnValuesToMatchRegex(column="v", regex=regex)
    [ours] = layergate.validate(connection, "t", gx.ExpectationSuite("regex", expectations=[expectation])).results
    theirs = on_pandas(connection, expectation)
    assert ours.result["partial_unexpected_list"] == theirs.result["partial_unexpected_list"]
