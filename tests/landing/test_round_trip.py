"""Random tables, written in each format and dialect, load back equal. Blocks are tiny, so that rows meet their ends."""

import gzip
import io
import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from landing.helpers import as_declared, loaded, put, workbook
from layergate.landing.exact_json import as_json, decode
from layergate.landing.fields import Field
from layergate.project.files import ColumnReading

PIECES = [
    "a",
    "Zoë",
    "名",
    " ",
    ",",
    ";",
    "\t",
    "|",
    '"',
    "'",
    "\\",
    "\n",
    "\r\n",
    "007",
    "1.10",
    '":1.5',
    "[2.50",
    "{}",
]
VALUES = {
    "varchar": lambda rng: "".join(rng.choices(PIECES[: rng.choice([3, 99])], k=rng.randrange(4))),
    "bigint": lambda rng: rng.randrange(-(10 ** rng.randrange(1, 15)), 10 ** rng.randrange(1, 15)),
    "decimal(38, 3)": lambda rng: Decimal(rng.randrange(-999, 10 ** rng.choice([3, 9, 14]))).scaleb(-rng.randrange(4)),
    "double": lambda rng: float(f"{rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 20):.15g}"),
    "boolean": lambda rng: rng.random() < 0.5,
    "date": lambda rng: date(1970, 1, 1) + timedelta(rng.randrange(30_000)),
    "timestamp": lambda rng: datetime(1970, 1, 1) + timedelta(seconds=rng.randrange(2 * 10**9)),
}


def random_table(rng):
    """The first column is never NULL, since a row with nothing in it is no row."""
    kinds = ["bigint", "varchar", *rng.sample(list(VALUES), rng.randrange(1, 6))]
    rows = [
        (n, *(None if rng.random() < 0.15 else VALUES[kind](rng) for kind in kinds[1:]))
        for n in range(rng.randrange(2, 25))
    ]
    return {f"col{place}": kind for place, kind in enumerate(kinds)}, rows


def grid_options(rng):
    return {"header": rng.random() < 0.7, "skip": rng.choice([0, 2]), "skip_footer": rng.choice([0, 0, 1])}


def framed(names, rows, options):
    title, footer = [["Report", "of", "March"], ["Draft"]], [["End of report"]]
    return [*title[: options["skip"]], *[list(names)] * options["header"], *rows, *footer * options["skip_footer"]]


def as_csv(rng, types, rows):
    options = grid_options(rng) | {
        "separator": rng.choice(",;\t|"),
        "escape": rng.choice([None, None, "\\"]),
        "encoding": rng.choice(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
        "date_format": rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"]),
        "nulls": rng.choice([[], ["NULL"], ["-999.5"]]),
    }
    options["decimal_mark"], options["thousands_mark"] = rng.choice([(".", None), (",", None), (".", ","), (",", ".")])
    separator, quotes_all, after_quote = options["separator"], rng.random() < 0.3, rng.choice(["", "", " "])

    def cell(value):
        if value is None:
            return "".join(options["nulls"])
        text = value if isinstance(value, str) else str(value).lower()
        if isinstance(value, date):
            text = value.strftime(options["date_format"] + " %H:%M:%S" * isinstance(value, datetime))
        elif type(value) in (int, Decimal, float):
            text = f"{value:,}" if options["thousands_mark"] and type(value) is not float else text
            text = text.translate(str.maketrans(",.", ".,")) if options["decimal_mark"] == "," else text
        if not quotes_all and text[:1] not in '"' and not {separator, "\n"} & set(text):
            return text
        escaped = text.replace("\\", "\\\\").replace('"', '\\"') if options["escape"] else text.replace('"', '""')
        return f'"{escaped}"{after_quote}'

    ends = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    lines = [separator.join(map(cell, row)) + rng.choice(ends) for row in framed(types, rows, options)]
    lines.insert(rng.randrange(options["skip"] + 1, len(lines) + 1), rng.choice(["", "\n", separator * 2 + "\n"]))
    return "".join(lines).encode(options["encoding"]), options, rows


def as_json_lines(rng, types, rows):
    space, is_ascii, omits_nulls = rng.choice(["", " "]), rng.random() < 0.5, rng.random() < 0.5

    def member(name, value):
        text = str(value) if isinstance(value, Decimal) else json.dumps(value, default=str, ensure_ascii=is_ascii)
        return f'"{name}":{space}{text}'

    def line(row):
        pairs = [pair for pair in zip(types, row, strict=True) if pair[1] is not None or not omits_nulls or not row[0]]
        return "{" + f",{space}".join(member(*pair) for pair in rng.sample(pairs, len(pairs))) + "}"

    return rng.choice(["\n", "\r\n", "\n\n"]).join(map(line, rows)).encode(), {}, rows


def as_parquet(rng, types, rows):
    sink = io.BytesIO()
    pq.write_table(pa.table(dict(zip(types, zip(*rows, strict=True), strict=True))), sink, rng.choice([3, 100]))
    return sink.getvalue(), {}, rows


def as_workbook(rng, types, rows):
    """A sheet has no empty text."""
    options, stored = grid_options(rng), [tuple(None if cell == "" else cell for cell in row) for row in rows]
    return workbook(Data=framed(types, stored, options), date_1904=rng.random() < 0.3), options, stored


WRITERS = {"csv": (as_csv, 120), "jsonl": (as_json_lines, 25), "parquet": (as_parquet, 10), "xlsx": (as_workbook, 20)}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_random_table_loads_back_equal(tmp_path, monkeypatch, kind):
    write, seeds = WRITERS[kind]
    for seed in range(seeds):
        rng = random.Random(seed)
        monkeypatch.setattr("layergate.landing.lines.BLOCK", rng.choice([200, 500, 10_000]))
        types, rows = random_table(rng)
        content, options, expected = write(rng, types, rows)
        name, content = (f"f.{kind}.gz", gzip.compress(content)) if seed % 4 == 0 else (f"f.{kind}", content)
        assert as_declared(tmp_path / str(seed), content, types, name, **options) == expected, (seed, options)


@pytest.mark.parametrize(
    "line",
    [
        '{"v": 1.10}', '{"v": -0}', '{"v": 1E+2}', '{"v": 123456789012345678.91}', '{"v": 99999999999999999999999}',
        '{"v": {"a": [1.10, 2e0, "x"], "b" : 0.50}}', '{"v": "a,1.50", "w": []}', '{"v": "{\\"a\\":1.50}"}',
        '{"v": ":1.50"}', '{"v": "\\u00011.5"}', '{"v": ["\\u001f", "\\u00e9\\/"]}', '{"w": 1, "V": true}', '{"v": NaN}',
        '{"v": [1.0, -0.0, 0.0001, 0.1, 9999999999999.9]}', '{"v": 0.00000012}', '{"v": 0.1234567890123456789}',
        '{"v": 1, "v": 2}', '{"v": 1, "w": 1, "w": 2}', '{"v": 01.5}', '{"v": 1.2.3}', '{"v": "\\ud800"}', "[1]", '{"v": 1} 2',
    ],
)  # fmt: skip
def test_a_json_value_loads_as_python_reads_it_with_every_digit(tmp_path, line):
    try:
        found = {key.lower(): value for key, value in dict(decode(line).items()).items()}["v"]
        expected = [("1",), ((found if isinstance(found, str) else as_json(found)).encode().decode(),)]
    except (ValueError, AttributeError):
        expected = None
    rows = as_declared(tmp_path, f'{{"v": 1}}\n\n{line}\n', {"v": "varchar"}, "f.jsonl")
    assert rows == expected if expected else rows.startswith("./f.jsonl:3 None=None This is not")


def test_a_nested_member_keeps_its_digits_and_a_repeated_one_is_refused(tmp_path):
    fields = [Field("v", reading=ColumnReading(json_path=["a/b", "0", "n"]))]
    content = '{"a/b": [{"n": 1.10}]}\n{"a/b": {"0": {"n": [2.50]}}}\n{"a/b": 1}\n'
    assert loaded(*put(tmp_path, content, "f.jsonl"), fields) == [("1.10",), ("[2.50]",), (None,)]
    assert "f.jsonl:1 None=None This is not valid JSON (a key is given twice)" in loaded(
        *put(tmp_path, content.replace("1.10", '1, "n": 2'), "f.jsonl"), fields
    )
