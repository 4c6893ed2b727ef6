"""`make demo`: builds the example, lands a spoiled day, and repairs it. Every command is one that you can type."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb

BIN = Path(sys.executable).parent
DAY = "2013-02-14"
REPORT = "select dt, flights, cancelled_flights from app_flights_daily_report order by dt desc limit 3"


def step(title: str) -> None:
    print(f"\n\n== {title} ==\n", flush=True)


def run(folder: Path, command: str, *, expect: int = 0) -> None:
    print(f"$ {command}", flush=True)
    program, *arguments = command.split()
    done = subprocess.run([BIN / program, *arguments], cwd=folder, env=os.environ | {"DO_NOT_TRACK": "1"}, check=False)
    if done.returncode != expect:
        sys.exit(f"`{command}` exited with {done.returncode}, not {expect}.")


def report(folder: Path) -> list[tuple[object, ...]]:
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as warehouse:
        warehouse.sql(REPORT).show()
        return warehouse.sql(REPORT).fetchall()


def main(folder: Path) -> None:
    if folder.exists():  # it may hold the user's own experiments
        spare = next(path for n in range(1, 1000) if not (path := folder.with_name(f"{folder.name}.{n}")).exists())
        print(f"Moved the last demo to {shutil.move(folder, spare)}")
    step("1. Build the warehouse up to 13 February")
    run(folder.parent, f"layergate init {folder.name} --example")
    landed = {file: file.read_text() for file in folder.glob(f"data/*/{DAY}.*")}
    for file in landed:
        file.unlink()
    run(folder, "dbt build")
    yesterday = report(folder)

    step("2. The 14th lands, and three flights have lost their destination")
    flights = folder / "data" / "flights" / f"{DAY}.csv"
    for file, text in landed.items():
        file.write_text(text.replace(",IAH,", ",NA,", 3) if file == flights else text)
    run(folder, "dbt build --quiet", expect=1)
    print("\nThe morning report still holds yesterday's good data:")
    if report(folder) != yesterday:
        sys.exit("The report changed, though the day was blocked.")

    step("3. The file is sent again, repaired")
    flights.write_text(landed[flights])
    run(folder, "dbt build --quiet")
    report(folder)
    run(folder, "layergate status")
    run(folder, "layergate docs")

    step("Go on from here")
    print(f"""\
  open {folder / "target" / "site" / "index.html"}

  source {BIN / "activate"}
  cd {folder}
  echo "select origin, count(*) as flights from {{{{ ref('dwd_flights_departures') }}}} group by origin" \\
    > models/app/flights/app_flights_origins.sql
  dbt build
  layergate docs
""")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo").resolve())
