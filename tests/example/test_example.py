"""The warehouse at the repository root."""

import json
import random
import re
import shutil

import pandas as pd
import pytest
import yaml

import layergate.expectations
from support import REPOSITORY, Project, run

pytestmark = pytest.mark.usefixtures("lean_dbt")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    assert run("layergate", "init", "--example", cwd=folder).returncode == 0
    project = Project(folder)
    project.build()
    return project


def test_daily_flights_and_cancellations_equal_those_counted_with_pandas(example):
    raw = pd.concat(pd.read_csv(file) for file in (REPOSITORY / "data" / "flights").glob("*.csv"))
    days = raw.groupby(pd.to_datetime(raw[["year", "month", "day"]]).dt.date.to_numpy())["dep_time"]
    expected = [(day, len(times), times.isna().sum()) for day, times in days]

    assert example.table("app_flights_daily_report", "dt, flights, cancelled_flights") == expected
    assert (len(expected), len(raw)) == (45, 39_226)


def test_every_model_is_gated_and_all_seven_layers_and_four_levels_are_used(example):
    models = [model for model in example.results().values() if model["layer"] not in ("seed", "source")]
    assert {model["layer"] for model in models} == {"buffer", "ods", "dim", "dwd", "tmp", "dws", "app"}
    assert {model["level"] for model in models} == {"A1", "A2", "A3", "A4", "Ax"}
    assert all(
        model["guarded"] and (REPOSITORY / "expectations" / model["layer"] / f"{model['name']}.yml").exists()
        for model in models
    )


def test_the_datas_real_defects_are_quarantined_or_reported(example):
    def failed(model, rule):
        return example.rules(model)[rule]

    assert example.table("main_audit.ods_weather_hourly__quarantine", "origin, round(wind_mph), dt::varchar") == [
        ("EWR", 1048, "2013-02-12")
    ]
    assert example.rows("select count(*), max(wind_mph) < 43 from ods_weather_hourly") == [(3233, True)]
    blizzard = failed("ods_flights_departures", "expect_metric_to_be_typical:departure_delay_minutes")
    assert {"2013-02-08", "2013-02-09"} <= set(blizzard["failed_days"])
    gaps = failed("ods_weather_hourly", "expect_no_time_gaps:observed_at")
    assert (gaps["unexpected_count"], gaps["failed_days"]) == (6 + 1, ["2013-01-01", "2013-01-06", "2013-02-12"])


def test_the_calendars_description_agrees_with_its_rows(example):
    [(first, last)] = example.rows("select min(calendar_date), max(calendar_date) from dim_common_dates")
    assert f"from {first} to {last}." in example.read("models/dim/common/dim_common_dates.yml")


def test_every_flight_has_its_airport(example):
    assert example.rules("dwd_flights_departures")["expect_column_values_to_exist_in:destination"]["success"]
    named = "select count(*), count(destination_name) from dwd_flights_departures"
    assert example.rows(f"{named} where destination in ('BQN', 'PSE', 'SJU', 'STT')") == [(969, 969)]


def test_each_example_in_the_docs_runs_on_it(tmp_path):
    assert run("layergate", "init", "--example", cwd=tmp_path).returncode == 0
    project, manual = Project(tmp_path), (REPOSITORY / "docs" / "expectations.md").read_text(encoding="utf-8")
    suites = {}
    for path, rules in re.findall(r"```yaml\n# (expectations/\S+)\n(.*?)```", manual, re.S):
        suites.setdefault(path, []).extend(yaml.safe_load(rules))
    for path, rules in suites.items():
        project.write(path, {"expectations": rules})
    project.write(*re.search(r"```python\n# (expectations/\S+)\n(.*?)```", manual, re.S).groups())
    project.build()
    judged = {rule["type"] for model in project.results().values() for rule in model["rules"]}
    assert {rule["type"] for rules in suites.values() for rule in rules} <= judged
    assert {getattr(layergate.expectations, name).expectation_type for name in layergate.expectations.__all__} <= judged


def test_the_board_holds_the_last_two_days_as_the_flights_really_ended(example):
    cancelled = "select flight_id from dwd_flights_departures where carrier = 'WN' and is_cancelled order by 1"
    assert example.rows(
        "select flight_id from dwd_flights_status_zip where status = 'cancelled' order by 1"
    ) == example.rows(cancelled)
    recent = "select flight_id from dwd_flights_departures where carrier = 'WN' and dt >= '2013-02-13' order by 1"
    assert example.table("ods_flights_status", "flight_id") == example.rows(recent)
    assert len(set(example.table("dwd_flights_status_weekly", "dt"))) == 6


def landed_in_steps(tmp_path, steps):
    """Each step is the days that land before one build."""
    assert run("layergate", "init", "--example", cwd=tmp_path).returncode == 0
    project, folders = Project(tmp_path), ["flights", "weather", "flight_status"]
    for folder in folders:
        shutil.rmtree(tmp_path / "data" / folder)
    for days in steps:
        for file in (
            file for folder in folders for day in days for file in (REPOSITORY / "data" / folder).glob(f"{day}.*")
        ):
            project.write(file.relative_to(REPOSITORY), file.read_bytes())
        project.build()
    return project


DAYS = sorted(file.stem for file in (REPOSITORY / "data" / "flights").glob("*.csv"))
SHUFFLED = random.Random(0).sample(DAYS, len(DAYS))
ORDERS = {
    "day by day": [DAYS[:-4], *([day] for day in DAYS[-4:])],
    "out of order": [SHUFFLED[:20], SHUFFLED[20:43], SHUFFLED[43:44], SHUFFLED[44:]],
}


@pytest.mark.parametrize("steps", ORDERS.values(), ids=ORDERS)
def test_however_the_days_land_the_tables_equal_those_built_in_one_go(example, tmp_path, steps):
    project = landed_in_steps(tmp_path, steps)
    names = [name for name in example.tables() if "." not in name]
    assert len(names) == 26
    assert [name for name in names if project.table(name) != example.table(name)] == []
    if steps[-1] == DAYS[-1:]:  # a healthy morning
        rules = [(name, rule) for name, model in project.results().items() for rule in model["rules"]]
        assert [name for name, rule in rules if rule["severity"] != "info" and not rule["success"]] == []
        assert [incident["title"] for incident in project.incidents() if not incident["recovered_at"]] == []


def test_the_example_reviews_clean(example):
    done = example.layergate("review")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "No findings.")


@pytest.mark.parametrize(
    ("column", "models"),
    [
        ("flights.departures.air_time", "buffer_flights_departures"),
        ("flights.departures.tailnum", "buffer_flights_departures ods_flights_departures dwd_flights_departures"),
        ("weather.hourly.temp", "buffer_weather_hourly ods_weather_hourly dwd_weather_hourly"),
        (
            "flights.departures.origin",  # which the study of weather uses only in a join
            "buffer_flights_departures ods_flights_departures dwd_flights_departures tmp_flights_with_weather "
            "dws_weather_flights_daily app_weather_delays",
        ),
    ],
)
def test_impact_of_a_source_column(example, column, models):
    assert json.loads(example.layergate("impact", column, "--json").stdout)["models"] == models.split()
