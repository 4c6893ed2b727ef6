"""What the benchmarks on a database server share."""

from statistics import median
from time import perf_counter

import yaml
from builds import fresh, run
from lineitem import RULES

from gate import write


def compare(title, ways, repeats):
    """Each way returns its verdicts. The first round fills the caches, and is left out."""
    times, verdicts = {name: [] for name in ways}, {}
    for _ in range(repeats + 1):
        for name, way in ways.items():
            started = perf_counter()
            verdicts[name] = way()
            times[name].append(perf_counter() - started)
    if len(set(map(str, verdicts.values()))) > 1:
        raise SystemExit(f"The ways disagree: {verdicts}")
    (ours, our_time), *others = ((name, median(seconds[1:])) for name, seconds in times.items())
    print(f"{title}; medians of {repeats}\n  {ours:<20}{our_time:7.2f} s")
    for name, seconds in others:
        print(f"  {name:<20}{seconds:7.2f} s    {ours} takes {our_time / seconds:.2f}x")


def project(name, target, table, *, gated=False, tests=()):
    """`lineitem` is a copy of `table`. Returns a function that runs a command of dbt's on it."""
    folder = fresh(name)
    write(folder / "dbt_project.yml", "name: bench\nprofile: bench\nmodels: {+materialized: table}")
    outputs = {"dev": target | {"host": "127.0.0.1", "schema": "built", "threads": 4}}
    write(folder / "profiles.yml", yaml.safe_dump({"bench": {"target": "dev", "outputs": outputs}}))
    write(folder / "models" / "lineitem.sql", f"select * from {table}")
    for position, sql in enumerate(tests):
        write(folder / "tests" / f"rule_{position}.sql", sql.format(table="{{ ref('lineitem') }}"))
    if gated:
        run(folder, "layergate", "init")
        suite = {"expectations": [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs, _ in RULES]}
        write(folder / "expectations" / "lineitem.yml", yaml.safe_dump(suite))
    return lambda command="build": run(folder, "dbt", command) > 0
