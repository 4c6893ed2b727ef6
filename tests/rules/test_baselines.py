import random
from datetime import date, timedelta

import pytest

from layergate.expectations import ExpectMetricChangeToBeWithin, ExpectMetricToBeTypical
from layergate.rules.history.baselines import Point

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


def days_of(months):
    return [MONDAY + timedelta(offset) for offset in range(round(months * 30.4))]


def flagged(by_day, failure="anomalous"):
    days = list(by_day)
    return [str(days[position])[5:] for position in failing(ExpectMetricToBeTypical(), by_day.values(), failure)]


@pytest.mark.parametrize("failure", ["anomalous", "waived"])
def test_typical_learns_the_first_of_the_month_from_two_months(failure):
    rows = {day: 500 if day.day == 1 else 100 for day in days_of(14)}
    assert flagged(rows, failure) == ["02-01"]  # 1 January is too early to be judged
    faults = {date(2024, 8, 1): 100, date(2024, 9, 2): 500, date(2024, 10, 1): 1000, date(2024, 10, 15): 500}
    assert flagged(rows | faults, failure) == ["02-01", "08-01", "09-02", "10-01", "10-15"]


def test_typical_learns_nothing_from_blocked_months_or_from_one_odd_month():
    rows = {day: 500 if day.day == 1 else 100 for day in days_of(5)}
    assert flagged(rows, "blocked") == ["02-01", "03-01", "04-01", "05-01"]
    odd = dict.fromkeys(days_of(12), 100) | {date(2024, 3, 1): 500, date(2024, 7, 1): 500, date(2024, 8, 1): 10}
    assert flagged(odd) == ["03-01", "07-01", "08-01"]


def is_last_working_day(day):
    return day.weekday() < 5 and (day + timedelta(3 if day.weekday() == 4 else 1)).month != day.month


MONTHLY = {
    "added on the last day": lambda day, usual: usual + 4000 * ((day + timedelta(1)).day == 1),
    "multiplied on the first": lambda day, usual: usual * (3 if day.day == 1 else 1),
    "set on the last working day": lambda day, usual: 5000 if is_last_working_day(day) else usual,
    "a dip on the first": lambda day, usual: usual * (0.2 if day.day == 1 else 1),
    "nothing but the first": lambda day, usual: 900 * (day.day == 1),
}


@pytest.mark.parametrize("shape", MONTHLY.values(), ids=MONTHLY)
def test_typical_learns_months_beside_weekdays_and_noise(shape):
    rng, week = random.Random(1), [1000, 1000, 1000, 1000, 900, 400, 300]
    rows = {day: round(shape(day, week[day.weekday()]) * rng.gauss(1, 0.03)) for day in days_of(12)}
    rows[date(2024, 10, 16)] = 2000
    assert [day for day in flagged(rows) if day > "03-01"] == ["10-16"]
