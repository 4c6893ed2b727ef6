"""Reads any landed file as tables of its declared columns, and says plainly why one cannot be read."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from gzip import BadGzipFile

import pyarrow as pa

from layergate.landing.change_log import read_log
from layergate.landing.delimited import csv_grids
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile, folder_values
from layergate.landing.grid import Grid, Table
from layergate.landing.json_lines import read_jsonl
from layergate.landing.parquet import read_parquet
from layergate.landing.problems import BadFile
from layergate.landing.workbook import Sheet
from layergate.project.files import GRIDS

BYTES_AT_ONCE = 24 << 20
_READERS = {"jsonl": read_jsonl, "parquet": read_parquet, "canal": read_log, "debezium": read_log}


def read_file(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    """Each table also has `_row`, which `line_in` turns into a line. The file's own values overrule its folders'."""
    given, kind = _from_folders(file, layout), layout.spec.format
    with as_bad_file(layout.spec.encoding):
        for table in Table(grids(file, layout), layout).read() if kind in GRIDS else _READERS[kind](file, layout):
            columns = dict(zip(table.column_names, table.columns, strict=True))
            for name, value in given.items():
                if name not in columns:
                    columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(table))
                elif value and kind not in (*GRIDS, "parquet"):  # JSON's readers give every column
                    columns[name] = columns[name].fill_null(value)
            yield pa.table(columns)


def _from_folders(file: LandedFile, layout: Layout) -> dict[str, str | None]:
    values = folder_values(file.name)
    given = {name: values[key] for name, key in layout.match(list(values), complete=False).items()}
    layout.from_folders = set(given)
    return given


def grids(file: LandedFile, layout: Layout) -> Iterable[Grid]:
    """The ways in which a CSV file or a workbook may be cut into cells."""
    return csv_grids(file, layout.spec) if layout.spec.format == "csv" else [Sheet(file, layout)]


def line_in(file: LandedFile, layout: Layout, row: int) -> int | None:
    if layout.spec.format not in GRIDS:
        return None if layout.spec.format == "parquet" else row
    _from_folders(file, layout)
    with suppress(BadFile), as_bad_file(layout.spec.encoding):  # it has changed since it was read
        return Table(grids(file, layout), layout).line_of(row)
    return None


def in_batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins tables of the same columns, as planning a query costs more than running it on a small one."""
    waiting: list[pa.Table] = []
    size = 0
    for table in filter(len, tables):
        if waiting and (waiting[0].schema != table.schema or size > BYTES_AT_ONCE):
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
        waiting.append(table)
        size += table.nbytes
    if waiting:
        yield pa.concat_tables(waiting)


@contextmanager
def as_bad_file(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise BadFile("A string holds half of a Unicode surrogate pair, which is no character.") from None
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
    except (OSError, pa.ArrowException) as error:
        raise BadFile(f"Cannot read the file: {getattr(error, 'strerror', None) or 'it is damaged'}.") from None
