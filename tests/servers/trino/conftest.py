import pytest

from cluster import ClusterProject


@pytest.fixture
def lake(project, trino_port):
    """An empty project on Trino."""
    return ClusterProject.on(trino_port, project)
