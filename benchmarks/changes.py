"""What a build costs when little has changed: three rows of a dimension, or nothing. Times are the model's own."""

import json
from statistics import median

import duckdb
from builds import fresh, run

REPEATS = 5
SUITE = "expectations: [{type: expect_table_row_count_to_be_between, kwargs: {min_value: 1}}]"
"""With it, GX and pandas are imported before any model is timed."""
JOIN = (
    "select f.dt, f.id, f.amount, d.region from {facts} as f left join {{{{ ref('dim_shops') }}}} as d on f.shop = d.id"
)
SUMMARY = "select dt, shop % 100 as region, count(*) as orders, sum(amount) as amount from {} group by 1, 2"


def project(name, tables, **models):
    folder = fresh(name)
    run(folder, "layergate", "init")
    source = {"name": "raw", "schema": "main", "tables": [{"name": table} for table in tables]}
    (folder / "models/sources.yml").write_text(json.dumps({"sources": [source]}))
    for model, sql in models.items():
        (folder / f"models/{model}.sql").write_text(sql)
    (folder / f"expectations/{next(iter(models))}.yml").write_text(SUITE)
    execute(folder, "; ".join(f"create table {table} as {select}" for table, select in tables.items()))
    run(folder, "dbt", "build")
    return folder


def execute(folder, sql):
    with duckdb.connect(folder / "warehouse.duckdb") as connection:
        connection.execute(sql)


def timed(folder, *models, before=None):
    """The median seconds of each model, and what it last said."""
    found = []
    for _ in range(REPEATS):
        if before:
            execute(folder, before)
        run(folder, "dbt", "build", "--threads", "1")
        results = json.loads((folder / "target/run_results.json").read_text())["results"]
        found.append({result["unique_id"].rpartition(".")[2]: result for result in results})
    return [(median(each[model]["execution_time"] for each in found), found[-1][model]["message"]) for model in models]


def report(title, ours, against, target):
    print(f"{title:<46}{ours[0]:6.2f} s against {against[0]:5.2f} s: {ours[0] / against[0]:.2f}x; {target}. {ours[1]}")


def facts(rows, days):
    """Each of 200,000 shops sells on ten days of a year of two million rows."""
    day = f"date '2024-01-01' - {days - 366} + (i * {days} // {rows})::int"
    return f"select i as id, {day} as dt, (i * 7919) % 200000 as shop, (i % 997)::int as amount from range({rows}) t(i)"


def dimension():
    shops = "select i as id, 'region ' || i % 50 as region, md5(i::varchar) as phone from range(200000) t(i)"
    folder = project(
        "changes-dimension",
        {"orders": facts(2_000_000, 366), "shops": shops},
        dim_shops="select * from {{ source('raw', 'shops') }}",
        ods_orders="select * from {{ layergate_days(source('raw', 'orders')) }}",
        dwd_by_day=JOIN.format(facts="{{ layergate_days(ref('ods_orders')) }}"),
        dwd_plain=JOIN.format(facts="{{ ref('ods_orders') }}"),
    )
    for column, target in (("region", "target 0.3x"), ("phone", "target: nothing redone")):
        change = f"update shops set {column} = {column} || '!' where id in (1, 70000, 140001)"
        report(
            f"3 rows of a dimension change their {column}",
            *timed(folder, "dwd_by_day", "dwd_plain", before=change),
            target,
        )


def nothing_new():
    folder = project(
        "changes-none",
        {"orders": facts(20_000_000, 366)},
        dws_by_day=SUMMARY.format("{{ layergate_days(source('raw', 'orders')) }}"),
        dws_plain=SUMMARY.format("{{ source('raw', 'orders') }}"),
    )
    report("Nothing new in 20M rows", *timed(folder, "dws_by_day", "dws_plain"), "target 1x")


def long_window():
    rolling = "{{ layergate_rolling(ref('ods_orders'), sums=['amount'], windows=[365]) }}"
    days = "select * from {{ layergate_days(source('raw', 'orders')) }}"
    long, short = (
        timed(
            project(f"changes-{n}", {"orders": facts(10 * n, n)}, ods_orders=days, dws_rolling=rolling), "dws_rolling"
        )[0]
        for n in (3650, 365)
    )
    report("Nothing new in a window, 3,650 days against 365", long, short, "target 2x")


if __name__ == "__main__":
    dimension()
    nothing_new()
    long_window()
