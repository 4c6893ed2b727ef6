"""Reads any landed file as tables of its declared columns, and says plainly why one cannot be read."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile

import pyarrow as pa

from layergate.landing.changelog import read_log
from layergate.landing.delimited import line_of, read_csv
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.jsonlines import read_jsonl
from layergate.landing.parquet import read_parquet
from layergate.landing.problems import BadFile

_READERS = {"csv": read_csv, "jsonl": read_jsonl, "parquet": read_parquet, "canal": read_log, "debezium": read_log}


def read_file(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    """Each table also has `_row`, which `line_in` turns into a line."""
    with as_bad_file(layout.spec.encoding):
        yield from _READERS[layout.spec.format](file, layout)


def line_in(file: LandedFile, layout: Layout, row: int) -> int | None:
    if layout.spec.format == "csv":
        return line_of(file, layout, row)
    return None if layout.spec.format == "parquet" else row


@contextmanager
def as_bad_file(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:
        raise BadFile("A string holds half of a Unicode surrogate pair, which is no character.") from None
    except UnicodeError:
        raise BadFile(
            f"This is not {encoding} text. Save it so, or give its `encoding`, such as cp1252 or utf-16."
        ) from None
    except EOFError:
        raise BadFile("The gzip stream ends early, so the file looks truncated. Land it again.") from None
    except (BadGzipFile, zlib.error):
        raise BadFile("The name ends in .gz, but the file is damaged or is not gzip.") from None
    except RecursionError:
        raise BadFile("A value is nested too deep.") from None
    except (OSError, pa.ArrowException) as error:
        raise BadFile(f"Cannot read the file: {getattr(error, 'strerror', None) or 'it is damaged'}.") from None
