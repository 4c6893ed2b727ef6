"""`layergate new`, then `dbt build`, with no edit."""

import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from support import not_null

DAYS = {"2024-01-01": [(1, 5), (2, 6)], "2024-01-02": [(1, 7), (1, 8)]}


def test_each_format_gives_the_right_current_rows_and_history(project):
    def lines(messages):
        return "".join(json.dumps(message) + "\n" for message in messages)

    for day, pairs in DAYS.items():
        rows = [{"id": key, "qty": qty} for key, qty in pairs]
        project.land(f"csv/{day}.csv", "id,qty\n" + "".join(f"{key},{qty}\n" for key, qty in pairs))
        project.land(f"jsonl/{day}.jsonl", lines(rows))
        pq.write_table(pa.Table.from_pylist(rows), project.land(f"parquet/{day}.parquet", b""))
        canal = {"table": "orders", "type": "INSERT", "isDdl": False, "es": 1}
        project.land(
            f"canal/{day}.jsonl", lines(canal | {"data": [{k: str(v) for k, v in row.items()}]} for row in rows)
        )
        project.land(
            f"debezium/{day}.json", lines({"op": "c", "after": row, "source": {"table": "orders"}} for row in rows)
        )
    formats = ["csv", "jsonl", "parquet", "canal", "debezium"]
    for name in formats:
        assert f"format: {name}" in project.new(name, "--key", "id", "--history")

    project.build()

    first, second = map(date.fromisoformat, DAYS)
    for name in formats:
        assert project.table(f"ods_shop_{name}", "id, qty, dt") == [(1, 8, second), (2, 6, first)]
        assert project.table(f"dwd_shop_{name}_zip") == [
            (1, 5, first, second),
            (1, 8, second, date.max),
            (2, 6, first, date.max),
        ]

    project.land("csv/2024-01-03.csv", "id,qty\n,9\n")
    assert "id must not be null" in project.build("-s", "+dwd_shop_csv_zip", passes=False)
    assert project.status()["dwd_shop_csv_zip"] == "skipped"


def test_own_layer_names_and_odd_column_names_work(project):
    layers = {"stg": {"reads": ["source"]}, "dwb": {"reads": ["stg", "dwb"]}, "ads": {"reads": ["dwb"]}}
    project.write("layergate.yml", json.dumps({"layers": layers}))
    header = ["Order ID", "select", "dt", "_file", "{{ 1/0 }}", 'a "b', "名前", "valid_from", "NO", "itemName"]
    project.land("orders/2024-01-01.jsonl", json.dumps(dict(zip(header, range(10), strict=True))))
    project.new("orders", "--key", "order_id", "--history")
    project.build()

    assert {name: model["layer"] for name, model in project.results().items()} == {
        "stg_shop_orders": "stg",
        "dwb_shop_orders": "dwb",
        "ads_shop_orders_zip": "ads",
    }
    names = ["order_id", "select", "dt", "source_file", "1_0", "a_b", "名前", "source_valid_from", "no", "item_name"]
    assert project.table("dwb_shop_orders", ", ".join(f'"{name}"' for name in names)) == [tuple(range(10))]
    assert project.table("dwb_shop_orders", "_dt") == [(date(2024, 1, 1),)]


def test_mistakes_are_named_and_write_nothing(project):
    project.land("orders/2024-01-01.csv", "id,day\n1,01/02/2024\n")
    files = ["--files", "landing/orders"]
    mistakes = {
        "Pass --date-format '%d/%m/%Y' or --date-format '%m/%d/%Y'": ["orders", *files],
        "Did you mean `id`?": ["orders", *files, "--key", "idd"],
        "--history needs the table's key": ["orders", *files, "--history"],
        "is not one": ["orders", "--files", "nowhere"],
        "only letters, digits and underscores": ["../orders", *files],
        "There is no parquet file": ["orders", *files, "--format", "parquet"],
    }
    for says, arguments in mistakes.items():
        done = project.layergate("new", "shop", *arguments)
        assert (done.returncode, says in done.stderr) == (2, True), says
    assert not list(project.root.glob("models/**/*.sql"))

    project.new("orders", "--date-format", "%d/%m/%Y")
    assert (
        "exists, and nothing was written"
        in project.layergate("new", "shop", "orders", *files, "--date-format", "%d/%m/%Y").stderr
    )


def test_a_file_source_can_have_a_suite_and_keeps_its_pii_out_of_a_misfit_message(project):
    project.land("people/2024-01-01.csv", "id,phone\n1,5551234\n")
    project.new("people")
    project.edit(
        "models/buffer/shop/source_shop_people.yml",
        "- name: phone\n",
        "- name: phone\n            config: {meta: {pii: true}}\n",
    )
    project.write("expectations/shop.people.yml", {"expectations": [not_null("id")]})
    project.build()
    project.land("people/2024-01-02.csv", "id,phone\n2,555-SECRET\n")
    output = project.build(passes=False)
    assert ("phone = <pii> does not fit" in output, "SECRET" in output) == (True, False)
    project.land("people/2024-01-02.csv", "id,phone\n,5559999\n")
    assert "BLOCKED  shop.people" in project.build(passes=False)


def test_a_mark_on_the_ods_hides_the_files_column_too_and_leaves_the_zippers_others(project):
    project.land("people/2024-01-01.csv", "id,Full Name,town\n1,Hidden,Oslo\n")
    project.new("people", "--key", "id", "--history")
    project.write(
        "models/ods/shop/ods_shop_people.yml",
        {
            "models": [
                {"name": "ods_shop_people", "columns": [{"name": "full_name", "config": {"meta": {"pii": True}}}]}
            ]
        },
    )
    project.build()
    for model in ("buffer_shop_people", "dwd_shop_people_zip"):
        shown = project.layergate("profile", model).stdout
        assert ("Hidden" in shown, "Oslo" in shown) == (False, True), model
