"""Landed files on their way into the warehouse: unreadable lines, awkward names, and files that 0.4.0 loaded."""

import json
import shutil

import pytest

from landing.test_reports import SUBTOTALS, sheet
from partitions.feeds import D1, D2, D3, land
from partitions.released import released
from support import between, rule

pytestmark = [pytest.mark.usefixtures("lean_dbt"), pytest.mark.engines("duckdb", "postgres")]
SOURCE = "models/buffer/shop/source_shop_{}.yml"
GOOD = " / ".join(f"{n},{n}" for n in range(10, 30))


def held(project, columns="_file, _line, _cause"):
    return project.rows(f"select {columns} from {project.schema}_audit.buffer_shop_orders__quarantine order by 1, 2")


def test_unreadable_lines_go_to_quarantine_up_to_a_share_and_leave_when_the_file_is_corrected(project):
    land(project, "orders", D1, f"id,n / {GOOD} / 7")
    project.new("orders", "--bad-rows", "15%")
    land(project, "orders", D1, f'id,n / 1,x / 2,2,2 / 3,"3 / {GOOD} / 4,-4')
    limit = rule("quarantine_to_stay_within", max_rows=2, severity="warning")
    project.suite("buffer_shop_orders", between("n", 0, mostly=0.5, meta={"quarantine": True}), limit)

    assert "4 rows quarantined" in project.build()
    assert len(project.table("ods_shop_orders")) == 20
    assert held(project, "_rule, _line, _day, dt")[:3] == [("bad_rows", line, D1, D1) for line in (2, 3, 4)]
    assert [row[2].split(".")[0] for row in held(project)[:3]] == [
        "`n` does not fit BIGINT exactly",
        "This line has 3 fields, and the header has 2",
        "A quote opens here and never closes, so the file looks truncated",
    ]
    assert "bad_rows" in project.layergate("quarantine", "buffer_shop_orders").output
    assert [incident["rules"] for incident in project.incidents()] == [["bad_rows"]]
    assert "4 rows" in project.layergate("monitor").output

    land(project, "orders", D1, f"id,n / 1,x / 2,x / 3,x / 4,x / {GOOD}")
    assert "4 of 24 lines cannot be read. `bad_rows` allows 15%" in " ".join(project.build(passes=False).split())
    assert len(held(project)) == 4

    land(project, "orders", D1, f"id,n / 1,1 / {GOOD}")
    project.build()
    assert (len(project.table("ods_shop_orders")), held(project)) == (21, [])
    assert not any("bad_rows" in incident["rules"] for incident in project.incidents())


def test_the_unreadable_lines_of_an_archived_file_stay_in_quarantine_and_never_become_rows(project):
    def lines(*numbers):
        return "".join(json.dumps({"id": n}) + "\n" if n else "{broken\n" for n in numbers)

    first = project.land("orders/a.jsonl", lines(1, None, 2))
    project.new("orders", "--bad-rows", "50%")
    project.build()
    first.unlink()
    project.land("orders/b.jsonl", lines(3, 4, None))
    project.build()
    assert project.table("buffer_shop_orders", "id") == [(1,), (2,), (3,), (4,)]
    assert held(project, "_file, _line") == [("a.jsonl", 2), ("b.jsonl", 3)]

    project.land("orders/b.jsonl", lines(3, 4) + '{"id": 5')
    assert "looks truncated" in project.build(passes=False)
    project.edit(SOURCE.format("orders"), "format: jsonl", "format: jsonl\n              snapshot: true")
    assert "a lost line changes other rows" in " ".join(project.dbt("build").output.split())


def test_new_gives_each_column_a_name_that_works(project):
    long = "How satisfied were you with the delivery of your order, on a scale of 1 to 5"
    land(project, "boxes", D1, f'xmin,XMAX,"{long}?","{long}!",,n,n / 1,2,3,4,5,6,7')
    project.new("boxes", "--key", "xmin", "--history")
    project.build()
    names, [row] = project.query("select * from ods_shop_boxes")
    assert row[:7] == (1, 2, 3, 4, 5, 6, 7)
    assert [*names[:2], *names[4:7]] == ["source_xmin", "source_xmax", "column_5", "n", "n_2"]


def test_an_upgrade_loads_again_only_the_days_that_now_block_or_read_better(project, tmp_path_factory):
    old_release = released("2dc1be9", tmp_path_factory.mktemp("old"))

    def change(was, n, lsn):
        source = {"db": "d", "table": "t", "lsn": lsn, "ts_ms": lsn}
        before, after = ({"id": 1, "n": value, "tags": {"it's": [1.5, True, "é"]}} for value in (was, n))
        return json.dumps({"op": "u", "before": before, "after": after, "source": source}) + "\n"

    for day, merged in ((D1, []), (D2, ["A2:A3"])):
        project.land(f"areas/{day}.xlsx", sheet([["area", "n"], ["north", 1], [None, 5]], merged=merged))
    land(project, "sales", D1, "who,n / a,1")
    project.land(f"sales/{D2}.csv", SUBTOTALS)
    project.land(f"stock/{D1}.jsonl", change(0, 1, 10) + change(1, 2, 20))
    shutil.rmtree(project.root / "macros/layergate")
    old_release(project, "layergate", "init")
    for table, *options in (["areas"], ["sales"], ["stock", "--key", "id"]):
        old_release(project, "layergate", "new", "shop", table, "--files", f"landing/{table}", *options)
    old_release(project, "dbt", "build")
    project.layergate("init")

    assert f"{D2}.csv, line 4" in project.build(passes=False)
    written = {name: (r["status"], r["first_day"], r["last_day"]) for name, r in project.results().items()}
    assert written["buffer_shop_areas"] == ("published", str(D2), str(D2))
    assert written["buffer_shop_stock"] == ("published", None, None)
    assert project.rows("select area from ods_shop_areas where n = 5 order by dt") == [(None,), ("north",)]

    project.edit(SOURCE.format("sales"), "format: csv", "format: csv\n              skip_rows: subtotal")
    project.land(f"stock/{D3}.jsonl", change(0, 1, 10))
    assert "1 redelivered" in project.build()
    assert project.rows("select sum(n) from ods_shop_sales") == [(20,)]
    assert project.table("ods_shop_stock", "n") == [(2,)]
    assert project.layergate("build", "--dry-run").stdout == "Every day is current.\n"
