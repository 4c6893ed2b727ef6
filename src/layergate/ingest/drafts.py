"""Writes the Parquet files of one load: one for each day that it has changes of."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import date
from filecmp import cmp
from itertools import islice
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from layergate.ingest.writer import LandingWriter
from layergate.project.files import DELETED_KEYS, ERASED_ROWS, FULL_LOAD

Drafts = dict[Path, str]
"""Each draft, with the name that it is to get."""


def full_load(writer: LandingWriter, day: date, schema: pa.Schema, rows: Iterable[pa.Table]) -> tuple[Drafts, str]:
    """A second full load of one day takes the place of the first, unless it is the same. Also returns its name."""
    last, draft = writer.position.get("full"), writer.draft()
    name = last if last and last.startswith(str(day)) else writer.new_names([day], "parquet")[day]
    with _opened(draft, schema, {"file": name, FULL_LOAD: "true"}) as file:
        for batch in rows:
            file.write_table(batch)
    is_same = name == last and (landed := writer.landed(name)) and cmp(landed, draft, shallow=False)
    return {} if is_same else {draft: name}, name


def changes(
    writer: LandingWriter, schema: pa.Schema, rows: Iterable[tuple[date, pa.Table]], deletes: int, *, appends: bool
) -> Drafts:
    """The deletes come first in `rows`, and are of the day of changes without a time."""
    drafts: dict[date, Path] = {}
    with ExitStack() as stack:
        files = {}
        for day, batch in rows:
            if day not in files:
                marks = {DELETED_KEYS: str(deletes if day == writer.days.undated else 0)}
                files[day] = stack.enter_context(_opened(drafts.setdefault(day, writer.draft()), schema, marks))
            files[day].write_table(batch)
    named: Drafts = {}
    last = writer.small_last_file(min(drafts), "parquet") if appends and drafts else None
    if last and _append(last[1], drafts[min(drafts)], joined := writer.draft()):
        named[joined] = last[0]
        del drafts[min(drafts)]
    return named | {drafts[day]: name for day, name in writer.new_names(drafts, "parquet").items()}


def _append(landed: Path, draft: Path, joined: Path) -> bool:
    with pq.ParquetFile(landed) as old, pq.ParquetFile(draft) as new:
        marks = old.schema_arrow.metadata or {}
        is_plain = DELETED_KEYS.encode() in marks and ERASED_ROWS.encode() not in marks
        if not is_plain or not old.schema_arrow.equals(new.schema_arrow):
            return False
        runs = list(map(int, marks[DELETED_KEYS.encode()].split(b",")))
        if deletes := int(new.schema_arrow.metadata[DELETED_KEYS.encode()]):
            runs += [old.metadata.num_rows - sum(runs), deletes]
        with _opened(joined, new.schema_arrow, {DELETED_KEYS: ",".join(map(str, runs))}) as file:
            batches = new.iter_batches()
            file.write_table(pa.Table.from_batches([*old.iter_batches(), *islice(batches, 1)], new.schema_arrow))
            for batch in batches:
                file.write_batch(batch)
    return True


def _opened(draft: Path, schema: pa.Schema, marks: Mapping[str, str]) -> pq.ParquetWriter:
    """The mark `file` keeps equal files apart, or a build would take the second for a copy."""
    return pq.ParquetWriter(draft, schema.with_metadata({"file": uuid4().hex, **marks}), compression="zstd")
