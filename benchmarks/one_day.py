"""Adding one day to the example: with a year already loaded, against with a month."""

import json
import shutil
from statistics import median

from builds import example, run, status

NEW_DAY = {"month": "2013-01-31", "year": "2013-12-30"}
STATE = ("warehouse.duckdb", ".layergate/ledger.db")
REPEATS = 5


def prepared(name, day):
    folder = example(f"one-day-{name}", until=day)
    landed = {file: file.read_bytes() for file in folder.glob(f"data/*/{day}.*")}
    for file in landed:
        file.unlink()
    run(folder, "dbt", "build")
    for file, content in landed.items():
        file.write_bytes(content)
    for path in STATE:
        shutil.copy(folder / path, folder / f"{path}.before")
    shutil.copytree(folder / "releases", folder / "releases.before")
    return folder


def add_the_day(folder):
    """Seconds for the whole command, and for its models alone."""
    for path in STATE:
        shutil.copy(folder / f"{path}.before", folder / path)
    shutil.rmtree(folder / "releases")  # a release that the restored ledger does not know would be refused
    shutil.copytree(folder / "releases.before", folder / "releases")
    seconds = run(folder, "dbt", "build")
    return seconds, json.loads((folder / "target" / "run_results.json").read_text())["elapsed_time"]


def main():
    folders = {name: prepared(name, day) for name, day in NEW_DAY.items()}
    times = {name: [] for name in folders}
    for _ in range(REPEATS):
        for name, folder in folders.items():
            times[name].append(add_the_day(folder))
    print(f"Adding one day to the example; medians of {REPEATS}")
    medians = {name: [median(column) for column in zip(*pairs, strict=True)] for name, pairs in times.items()}
    for name, folder in folders.items():
        written = status(folder)["dwd_flights_departures"]
        days = f"wrote {written['rows']:,} flights, {written['first_day']} to {written['last_day']}"
        print(f"  to a {name:<6}{medians[name][0]:6.2f} s, models alone {medians[name][1]:.2f} s; {days}")
    whole, models = (year / month for year, month in zip(medians["year"], medians["month"], strict=True))
    print(f"  a year takes {whole:.2f}x, models alone {models:.2f}x")


if __name__ == "__main__":
    main()
