"""Twenty rules on six million rows: layergate.validate, one query per rule, Soda, Pointblank and GX on pandas."""

import argparse
import os
import platform
from contextlib import ExitStack
from statistics import median
from time import perf_counter

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import duckdb
import great_expectations as gx
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.registry import get_expectation_impl
from lineitem import RULES, database
from peers import PACKAGES, peer

import layergate
import layergate.rules.evaluation.validation  # imports are left out of the times


def with_layergate(connection, table, suite):
    return [result.success for result in layergate.validate(connection, table, suite).results]


def one_query_per_rule(connection, table, suite):
    counts = [connection.execute(f"select count(*) from ({sql.format(table=table)})").fetchall() for _, _, sql in RULES]
    return [count == [(0,)] for count in counts]


def gx_on_pandas(connection, table, suite):
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    definition = (
        context.data_sources.add_pandas("frames").add_dataframe_asset(table).add_batch_definition_whole_dataframe("all")
    )
    results = definition.get_batch({"dataframe": connection.table(table).df()}).validate(suite).results
    by_rule = {result.expectation_config.meta["rule"]: result.success for result in results}
    return [by_rule[position] for position in range(len(RULES))]


def main(scale, repeats):
    rules = [
        get_expectation_impl(f"expect_{kind}")(**kwargs, meta={"rule": i}) for i, (kind, kwargs, _) in enumerate(RULES)
    ]
    suite = gx.ExpectationSuite("lineitem", expectations=rules)
    ways = {
        "layergate.validate": with_layergate,
        "one query per rule": one_query_per_rule,
        "GX on pandas": gx_on_pandas,
    }
    file = database(scale)
    with duckdb.connect(file, read_only=True) as connection, ExitStack() as stack:
        ways |= {name: stack.enter_context(peer(name, file)) for name in PACKAGES}
        rows = connection.execute("select count(*) from clean").fetchall()[0][0]
        print(f"{len(RULES)} rules on {rows:,} rows; {os.cpu_count()} {platform.machine()} cores; medians of {repeats}")
        for table in ("clean", "spoiled"):
            expected = one_query_per_rule(connection, table, suite)  # also reads the table into memory for everyone
            times = {name: [] for name in ways}
            for _ in range(repeats + 1):  # the first round pays for imports, and is left out
                for name, way in ways.items():
                    started = perf_counter()
                    verdicts = way(connection, table, suite)
                    times[name].append(perf_counter() - started)
                    if verdicts != expected:
                        raise SystemExit(f"{name} reached other verdicts on {table}: {verdicts}")
            print(f"\n{table}: {expected.count(False)} rules fail, by every way")
            ours = median(times["layergate.validate"][1:])
            for name, seconds in times.items():
                print(f"  {name:<20}{median(seconds[1:]):7.2f} s    layergate takes {ours / median(seconds[1:]):.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
