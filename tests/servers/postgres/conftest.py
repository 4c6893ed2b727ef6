import pytest

from engines import OnPostgres


@pytest.fixture(scope="module")
def engine(postgresql):
    return OnPostgres(postgresql.url.port)


@pytest.fixture
def project(project, engine):
    return engine.project(project)
