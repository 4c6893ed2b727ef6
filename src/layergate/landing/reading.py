"""Reads any landed file as batches of its declared columns, and says plainly why one cannot be read."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from layergate.errors import Location, UserError
from layergate.landing.change_log import read_log
from layergate.landing.delimited import csv_grids
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile, folder_values
from layergate.landing.json_lines import read_jsonl
from layergate.landing.lines import refuse, with_columns
from layergate.landing.parquet import read_parquet
from layergate.landing.problems import LINE, PROBLEM, TRUNCATED, BadFile
from layergate.landing.table import Table
from layergate.landing.workbook import Sheet
from layergate.project.files import GRIDS, Files

_READERS = {
    "csv": lambda file, layout: Table(csv_grids(file, layout.spec), layout).read(),
    "xlsx": lambda file, layout: Table([Sheet(file, layout)], layout).read(),
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "canal": read_log,
    "debezium": read_log,
}


def read_file(file: LandedFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    """Each batch also has `_row`, and but for Parquet `LINE`. The file's own values overrule its folders'.

    A line that cannot be read raises, or under `bad_rows` stays, with its `PROBLEM`.
    """
    layout.start_file()
    values, spec = folder_values(file.name), layout.spec
    given = {name: values[key] for name, key in layout.match(list(values), complete=False).items()}
    layout.from_folders = set(given)
    with as_bad_file(spec.encoding):
        for rows in _READERS[spec.format](file, layout):
            if PROBLEM in rows.column_names and (bad := rows.select([PROBLEM, LINE]).drop_null()):
                refuse(*(bad.filter(pc.equal(bad[PROBLEM], TRUNCATED)) if spec.bad_rows else bad).columns)
            for name, value in given.items():
                if name not in rows.column_names:
                    rows = rows.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
                elif value and spec.format not in (*GRIDS, "parquet"):  # JSON's readers give every column
                    rows = with_columns(rows, {name: rows[name].fill_null(value)})
            yield rows


@contextmanager
def blaming(file: LandedFile, spec: Files) -> Iterator[None]:
    try:
        with as_bad_file(spec.encoding):
            yield
    except BadFile as error:
        raise UserError(str(error), Location(f"{spec.folder}/{file.name}", error.line)) from None


@contextmanager
def as_bad_file(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise BadFile(
            f"This is not {encoding} text. Save it so, or give its `encoding`, such as cp1252, gb18030 or utf-16 "
            "(--encoding for `layergate new`)."
        ) from None
    except EOFError:
        raise BadFile("The gzip stream ends early, so the file looks truncated. Land it again.") from None
    except (BadGzipFile, zlib.error):
        raise BadFile("The name ends in .gz, but the file is damaged or is not gzip.") from None
    except RecursionError:
        raise BadFile("A value is nested too deep.") from None
    except (OSError, pa.ArrowException, duckdb.InvalidInputException) as error:
        raise BadFile(f"Cannot read the file: {getattr(error, 'strerror', None) or 'it is damaged'}.") from None
