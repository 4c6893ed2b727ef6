"""Whole builds: gated, against the same rules as dbt tests, and against no checks at all."""

import re
import shutil
from itertools import product
from pathlib import Path
from statistics import median

import duckdb
import yaml
from builds import example, fresh, run
from lineitem import RULES, parquet

from layergate.project.yaml_file import read_document
from layergate.rules.evaluation.judging import judge
from layergate.rules.metrics.domain import OtherTable, Rows
from layergate.rules.suites.suite_file import read_suite
from layergate.warehouse.duck import DuckDB

REPEATS = 5


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def compare(title, builds):
    """`builds` maps a name to a folder and a command. Each starts from an empty warehouse, already parsed once."""
    times = {name: [] for name in builds}
    for _ in range(REPEATS + 1):
        for name, (folder, *command) in builds.items():
            (folder / "warehouse.duckdb").unlink(missing_ok=True)
            times[name].append(run(folder, *command))
    medians = {name: median(seconds[1:]) for name, seconds in times.items()}
    first = next(iter(medians))
    print(f"{title}; medians of {REPEATS}")
    for name, seconds in medians.items():
        print(
            f"  {name:<22}{seconds:6.2f} s"
            + (f"    {first} takes {medians[first] / seconds:.2f}x" if name != first else "")
        )


def lineitem(name, *, gated=False, tested=False):
    folder = fresh(name)
    if gated:
        run(folder, "layergate", "init")
        suite = {"expectations": [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs, _ in RULES]}
        write(folder / "expectations" / "lineitem.yml", yaml.safe_dump(suite))
    else:
        write(folder / "dbt_project.yml", "name: plain\nprofile: plain\nmodels: {+materialized: table}")
        write(
            folder / "profiles.yml",
            "plain: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb, threads: 4}}}",
        )
    write(folder / "models" / "lineitem.sql", f"select * from '{parquet()}'")
    for position, (_, _, sql) in enumerate(RULES if tested else ()):
        write(folder / "tests" / f"rule_{position}.sql", sql.format(table="{{ ref('lineitem') }}"))
    return folder


def examples():
    """Three copies of the example. Its change-log models are left out, since merging by key always brings a rule."""
    gated = example("example-gated")
    for folder, name in product(("models", "expectations"), ("*_flights_status*", "app_flights_board*")):
        for file in gated.glob(f"{folder}/**/{name}"):
            file.unlink()
    products = yaml.safe_load((gated / "models/exposures.yml").read_text())["exposures"]
    others = [each for each in products if "flights_board" not in str(each) and "flights_status" not in str(each)]
    (gated / "models/exposures.yml").write_text(yaml.safe_dump({"exposures": others}))
    bare, tested = (
        Path(shutil.copytree(gated, fresh(name), dirs_exist_ok=True)) for name in ("example-bare", "example-tests")
    )
    for folder in (bare, tested):
        shutil.rmtree(folder / "expectations")
    run(bare, "dbt", "build")
    count = 0
    with duckdb.connect(bare / "warehouse.duckdb") as connection:
        for model in gated.glob("models/*/*/*.sql"):
            for sql in as_dbt_tests(DuckDB(connection), gated, model):
                write(
                    tested / "data_tests" / f"rule_{(count := count + 1)}.sql", "{{ config(severity='warn') }}\n" + sql
                )
    return gated, tested, bare, count


def as_dbt_tests(warehouse, project, model):
    """A test for each rule that judges rows, and for each on the row count. A dbt test cannot keep history."""
    layer = project / "expectations" / model.parents[1].name
    files = [file for file in (layer / "_layer.yml", layer / f"{model.stem}.yml") if file.exists()]
    rules = [rule for file in files for rule in read_suite(read_document(file, project)).rules]
    rows = Rows(f"main.{model.stem}", warehouse.columns(model.stem), tables=lambda name: OtherTable(f"main.{name}"))
    for verdict in judge(warehouse, rows, rules):
        rule = verdict.rule
        if rule.judges == "unique":
            keys = ", ".join(rule.columns)
            sql = f"select {keys} from {rows.source} group by {keys} having count(*) > 1"
        elif rule.judges in ("rows", "count"):
            sql = f"select 1 {verdict.offending or f'from {rows.source} having count(*) = 0'}"
        else:
            continue
        yield re.sub(r"main\.(\w+)", r"{{ ref('\1') }}", sql)


def tested_shop(name, *, gated):
    """Twenty tables of 100,000 rows in four chains, each with four generic tests, and no suite."""
    folder = fresh(name)
    write(folder / "dbt_project.yml", "name: shop\nprofile: shop\nmodels: {+materialized: table}")
    write(
        folder / "profiles.yml",
        "shop: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb, threads: 4}}}",
    )
    write(folder / "models/kinds.sql", "select range as id from range(5)")
    known = {"relationships": {"arguments": {"to": "ref('kinds')", "field": "id"}}}
    columns = [
        {"name": "id", "data_tests": ["unique", "not_null"]},
        {"name": "kind", "data_tests": [known, {"accepted_values": {"arguments": {"values": list(range(5))}}}]},
    ]
    for n in range(20):
        first = "select range as id, range % 5 as kind from range(100000)"
        write(folder / f"models/step_{n}.sql", f"from {{{{ ref('step_{n - 1}') }}}}" if n % 5 else first)
        write(folder / f"models/step_{n}.yml", yaml.safe_dump({"models": [{"name": f"step_{n}", "columns": columns}]}))
    if gated:
        run(folder, "layergate", "init")
    return folder


def only_dbt_tests():
    builds = {name: (tested_shop(f"shop-{name}", gated=name == "gated"), "dbt", "build") for name in ("gated", "plain")}
    compare("dbt build of 20 tables with 80 dbt tests and no suite", builds)


def main():
    only_dbt_tests()
    dbt_build = ("dbt", "build")
    builds = {
        "gated": (lineitem("lineitem-gated", gated=True), *dbt_build),
        "as dbt tests": (lineitem("lineitem-tests", tested=True), *dbt_build),
        "no checks": (lineitem("lineitem-bare"), *dbt_build),
    }
    compare("dbt build of lineitem with 20 rules", builds)

    for folder, *_ in builds.values():  # as a warehouse on another machine leaves this one idle
        write(folder / "models" / "lineitem.sql", "select 1 as id, count(sleep_ms(3000)) as waited")
    rule = "expectations: [{type: expect_column_values_to_not_be_null, kwargs: {column: id}}]"
    write(builds["gated"][0] / "expectations" / "lineitem.yml", rule)
    compare("dbt build of a model that waits 3 s", {name: builds[name] for name in ("gated", "no checks")})

    gated, tested, bare, count = examples()
    builds = {"gated": (gated, *dbt_build), "as dbt tests": (tested, *dbt_build), "no checks": (bare, *dbt_build)}
    least = Path(shutil.copytree(bare, fresh("example-one-rule"), dirs_exist_ok=True))  # the price of importing GX
    write(least / "expectations/airlines.yml", "expectations: [{type: expect_column_to_exist, kwargs: {column: name}}]")
    builds["one trivial rule"] = (least, *dbt_build)
    compare(f"dbt build of the example; {count} of its rules can be dbt tests", builds)

    plain = lineitem("plain")
    write(plain / "models" / "lineitem.sql", "select 1 as id")
    start = "from dbt.cli.main import cli; cli(['build'])"
    hide = "import sys; sys.path[:] = [p for p in sys.path if not p.endswith('/src')]; "  # the editable install
    compare(
        "A project without layergate.yml",
        {"installed": (plain, "python", "-c", start), "not installed": (plain, "python", "-c", hide + start)},
    )


if __name__ == "__main__":
    main()
