"""What is particular to Spark: the example, partitions, expiry, and kills in the middle of a write."""

from datetime import date

import duckdb
import pytest
from warehouses import OnSpark

from support import Project, between, not_null, run

APP = ["app_flights_daily_report", "app_flights_carrier_ranking", "app_weather_delays", "app_flights_board"]
DAYS = "select * from {{ layergate_days(source('raw', 'input')) }}"
KILLING = """
import os
from layergate.engines.spark.warehouse import Spark

send = Spark._send

def killing(self, sql):
    if sql.startswith(f"insert overwrite {os.environ['TEST_KILL']} "):  # as Spark leaves it, when the statement dies
        send(self, f"truncate table {os.environ['TEST_KILL']}")
        os._exit(9)
    return send(self, sql)

Spark._send = killing
"""


@pytest.fixture
def hive(project, spark_port):
    return OnSpark(spark_port).project(project)


def test_the_example_gives_what_it_gives_on_duckdb(spark_port, tmp_path):
    assert run("layergate", "init", "--example", cwd=tmp_path).returncode == 0
    local = Project(tmp_path)
    local.build()
    hive = OnSpark(spark_port).project(local)
    with duckdb.connect(tmp_path / "warehouse.duckdb", read_only=True) as built:
        for schema, name in (("flights", "departures"), ("flights", "status"), ("weather", "hourly")):
            order, file = ", _change.seq as _seq, _change.op as _op" * (name == "status"), tmp_path / f"{name}.parquet"
            built.execute(f"copy (select * exclude (_file, _change){order} from buffer_{schema}_{name}) to '{file}'")
            for sql in (f"create schema if not exists {schema}", f"drop table if exists {schema}.{name}", f"create table {schema}.{name} as select * from parquet.`{file}`"):  # fmt: skip
                hive.native(sql)
    hive.write("layergate.yml", {"timezone": "America/New_York", "ledger": "sqlite:///spark.db", "releases": {"folder": "from_spark"}})  # fmt: skip
    assert "Released morning_report to file" in hive.build()
    for name in [*APP, "ods_flights_status", "dwd_flights_status_zip", "dwd_flights_status_weekly", "dws_flights_carrier_rolling"]:  # fmt: skip
        columns = ", ".join(local.query(f"from {name}")[0])  # a partition column comes last
        assert hive.table(name, columns) == local.table(name), name
    assert hive.table("main_audit.ods_weather_hourly__quarantine", "origin, dt") == [("EWR", date(2013, 2, 12))]
    assert " builds " not in hive.build("--exclude", "resource_type:seed")


def test_only_the_days_that_changed_are_overwritten_and_expiry_drops_partitions(hive):
    def land(*rows):
        listed = ", ".join(f"({n}, date '2024-01-0{day}')" for day, n in rows)
        hive.replace("input", f"select * from (values {listed}) t(n, dt)")
        hive.build()
        return dict(hive.native("select day(dt), input_file_name() from dwd_orders")[1])

    hive.source({"name": "input"})
    hive.model("dwd_orders", DAYS, between("n", 0), meta={"lifecycle": "2d"})
    first = land((1, 1), (2, 2), (3, 3), (4, 4))
    second = land((1, 1), (2, 9), (4, 4))
    assert {day: file == first[day] for day, file in second.items()} == {1: True, 2: False, 4: True}
    assert "2 days before 2024-01-03" in hive.layergate("expire").stdout
    assert (hive.native("show partitions dwd_orders")[1], hive.table("dwd_orders", "n")) == (
        [("dt=2024-01-04",)],
        [(4,)],
    )

    hive.model("dwd_orders", DAYS.replace("*", "*, n + 1 as m"))
    hive.build()
    assert hive.table("dwd_orders", "n, m") == [(4, 5)]


def test_a_kill_while_a_zipper_is_overwritten_loses_no_history_that_its_changes_no_longer_have(hive):
    columns = [{"name": name, "data_type": "bigint"} for name in ("id", "n")]
    hive.source({"name": "stock", "config": {"meta": {"files": {"folder": "landing/stock", "format": "csv"}}}, "columns": columns})  # fmt: skip
    hive.model("buffer_stock", "select * from {{ layergate_files(source('raw', 'stock')) }}", meta={"lifecycle": "1d"})
    hive.model("dwd_stock", "{{ layergate_zipper(ref('buffer_stock'), key=['id']) }}")
    hive.write("killing/killing.py", KILLING)
    hive.rows("create table stock (id bigint, n bigint, dt date, _seq bigint)")
    hive.rows(
        "insert into stock values (1, 1, date '2024-01-01', 1), (1, 2, date '2024-01-02', 1), (2, 1, date '2024-01-03', 1)"
    )
    hive.build()
    assert "2 days before 2024-01-03" in hive.layergate("expire").stdout

    hive.rows("insert into stock values (1, 3, date '2024-01-04', 1)")
    killing = {
        "TEST_INSTALLED": str(hive.root / "killing"),
        "TEST_IMPORT": "killing",
        "TEST_KILL": f"{hive.schema}.dwd_stock",
    }
    assert (hive.dbt("build", env=killing).returncode, hive.table("dwd_stock")) == (9, [])
    hive.build()
    assert hive.table("dwd_stock", "id, n, day(valid_from), day(valid_to)") == [(1, 1, 1, 2), (1, 2, 2, 4), (1, 3, 4, 31), (2, 1, 3, 31)]  # fmt: skip
    assert not [name for name in hive.tables() if "tmp_" in name or "pending_" in name]


def test_what_spark_cannot_load_is_refused_and_a_users_function_is_never_trusted(hive):
    hive.source({"name": "input"})
    hive.replace("input", "select 1 as n, date '2024-01-01' as dt")
    hive.model("dwd_orders", DAYS, not_null("n"), file_format="delta")
    assert "Set `file_format: parquet`" in hive.dbt("build").output
    hive.model("dwd_orders", DAYS.replace("*", f"{hive.schema}.scaled(n) as n, dt"))
    for factor in (2, 3):
        hive.native(f"create or replace function scaled(a int) returns int return a * {factor}")
        hive.build()
        assert hive.table("dwd_orders", "n") == [(factor,)]
