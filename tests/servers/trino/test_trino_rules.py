"""The differential test against GX, and the tests of our own rules, with the metrics run on Trino."""

import duckdb
import great_expectations as gx
import great_expectations.expectations as gxe
import pytest

import cluster
import layergate
from layergate.engine.trino import Trino
from load_example_sources import upload
from rules import test_against_gx, test_ours
from rules.test_ours import result  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")
globals().update({name: test for name, test in vars(test_ours).items() if name.startswith("test_")})
IN_ORDER = (gxe.ExpectColumnValuesToBeIncreasing, gxe.ExpectColumnValuesToBeDecreasing)


@pytest.fixture(scope="module")
def engine_for(trino_port):
    connection = cluster.connect(trino_port, cluster.new_schema(trino_port), "America/New_York")

    def with_tables_of(local):
        for (name,) in local.execute("show tables").fetchall():
            upload(local, name, connection, connection.schema, name)
        return connection

    return with_tables_of


def judged(engine_for, select, *expectations):
    local = duckdb.connect()
    local.execute(f"create table t as {select}")
    return layergate.validate(engine_for(local), "t", gx.ExpectationSuite("s", expectations=list(expectations))).results


@pytest.mark.parametrize("seed", range(30))
def test_trino_agrees_with_gx_on_pandas(seed, engine_for):
    test_against_gx.compare(seed, engine_for, left_out=[*IN_ORDER, "I"])  # on Trino, `I` is the column `i`


def test_each_regex_matches_what_gx_matches(engine_for):
    local, regexes = duckdb.connect(), [*test_against_gx.REGEXES, r"^(?=a)", r"(a)\1", r"\bx", r"(?i)^a$"]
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


def test_rules_that_need_an_order_or_pandas_say_so_and_fail(engine_for):
    rules = [IN_ORDER[0](column="v"), gxe.ExpectColumnValuesToBeJsonParseable(column="v")]
    ordered, on_pandas = judged(engine_for, "select '1' as v", *rules)
    assert (ordered.success, on_pandas.success) == (False, False)
    assert "Rows have no order on Trino" in ordered.exception_info["exception_message"]
    assert "would fetch every row" in on_pandas.exception_info["exception_message"]


def test_types_have_the_names_that_they_have_on_duckdb(engine_for):
    types = {"varchar": "'a'", "int": "1", "timestamptz": "now()", "timestamp": "now()::timestamp", "decimal": "1.5", "real": "1::float"}  # fmt: skip
    select = "select " + ", ".join(f"{value} as c_{name}" for name, value in types.items())
    rules = [gxe.ExpectColumnValuesToBeOfType(column=f"c_{name}", type_=name) for name in types]
    found = judged(engine_for, select, *rules, gxe.ExpectColumnValuesToBeOfType(column="c_int", type_="bigint"))
    assert [one.success for one in found] == [True] * len(types) + [False]


def test_a_checksum_notices_values_that_change_places(engine_for):
    warehouse = Trino(engine_for(duckdb.connect()))

    def checksum(values):
        rows = f"(select * from ({warehouse.verbatim(f'values {values}')}) as t (a, b))"
        return warehouse.value(f"select {warehouse.checksum(warehouse.columns(rows))} from {rows}")

    assert checksum("(1, 'a'), (2, 'b')") == checksum("(2, 'b'), (1, 'a')") != checksum("(1, 'b'), (2, 'a')")
