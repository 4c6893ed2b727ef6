"""Files as people save them give the clean file's rows, or a message that names the cause."""

import gzip
import io
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from landing import helpers
from landing.helpers import as_found
from layergate.errors import UserError
from layergate.landing.folder import day_in
from support import FORMATS

CLEAN = 'id,name,price,day\n1,Zoë,2.5,2024-01-13\n2,"Li, Wei",1000.25,2024-02-01\n'
ROWS = [(1, "Zoë", 2.5, date(2024, 1, 13)), (2, "Li, Wei", 1000.25, date(2024, 2, 1))]
TYPES = {"id": "bigint", "name": "varchar", "price": "double", "day": "date"}


def as_declared(folder, content, types=TYPES, name="f.csv", **options):
    return helpers.as_declared(folder, content, types, name, **options)


SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.rstrip(),
    "header case": CLEAN.replace("id,name,price", "ID, Name ,PRICE"),
    "semicolons": CLEAN.replace(",", ";").replace("Li;", "Li,"),
    "tabs": CLEAN.replace(",", "\t").replace("Li\t", "Li,"),
    "pipes": CLEAN.replace(",", "|").replace("Li|", "Li,"),
    "empty rows": "\n" + CLEAN.replace("\n2,", "\n\n,,,\n  \n2,") + ",,\n\n",
    "title": "Orders, January\nExported by the shop\n\n" + CLEAN,
    "padded title": "Orders,,,\n,,,\n" + CLEAN,
    "excel hint": "sep=,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": '"id","name","price","day"\n"1","Zoë","2.5","2024-01-13"\n"2","Li, Wei","1000.25","2024-02-01"\n',
    "spaces after separators": "id; name; price; day\n1; Zoë; 2.5; 2024-01-13\n2; Li, Wei; 1000.25; 2024-02-01\n",
}
RESPELLED = {  # these need their spelling declared, which `layergate new` does
    "decimal commas": ("id;name;price;day\n1;Zoë;2,5;2024-01-13\n2;Li, Wei;1000,25;2024-02-01\n", "`decimal_mark`"),
    "thousands": (CLEAN.replace("1000.25", '"1,000.25"'), "`thousands_mark`"),
    "european": ("id;name;price;day\n1;Zoë;2,5;13.01.2024\n2;Li, Wei;1.000,25;01.02.2024\n", "`decimal_mark`"),
    "day first": (CLEAN.replace("2024-01-13", "13/01/2024").replace("2024-02-01", "01/02/2024"), "`date_format`"),
    "month first": (CLEAN.replace("2024-01-13", "1/13/2024").replace("2024-02-01", "2/1/2024"), "`date_format`"),
    "month name": (CLEAN.replace("2024-01-13", "13-Jan-2024").replace("2024-02-01", "01-Feb-2024"), "`date_format`"),
}
REFUSED = {
    "extra field": ("id,qty\n1,5\n2,6,x\n3,7,y\n", "f.csv:3 None=None This line has 3 fields, and the header has 2"),
    "stray line": ("id,qty\n1,5\noops\n2,6\n", "f.csv:3 None=None This line has 1 field,"),
    "cut short": ("id,qty\n1,5\n2", "f.csv:3 None=None The file ends in the middle of a line, so it looks truncated"),
    "cut in a quote": ('id,qty\n1,5\n2,"6\n', "f.csv:3 None=None A quote opens here and never closes"),
    "total row": ("id,qty\n1,5\n2,6\nTotal,11\n", "f.csv:4 None=None This looks like a total"),
    "no bytes": ("", "looks truncated"),
    "joined files": ("id,qty\n1,5\nid,qty\n2,6\n", "f.csv:3 None=None The header is repeated"),
    "no header": ("1,a\n2,b\n", "header"),
    "windows-1252": ("id,qty\n1,é\n".encode("cp1252"), "not utf-8 text"),
    "utf-16": ("id,qty\n1,5\n".encode("utf-16"), "give its `encoding`"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_an_ordinary_form_gives_the_clean_rows(tmp_path, content):
    assert as_declared(tmp_path, content) == ROWS
    assert as_found(tmp_path, content)[1] == ROWS


@pytest.mark.parametrize(("content", "advice"), RESPELLED.values(), ids=RESPELLED)
def test_another_spelling_is_found_by_new_and_otherwise_named(tmp_path, content, advice):
    assert as_found(tmp_path, content)[1] == ROWS
    assert advice in as_declared(tmp_path, content)


@pytest.mark.parametrize(("content", "says"), REFUSED.values(), ids=REFUSED)
def test_a_broken_file_is_refused_with_its_line(tmp_path, content, says):
    assert says in as_declared(tmp_path, content, {"id": "bigint", "qty": "bigint"})
    with pytest.raises(UserError, match=r"f\.csv"):
        as_found(tmp_path, content)


def test_columns_are_matched_by_name_and_a_rename_is_never_a_column_of_nulls(tmp_path):
    types = {"id": "bigint", "qty": "bigint"}
    assert as_declared(tmp_path, "qty,id,tip\n6,2,4\n", types) == [(2, 6)]
    assert "The column `qty` is missing. Did you mean `quantity`?" in as_declared(tmp_path, "id,quantity\n2,6\n", types)
    assert "The column `qty` is missing" in as_declared(tmp_path, '{"id": 2, "quantity": 6}\n', types, "f.jsonl")


@pytest.mark.parametrize("name", ["f.csv", "f.jsonl"])
def test_a_late_fraction_is_kept_or_named_and_never_rounded(tmp_path, name):
    quantities = [*["1"] * 30_000, "2.6"]
    content = "\n".join(["qty", *quantities] if name == "f.csv" else [f'{{"qty": {q}}}' for q in quantities])
    assert as_found(tmp_path, content, name)[1][-1] == (Decimal("2.6"),)
    line = 30_002 if name == "f.csv" else 30_001
    assert f"{name}:{line} qty=2.6 does not fit BIGINT exactly" in as_declared(
        tmp_path, content, {"qty": "bigint"}, name
    )


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("integer", " 7 ", 7), ("integer", "7.00", 7), ("integer", "1e3", 1000), ("integer", "2.5", None),
        ("integer", "0x10", None), ("integer", "1_000", None), ("integer", "3000000000", None), ("integer", "25e-1", None),
        ("integer", "007", None), ("integer", "1E5", None), ("bigint", "+4712345678", None), ("integer", "+5", 5),
        ("decimal(5,2)", "007.5", Decimal("7.5")), ("decimal(5,2)", "-.5", Decimal("-0.5")),
        ("decimal(5,2)", "1.500", Decimal("1.50")), ("decimal(5,2)", "1.005", None), ("decimal(5,2)", "1234.5", None),
        ("double", "10.357019999999999", 10.357019999999999), ("double", "9007199254740993", None),
        ("double", "1e999", None), ("double", "1e-999", None), ("double", "123456789012345678.91", None),
        ("boolean", "Yes", True), ("boolean", "2", None),
        ("date", "2024-02-30", None), ("date", "2024-01-02 00:00:00", date(2024, 1, 2)), ("date", "2024-01-02 10:00", None),
        ("date", "epoch", None), ("time", "10:13:23+02", None), ("time", "10:13", time(10, 13)),
        ("timestamp", "2024-01-02T03:04", datetime(2024, 1, 2, 3, 4)), ("timestamp", "2024-01-02 03:04:05+02:00", None),
        ("timestamp", "2024-01-02T03:04:05Z", None), ("timestamp", "2024-01-02 03:04:05.1234567", None),
        ("timestamptz", "2024-01-02 03:04 +0200", datetime(2024, 1, 2, 1, 4, tzinfo=UTC)),
        ("timestamptz", "2024-01-02T03:04:05.5Z", datetime(2024, 1, 2, 3, 4, 5, 500000, tzinfo=UTC)),
        ("timestamptz", "2024-07-02 03:04:05", datetime(2024, 7, 2, 1, 4, 5, tzinfo=UTC)),
    ],
)  # fmt: skip
def test_a_value_fits_exactly_or_not_at_all(tmp_path, kind, text, value):
    result = as_declared(tmp_path, f"v\n{text}\n", {"v": kind})
    assert result == [(value,)] if value is not None else f"v={text} does not fit" in result


def test_new_chooses_types_from_every_value(tmp_path):
    inferred, rows = as_found(
        tmp_path,
        "zip,n,big,money,ok,at,zoned,country,mixed\n"
        "00123,NA,99999999999999999999,123456789012345678.91,true,2024-01-02 03:04:05,2024-01-02T03:04:05Z,NA,1\n"
        "45678,2,1,1,FALSE,2024-01-02,2024-01-02T03:04:05+01:00,NO,x\n",
    )
    types = [
        "varchar",
        "bigint",
        "hugeint",
        "decimal(38, 4)",
        "boolean",
        "timestamp",
        "timestamptz",
        "varchar",
        "varchar",
    ]
    assert [field.type for field in inferred.fields] == types
    assert (rows[0][0], rows[0][1], rows[0][7], inferred.spec.nulls) == ("00123", None, "NA", ["NA"])
    assert inferred.notes == ["`mixed` is declared as text, not bigint, since it holds x."]


def test_new_says_why_units_and_day_numbers_get_no_better_type(tmp_path):
    inferred, _ = as_found(tmp_path, "price,day\n$2.50,45304\n")
    assert ["have units" in inferred.notes[0], "day numbers" in inferred.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("content", "option", "answer", "value"),
    [
        ("id,v\n1,01/02/2024\n", "date_format", "%d/%m/%Y", date(2024, 2, 1)),
        ('id,v\n1,"1,234"\n', "decimal_mark", ".", 1234),
        ("id;v\n1;1.234\n", "decimal_mark", ".", Decimal("1.234")),
    ],
)
def test_new_asks_where_a_value_can_be_read_two_ways(tmp_path, content, option, answer, value):
    with pytest.raises(UserError, match=f"`v` holds .* --{option.replace('_', '-')}"):
        as_found(tmp_path, content)
    assert as_found(tmp_path, content, **{option: answer})[1] == [(1, value)]


def parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


def test_other_formats_and_gzip_give_the_same_rows_and_show_when_they_are_cut(tmp_path):
    columns = dict(zip(TYPES, map(list, zip(*ROWS, strict=True)), strict=True))
    lines = "".join(json.dumps(dict(zip(TYPES, row, strict=True)), default=str) + "\n" for row in ROWS).encode()
    files = {"f.jsonl": lines, "f.parquet": parquet(**columns)}
    files |= {f"{name}.gz": gzip.compress(data) for name, data in [*files.items(), ("f.csv", CLEAN.encode())]}
    for name, data in files.items():
        (folder := tmp_path / name).mkdir()
        assert as_found(folder, data, name)[1] == ROWS
        assert "looks truncated" in as_declared(folder, data[:-12], name=name)


def test_a_parquet_column_of_another_type_is_converted_only_without_loss(tmp_path):
    assert as_declared(tmp_path, parquet(v=[1.0, None]), {"v": "bigint"}, "f.parquet") == [(1,), (None,)]
    assert "v=2.6 does not fit" in as_declared(tmp_path, parquet(v=[2.6]), {"v": "bigint"}, "f.parquet")
    zoned = parquet(v=[datetime(2024, 1, 1, tzinfo=UTC)])
    assert "offset would be dropped" in as_declared(tmp_path, zoned, {"v": "timestamp"}, "f.parquet")


def test_json_keeps_strings_as_text_and_nested_numbers_as_written(tmp_path):
    _, rows = as_found(tmp_path, '{"id": "12", "tags": {"a": [1.10, null]}}\n\n{"id": "13", "n": 1}\n', "f.jsonl")
    assert rows == [("12", '{"a":[1.10,null]}', None, "[1.10,null]"), ("13", None, 1, None)]


def test_quoted_cells_keep_their_quotes_separators_and_line_breaks(tmp_path):
    content = 'a,b\r\n"say ""hi""","one\r\ntwo"\r\n"x,y","{""k"": [1, 2]}"\r\nʤ,007\r\n'
    rows = as_declared(tmp_path, content, {"a": "varchar", "b": "varchar"})
    assert rows == [('say "hi"', "one\r\ntwo"), ("x,y", '{"k": [1, 2]}'), ("ʤ", "007")]


@pytest.mark.skipif(not FORMATS.is_dir(), reason="the csv-spectrum files are not here")
def test_csv_spectrum(tmp_path):
    samples = sorted((FORMATS / "csv").glob("*.csv"))
    assert len(samples) == 11
    for sample in samples:
        expected = json.loads(sample.with_suffix(".json").read_bytes())
        rows = as_declared(tmp_path, sample.read_bytes(), dict.fromkeys(expected[0], "varchar"))
        assert rows == [tuple(row.values()) for row in expected], sample.name


def test_a_files_day_is_the_first_date_in_its_path():
    days = {
        "dt=2024-01-02/20240305.csv": 2,
        "x_20240103_1200.csv": 3,
        "20240104120000.gz": 4,
        "2024-13-45_2024-01-05": 5,
        "year=2024/month=1/day=06/hour=09/part-20240107.csv": 6,
    }
    assert {path: day_in(path).day for path in days} == days
    assert [day_in(path) for path in ("orders.csv", "1704067200.csv", "batch_120240101.csv", "2024-0101")] == [None] * 4
