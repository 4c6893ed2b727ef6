"""A full load repeats every row of its table."""

import pytest

from partitions.feeds import D1, D2, D3, OPEN, morning_after, printed_builds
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


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.parametrize("options", [[], ["--cursor", "n"]], ids=["full loads", "deleted keys"])
def test_a_table_that_is_found_empty_blocks_until_a_later_load_has_its_rows(project, database, options):
    def night(day, *, passes=True):
        env = morning_after(day) | {"SHOP_DB": address(database)}
        assert project.layergate("ingest", env=env).returncode == 0
        return project.build(env=env, passes=passes)

    project.write("layergate.yml", {"connections": {"db": "{{ env_var('SHOP_DB') }}"}})
    execute(database, "create table stock (id bigint primary key, n bigint)")
    execute(database, "insert into stock select i, i from generate_series(1, 30) as i")
    new = ["new", "shop", "stock", "--files", "landing/stock", "--from", "db", "--history", *options]
    assert project.layergate(*new, env=morning_after(D1) | {"SHOP_DB": address(database)}).returncode == 0
    project.build(env=morning_after(D1) | {"SHOP_DB": address(database)})

    execute(database, "delete from stock")
    assert "30 of 30 keys are missing on 2024-03-02" in night(D2, passes=False)
    assert len(project.table("ods_shop_stock")) == 30

    execute(database, "insert into stock select i, i from generate_series(1, 29) as i")
    night(D3)
    versions = project.table("dwd_shop_stock_zip", "id, valid_from, valid_to")
    assert versions == [(i, D1, OPEN if i < 30 else D2) for i in range(1, 31)]
    assert project.table("ods_shop_stock", "id, dt") == [(i, D1) for i in range(1, 30)]
