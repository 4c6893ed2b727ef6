"""What every engine must do. `ENGINES="postgres trino"` chooses among them."""

import os

import pytest

from engines import OnDuckDB, OnPostgres, OnTrino

ENGINES = os.environ.get("ENGINES", "duckdb postgres trino").split()


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        metafunc.parametrize("engine", ENGINES, indirect=True, scope="module")


@pytest.fixture(scope="module")
def engine(request):
    if request.param == "postgres":
        return OnPostgres(request.getfixturevalue("postgresql").url.port)
    return OnTrino(request.getfixturevalue("trino_port")) if request.param == "trino" else OnDuckDB()


@pytest.fixture
def project(project, engine):
    return engine.project(project)


def pytest_collection_modifyitems(items):
    """A test that is marked `engines(...)` concerns only those."""

    def applies(item):
        marker = item.get_closest_marker("engines")
        return not marker or item.callspec.params["engine"] in marker.args

    items[:] = filter(applies, items)
