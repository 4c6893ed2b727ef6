import json

import pytest

from support import between, not_null, unique

pytestmark = pytest.mark.usefixtures("lean_dbt")
PUBLISHED = "from (values (1, 10, 'a'), (2, 20, 'b'), (3, 30, null)) as t (id, amount, note)"


def diff(project, *arguments, passes=True):
    before = {name: project.table(name) for name in project.tables()}, project.results()
    done = project.layergate("diff", *arguments, "--json")
    assert done.returncode == (0 if passes else 1)
    assert ({name: project.table(name) for name in project.tables()}, project.results()) == before
    return json.loads(done.stdout)


def counts(found):
    return found["added"], found["removed"], found["changed"]


@pytest.mark.parametrize("materialized", ["table", "view", "incremental"])
def test_schema_rows_and_columns(project, materialized):
    project.write("layergate.yml", {"samples": "rows"})
    hook = "create or replace table hooked as select random() as r"
    project.model("dwd_orders", PUBLISHED, unique("id"), materialized=materialized, post_hook=hook)
    project.build()
    assert counts(diff(project, "dwd_orders")) == (0, 0, 0)
    working = (
        "from (values (2, 20.5, 'b', 1), (3, 30, 'c', 1), (4, 40, 'd', 1), (5, 0, '', 1)) as t (id, amount, note, n)"
    )
    project.model("dwd_orders", working, materialized=materialized, post_hook=hook)
    found = diff(project, "dwd_orders")
    assert counts(found) == (2, 1, 2)
    assert found["schema"] == ["added n (INTEGER)", "amount was INTEGER, is DECIMAL(11,1)"]
    examples = {column["name"]: column["examples"] for column in found["columns"]}
    assert examples == {"amount": [["2", "20.0", "20.5"]], "note": [["3", None, "c"]]}


def test_a_working_copy_that_would_be_blocked_is_still_compared(project):
    project.model("dwd_orders", PUBLISHED, between("amount", 0))
    project.build()
    project.model("dwd_orders", PUBLISHED.replace("20", "-20"))
    assert counts(diff(project, "dwd_orders", passes=False)) == (1, 1, 0)
    assert counts(diff(project, "dwd_orders", "--key", "ID", passes=False)) == (0, 0, 1)
    assert "would be BLOCKED" in project.layergate("diff", "dwd_orders").stdout
    assert "`amount`" in project.layergate("diff", "dwd_orders", "--key", "amont").stderr


def test_quarantined_rows_are_left_out_and_not_stored(project):
    project.model("dwd_orders", PUBLISHED, unique("id"))
    project.build()
    project.suite("dwd_orders", unique("id"), not_null("note", mostly=0.5, meta={"quarantine": True}))
    assert counts(diff(project, "dwd_orders")) == (0, 1, 0)


def test_personal_values_are_withheld(project):
    project.model("dwd_orders", PUBLISHED.replace("'b'", "'old@example.com'"), unique("id"))
    column = {"name": "note", "config": {"meta": {"pii": True}}}
    project.write("models/schema.yml", {"models": [{"name": "dwd_orders", "columns": [column]}]})
    project.build()
    project.model("dwd_orders", PUBLISHED.replace("'b'", "'new@example.com'"))
    output = project.layergate("diff", "dwd_orders").output
    assert "note: differs in 1 row" in output
    assert "example.com" not in output


def test_python_models_and_buffers(project):
    project.land("orders/2024-03-01.csv", "id,amount\n1,10\n")
    project.new("orders", "--key", "id")
    code = "def model(dbt, session):\n    return dbt.ref('ods_shop_orders').select('id, amount * 2 as twice')\n"
    project.write("models/dwd/dwd_twice.py", code)
    project.build()
    project.edit("models/dwd/dwd_twice.py", "* 2", "* 3")
    assert counts(diff(project, "dwd_twice", "--key", "id")) == (0, 0, 1)
    project.land("orders/2024-03-02.csv", "id,amount\n2,20\n")
    assert counts(diff(project, "buffer_shop_orders")) == (1, 0, 0)
    assert counts(diff(project, "ods_shop_orders")) == (0, 0, 0)


def test_new_and_broken_models(project):
    project.model("dwd_first", "select 1 as id")
    project.build()
    project.model("dwd_orders", PUBLISHED)
    assert diff(project, "dwd_orders")["published_rows"] is None
    project.model("dwd_orders", "select nothing from {{ ref('dwd_first') }}")
    done = project.layergate("diff", "dwd_orders")
    assert done.returncode == 2
    assert "models/dwd/dwd_orders.sql" in done.stderr


def test_published_personal_values_stay_withheld_when_the_working_copy_masks_them(project):
    project.model("ods_people", "select 1 as id, 'old@example.com' as email")
    column = {"name": "email", "config": {"meta": {"pii": True}}}
    project.write("models/schema.yml", {"models": [{"name": "ods_people", "columns": [column]}]})
    project.model("dwd_people", "select id, email as contact, 1 as n from {{ ref('ods_people') }}")
    project.build()
    project.model("dwd_people", "select 1 as id, 'hidden' as contact, 2 as n")
    examples = [column["examples"] for column in diff(project, "dwd_people", "--key", "id")["columns"]]
    assert examples == [[["1", "<pii>", "<pii>"]], [["1", "1", "2"]]]
    project.model("dwd_people", "select emial from {{ ref('ods_people') }}")
    assert "emial" in project.layergate("diff", "dwd_people").stderr


def test_a_header_is_rolled_back_and_nested_types_compare(project):
    project.model("dwd_other", "select 1 as id")
    project.model("dwd_orders", "select 1 as id, {'a': 1} as s")
    project.build()
    header = "delete from dwd_other; create temp macro one() as 1;"
    project.model("dwd_orders", "select one() as id, {'b': 1} as s", sql_header=header)
    assert counts(diff(project, "dwd_orders", "--key", "id")) == (0, 0, 1)
    project.model("dwd_orders", "select 1 as id", sql_header="delete from dwd_other; commit;")
    assert (project.layergate("diff", "dwd_orders").returncode, project.table("dwd_other")) == (2, [(1,)])


def chain(project):
    for day, rows in (("01", "1,10\n2,20\n"), ("02", "2,25\n"), ("05", "3,5\n")):
        project.land(f"orders/2024-03-{day}.csv", f"id,amount\n{rows}")
    project.new("orders", "--key", "id")
    project.write("seeds/rates.csv", "rate\n1\n")
    project.model(
        "tmp_rated",
        "select o.*, rate from {{ ref('buffer_shop_orders') }} as o, {{ ref('rates') }}",
        materialized="ephemeral",
    )
    project.model("dwd_orders", "select dt, id, amount * rate as amount from {{ layergate_days(ref('tmp_rated')) }}")
    project.model("dwd_zip", "{{ layergate_zipper(ref('ods_shop_orders_changes'), key=['id']) }}")
    project.model("dws_mirror", "{{ layergate_mirror(ref('dwd_zip'), every='day') }}")
    project.model("dws_rolling", "{{ layergate_rolling(ref('dwd_orders'), sums=['amount'], windows=[2]) }}")
    project.model("app_total", "select sum(amount) as total from {{ ref('dwd_orders') }}", between("total", 0, 100))
    project.products(sales=("app_total", {"asset_level": "A1"}))
    project.build()


def by_model(found):
    return {each["model"]: (each["new_rows"], *counts(each)) for each in found["models"] if any(counts(each))}


def test_a_selection_is_built_in_order_and_says_what_the_build_then_does(project):
    chain(project)
    (project.root / "landing/orders/2024-03-01.csv").unlink()
    assert by_model(diff(project, "-s", "*", "--exit-code")) == {}
    project.write("seeds/rates.csv", "rate\n2\n")
    project.land("orders/2024-03-06.csv", "id,amount\n4,1\n")
    found = diff(project, "-s", "*", passes=False)
    assert ([each["model"] for each in found["models"] if not each["passes"]], found["products"]) == (
        ["app_total"],
        ["sales"],
    )
    text = project.layergate("diff", "-s", "rates+", "--format", "markdown").stdout
    assert "| `app_total` | `total` | 60 | 120 | +60 |" in text
    assert "- `app_total`: `total must be between 0 and 100`, in 1 row" in text
    assert "| `sales` | A1 | `sales-team` |" in text

    before = project.contents()
    project.suite("app_total", between("total", 0))
    project.build()
    after = project.contents()
    changed = {name: len(rows) for name, rows in after.items() if "." not in name and rows != before[name]}
    assert {name: facts[0] for name, facts in by_model(found).items()} == changed | {"buffer_shop_orders": 3}


def test_production_stands_in_for_what_a_pull_requests_target_lacks(project):
    chain(project)
    project.dbt("parse", "--target-path", "production", "--write-json")
    assert (
        project.layergate("close", "-s", "dwd_orders", "--through", "2024-03-01", "--reason", "Booked").returncode == 0
    )
    project.set_target("ci", project.target("dev") | {"schema": "ci"})
    project.edit("models/dwd/dwd_orders.sql", "amount * rate", "amount + 1")
    found = {each["model"]: each for each in diff(project, "-s", "state:modified+", "--state", "production")["models"]}
    assert found.keys() == {"dwd_orders", "dws_rolling", "app_total"}
    assert found["dwd_orders"]["closed"]["days"] == ["2024-03-01"]
    assert found["app_total"]["totals"] == [{"name": "total", "published": 60, "new": 62}]
    project.edit("models/dwd/dwd_orders.sql", "amount + 1", "amont")
    done = project.layergate("diff", "-s", "dwd_orders+", "--state", "production")
    assert done.returncode == 1 and "Not built, since dwd_orders does not build" in done.stdout


def test_production_is_only_read(project):
    chain(project)
    project.suite("dwd_orders", between("amount", 0, 15, severity="warning", meta={"quarantine": True}))
    project.dbt("parse", "--target-path", "production", "--write-json")
    own = project.target("dev")
    elsewhere = own | {"path": str(project.root / "ci.duckdb")}
    project.set_target("ci", elsewhere)
    done = project.layergate("diff", "-s", "dwd_orders+", "--state", "production")
    assert done.returncode == 1 and "Traceback" not in done.output
    project.set_target("ci", elsewhere | {"attach": [{"path": own["path"], "read_only": True}]})
    found = diff(project, "-s", "dwd_orders+", "--state", "production")["models"]
    assert [each["totals"] != [] for each in found] == [True] * 3
