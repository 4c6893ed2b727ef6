"""The example under the manual's own files for Dagster and Airflow. `make test-schedulers` installs both."""

import os
import shutil
import subprocess

import pytest

from engines import OnPostgres
from serving import absent
from support import REPOSITORY, Project, run

FILES = REPOSITORY / "docs" / "production"
SETTINGS = {
    "DO_NOT_TRACK": "1",
    "SCARF_NO_ANALYTICS": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
    "OPENLINEAGE_DISABLED": "true",
}
COMMANDS = {
    "dagster": (["dbt", "parse"], ["dagster", "asset", "materialize", "-f", FILES / "dagster_definitions.py", "--select", "*"]),
    "airflow": (["airflow", "db", "migrate"], ["airflow", "dags", "test", "warehouse"]),
}  # fmt: skip


@pytest.mark.parametrize("scheduler", COMMANDS)
def test_a_good_a_blocked_and_a_repaired_night_end_as_under_dbt_build(scheduler, postgresql, tmp_path):
    programs, home = REPOSITORY / ".venv" / scheduler / "bin", tmp_path / "home"
    if not programs.is_dir():
        absent(scheduler)
    plain = Project(tmp_path / "plain")
    assert run("layergate", "init", "--example", plain.root, cwd=tmp_path).returncode == 0
    project = OnPostgres(postgresql.url.port).project(Project(shutil.copytree(plain.root, tmp_path / "scheduled")))
    Project(home).write("dagster.yaml", {"telemetry": {"enabled": False}})
    Project(home).write("dags/warehouse.py", (FILES / "airflow_dag.py").read_text())
    places = {"WAREHOUSE_PROJECT": project.root, "DAGSTER_HOME": home, "AIRFLOW_HOME": home}
    environment = os.environ | SETTINGS | places | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}

    def call(command):
        done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True, check=False)
        print(said := done.stdout + done.stderr)
        return done.returncode == 0, said

    def releases():
        return len(list(project.root.glob("releases/.kept/morning_report/*.duckdb")))

    set_up, night = COMMANDS[scheduler]
    landed = {file: file.read_text() for file in project.root.glob("data/*/2013-02-14.*")}
    flights = project.root / "data/flights/2013-02-14.csv"
    for file in landed:
        file.unlink()
    assert call(set_up)[0]
    assert call(night)[0]
    assert (releases(), set(project.status().values())) == (1, {"published"})
    report, alerts = project.table("app_flights_daily_report"), project.incidents("--all")
    assert [one["kind"] for one in alerts if one["kind"] != "warning"] == []

    for file, text in landed.items():
        file.write_text(text.replace(",IAH,", ",NA,", 3) if file == flights else text)
    has_passed, said = call(night)
    assert (has_passed, "BLOCKED  ods_flights_departures" in said) == (False, True)
    assert (releases(), project.table("app_flights_daily_report")) == (1, report)
    if scheduler == "dagster":
        assert "Asset check 'suite_ods_flights_departures' on 'ods_flights_departures' did not pass" in said

    flights.write_text(landed[flights])
    assert call(night)[0]
    plain.build()
    for name in ("app_flights_daily_report", "app_flights_carrier_ranking", "dwd_flights_status_zip"):
        assert project.table(name) == plain.table(name), name
    incidents = [(one["kind"], bool(one["recovered_at"])) for one in project.incidents("--all")]
    assert (releases(), [one for one in incidents if one[0] != "warning"]) == (2, [("block", True)])
