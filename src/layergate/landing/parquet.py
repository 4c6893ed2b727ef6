"""Parquet, whose columns arrive with types of their own."""

import shutil
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate, pairwise
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile
from layergate.project.files import DELETED_KEYS, ERASED_ROWS, FULL_LOAD

MAGIC = b"PAR1"
"""A Parquet file starts and ends with it. The footer's length stands before the last one."""
FOOTER_LIMIT = 128 << 20
_NO_FOOTER = "The file has no Parquet footer, so it looks truncated. Land it again."


@contextmanager
def open_parquet(file: LandedFile) -> Iterator[pq.ParquetFile]:
    with file.local.open("rb") as source, ExitStack() as stack:
        if source.read(4) == MAGIC:  # `.parquet.gz` can also mean that only its pages are compressed
            source.seek(max(file.local.stat().st_size - 8, 0))
            _check_end(source)
            whole: IO[bytes] = source
        else:
            packed = stack.enter_context(file.open())
            if not MAGIC.startswith(packed.read(4)):
                raise BadFile("This is not a Parquet file. Check the source's `format`.")
            _check_end(packed)  # before any disk is spent on it
            packed.seek(0)
            whole = stack.enter_context(TemporaryFile())  # Parquet is not read from front to back, as gzip must be
            shutil.copyfileobj(packed, whole)
        try:
            parquet = pq.ParquetFile(whole, pre_buffer=False)  # which would keep all that it has read
        except pa.ArrowInvalid:
            raise BadFile(_NO_FOOTER) from None
        yield stack.enter_context(parquet)


def _check_end(stream: IO[bytes]) -> None:
    end = b""
    while block := stream.read(1 << 20):
        end = (end + block[-8:])[-8:]
    if end[4:] != MAGIC:
        raise BadFile(_NO_FOOTER)
    if int.from_bytes(end[:4], "little") > FOOTER_LIMIT:
        raise BadFile(f"Its Parquet footer is over the limit of {FOOTER_LIMIT >> 20} MB. Write it as several files.")


def is_full_load(file: LandedFile) -> bool:
    with open_parquet(file) as parquet:
        return FULL_LOAD.encode() in (parquet.schema_arrow.metadata or {})


def erased_rows(parquet: pq.ParquetFile) -> list[int]:
    return list(map(int, (parquet.schema_arrow.metadata or {}).get(ERASED_ROWS.encode(), b"").split()))


def read_parquet(file: LandedFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    """A batch that holds deletes holds nothing else."""
    with open_parquet(file) as parquet:
        named, marks = layout.match(parquet.schema_arrow.names), parquet.schema_arrow.metadata or {}
        rows, is_full = 0, FULL_LOAD.encode() in marks
        turns = list(accumulate(map(int, marks.get(DELETED_KEYS.encode(), b"0").split(b","))))
        erased = erased_rows(parquet)
        for batch in parquet.iter_batches(batch_size=250_000):
            splits = sorted({0, len(batch), *(turn - rows for turn in turns if 0 < turn - rows < len(batch))})
            for part in (batch[start:end] for start, end in pairwise(splits)):
                columns = {name: part.column(spelled) for name, spelled in named.items()}
                if are_deletes := bisect_right(turns, rows) in range(0, len(turns), 2):
                    columns["_change.op"] = pa.repeat("delete", len(part))
                if is_full or are_deletes:
                    columns["_change.origin"] = pa.repeat(FULL_LOAD if is_full else DELETED_KEYS, len(part))
                read = pa.record_batch(columns | {"_row": (places := np.arange(rows, rows + len(part)))})
                yield read.filter(np.isin(places, erased, invert=True)) if erased else read
                rows += len(part)
        if is_full and rows == len(erased) and layout.spec.key:  # there is no row to say so
            yield pa.record_batch({"_row": [0], "_change.op": ["truncate"]})
