"""Reads files as a build and as `layergate new` do, in this process."""

import io
import re
from datetime import date, datetime, time

import duckdb
import xlsxwriter
import yaml

from layergate.errors import UserError
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import list_files
from layergate.landing.inference import infer
from layergate.landing.loader import Arrival, Loader
from layergate.landing.sniffer import sniff
from layergate.project.files import Files
from layergate.warehouse.duck import DuckDB

DATABASE = duckdb.connect()


def put(folder, content, name, **options):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    kind = next(kind for kind in ("jsonl", "parquet", "xlsx", "csv") if kind in name)
    spec = Files(folder=".", format=kind, **options)
    return list_files(folder, spec).files, spec


def loaded(files, spec, fields, columns="* exclude (dt, _file, _change)", progress=lambda done: None):
    """The rows, or the problems as one text. As in a build, a statement that failed would end the transaction."""
    with DATABASE.cursor() as connection, (warehouse := DuckDB(connection)).transaction():
        layout = Layout(spec, [Field(f.name, warehouse.type_name(f.type), f.reading) for f in fields])
        arrivals = [Arrival(file, file.day or date(2024, 1, 1), 0, file.version()) for file in files]
        result = Loader(warehouse, layout, "dt", "Europe/Oslo").load(arrivals, progress)
        rows = warehouse.rows(f"select {columns} from {result.table}")
    return "\n".join(f"{p.where} {p.column}={p.value} {p.text}" for p in result.problems) or rows


def as_declared(folder, content, types, name="f.csv", **options):
    return loaded(*put(folder, content, name, **options), [Field(*pair) for pair in types.items()])


def refuse(question, option, choices):
    raise UserError(f"{question} {option} {choices}")


def as_found(folder, content, name="f.csv", ask=refuse, **options):
    """What `layergate new` would declare, and the rows under that."""
    files, spec = put(folder, content, name, **options)
    inferred = infer(files, sniff(files, spec, "t", ask), ask, lambda done: None)
    return inferred, loaded(files, inferred.spec, inferred.fields)


def workbook(*, hidden=(), date_1904=False, **sheets):
    """Each sheet is its rows. A formula is a pair of its text and its stored value."""
    sink = io.BytesIO()
    with xlsxwriter.Workbook(sink, {"in_memory": True, "date_1904": date_1904}) as book:
        shown = {date: "dd/mm/yyyy", datetime: "m/d/yy h:mm:ss", time: "h:mm:ss"}
        formats = {kind: book.add_format({"num_format": text}) for kind, text in shown.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            for line, place, cell in ((n, *pair) for n, row in enumerate(rows) for pair in enumerate(row)):
                if isinstance(cell, tuple):
                    sheet.write_formula(line, place, cell[0], None, cell[1])
                elif isinstance(cell, str):
                    sheet.write_string(line, place, cell)
                else:
                    sheet.write(line, place, cell, formats.get(type(cell)))
    return sink.getvalue()


def suggested(message):
    """The first option that a message names with its value."""
    name, value = re.search(r"`(skip|skip_footer|skip_rows|range): (.*?)` \(--", message).groups()
    return {name: yaml.safe_load(value)}
