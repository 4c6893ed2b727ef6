import os

import pytest

from support import Project

pytest_plugins = ["serving"]

os.environ.update(DO_NOT_TRACK="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", GX_ANALYTICS_ENABLED="false")


@pytest.fixture
def project(tmp_path):
    """An empty project from `layergate init`."""
    return Project.create(tmp_path / "shop")
