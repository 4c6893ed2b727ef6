"""What every engine must do. `ENGINES="postgres trino"` chooses among them."""

import os

import pytest
from warehouses import on_adapter

from engines import OnDuckDB, OnPostgres, OnTrino

ENGINES = os.environ.get("ENGINES", "duckdb postgres trino spark clickhouse snowflake").split()
SECOND_LEVEL = ("clickhouse", "snowflake")


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        metafunc.parametrize("engine", ENGINES, indirect=True, scope="module")


@pytest.fixture(scope="module")
def engine(request):
    if request.param in ("spark", *SECOND_LEVEL):
        return on_adapter(request.param, request)
    if request.param == "postgres":
        return OnPostgres(request.getfixturevalue("postgresql").url.port)
    return OnTrino(request.getfixturevalue("trino_port")) if request.param == "trino" else OnDuckDB()


@pytest.fixture
def project(project, engine):
    return engine.project(project)


def pytest_collection_modifyitems(items):
    """A test that is marked `engines(...)` concerns only those, and one that is marked `loads` the third level."""

    def applies(item):
        marker = item.get_closest_marker("engines")
        if item.get_closest_marker("loads") and item.callspec.params["engine"] in SECOND_LEVEL:
            return False
        return not marker or item.callspec.params["engine"] in marker.args

    items[:] = filter(applies, items)
