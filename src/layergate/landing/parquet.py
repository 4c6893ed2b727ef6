"""Parquet, whose columns arrive with types of their own."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.problems import BadFile
from layergate.project.files import FULL_LOAD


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


def read_parquet(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    with open_parquet(file) as parquet:
        named = layout.match(parquet.schema_arrow.names)
        rows, is_full = 0, FULL_LOAD.encode() in (parquet.schema_arrow.metadata or {})
        for batch in parquet.iter_batches(batch_size=250_000):
            columns = {name: batch.column(spelled) for name, spelled in named.items()}
            if is_full:
                columns["_change.origin"] = pa.repeat(FULL_LOAD, len(batch))
            yield pa.table(columns | {"_row": pa.array(range(rows, rows + len(batch)), pa.int64())})
            rows += len(batch)
        if is_full and not rows and layout.spec.key:  # there is no row to say so
            yield pa.table({"_row": [0], "_change.op": ["truncate"]})
