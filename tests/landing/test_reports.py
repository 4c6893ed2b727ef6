"""Reports made for people: nothing that is not a row of the table is loaded, and no value is dropped in silence."""

import io
import json
import re
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
import xlsxwriter
from upath import UPath

from landing.helpers import as_declared, as_found, loaded, put, suggested, workbook
from layergate import storage
from layergate.errors import UserError
from layergate.landing.fields import Field
from layergate.landing.folder import list_files
from layergate.project.files import Files

TYPES = {"who": "varchar", "n": "bigint"}
SUBTOTALS = "who,n\na,1\nb,2\nNorth subtotal,3\nc,4\nd,5\nSouth subtotal,9\ne,7\n"
ROWS = [("a", 1), ("b", 2), ("c", 4), ("d", 5), ("e", 7)]


def types(inferred):
    return {field.name: field.type for field in inferred.fields}


def sheet(rows, *, merged=(), formats=None, table=None):
    sink = io.BytesIO()
    with xlsxwriter.Workbook(sink, {"in_memory": True}) as book:
        page = book.add_worksheet("S")
        for cells in merged:
            page.merge_range(cells, "")
        if table:
            page.add_table(*table)
        for line, place, cell in ((n, *pair) for n, row in enumerate(rows) for pair in enumerate(row)):
            shown = book.add_format({"num_format": formats[place]}) if place in (formats or ()) else None
            if isinstance(cell, tuple):
                page.write_formula(line, place, cell[0], None, cell[1])
            elif cell is not None:
                page.write(line, place, cell, shown)
    return sink.getvalue()


def rewritten(content, change):
    sink = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(sink, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if "sheet1.xml" in name else old.read(name))
    return sink.getvalue()


def test_subtotals_block_by_line_and_load_with_the_option_that_is_named(tmp_path):
    said = as_declared(tmp_path, SUBTOTALS, TYPES)
    assert re.match(r"./f.csv:4 .* looks like a total.*`skip_rows: ", said)
    assert "North" not in said
    with pytest.raises(UserError, match=r"f.csv:4: .*--skip-rows"):
        as_found(tmp_path, SUBTOTALS)
    assert as_declared(tmp_path, SUBTOTALS, TYPES, **suggested(said)) == ROWS
    inferred, rows = as_found(tmp_path, SUBTOTALS, skip_rows="subtotal")
    assert (rows, inferred.notes) == (ROWS, ["f.csv has 2 lines that `skip_rows` leaves out: 4, 7."])
    assert "f.csv:7 " in as_declared(tmp_path, SUBTOTALS, TYPES, skip_rows="North")
    assert len(as_declared(tmp_path, SUBTOTALS, TYPES, keep_rows="subtotal")) == 7
    assert "cannot be used" in as_declared(tmp_path, SUBTOTALS, TYPES, skip_rows="(")


@pytest.mark.parametrize("formula", ["=SUBTOTAL(9,B2:B3)", "=SUM(B2:B3)", "=B2+B3", "=AVERAGE(B2:B3)"])
def test_a_formula_shows_a_subtotal_whatever_its_label(tmp_path, formula):
    content = sheet([["who", "n"], ["a", 1], ["b", 2], ["North", (formula, 3)], ["c", ("=SUM(A2:A3)", 4)]])
    assert re.match(r"./f.xlsx:4 .*`skip_rows", as_declared(tmp_path, content, TYPES, "f.xlsx"))
    assert as_declared(tmp_path, content, TYPES, "f.xlsx", skip_rows="^North") == ROWS[:3]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        pytest.param("who,n\nTotal,7\na,3\nb,4\n", 2, id="on top"),
        pytest.param("who,n\na,1\nb,2\n,3\nc,4\nd,5\n,9\ne,1\n", 4, id="without a label"),
        pytest.param("who,n\na,5\nTotal,5\n", 3, id="of one row"),
        pytest.param("area,who,n\nx,a,1\nx,b,2\nx,Total,3\ny,c,4\n", 4, id="beside its group"),
        pytest.param("no,who,n\n1,a,10.25\n2,b,1000.5\n3,Total North,1010.75\n4,c,4\n", 4, id="with a number of its own"),
        pytest.param("who;n\na;1.000,50\nb;2,25\nSumme Nord;1.002,75\nc;4\n", 4, id="in German"),
        pytest.param("who,n\na,1\nb,2\n小计,3\nc,4\n", 4, id="in Chinese"),
        pytest.param("who,city,n\na,x,1\nb,y,2\nTotal,,1.5\nc,z,4\n", 4, id="a mean"),
        pytest.param("who,n\na,10.1\nb,2000.1\nc,30.1\nTotal EU,2040.4\n", 5, id="rounded"),
        pytest.param("who,n\nTotal,60001\na,10000\nb,20000\nc,30000\n", 2, id="rounded, on top"),
        pytest.param("who,n\na,7:30\nb,8:15\nc,6:00\nTotal hours,21:45\n", 5, id="of hours"),
        pytest.param("who,n\na,50%\nb,30%\nc,20%\nTotal sales,100%\n", 5, id="of shares"),
        pytest.param("who,x,All\na,10,30\nb,15,40\nAll,25,70\n", 4, id="a margin of pandas"),
        pytest.param("who,n\na,120\nb,140\nc,190\nAverage,150\n", 5, id="an average"),
        pytest.param("Tag;Text;n\n21.12.2026;a;1200\n22.12.2026;b;30\n;Gesamtbetrag;1230\n", 4, id="in one word"),
    ],
)  # fmt: skip
def test_other_totals_block_too(tmp_path, content, line):
    with pytest.raises(UserError, match=f"f.csv:{line}: This looks like a total"):
        as_found(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "who,n\na,1\nb,2\nTotal Wine,8\nTotalEnergies,11\nc,4\n",
        "who,n\nShell,5\nBP,6\nTotal,7\nEsso,4\n",
        "who,n\na,1\nb,5\nColgate Total,9\n",
        "id,who,n\n1,a,1\n2,b,2\n3,Total hip replacement,3\n4,c,\n",
        "who,note,n\na,x,1\nb,y,2\nc,the total was paid,3\n",
        "grade,n\nGood,10\nPoor,3\nBad,5\nAverage,20\n",
        "who,x,y\na,,\nb,1,2\nc,3,4\nd,5,\n",
        "who,total\na,1\nb,2\nc,3\nd,\n",
        "who,n\nnorth,1\n,1\n,2\nsouth,7\n,3\n",
    ],
)
def test_an_ordinary_row_loads_though_it_has_the_word_or_adds_up(tmp_path, content):
    assert len(as_found(tmp_path, content)[1]) == content.count("\n") - 1


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        pytest.param("who,x,y\nFruit,,\na,1,2\nb,3,4\nVeg,,\nc,5,6\nd,7,8\n", 4, id="headings"),
        pytest.param("who\nAnn\nBob\n(2 rows)\n", 2, id="a count of rows"),
        pytest.param("day,who,x,y\n,Opening balance,,9\n2024-01-02,a,1,8\n2024-01-03,b,2,6\n", 2, id="a balance"),
        pytest.param("who,x\na,1\nb,2\n\nDate downloaded 12/03/2025 3:00 pm", 2, id="a note without a line end"),
    ],
)
def test_other_lines_that_are_no_rows_block_until_the_named_option_is_set(tmp_path, content, rows):
    kinds = dict.fromkeys(content.partition("\n")[0].split(","), "varchar")
    assert len(as_declared(tmp_path, content, kinds, **suggested(as_declared(tmp_path, content, kinds)))) == rows


@pytest.mark.parametrize(
    ("rows", "last"),
    [("a,$1.00\nb,$2.50", "Gym,$20.00"), ("a,1,2\nb,3,4", "West,35,"), ("Ann,Rome\nBo,Oslo", "Di,Graz")],
)
def test_a_file_that_comes_without_its_footer_keeps_its_last_row(tmp_path, rows, last):
    header = ",".join(["who", "n", "m"][: last.count(",") + 1])
    said = as_declared(tmp_path, f"{header}\n{rows}\n{last}\n", {"who": "varchar"}, skip_footer=1)
    assert "f.csv:4 None=None This looks like data, but it would be skipped" in said
    for footer in ("Records,2", "Exported by CRM,", "Checked:,yes"):
        assert len(as_declared(tmp_path, f"{header}\n{rows}\n{footer}\n", {"who": "varchar"}, skip_footer=1)) == 2


def test_an_unreadable_line_does_not_hide_the_total(tmp_path):
    lines = [f"n{i},{100 + i}{',x' * (i == 7)}" for i in range(100)]
    content = "\n".join(["who,n", *lines, "Total units,14950", ""])
    assert "f.csv:102 None=None This looks like a total" in as_declared(tmp_path, content, TYPES, bad_rows="5%")


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(tmp_path):
    content = 'id,who,n\n1,"Big pipe,10\n2,nut,20\n3,pipe 5",30\n4,bolt,1\n'
    assert "f.csv:2 None=None A quote opens here, and the lines" in as_declared(tmp_path, content, TYPES)
    assert len(as_declared(tmp_path, content, TYPES, keep_rows="Big pipe")) == 2
    assert len(as_declared(tmp_path, 'id,who,n\n1,"Smith, J\n12 Main St, Town",30\n', TYPES)) == 1


def test_a_bare_word_above_footnotes_is_one_of_them(tmp_path):
    content = "who,a,b,c\nx,1,2,3\ny,4,5,6\nz,7,8,1\nSome,,,\n,also write,,\n,,down,here\n"
    with pytest.raises(UserError, match=r"f.csv:5: .*--skip-footer 3"):
        as_found(tmp_path, content)


def test_a_brokers_closing_total_is_no_transaction(tmp_path):
    kinds = dict.fromkeys(["Date", "Action", "Symbol", "Description", "Amount"], "varchar")
    rows = '01/13/2024,Buy,AAA,Apples,"-$1,000.00"\n01/14/2024,Sell,BBB,Beans,$20.10\n'
    content = f'{",".join(kinds)}\n{rows}Transactions Total,,,,"-$26,582.91"\n'
    assert re.match(r"./f.csv:4 .* looks like a total.*`skip_footer: 1`", as_declared(tmp_path, content, kinds))
    with pytest.raises(UserError, match=r"f.csv:4: .*--skip-footer 1"):
        as_found(tmp_path, content)
    assert [row[2] for row in as_declared(tmp_path, content, kinds, skip_footer=1)] == ["AAA", "BBB"]


SERIES = [
    [None, "Men", "Women"],
    ["Unit", "000", "Percent"],
    ["Series Start", date(1978, 2, 1), date(1978, 2, 1)],
    ["Series ID", "A8442", "A8443"],
    [date(2024, 1, 1), 10.5, 11.5],
    [date(2024, 2, 1), 12.5, 13.5],
    [date(2024, 3, 1), 14.5, 15.5],
    [],
    ["(a) Estimates are revised each quarter."],
]


def test_units_and_footnotes_need_a_range_and_the_columns_keep_their_names(tmp_path):
    content = workbook(S=SERIES)
    with pytest.raises(UserError, match="--range A5:C"):
        as_found(tmp_path, content, "f.xlsx")
    with pytest.raises(UserError, match=r"f.xlsx:9: .*--skip-footer 1"):
        as_found(tmp_path, content, "f.xlsx", range="A5:C")
    for options in ({"range": "A5:C7"}, {"range": "$a$5:c", "skip_footer": 1}):
        inferred, rows = as_found(tmp_path, content, "f.xlsx", **options)
        assert types(inferred) == {"column_1": "date", "Men": "decimal(38, 2)", "Women": "decimal(38, 2)"}
        assert rows == [tuple(row) for row in SERIES[4:7]]
    as_text = dict.fromkeys(types(inferred), "varchar")
    assert "`range: A5:C`" in as_declared(tmp_path, content, as_text, "f.xlsx")


@pytest.mark.parametrize(("cells", "line"), [("A1:B3", 4), ("A3:B", 2)])
def test_a_range_that_a_later_file_has_outgrown_blocks(tmp_path, cells, line):
    said = as_declared(tmp_path, "who,n\na,1\nb,2\nc,4\n", TYPES, range=cells)
    assert f"f.csv:{line} None=None This looks like data, but it is just outside" in said


def test_a_range_or_a_named_table_is_read_alone(tmp_path):
    rows = [["Sales"], [None, "who", "n", None, "check"], [None, "a", 1, None, 9], [None, "b", 2], [None, "Total", ("=1", 3)]]  # fmt: skip
    columns = [{"header": "who"}, {"header": "n", "total_function": "sum"}]
    content = sheet(rows, table=("B2:C5", {"name": "Sales", "total_row": True, "columns": columns}))
    for cells in ("sales", "B2:C4"):
        inferred, found = as_found(tmp_path, content, "f.xlsx", range=cells)
        assert (types(inferred), found) == (TYPES, ROWS[:2])
    assert suggested(as_declared(tmp_path, content, TYPES, "f.xlsx")) == {"range": "Sales"}
    assert "Did you mean `Sales`" in as_declared(tmp_path, content, TYPES, "f.xlsx", range="Sale")
    alone = sheet([row[:3] for row in rows[:4]], table=("B2:C5", {"total_row": True, "columns": columns}))
    assert as_declared(tmp_path, rewritten(alone, lambda xml: xml.replace("</f><v>0", "</f><v>3")), TYPES, "f.xlsx") == ROWS[:2]  # fmt: skip


def test_a_merged_label_is_on_each_row_and_a_merged_number_blocks(tmp_path):
    def read(first, kind, *merged):
        rows = [["area", "n"], [first, 1], [None, 2], [first * 2, 3]]
        return as_declared(tmp_path, sheet(rows, merged=merged), {"area": kind, "n": "bigint"}, "f.xlsx")

    assert read("north", "varchar", "A2:A3")[:2] == [("north", 1), ("north", 2)]
    assert read("north", "varchar")[1] == (None, 2)
    assert "f.xlsx:3 None=None The cell S!A3 is merged with the number above it" in read(50, "bigint", "A2:A3")
    assert read(2024, "varchar", "A2:A3")[1] == ("2024", 2)
    with pytest.raises(UserError, match=r"would count twice.*--text"):
        as_found(tmp_path, sheet([["id", "fee"], [1, 50], [2]], merged=["B2:B3"]), "f.xlsx")
    tall = sheet([["who", "n"], ["a", 1], [], ["b", 2]], merged=["A2:A3", "B2:B3"])
    assert as_declared(tmp_path, tall, TYPES, "f.xlsx") == ROWS[:2]
    headed = sheet([["who", "n"], ["a", 1], ["South"], ["b", 2]], merged=["A3:B3"])
    assert "f.xlsx:3 None=None This looks like a heading" in as_declared(tmp_path, headed, TYPES, "f.xlsx")


def test_a_format_of_zeros_makes_a_code(tmp_path):
    content = sheet([["zip", "ssn", "n"], [501, 12345678, 5], [12345, 1, 6]], formats={0: "00000", 1: "000-00-0000", 2: "0.00"})  # fmt: skip
    assert as_found(tmp_path, content, "f.xlsx")[1] == [("00501", "012-34-5678", 5), ("12345", "000-00-0001", 6)]
    assert as_declared(tmp_path, content, {"zip": "integer"}, "f.xlsx") == [(501,), (12345,)]


@pytest.mark.parametrize("typed", ["1,250.50", "1250,5", "1.250,5"])
def test_amounts_typed_as_text_are_decimals_and_codes_stay_text(tmp_path, typed):
    content = workbook(S=[["code", "alone", "mixed"], ["007", typed, typed], ["12", "3", 1.125]])
    amount = Decimal("1250.5")
    assert as_found(tmp_path, content, "f.xlsx")[1] == [("007", amount, amount), ("12", 3, Decimal("1.125"))]


@pytest.mark.parametrize("kind", ["varchar", "bigint"])
def test_ids_too_long_for_a_number_cell_block(tmp_path, kind):
    content = workbook(S=[["id"], [1234567890123456789], [1234567890123456788]])
    assert "S!A2 holds a number with more digits" in as_declared(tmp_path, content, {"id": kind}, "f.xlsx")
    with pytest.raises(UserError, match="Export the column as text"):
        as_found(tmp_path, content, "f.xlsx")


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="), id="a prefix"),
        pytest.param(lambda xml: xml.replace('"B3"', '"B3" t="str"').replace("<v></v>", ""), id="marked as text"),
        pytest.param(lambda xml: re.sub(r' r="\w+"', "", xml), id="no addresses"),
    ],
)
def test_a_formula_that_was_never_calculated_blocks_however_it_is_written(tmp_path, change):
    content = rewritten(workbook(S=[["who", "n"], ["a", ("=1", 1)], ["b", ("=1+1", "")]]), change)
    assert "The formula in S!B3 has no stored value" in as_declared(tmp_path, content, TYPES, "f.xlsx")


def test_a_json_line_without_any_declared_key_blocks(tmp_path):
    content = "".join(json.dumps(line) + "\n" for line in [{"who": "a", "n": 1}, {"error": "timeout"}, {"n": None}])
    assert "f.jsonl:2 None=None This line has none of the declared keys" in as_declared(tmp_path, content, TYPES, "f.jsonl")  # fmt: skip


def test_a_narrow_line_of_data_above_the_header_is_reported(tmp_path):
    content = "z,9\nwho,n,city\na,1,x\n"
    assert re.match(r"./f.csv:1 .* looks like data.*`skip: 1`", as_declared(tmp_path, content, TYPES))
    assert as_declared(tmp_path, content, TYPES, skip=1) == as_declared(tmp_path, content.replace("z", "Page:"), TYPES) == ROWS[:1]  # fmt: skip
    notes = as_found(tmp_path, "zoe,oslo\nname,city,code\nann,rome,x\n")[0].notes
    assert any("f.csv may have data on line 1" in note for note in notes)


def test_new_declares_every_column_that_holds_values(tmp_path):
    content = ",qty,qty,,\n0,5,6,,\n1,7,8,,late\n"
    inferred, rows = as_found(tmp_path, content)
    assert list(types(inferred)) == ["column_1", "qty", "qty_2", "column_5"]
    assert rows == [(0, 5, 6, None), (1, 7, 8, "late")]
    assert "`qty` is there twice" in as_declared(tmp_path, content, {"qty": "bigint"})


def test_new_asks_about_a_wide_file_no_more_often_than_about_a_narrow_one(tmp_path, monkeypatch):
    from layergate.landing.inference import infer
    from layergate.landing.sniffer import sniff
    from layergate.warehouse.duck import DuckDB

    asked, rows = [], DuckDB.rows
    monkeypatch.setattr(DuckDB, "rows", lambda self, sql: asked.append(sql) or rows(self, sql))

    def queries(width):
        asked.clear()
        cells = ["1", "2.5", "x", "2024-01-02"] * (width // 4)
        files, spec = put(tmp_path, ",".join(f"c{i}x" for i in range(width)) + "\n" + ",".join(cells), "f.csv")
        found = infer(files, sniff(files, spec, "t", None), None, lambda done: None)
        assert [field.type for field in found.fields] == ["bigint", "decimal(38, 2)", "varchar", "date"] * (width // 4)
        return len(asked)

    assert queries(2000) == queries(4)


def test_threads_that_start_to_download_at_once_share_one_folder(monkeypatch):
    made, waiting = storage.TemporaryDirectory, threading.Event()
    monkeypatch.setattr(storage, "TemporaryDirectory", lambda **named: waiting.wait(0.05) or made(**named))
    storage._downloads.cache_clear()
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(storage.local_copy, [UPath("memory://bucket/f.csv")] * 4))) == 1


def test_files_are_reached_through_fsspec(tmp_path):
    folder = UPath(f"memory://{tmp_path.name}")
    (folder / "dt=2024-03-01" / "f.csv").write_text("who,n\na,1\n")
    spec = Files(folder=str(folder), format="csv")
    files = list_files(tmp_path, spec).files
    assert loaded(files, spec, [Field("who"), Field("n", "bigint")], "n, dt") == [(1, date(2024, 3, 1))]
