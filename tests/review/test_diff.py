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
