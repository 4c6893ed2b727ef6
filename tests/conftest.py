import os

import pytest

from support import Project

pytest_plugins = ["alerting", "serving"]

os.environ.update(DO_NOT_TRACK="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", GX_ANALYTICS_ENABLED="false")
# A command that misses the stand-in's settings must not look for credentials or buckets beyond this machine.
os.environ.update(SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true")
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL="http://127.0.0.1:1")


@pytest.fixture(scope="module")
def lean_dbt():
    """For a module of many builds. dbt's log file and JSON artifacts take an eighth of a small one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBT_LOG_LEVEL_FILE", "none")
        patch.setenv("DBT_WRITE_JSON", "false")
        yield


@pytest.fixture
def project(tmp_path):
    """An empty project from `layergate init`."""
    return Project.create(tmp_path / "shop")
