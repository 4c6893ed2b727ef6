"""`layergate new`, then `dbt build`, with no edit."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from landing.helpers import workbook
from layergate.commands.new import Wishes, add_table
from layergate.errors import UserError
from layergate.project.place import Place
from support import not_null

pytestmark = pytest.mark.usefixtures("lean_dbt")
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
    assert "`phone` holds phone numbers, so it is marked `pii`" in project.new("people")
    project.edit("models/buffer/shop/source_shop_people.yml", "data_type: varchar", "data_type: bigint")
    project.write("expectations/shop.people.yml", {"expectations": [not_null("id")]})
    project.build()
    project.land("people/2024-01-02.csv", "id,phone\n2,555-SECRET\n555-SECRET,3\n")
    output = project.build(passes=False)
    assert "id = <pii> does not fit" in output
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


def test_snapshots_business_dates_flattened_logs_folders_and_workbooks_build_as_written(project):
    first, second = date(2024, 3, 1), date(2024, 3, 2)

    def change(key, deleted):
        return json.dumps({"id": key, "userId": 7, "user_id": 8, "home": {"zip": "007"}, "__deleted": deleted}) + "\n"

    project.land("products/products.csv", "code,price\n1.1,0.10\n1.10,0.20\n")
    project.land("orders/2024-03-02.csv", "id,Placed At\n1,2024-03-01 23:30:00\n2,2024-03-02 00:30:00\n")
    project.land("users/2024-03-01.jsonl", change(1, "false") + change(2, "false"))
    project.land("users/2024-03-02.jsonl", change(1, "true"))
    for hour in ("09", "10"):
        project.land(f"clicks/year=2024/month=03/day=01/hour={hour}/part.csv", "n\n1\n")
    project.land("costs/2024-03-02.xlsx", workbook(Q1=[["Costs"], ["code", "day"], ["007", first]], Q2=[["x"]]))

    project.land("leads/2024-03-01.csv", 'id,_sdc_deleted_at\n1,""\n2,NULL\n3,\\N\n4,\n5,\n')
    project.land("deals/2024-03-01.csv", "id,_fivetran_deleted\n1,0\n2,0\n1,1\n")
    project.land("brands/2024-03-01.csv", "name,n\nEsso,1\nShell,2\nTotal,3\n")

    project.new("leads", "--key", "id")
    project.land("leads/2024-03-02.csv", "id,_sdc_deleted_at\n5,2024-03-02T10:00:00Z\n")
    project.new("deals", "--key", "id")
    project.new("brands", "--skip-footer", "0")
    assert "taken for the whole table" in project.new("products", "--key", "code")
    project.new("orders", "--key", "id", "--date-column", "placed_at")
    assert "flattened change log" in project.new("users", "--key", "id", "--history")
    project.new("clicks")
    project.new("costs", "--sheet", "Q1", "--skip", "1", "--header", "true", "--date-column", "day")
    project.layergate("build", "--date", "2024-03-01", "-s", "+ods_shop_products")
    assert project.table("ods_shop_products", "code, price") == [("1.1", Decimal("0.10")), ("1.10", Decimal("0.20"))]
    project.land("products/products.csv", "code,price\n1.10,0.20\n")
    project.build()

    assert project.table("ods_shop_products", "code") == [("1.10",)]
    assert project.table("dwd_shop_orders", "id, dt") == [(1, first), (2, second)]
    assert project.table("ods_shop_users", "id, user_id_2, user_id, home_zip") == [(2, 7, 8, "007")]
    assert project.table("dwd_shop_users_zip", "id, valid_to") == [(1, second), (2, date.max)]
    assert project.table("ods_shop_clicks", "n, hour, dt") == [(1, "09", first), (1, "10", first)]
    assert project.table("ods_shop_leads", "id") == [(1,), (2,), (3,), (4,)]
    assert project.table("ods_shop_deals", "id") == [(2,)]
    assert project.table("ods_shop_brands", "name") == [("Esso",), ("Shell",), ("Total",)]
    assert project.table("ods_shop_costs", "code, dt") == [("007", first)]


class User:
    """Gives these answers in turn. None is what no terminal gives."""

    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    def offer(self, question, choices):
        self.questions.append(question)
        return self.answers.pop(0)

    ask = progress = staticmethod(lambda *_: None)


def test_full_exports_and_business_dates_are_offered_and_never_assumed(project):
    def new(table, user, folder="full", **wishes):
        files = str(project.root / "landing" / folder)
        return add_table(Place(project.root), "shop", table, files, Wishes(["id"], **wishes), user, None)

    for day, keys in enumerate(["123", "1234", "124"], start=1):
        rows = "".join(f"{key},2024-01-0{key},\n" for key in keys)
        project.land(f"full/2024-03-0{day}.csv", f"id,since,until\n{rows}")
        project.land(f"changes/2024-03-0{day}.csv", f"id\n{day}\n")

    hinted = new("hinted", User(None, None))
    assert (hinted.inferred.spec.snapshot, any("dwd" in path for path in hinted.written)) == (False, False)
    assert all(hint in " ".join(hinted.inferred.notes) for hint in ("pass --snapshot", "since, pass --date-column"))
    chosen = new("chosen", User("yes", "since"), text=["id"])
    assert (chosen.inferred.spec.snapshot, chosen.inferred.fields[0].type) == (True, "varchar")
    assert 'by="since"' in project.read("models/dwd/shop/dwd_shop_chosen.sql")
    assert new("changes", User(), "changes").inferred.notes == []
    with pytest.raises(UserError, match=r"`until` does not hold one\. These do: since"):
        new("wrong", User(None), date_column="until")
