"""How many seeded faults the suggested suites catch in a year of nycflights13, and how many other days they alarm on.

The suites are suggested from the first 45 days alone. Each also gets expect_metric_to_be_typical on its row count.
"""

import argparse
import csv
import random
import shutil
from collections import Counter
from datetime import date, timedelta

import yaml
from builds import REPOSITORY, fresh, run, status

TABLES = ("flights", "weather")
YEAR = [date(2013, 1, 1) + timedelta(offset) for offset in range(365)]
PROFILED = YEAR[:45]
MEASURES = {
    "flights": ["dep_delay", "arr_delay", "air_time", "distance"],
    "weather": ["temp", "dewp", "humid", "wind_speed", "pressure", "visib"],
}
TEXTS = {"flights": ["carrier", "tailnum", "origin", "dest"], "weather": ["origin"]}
# The federal holidays of 2013, and the days around Thanksgiving and Christmas.
HOLIDAYS = {
    date(2013, month, day)
    for month, days in {
        1: [1, 21],
        2: [18],
        5: [27],
        7: [4],
        9: [2],
        10: [14],
        11: [11, 28, 29],
        12: [24, 25, 31],
    }.items()
    for day in days
}


def half_lost(rng, table, rows):
    return rows[: len(rows) // 2]


def column_nulled(rng, table, rows):
    column = rng.choice(MEASURES[table] + TEXTS[table])
    return [row | {column: "NA"} for row in rows]


def units_times_ten(rng, table, rows):
    column = rng.choice(MEASURES[table])
    return [row if row[column] == "NA" else row | {column: f"{float(row[column]) * 10:.10g}"} for row in rows]


def day_doubled(rng, table, rows):
    return rows + rows


def garbled_text(rng, table, rows):
    column, garbage = rng.choice(TEXTS[table]), rng.choice(["\ufffd", "Ã©", "\x1a"])
    spoiled = set(rng.sample(range(len(rows)), len(rows) // 20))
    return [row | {column: row[column][:-1] + garbage} if i in spoiled else row for i, row in enumerate(rows)]


FAULTS = [half_lost, column_nulled, units_times_ten, day_doubled, garbled_text]


def read(file):
    with file.open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


def with_suggested_suites():
    folder = fresh("detection")
    run(folder, "layergate", "init")
    run(folder, "python", REPOSITORY / "scripts" / "cut_example_data.py", "data", "--until", str(PROFILED[-1]))
    for table in TABLES:
        run(folder, "layergate", "new", "nyc", table, "--files", f"data/{table}")
    shutil.rmtree(folder / "expectations")
    run(folder, "dbt", "build")
    for table in TABLES:
        run(folder, "layergate", "profile", f"ods_nyc_{table}", "--suggest")
        file = folder / "expectations" / "ods" / f"ods_nyc_{table}.yml"
        rules = [*yaml.safe_load(file.read_text())["expectations"], {"type": "expect_metric_to_be_typical"}]
        # As warnings, so that one build of the year reports every day.
        file.write_text(yaml.safe_dump({"expectations": [rule | {"severity": "warning"} for rule in rules]}))
    run(folder, "python", REPOSITORY / "scripts" / "cut_example_data.py", "data", "--until", str(YEAR[-1]))
    return folder


def alarms(folder):
    """Each (table, day, rule) that fails in a build of the whole year from nothing."""
    for path in ("warehouse.duckdb", ".layergate/ledger.db"):
        (folder / path).unlink()
    run(folder, "dbt", "build")
    results = status(folder)
    rules = [(table, rule) for table in TABLES for rule in results[f"ods_nyc_{table}"]["rules"]]
    return {(table, date.fromisoformat(day), rule["id"]) for table, rule in rules for day in rule["failed_days"]}


def main(seed):
    rng, folder = random.Random(seed), with_suggested_suites()
    flights = {day: read(folder / "data" / "flights" / f"{day}.csv") for day in YEAR}
    storms = {day for day, rows in flights.items() if sum(row["dep_time"] == "NA" for row in rows) > len(rows) / 10}
    clean = alarms(folder)

    planted = {}
    for position, day in enumerate(rng.sample(YEAR[:-1], 50)):  # the weather of 12-31 is missing
        fault, table = planted[day] = FAULTS[position % len(FAULTS)], rng.choice(TABLES)
        file = folder / "data" / table / f"{day}.csv"
        rows = fault(rng, table, read(file))
        with file.open("w", newline="", encoding="utf-8") as lines:
            writer = csv.DictWriter(lines, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    found = alarms(folder)

    caused = {(table, day) for table, day, _ in found - clean}  # an alarm that the day raises anyway is no catch
    caught = Counter(fault.__name__ for day, (fault, table) in planted.items() if (table, day) in caused)
    print(f"Seed {seed}: caught {caught.total()} of {len(planted)} faults")
    for fault in FAULTS:
        missed = [f"{t} {day}" for day, (f, t) in sorted(planted.items()) if f is fault and (t, day) not in caused]
        print(
            f"  {fault.__name__:<16}{caught[fault.__name__]} of 10{'; missed ' + ', '.join(missed) if missed else ''}"
        )
    untouched = set(YEAR) - set(planted)
    groups = {"holidays": untouched & HOLIDAYS, "storms (over 10% cancelled)": (untouched & storms) - HOLIDAYS}
    for name, days in {"ordinary days": untouched - HOLIDAYS - storms, **groups}.items():
        alarmed = sorted({day for _, day, _ in found if day in days})
        print(f"Untouched {name}: {len(alarmed)} of {len(days)} alarm ({len(alarmed) / len(days):.1%})")
        for day in alarmed:
            print(f"  {day}  {', '.join(sorted(f'{table} {rule}' for table, d, rule in found if d == day))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2013)
    main(**vars(parser.parse_args()))
