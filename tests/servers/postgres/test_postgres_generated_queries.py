"""SQL that nobody chose comes out the same by day as whole, on PostgreSQL too."""

from contextlib import closing
from functools import partial
from uuid import uuid4

import psycopg2
import pytest

from layergate.engines.postgres.warehouse import Postgres
from layergate.warehouse.base import QueryError
from partitions.queries.dimensions import DimensionGrammar
from partitions.queries.oracle import Oracle, seeds


@pytest.fixture
def oracle(postgresql):
    def execute(sql):
        try:
            with connection.cursor() as cursor:
                cursor.execute(sql)
                return (
                    ([column.name for column in cursor.description], cursor.fetchall()) if cursor.description else None
                )
        except psycopg2.Error as error:
            raise QueryError(str(error)) from error

    name = f"d{uuid4().hex}"
    with postgresql.connect() as server:
        server.exec_driver_sql(f"create database {name}")
    with closing(
        psycopg2.connect(host="127.0.0.1", port=postgresql.url.port, user="tester", dbname=name)
    ) as connection:
        connection.autocommit = True
        execute("set jit = off")
        yield partial(Oracle, lambda: (Postgres(connection), execute))


def test_generated_queries_come_out_the_same_by_day(oracle):
    tally = oracle().run(*seeds(sample=1200))
    print(f"\nPostgreSQL: {tally}")
    assert not tally.differences, "\n\n".join(tally.differences)
    assert tally.accepted > tally.ran / 3


def test_generated_joins_of_a_dimension_come_out_the_same_by_day(oracle):
    tally = oracle(DimensionGrammar).run(*seeds(sample=400))
    print(f"\nPostgreSQL, dimensions: {tally}")
    assert not tally.differences, "\n\n".join(tally.differences)
    assert tally.spared_by_keys > tally.ran / 20
