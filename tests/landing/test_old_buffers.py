"""Buffers that were loaded before `key=value` folders meant anything."""

import re
from datetime import date

import pytest

from partitions.test_upgrade import old_release  # noqa: F401
from support import Project

pytestmark = pytest.mark.usefixtures("lean_dbt")
FIRST, SECOND, LOADED_ON = date(2024, 3, 1), date(2024, 3, 2), date(2024, 3, 5)


def test_loaded_files_keep_their_day_until_the_user_moves_them(tmp_path, old_release):  # noqa: F811
    project = Project(tmp_path / "shop")
    project.land("clicks/year=2024/month=03/day=01/hour=09/part.csv", "n\n1\n")
    project.land("clicks/year=2024/month=03/day=01/hour=10/part.csv", "n\n2\n")
    old_release(project, "layergate", "init")
    old_release(project, "layergate", "new", "shop", "clicks", "--files", "landing/clicks")
    old_release(project, "layergate", "build", "--date", str(LOADED_ON), "-s", "buffer_shop_clicks")
    project.layergate("init")
    project.land("clicks/year=2024/month=03/day=02/hour=09/part.csv", "n\n3\n")

    said = " ".join(project.build("-s", "buffer_shop_clicks").split())
    assert project.table("buffer_shop_clicks", "n, dt") == [(1, LOADED_ON), (2, LOADED_ON), (3, SECOND)]
    assert "buffer_shop_clicks builds" not in said  # as it would say if it redid a day
    assert "The column `hour`" in said

    project.build(*re.search(r"day of their folders: dbt build (\S+ -s \S+)", said)[1].split())
    assert project.table("ods_shop_clicks", "n, dt") == [(1, FIRST), (2, FIRST), (3, SECOND)]
    assert "keep the day" not in project.build("-s", "buffer_shop_clicks")
    assert project.table("buffer_shop_clicks", "n, dt") == [(1, FIRST), (2, FIRST), (3, SECOND)]
