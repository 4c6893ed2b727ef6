"""SQL that nobody chose comes out the same by day as whole. `make queries` runs many more than this sample."""

import duckdb
import pytest
from sqlglot import exp

from layergate.partitions.sql import proof, syntax, windows
from layergate.warehouse.base import QueryError
from layergate.warehouse.duck import DuckDB
from partitions.queries.dimensions import DimensionGrammar
from partitions.queries.oracle import Oracle, Tally, seeds


def connect():
    connection = duckdb.connect(config={"threads": 1})

    def execute(sql):
        try:
            result = connection.execute(sql)
            return [column[0] for column in result.description], result.fetchall()
        except duckdb.Error as error:
            raise QueryError(str(error)) from error

    return DuckDB(connection), execute


@pytest.fixture
def oracle():
    return Oracle(connect)


def test_generated_queries_come_out_the_same_by_day(oracle):
    tally = oracle.run(*seeds(sample=600))
    print(f"\nDuckDB: {tally}")
    assert not tally.differences, "\n\n".join(tally.differences)
    assert tally.accepted > tally.ran / 3


def test_generated_joins_of_a_dimension_come_out_the_same_by_day():
    tally = Oracle(connect, DimensionGrammar).run(*seeds(sample=400))
    print(f"\nDuckDB, dimensions: {tally}")
    assert not tally.differences, "\n\n".join(tally.differences)
    assert tally.spared_by_keys > tally.ran / 20


def test_the_generator_finds_a_column_of_a_dimension_that_is_overlooked(monkeypatch):
    monkeypatch.setattr(proof, "columns_read", lambda select, source: {"k", "n"})
    assert Oracle(connect, DimensionGrammar).run(0, 400).differences


@pytest.mark.parametrize(
    ("module", "name", "fault", "sign"),
    [
        pytest.param(syntax, "LITERAL_CONDITIONS", ("ASOF", "using"), "asof", id="an ASOF join with using"),
        pytest.param(windows, "OBEY_THEIR_FRAME", exp.RowNumber, "row_number()", id="row_number with a frame"),
    ],
)
def test_the_generator_finds_a_fault_that_is_put_back(oracle, monkeypatch, module, name, fault, sign):
    monkeypatch.setattr(module, name, (*getattr(module, name), fault))
    tally = Tally()
    for seed in range(10_000):
        oracle.check(seed, tally, containing=sign)
        if tally.differences:
            return
    pytest.fail(f"The fault went unnoticed. {tally}")
