"""The example and change logs give on PostgreSQL what they give on DuckDB."""

import shutil

from nightly import reading
from partitions import test_change_logs as logs
from support import Project, run

COMPARED = [
    *("app_flights_daily_report", "app_flights_carrier_ranking", "app_weather_delays"),
    *("ods_flights_status", "dwd_flights_status_zip", "dwd_flights_status_weekly", "dws_flights_carrier_rolling"),
]


def test_the_example_builds_unchanged_but_for_its_profile_and_every_command_works(engine, tmp_path):
    local = Project(tmp_path / "local")
    assert run("layergate", "init", "--example", local.root, cwd=tmp_path).returncode == 0
    server = engine.project(Project(shutil.copytree(local.root, tmp_path / "server")))
    local.build()
    last = server.root / "data/flights/2013-02-14.csv"
    good = last.read_bytes()
    last.unlink()
    server.build()

    def read():
        bad = "(select count(*) from ods_flights_departures where destination is null)"
        return server.rows(f"select {bad}, (select count(*) from {COMPARED[0]}), (select count(*) from {COMPARED[2]})")[
            0
        ]

    with reading(read, pause=0.05) as seen:
        last.write_bytes(good.replace(b",IAH,", b",NA,", 3))
        assert "BLOCKED  ods_flights_departures" in server.build(passes=False)
        last.write_bytes(good)
        assert "Released morning_report to file" in server.build()
    assert seen == [(0, 44, 5), (0, 45, 5)]
    for name in COMPARED:
        assert server.table(name) == local.table(name), name

    assert "0 changed" in server.layergate("diff", "dwd_flights_status_zip").stdout
    assert "expect_column" in server.layergate("profile", "ods_weather_hourly", "--suggest").stdout
    assert server.layergate("review").stdout == local.layergate("review").stdout
    impact = ["impact", "flights.status.delay_minutes"]
    assert server.layergate(*impact).stdout == local.layergate(*impact).stdout
    assert server.layergate("expire").stdout == local.layergate("expire").stdout
    assert server.layergate("monitor").returncode == local.layergate("monitor").returncode
    for command in (["docs"], ["build", "--dry-run"], ["build", "--empty", "-s", "dws_flights_carrier_daily"]):
        assert server.layergate(*command).returncode == 0, command


test_random_logs = logs.test_random_logs_agree_with_a_plain_replay_on_every_day_however_they_land
test_an_unchanged_value = logs.test_an_unchanged_value_is_carried_forward_through_a_transform_late_days_and_expiry
test_a_truncate = logs.test_a_truncate_empties_only_its_own_shard_and_its_values_are_not_carried_forward
test_own_order = logs.test_change_files_can_flag_deletes_and_give_their_own_order
