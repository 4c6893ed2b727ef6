"""The gate's time at ten times the rows and at ten times the models. It writes about 6 GB to .bench/."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from time import perf_counter

import duckdb
import yaml
from builds import fresh, run, status
from lineitem import RULES, parquet

MEMORY_LIMIT_MB = 1000
REPEATS = 3


def stored(scale):
    file = parquet(scale).with_name("clean.duckdb")
    with duckdb.connect(file) as connection:
        connection.execute("set enable_progress_bar = false")
        connection.execute("create table if not exists lineitem as from read_parquet(?)", [str(parquet(scale))])
    return file


def validate(file):
    """Seconds, and the process's peak memory in MB. It runs in a process of its own."""
    import great_expectations as gx

    import layergate
    from layergate.rules.registry import expectation_class

    suite = gx.ExpectationSuite(
        "rules", expectations=[expectation_class(f"expect_{k}")(**kwargs) for k, kwargs, _ in RULES]
    )
    with duckdb.connect(file, read_only=True, config={"memory_limit": f"{MEMORY_LIMIT_MB}MB"}) as connection:
        connection.execute("set enable_progress_bar = false")
        started = perf_counter()
        if not layergate.validate(connection, "lineitem", suite).success:
            raise SystemExit("The clean table failed a rule.")
        return perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def many_models(count):
    """Chains of ten models, each with the three rules of its layer's suite."""
    folder = fresh(f"models-{count}")
    run(folder, "layergate", "init")
    for number in range(count):
        source = f"{{{{ ref('dwd_m{number - 1}') }}}}" if number % 10 else "range(1000) as t (id)"
        (folder / "models" / "dwd" / f"dwd_m{number}.sql").write_text(f"select id from {source}")
    kinds = {"not_be_null": {}, "be_unique": {}, "be_between": {"min_value": 0}}
    rules = [
        {"type": f"expect_column_values_to_{kind}", "kwargs": {"column": "id", **more}} for kind, more in kinds.items()
    ]
    (folder / "expectations" / "dwd").mkdir()
    (folder / "expectations" / "dwd" / "_layer.yml").write_text(yaml.safe_dump({"expectations": rules}))
    return folder


def main():
    files = {scale: in_a_process(stored, scale) for scale in (1, 10)}
    runs = [{scale: in_a_process(validate, file) for scale, file in files.items()} for _ in range(REPEATS)]
    seconds = {scale: median(one[scale][0] for one in runs) for scale in files}
    print(f"20 rules from a cold start, with memory_limit {MEMORY_LIMIT_MB} MB; medians of {REPEATS}")
    for scale in files:
        print(f"  scale {scale:<4}{seconds[scale]:6.2f} s, peak {max(one[scale][1] for one in runs):,.0f} MB")
    print(f"  ten times the rows take {seconds[10] / seconds[1]:.1f}x")

    gate = {}
    print("The gate's time in one build, on one thread")
    for count in (100, 1000):
        folder = many_models(count)
        whole = run(folder, "dbt", "build", "--threads", "1")
        gate[count] = sum(model["gate_seconds"] for model in status(folder).values())
        print(f"  {count:>5} models {gate[count]:6.2f} s, of {whole:.1f} s")
    print(f"  ten times the models take {gate[1000] / gate[100]:.1f}x")


if __name__ == "__main__":
    main()
