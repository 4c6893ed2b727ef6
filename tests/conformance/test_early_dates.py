"""Days before 2001, which is how PostgreSQL reads a year that is written as 1."""

from datetime import date

import pytest

from partitions.feeds import land

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]


def test_current_rows_hold_the_changes_of_the_last_century(project):
    land(project, "orders", date(1999, 12, 30), "id,n / 1,1 / 2,1")
    land(project, "orders", date(1999, 12, 31), "id,n / 1,2")
    project.new("orders", "--key", "id")
    project.build()
    assert project.table("ods_shop_orders", "id, n") == [(1, 2), (2, 1)]
