"""The differential test against GX, and the tests of our own rules, with the metrics run on each engine."""

from contextlib import ExitStack
from datetime import date
from functools import partial

import duckdb
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest
from warehouses import OnAdapter

import layergate
from engines import ZONE
from layergate.dbt.engine import installed_engines
from layergate.engines.generic.probe import Probe
from layergate.engines.postgres import repeats
from layergate.rules.evaluation.validation import validate_table
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.sql import literal
from rules import test_against_gx, test_ours
from rules.test_ours import result  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")
globals().update({name: test for name, test in vars(test_ours).items() if name.startswith("test_")})
DISTRIBUTED = ("trino", "spark", "clickhouse", "snowflake")
IN_ORDER = (gxe.ExpectColumnValuesToBeIncreasing, gxe.ExpectColumnValuesToBeDecreasing)


@pytest.fixture(scope="module")
def engine_for(engine, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        if isinstance(engine, OnAdapter):
            stack.enter_context(engine.opened(tmp_path_factory.mktemp("rules"), patch))
            patch.setattr(layergate, "validate", lambda warehouse, *more: validate_table(warehouse, ZONE, *more))
        yield engine.with_tables_of


def warehouse_on(connection):
    if isinstance(connection, Warehouse):
        return connection
    return next(filter(None, (engine.on_connection(connection) for engine in installed_engines())))[0]


def judged(engine_for, select, *expectations):
    local = duckdb.connect()
    local.execute(f"create table t as {select}")
    return layergate.validate(engine_for(local), "t", gx.ExpectationSuite("s", expectations=list(expectations))).results


@pytest.mark.parametrize(  # tests/rules has these seeds on DuckDB, and each takes seconds on Trino
    "seed", [pytest.param(n, marks=pytest.mark.engines("postgres", *DISTRIBUTED * (n < 12))) for n in range(30)]
)
def test_sql_agrees_with_gx_on_pandas(seed, engine, engine_for, monkeypatch):
    if seed % 2:  # the shortcut for large tables
        monkeypatch.setattr(repeats, "MANY_ROWS", 0)
        monkeypatch.setattr(repeats, "HASHES_AT_ONCE", 7)
    left_out = ["I", *IN_ORDER * (engine.name in DISTRIBUTED)]  # a model that selects `I` has the column `i` there
    test_against_gx.compare(seed, engine_for, left_out)


def test_each_regex_matches_what_gx_matches(engine, engine_for):
    beyond_re2 = [] if engine.name in ("clickhouse", "snowflake") else [r"^(?=a)", r"(a)\1", r"\bx", r"(?i)^a$"]
    local, regexes = duckdb.connect(), [*test_against_gx.REGEXES, *beyond_re2]
    local.execute("create table t as select unnest(?) as v", [[*test_against_gx.TEXTS, "aa", "a\rb", None]])
    rules = [gxe.ExpectColumnValuesToMatchRegex(column="v", regex=regex) for regex in regexes]
    for rule, ours in zip(
        rules,
        layergate.validate(engine_for(local), "t", gx.ExpectationSuite("s", expectations=rules)).results,
        strict=True,
    ):
        theirs = test_against_gx.on_pandas(local, rule)
        assert sorted(ours.result["partial_unexpected_list"]) == sorted(theirs.result["partial_unexpected_list"]), (
            rule.regex
        )


def test_rules_that_need_an_order_or_pandas_run_or_else_say_so_and_fail(engine, engine_for):
    rules = [IN_ORDER[0](column="v"), gxe.ExpectColumnValuesToBeJsonParseable(column="v")]
    ordered, on_pandas = judged(engine_for, "select unnest(['1', '3', '2', '{']) as v", *rules)
    assert (ordered.success, on_pandas.success) == (False, False)
    if engine.name in DISTRIBUTED:
        assert "Rows have no order on " in ordered.exception_info["exception_message"]
        assert "would fetch every row" in on_pandas.exception_info["exception_message"]
    else:
        assert [one.result["partial_unexpected_list"] for one in (ordered, on_pandas)] == [["2"], ["{"]]


def test_text_is_ordered_by_code_point_whatever_the_collation(engine_for):
    rule = gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="a", column_B="b")
    [found] = judged(engine_for, "from (values ('a', 'B'), ('é', 'z'), ('B', 'a')) t(a, b)", rule)
    assert found.result["partial_unexpected_list"] == [("B", "a")]


def test_a_backslash_in_a_like_pattern_is_a_backslash(engine_for):
    rule = gxe.ExpectColumnValuesToMatchLikePattern(column="v", like_pattern="a\\_")
    [found] = judged(engine_for, r"select unnest(['a\b', 'a_']) as v", rule)
    assert found.result["partial_unexpected_list"] == ["a_"]


def test_a_text_or_a_number_gives_a_day_only_if_it_is_one(engine_for):
    local = duckdb.connect()
    texts = ["2024-02-29", "2024-02-29 10:00:00", "20240229", "2023-02-29", "20240431", "2024-13-01", "soon", ""]
    local.execute("create table t as select unnest(?) as v", [texts])
    warehouse = warehouse_on(engine_for(local))
    days = dict(warehouse.rows(f"select v, {warehouse.columns('t')['v'].day('UTC')} from t"))
    del days["2024-02-29 10:00:00"]  # Trino takes only a date
    assert days == dict.fromkeys(texts[3:]) | dict.fromkeys(["2024-02-29", "20240229"], date(2024, 2, 29))


def test_types_have_the_names_that_they_have_on_duckdb(engine, engine_for):
    types = {"varchar": "'a'", "int": "1", "timestamptz": "now()", "timestamp": "now()::timestamp", "decimal": "1.5", "real": "1::float"}  # fmt: skip
    if engine.name == "snowflake":  # which has one size of integers, and one of floats
        types = {name: value for name, value in types.items() if name != "real"} | {"int": "1::bigint"}
    select = "select " + ", ".join(f"{value} as c_{name}" for name, value in types.items())
    rules = [gxe.ExpectColumnValuesToBeOfType(column=f"c_{name}", type_=name) for name in types]
    found = judged(
        engine_for,
        select,
        *rules,
        gxe.ExpectColumnValuesToBeOfType(column="c_int", type_="date" if engine.name == "snowflake" else "bigint"),
    )
    assert [one.success for one in found] == [True] * len(types) + [False]


def test_a_checksum_notices_values_that_change_places(engine_for):
    warehouse = warehouse_on(engine_for(duckdb.connect()))

    def checksum(*values):
        rows = f"({' union all '.join(f'select {a} as a, {b!r} as b' for a, b in values)})"
        return warehouse.value(f"select {warehouse.checksum(warehouse.columns(rows))} from {rows}")

    assert checksum((1, "a"), (2, "b")) == checksum((2, "b"), (1, "a")) != checksum((1, "b"), (2, "a"))


@pytest.mark.engines("spark", "clickhouse", "snowflake")
def test_the_probe_passes_and_a_rule_whose_question_fails_blocks_and_says_so(engine_for, monkeypatch):
    warehouse = engine_for(duckdb.connect())
    assert Probe(lists_all=True).failed(warehouse.ask) == []

    monkeypatch.setitem(warehouse.dialect._templates, "without_nan", "{}")
    monkeypatch.setattr(warehouse, "_admit", partial(Probe(lists_all=True).admit, warehouse.ask))
    rules = [gxe.ExpectColumnValuesToNotBeNull(column=name) for name in ("f", "n")]
    of_floats, of_integers = judged(engine_for, "select 'nan'::double as f, 1 as n", *rules)
    assert (of_floats.success, of_integers.success) == (False, True)
    assert "fails layergate's probe of NaN" in of_floats.exception_info["exception_message"]
    with pytest.raises(QueryError, match="`md5`, which is not proven"):
        warehouse.value("select md5('a')")


def test_a_rules_text_stays_text(engine_for):
    texts = ["${env:HOME}", "a\\", "it's; --", "{0}%s"]
    rule = gxe.ExpectColumnValuesToNotBeInSet(column="v", value_set=texts)
    [found] = judged(engine_for, f"select unnest([{', '.join(map(literal, [*texts, 'other']))}]) as v", rule)
    assert sorted(found.result["partial_unexpected_list"]) == sorted(texts)
