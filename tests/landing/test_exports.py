"""Exports as they come: what is unambiguous loads, and for the rest the message names the option that reads it."""

import json
import re
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from landing.helpers import as_declared, as_found, loaded, put, workbook
from layergate.errors import UserError
from layergate.landing.fields import Field
from layergate.landing.folder import day_in, folder_values, list_files
from layergate.project.files import ColumnReading, Files

TYPES = {"id": "bigint", "who": "varchar"}
ROWS = [(1, "a,b"), (2, "c")]
BODY = '1,"a,b"\n2,c\n'


def types(inferred):
    return {field.name: field.type for field in inferred.fields}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param('id,who\n1,"a,b"\t,\n2,c,\n', id="a tab after a quote, and a separator after each row"),
        pytest.param(f"id,who,\n{BODY}", id="a separator after the header only"),
        pytest.param('id, who\n1, "a,b"\n2, c\n', id="a space before a quote"),
        pytest.param(
            f'Statement\n"For" you, 5" wide\n\nid,who\n{BODY}'.replace(", 5", " 5"), id="stray quotes in a title"
        ),
    ],
)
def test_an_unambiguous_export_loads_with_no_option(tmp_path, content):
    assert as_declared(tmp_path, content, TYPES) == as_found(tmp_path, content)[1] == ROWS


NEEDS_AN_OPTION = {
    "no header": (BODY, {"header": False}, "`header: false`", "--header"),
    "a title block with commas": (f"Account,123\nFrom,March\nid,who\n{BODY}", {"skip": 2}, "`skip: 2`", "--skip ['2'"),
    "a caption as wide as the data": (f"Orders,Draft\nid,who\n{BODY}", {"skip": 1}, "`skip: 1`", "--skip ['1'"),
    "a footer": (f"id,who\n{BODY}\nPrinted today\nPage 1, of 1, end\n", {"skip_footer": 2}, "`skip_footer: 2`", "--skip-footer 2"),
    "a total": (f"id,who\n{BODY}Total,2\n", {"skip_footer": 1}, "`skip_footer: 1`", "--skip-footer 1"),
    "a footer as wide as the data": (f"id,who\n{BODY}Printed,today\n", {"skip_footer": 1}, "id=Printed does not fit", "--skip-footer 1"),
    "units under the header": (f"id,who\nnumber,text\n{BODY}", {"range": "A3:B"}, "id=number does not fit", "--range A3:B"),
}  # fmt: skip


@pytest.mark.parametrize(("content", "options", "build", "new"), NEEDS_AN_OPTION.values(), ids=NEEDS_AN_OPTION)
def test_the_message_names_the_option_that_reads_it(tmp_path, content, options, build, new):
    assert build in as_declared(tmp_path, content, TYPES)
    with pytest.raises(UserError, match=re.escape(new)):
        as_found(tmp_path, content)
    assert as_declared(tmp_path, content, TYPES, **options) == as_found(tmp_path, content, **options)[1] == ROWS


def test_an_empty_field_at_the_very_end_is_null(tmp_path):
    assert as_declared(tmp_path, 'id,who\n"1",', TYPES) == [(1, None)]


def test_short_rows_are_not_taken_for_a_footer(tmp_path):
    content = "id,who\n1,a\n2\n3\n"
    assert "`short_rows: true`" in as_declared(tmp_path, content, TYPES)
    assert as_found(tmp_path, content, short_rows=True)[1] == [(1, "a"), (2, None), (3, None)]
    assert "looks like data" in as_declared(tmp_path, "id,who,n\n1,a,5\n2,b\n", TYPES, skip_footer=1)


def test_an_answer_at_the_terminal_is_recorded(tmp_path):
    inferred, rows = as_found(tmp_path, f"Statement\n{BODY}", ask=lambda question, option, choices: choices[0])
    assert (rows, inferred.spec.header, inferred.spec.skip) == (ROWS, False, 1)
    assert list(types(inferred)) == ["column_1", "column_2"]


def test_a_backslash_escapes_only_where_that_is_declared(tmp_path):
    content = 'id,who\n1,"say \\"hi\\""\n2,"C:\\\\new\\table"\n'
    assert "`escape: '\\'` (--escape '\\' for" in as_declared(tmp_path, content, TYPES)
    assert as_found(tmp_path, content, escape="\\")[1] == [(1, 'say "hi"'), (2, "C:\\new\\table")]
    assert as_declared(tmp_path, 'id,who\n1,"C:\\"\n', TYPES) == [(1, "C:\\")]


def test_an_option_never_drops_or_shifts_data_in_silence(tmp_path):
    assert "f.csv:4 None=None This looks like data" in as_declared(
        tmp_path, f"id,who\n{BODY}3,d\n", TYPES, skip_footer=1
    )
    assert "lacks its footer" in as_declared(tmp_path, "id,who\n", TYPES, skip_footer=1)
    assert "This line is a header" in as_declared(tmp_path, f"id,who\n{BODY}", TYPES, header=False)
    assert "f.csv:3 None=None This line has 3 fields" in as_declared(tmp_path, "id,who\n1,a\n2,b,\n", TYPES)
    assert "f.csv:4 None=None This line has 3 fields" in as_declared(tmp_path, "id,who\n1,a,\n2,b,\n3,c,d\n", TYPES)
    assert "`trailing_separator: true`" in as_declared(tmp_path, "id,who\n1,a,\n", TYPES)
    spec = as_found(tmp_path, "id,who\n1,a,\n2,b,\n")[0].spec
    assert as_declared(tmp_path, "id,who\n1,a,\n", TYPES, trailing_separator=spec.trailing_separator) == [(1, "a")]


@pytest.mark.parametrize(
    ("content", "says", "options", "last"),
    [
        ("ann,oslo\nbob,rome\n", "Is it a header", {"header": False}, ("bob", "rome")),
        ("ann,2020\nbob,2021\n", "Is it a header", {"header": False}, ("bob", 2021)),
        ("id,born\n1,13/01/55\n", "reads 69 to 99 as 19xx", {"date_format": "%d/%m/%y"}, (1, date(2055, 1, 13))),
        ("1;2,5\n2;3,5\n", "Which is the separator", {"header": False, "separator": ";"}, (2, Decimal("3.5"))),
        ("id\tv\n1\t1.234\n", "Which is the decimal mark", {"decimal_mark": ","}, (1, 1234)),
        ("a,b,n\nx,y,1\nz,w,2\n,,3\n", "--skip-footer 1", {"skip_footer": 0}, (None, None, 3)),
    ],
)
def test_new_asks_rather_than_guess(tmp_path, content, says, options, last):
    with pytest.raises(UserError, match=says):
        as_found(tmp_path, content, **({"header": False} if "separator" in options else {}))
    assert as_found(tmp_path, content, **options)[1][-1] == last


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl"])
def test_a_key_is_never_a_float(tmp_path, name):
    rows = [("1.1", "a"), ("1.2", "b"), ("1.10", "c")]
    lines = ["code,v", *map(",".join, rows)] if name == "f.csv" else [f'{{"code":{c},"v":"{v}"}}' for c, v in rows]
    assert as_found(tmp_path, "\n".join(lines), name, key=["code"])[1] == rows


def test_amounts_are_decimals_with_room_to_grow_and_calculated_numbers_are_doubles(tmp_path):
    inferred, rows = as_found(tmp_path, "amount,price,ratio,tiny\n0.10,2.5,0.3333333333333333,1e-9\n0.20,2.25,1,2\n")
    assert list(types(inferred).values()) == ["decimal(38, 2)", "decimal(38, 4)", "double", "double"]
    assert sum(row[0] for row in rows) == Decimal("0.30")


def test_a_later_code_that_an_integer_would_change_blocks_with_the_cure(tmp_path):
    inferred, _ = as_found(tmp_path, "code\n1\n")
    files, spec = put(tmp_path, "code\n007\n", "f.csv")
    assert re.search("code=007 does not fit BIGINT.*varchar.*zero_padded", loaded(files, spec, inferred.fields))
    assert loaded(files, spec, [Field("code")]) == [("007",)]
    assert loaded(files, spec, [Field("code", "bigint", ColumnReading(zero_padded=True))]) == [(7,)]


def test_new_marks_personal_columns_and_quotes_none_of_their_values(tmp_path):
    inferred, rows = as_found(
        tmp_path,
        "id,contact,Mobile,intl,paid_with,order_no,day\n"
        "1,ann@example.com,5551234,+47 123 45 678,4111111111111111,4111111111111112,2024-01-02\n"
        "2,unknown,555 9876,+8613800138000,5500 0000 0000 0004,4111111111111113,2024-01-03\n",
    )
    assert inferred.pii == {"contact", "Mobile", "intl", "paid_with"}
    assert [note.split(",")[0] for note in inferred.notes] == [
        "`contact` holds e-mail addresses",
        "`Mobile` holds phone numbers",
        "`intl` holds phone numbers",
        "`paid_with` holds card numbers",
    ]
    assert rows[0][2:6] == ("5551234", "+47 123 45 678", "4111111111111111", 4111111111111112)


def test_names_that_differ_only_in_spelling_are_two_columns_where_they_stand_side_by_side(tmp_path):
    inferred, rows = as_found(tmp_path, '{"userId": 1, "user_id": 2, "ID": 3, "id": 4}\n{"userId": 5}\n', "f.jsonl")
    assert list(types(inferred)) == ["userId_2", "user_id", "ID_2", "id"]
    assert rows == [(1, 2, 3, 4), (5, None, None, None)]
    assert as_found(tmp_path, '{"userId": 1}\n{"user_id": 2}\n', "f.jsonl")[1] == [(1,), (2,)]
    assert "is there twice" in as_declared(tmp_path, "qty,Qty\n1,2\n", {"qty": "bigint"})


def test_the_members_of_nested_objects_become_typed_columns(tmp_path):
    line = '{"id": 1, "by": {"mail": "a@example.com", "home": {"zip": "007"}}, "sum": {"net": 1.10, "tags": [1]}}\n'
    inferred, rows = as_found(tmp_path, line + '{"id": 2, "by": null, "sum": {}}\n', "f.jsonl")
    assert {f.name: (f.reading.json_path, f.type) for f in inferred.fields[3:]} == {
        "by_mail": (["by", "mail"], "varchar"),
        "by_home_zip": (["by", "home", "zip"], "varchar"),
        "sum_net": (["sum", "net"], "decimal(38, 2)"),
        "sum_tags": (["sum", "tags"], "json"),
    }
    assert [row[3:] for row in rows] == [("a@example.com", "007", Decimal("1.10"), "[1]"), (None,) * 4]
    assert inferred.pii == {"by", "by_mail"}
    later = put(tmp_path, line.replace("1.10", "1.105"), "f.jsonl")
    assert "f.jsonl:1 sum_net=1.105 does not fit" in loaded(*later, inferred.fields)


@pytest.mark.parametrize(("name", "content"), [("p.csv", "id\n1\n"), ("p.jsonl", json.dumps({"id": 1}))])
def test_folders_give_the_day_and_columns(tmp_path, name, content):
    put(tmp_path, content, f"year=2024/month=03/day=01/hour=09/shop=a%2Fb/{name}")
    inferred, _ = as_found(
        tmp_path, content, f"year=2024/month=03/day=02/hour=10/shop=__HIVE_DEFAULT_PARTITION__/{name}"
    )
    assert loaded(list_files(tmp_path, inferred.spec).files, inferred.spec, inferred.fields, "id, hour, shop, dt") == [
        (1, "09", "a/b", date(2024, 3, 1)),
        (1, "10", None, date(2024, 3, 2)),
    ]
    assert "`hour` is missing" in loaded(*put(tmp_path, content, name), inferred.fields)


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        ("account=20190304/dt=2024-03-01", {"account": "20190304"}),
        ("account=20240301/dt=20240301", {"account": "20240301"}),
        ("ordered=2024-03-01/shipped=2024-03-01", {"shipped": "2024-03-01"}),
        ("year=2024/month=03/day=01/shipped=2024-03-01", {"shipped": "2024-03-01"}),
        ("run=20240301/shop=1", {"shop": "1"}),
    ],
)
def test_a_folder_that_only_looks_like_the_day_keeps_its_value(folders, values):
    assert (day_in(f"{folders}/a.csv"), folder_values(f"{folders}/a.csv")) == (date(2024, 3, 1), values)


@pytest.mark.parametrize("label", ["", "All shops", "Gesamt", "Total"])
def test_a_total_that_comes_on_a_later_day_blocks_whatever_its_label(tmp_path, label):
    kinds, content = {"id": "varchar", "amount": "decimal(9, 2)"}, f"id,amount\n1,0.10\n2,0.20\n{label},0.30\n"
    assert "f.csv:4 None=None This looks like a total" in as_declared(tmp_path, content, kinds)
    assert [len(as_declared(tmp_path, content, kinds, skip_footer=lines)) for lines in (0, 1)] == [3, 2]


def test_a_last_row_is_data_unless_it_is_both_odd_and_a_sum(tmp_path):
    for last, row in {"3,3": (3, "3"), ",4": (None, "4")}.items():
        assert as_declared(tmp_path, f"id,who\n1,1\n2,2\n{last}\n", TYPES)[-1] == row


def test_a_country_code_that_comes_later_is_not_taken_for_null(tmp_path):
    inferred, _ = as_found(tmp_path, "country,n\nUS,NA\nSE,3\n")
    assert loaded(put(tmp_path, "country,n\nNA,NA\n", "f.csv")[0], inferred.spec, inferred.fields) == [("NA", None)]


def test_personal_data_is_found_in_mixed_empty_and_nested_columns_and_a_stray_value_is_not_quoted(tmp_path):
    contacts = ["ann@example.com", "+4712345678", "none"]
    rest = {"email": None, "phones": ["555 1234"], "kin": [{"n": 1, "tel": "555 1234"}], "tags": ["555 1234"]}
    lines = [json.dumps({"id": key, "contact": c} | rest) for key, c in zip("123", contacts, strict=True)]
    assert as_found(tmp_path, "\n".join(lines), "f.jsonl")[0].pii == {"contact", "email", "phones", "kin"}
    inferred, _ = as_found(tmp_path, "id,n\n1,1\n2,ann@example.com\n3,3\n")
    assert inferred.notes == ["`n` is declared as text, not bigint, since it holds a value of another kind."]


def test_the_zero_that_stands_in_for_a_formulas_result_is_not_loaded(tmp_path):
    def read(*rows, **options):
        return as_declared(tmp_path, workbook(S=[["id", "who", "note"], *rows]), TYPES, "f.xlsx", **options)

    assert "The formula in S!A3 has no stored value" in read([1, "a"], [("=A2+1", 0), "b"])
    assert read([1, "a", ("=A2", 0)], [2, "b"], ["Sum", ("=A2", 0)], skip_footer=1) == [(1, "a"), (2, "b")]
    assert read([("=1", 1), "a"], [("=A2-1", 0), "b"]) == [(1, "a"), (0, "b")]


def test_a_json_list_over_several_lines_is_named(tmp_path):
    assert "without a list around them" in as_declared(tmp_path, '[\n{"id": 1}\n]\n', TYPES, "f.jsonl")


def test_one_hours_done_marker_speaks_for_no_other_hour(tmp_path):
    def ready(marker):
        (tmp_path / day / marker).touch()
        return len(list_files(tmp_path, Files(folder=".", format="csv", done_marker="_SUCCESS")).files)

    day = "year=2024/month=03/day=01"
    for hour in (1, 2):
        put(tmp_path, "", f"{day}/hour={hour}/p.csv")
    assert [ready("hour=1/_SUCCESS"), ready("_SUCCESS")] == [1, 2]


def test_a_long_file_reports_its_progress_and_the_line_of_a_late_misfit(tmp_path, monkeypatch):
    monkeypatch.setattr("layergate.landing.lines.BLOCK", 400)
    monkeypatch.setattr("layergate.landing.arrays.BYTES_AT_ONCE", 1)
    said = []
    files, spec = put(tmp_path, "id\n\n" + "1234567\n" * 120 + "x\ny\n", "f.csv")
    assert loaded(files, spec, [Field("id", "bigint")], progress=said.append).startswith(
        "./f.csv:123 id=x does not fit"
    )
    assert said == [f"read {rows} rows, in file 1 of 1" for rows in (50, 101, 122)]


SHEET = [
    ["Orders, March"],
    [],
    ["code", "zip", "day", "at", "clock", "amount", "sum", "ok"],
    ["007", "123", date(2024, 3, 1), datetime(2024, 3, 1, 9, 30, 5), time(9, 30), 0.1, ("=F4*3", 0.1 * 3), True],
    [12, "456", date(2024, 3, 2), datetime(2024, 3, 2), time(23, 59, 59), 1200, ("=F5*3", 3600), False],
]


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbook_loads_as_its_cells_are_stored(tmp_path, date_1904):
    content = workbook(Orders=SHEET, Empty=[], Lookup=[["x"]], hidden=["Lookup"], date_1904=date_1904)
    assert as_found(tmp_path, content, "f.xlsx")[1] == [
        ("007", "123", date(2024, 3, 1), datetime(2024, 3, 1, 9, 30, 5), time(9, 30), Decimal("0.1"), Decimal("0.3"), True),
        ("12", "456", date(2024, 3, 2), datetime(2024, 3, 2), time(23, 59, 59), 1200, 3600, False),
    ]  # fmt: skip


def test_a_workbook_that_cannot_be_read_says_where_and_why(tmp_path):
    def read(content, **options):
        return as_declared(tmp_path, content, TYPES, "f.xlsx", **options)

    def with_cell(cell):
        return workbook(Q1=[["note", "id", "who"], [("=1/0", "#DIV/0!"), 1, "a"], [None, cell, "b"]])

    two = workbook(Q1=[["id", "who"], [1, "a"]], Q2=[["id", "who"], [2, "b"], ["Sum", 1]])
    assert "the sheets Q1, Q2. Name one as the source's `sheet`" in read(two)
    assert read(two, sheet="Q2", skip_footer=1) == [(2, "b")]
    assert "no sheet `Q3`" in read(two, sheet="Q3")
    with pytest.raises(UserError, match=r"--sheet \['Q1', 'Q2'\]"):
        as_found(tmp_path, two, "f.xlsx")
    assert "f.xlsx:3 None=None The cell Q1!B3 holds the error #N/A" in read(with_cell(("=NA()", "#N/A")))
    assert read(with_cell(("=NA()", "#N/A")), nulls=["#N/A"]) == [(1, "a"), (None, "b")]
    assert "The formula in Q1!B3 has no stored value" in read(with_cell(("=1+1", "")))
    assert "f.xlsx:3 id=2.5 does not fit" in read(with_cell(2.5))
    assert all("not a whole Excel workbook" in read(content) for content in (two[:-99], b"id,who\n", b""))
