from datetime import date, timedelta

import pytest

from layergate.health.rhythm import judge


def day(number):
    """Day 1 is Monday 1 January 2024."""
    return date(2023, 12, 31) + timedelta(number)


def days(last, weekdays=range(7), first=1, without=()):
    return {day(n) for n in range(first, last + 1) if day(n).weekday() in weekdays and n not in without}


def dates(*written):
    return {date.fromisoformat(f"2024-{one}") for one in written}


WEEKDAYS = range(5)
CASES = {
    "daily and on time": (days(21), day(21), "every day", set()),
    "daily and stopped": (days(21), day(24), "every day", days(24, first=22)),
    "two weeks are enough": (days(14), day(15), "every day", {day(15)}),
    "a holiday in the past": (days(21, without=[8]), day(22), "every day", {day(22)}),
    "a day that the feed passed over": (days(21, without=[20]), day(21), "every day", set()),
    "a short outage in the past": (days(42, without=range(20, 25)), day(43), "every day", {day(43)}),
    "a stray date in the future": (days(21) | {day(300)}, day(22), "every day", {day(22)}),
    "a stray date long ago": (days(21) | {day(-300)}, day(22), "every day", {day(22)}),
    "weekdays, over a weekend": (days(19, WEEKDAYS), day(21), "on weekdays", set()),
    "weekdays, with no Monday": (days(19, WEEKDAYS), day(22), "on weekdays", {day(22)}),
    "weekdays and one Saturday": (days(26, WEEKDAYS) | {day(13)}, day(28), "on weekdays", set()),
    "daily that became weekdays": (days(28) | days(47, WEEKDAYS), day(49), "on weekdays", set()),
    "two days a week": (days(25, [0, 3]), day(33), "on Mondays and Thursdays", {day(29), day(32)}),
    "weekly, in between": (days(28, [6]), day(34), "on Sundays", set()),
    "weekly and missing": (days(28, [6]), day(35), "on Sundays", {day(35)}),
    "monthly, in between": (dates("01-01", "02-01", "03-01"), date(2024, 3, 31), "once a month", set()),
    "monthly and missing": (
        dates("01-01", "02-01", "03-01"),
        date(2024, 5, 9),
        "once a month",
        dates("04-01", "05-01"),
    ),
    "month ends": (dates("01-31", "02-29", "03-31"), date(2024, 5, 30), "once a month", dates("04-30")),
    "first working days": (dates("05-01", "06-03", "07-01"), date(2024, 8, 2), "once a month", set()),
    "a skipped month": (dates("01-15", "02-15", "04-15", "05-15"), date(2024, 6, 15), "once a month", dates("06-15")),
}


@pytest.mark.parametrize(("delivered", "business_day", "rhythm", "late"), CASES.values(), ids=CASES)
def test_the_rhythm_and_the_late_days(delivered, business_day, rhythm, late):
    verdict = judge(delivered, business_day)
    assert (str(verdict.rhythm), verdict.late) == (rhythm, late)


@pytest.mark.parametrize(
    "delivered",
    [
        pytest.param(set(), id="nothing"),
        pytest.param(days(13), id="under two weeks"),
        pytest.param(days(21, [6]), id="three weekly files"),
        pytest.param(dates("01-01", "02-01"), id="two monthly files"),
        pytest.param({day(n) for n in range(1, 60, 3)}, id="every third day"),
        pytest.param({day(n) for n in (1, 2, 6, 11, 12, 15, 23, 24, 28, 33, 36, 41)}, id="irregular"),
    ],
)
def test_no_verdict_without_a_rhythm(delivered):
    assert judge(delivered, day(200)) is None


@pytest.mark.parametrize(
    ("lags", "ended", "late"),
    [
        pytest.param([2, 2, 2], None, [22], id="always two days behind"),
        pytest.param([1, 2, 1, 2, 0], None, [22], id="a day or two behind"),
        pytest.param([0, 0, 5, 0], None, [22, 23, 24], id="behind once"),
        pytest.param([5], None, [22, 23, 24], id="behind the only time"),
        pytest.param([], day(21), [], id="ended"),
        pytest.param([], day(22), [22], id="ended, and its last file never came"),
    ],
)
def test_a_habitual_lag_and_an_end_put_days_off(lags, ended, late):
    assert judge(days(21), day(24), lags, ended).late == set(map(day, late))
