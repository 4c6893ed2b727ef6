"""The warehouse at the repository root."""

import pandas as pd
import pytest

from support import REPOSITORY, Project, run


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


def test_every_model_is_gated_and_all_seven_layers_and_three_levels_are_used(example):
    models = [model for model in example.results().values() if model["layer"] not in ("seed", "source")]
    assert {model["layer"] for model in models} == {"buffer", "ods", "dim", "dwd", "tmp", "dws", "app"}
    assert {model["level"] for model in models} == {"A1", "A2", "A4"}
    assert all(
        model["guarded"] and (REPOSITORY / "expectations" / model["layer"] / f"{model['name']}.yml").exists()
        for model in models
    )
