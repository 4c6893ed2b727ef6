import random
from datetime import date, timedelta

import pytest

from layergate.expectations import ExpectMetricChangeToBeWithin, ExpectMetricToBeTypical
from layergate.rules.baselines import Point

MONDAY = date(2024, 1, 1)


def failing(rule, values, failure="anomalous"):
    """The positions of the days that fail, judged in order as the gate does."""
    past = {}
    for position, value in enumerate(values):
        day = MONDAY + timedelta(position)
        success, _ = rule.decide({"value": value, "rows": 1000, "day": day, "past": past})
        past[day] = Point(value, "normal" if success else failure)
    return [position for position, point in enumerate(past.values()) if point.state != "normal"]


def change(**kwargs):
    return ExpectMetricChangeToBeWithin(**({"max_drop": 0.3, "max_rise": 0.3} | kwargs))


@pytest.mark.parametrize(
    ("rule", "values", "failure", "expected"),
    [
        (change(), [100, 70, 91], "anomalous", []),
        (
            change(moving_average=3, max_rise=0.25),
            [100, 101, 99, 130],
            "anomalous",
            [3],
        ),  # with itself in, it would pass
        (change(), [100, 10, 100], "anomalous", [1]),
        (change(), [100, *[10] * 6], "anomalous", [1, 2, 3, 4]),
        (change(), [100, *[10] * 6], "blocked", [1, 2, 3, 4, 5, 6]),
        (change(moving_average=2), [100, *[10] * 6], "blocked", [1, 2, 3, 4, 5, 6]),
        (change(), [100, 10, 10, 11], "waived", [1]),
        (change(), [100, 10, 100], "waived", [1]),
        (change(days_ago=7), [100] * 7 + [50] + [100] * 7, "anomalous", [7]),
        (change(), [0, 100, 0], "anomalous", [2]),
        (change(metric="sum", column="x"), [-100, -120, -200, None], "anomalous", [2, 3]),
    ],
)
def test_change(rule, values, failure, expected):
    assert failing(rule, values, failure) == expected


@pytest.mark.parametrize("seed", range(20))
def test_typical_knows_weekdays_and_growth_and_catches_a_halved_and_a_doubled_day(seed):
    rng = random.Random(seed)
    week = [1000, 1000, 1000, 1000, 900, 400, 0]
    values = [round(week[day % 7] * (1 + day / 300) * rng.gauss(1, 0.03)) for day in range(120)]
    halved, doubled = 7 * rng.randint(4, 8) + rng.randrange(5), 7 * rng.randint(10, 15) + rng.randrange(6)
    values[halved] //= 2
    values[doubled] *= 2
    assert failing(ExpectMetricToBeTypical(), values) == [halved, doubled]


def test_typical_waits_for_history_and_accepts_a_new_level_after_a_week():
    assert failing(ExpectMetricToBeTypical(), [100] * 13 + [5]) == []
    assert failing(ExpectMetricToBeTypical(), [100] * 28 + [300] * 30 + [100]) == [*range(28, 35), 58]
