"""`review` and `impact` against `dbt compile`, on generated projects of 100 and 1,000 models."""

from statistics import median

from builds import fresh, run

REPEATS = 3
MODEL = """\
with kept as (
    select * from {{{{ ref('{parent}') }}}} where amount > 0
),

totals as (
    select store, sum(amount) as total from kept group by store
)

select kept.id, kept.store, kept.amount, kept.amount / nullif(totals.total, 0) as share
from kept
left join totals on kept.store = totals.store
"""
COMMANDS = {
    "dbt compile": ["dbt", "compile"],
    "review": ["layergate", "review"],
    "impact": ["layergate", "impact", "ods_shop_orders.amount"],
}


def generated(count):
    """Chains of ten models below one root, so that the root's column reaches them all."""
    folder = fresh(f"review-{count}")
    run(folder, "layergate", "init")
    (folder / "models" / "ods" / "ods_shop_orders.sql").write_text("select 1 as id, 1 as store, 1 as amount")
    for number in range(count - 1):
        parent = f"dwd_shop_m{number - 1}" if number % 10 else "ods_shop_orders"
        (folder / "models" / "dwd" / f"dwd_shop_m{number}.sql").write_text(MODEL.format(parent=parent))
    (folder / "expectations" / "dwd").mkdir()
    (folder / "expectations" / "dwd" / "_layer.yml").write_text(
        "expectations: [{type: expect_column_values_to_not_be_null, kwargs: {column: id}}]"
    )
    run(folder, "dbt", "parse")
    return folder


def main():
    for count in (100, 1000):
        folder = generated(count)
        runs = [{name: run(folder, *line, expect=(0, 1)) for name, line in COMMANDS.items()} for _ in range(REPEATS)]
        seconds = {name: median(one[name] for one in runs) for name in COMMANDS}
        print(f"{count:,} models; medians of {REPEATS}")
        for name, taken in seconds.items():
            print(f"  {name:<12}{taken:6.2f} s  {taken / seconds['dbt compile']:.2f}x")


if __name__ == "__main__":
    main()
