"""A full load repeats every row of its table."""

import pytest

from partitions.feeds import D1, D2, D3, morning_after, printed_builds
from servers.test_servers import address, execute
from support import between


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_unchanged_rows_keep_their_day_and_no_command_that_a_block_prints_loses_them(project, database):
    def night(day):
        return morning_after(day) | {"SHOP_DB": address(database)}

    project.write("layergate.yml", {"connections": {"db": "{{ env_var('SHOP_DB') }}"}})
    execute(database, "create table stock (id bigint primary key, n bigint)")
    execute(database, "insert into stock values (1, 10), (2, 20)")
    assert (
        project.layergate("new", "shop", "stock", "--files", "landing/stock", "--from", "db", env=night(D1)).returncode
        == 0
    )
    project.suite("ods_shop_stock", between("n", 0))
    project.build(env=night(D1))

    execute(database, "update stock set n = 21 where id = 2")
    assert project.layergate("ingest", "--full", env=night(D2)).returncode == 0
    project.build(env=night(D2))
    assert project.table("ods_shop_stock", "id, n, dt") == [(1, 10, D1), (2, 21, D2)]

    execute(database, "update stock set n = -5 where id = 2")
    assert project.layergate("ingest", "--full", env=night(D3)).returncode == 0
    for command in printed_builds(project.build(passes=False, env=night(D3))):
        project.layergate(*command, env=night(D3))
    assert project.table("ods_shop_stock", "id, n, dt") == [(1, 10, D1), (2, 21, D2)]
    assert project.layergate("status", env=night(D3)).returncode == 1
    assert "ods_shop_stock" in str(project.incidents(env=night(D3)))
