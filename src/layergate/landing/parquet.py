"""Parquet, whose columns arrive with types of their own."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile
from layergate.project.files import DELETED_KEYS, FULL_LOAD


def open_parquet(file: LandedFile) -> pq.ParquetFile:
    with file.path.open("rb") as raw:
        is_plain = raw.read(4) == b"PAR1"  # `.parquet.gz` can also mean that only its pages are compressed
    try:
        if is_plain:
            return pq.ParquetFile(file.path)
        with file.open() as unpacked:
            return pq.ParquetFile(pa.BufferReader(unpacked.read()))
    except pa.ArrowInvalid:
        raise BadFile("The file has no Parquet footer, so it looks truncated. Land it again.") from None


def is_full_load(file: LandedFile) -> bool:
    with open_parquet(file) as parquet:
        return FULL_LOAD.encode() in (parquet.schema_arrow.metadata or {})


def read_parquet(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    """A table that holds deletes holds nothing else."""
    with open_parquet(file) as parquet:
        named, marks = layout.match(parquet.schema_arrow.names), parquet.schema_arrow.metadata or {}
        rows, is_full, deletes = 0, FULL_LOAD.encode() in marks, int(marks.get(DELETED_KEYS.encode(), 0))
        for batch in parquet.iter_batches(batch_size=250_000):
            split = max(deletes - rows, 0)
            for part in filter(len, (batch[:split], batch[split:])):
                columns = {name: part.column(spelled) for name, spelled in named.items()}
                if rows < deletes:
                    columns["_change.op"] = pa.repeat("delete", len(part))
                if is_full or rows < deletes:
                    columns["_change.origin"] = pa.repeat(FULL_LOAD if is_full else DELETED_KEYS, len(part))
                yield pa.table(columns | {"_row": pa.array(range(rows, rows + len(part)), pa.int64())})
                rows += len(part)
        if is_full and not rows and layout.spec.key:  # there is no row to say so
            yield pa.table({"_row": [0], "_change.op": ["truncate"]})
