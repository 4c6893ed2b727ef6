"""Finds erased rows in landed files, and takes them out of those that `ingest` wrote."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from layergate import storage
from layergate.landing.erasures import Erasure, ErasureKey
from layergate.landing.folder import LandedFile, list_files
from layergate.landing.loader import Arrival, Loader, layout_of
from layergate.landing.parquet import erased_rows, open_parquet
from layergate.landing.rows import own_database
from layergate.project.files import ERASED_ROWS
from layergate.project.graph import Project
from layergate.project.nodes import Node
from layergate.text import folded
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import quote

_INGESTED = re.compile(r"\d{4}-\d\d-\d\d/\d+\.(parquet|jsonl)")


@dataclass(frozen=True)
class Holder:
    """A file with erased rows."""

    file: LandedFile
    rows: int
    places: Set[int]
    """The lines, or rows of Parquet, that we can empty. That is none in a file that someone else wrote."""
    is_ours: bool
    """Whether that leaves no erased row. A message with someone else's rows too must stay."""


class LandedRows:
    """The rows of a source's files, whether or not a buffer has loaded them."""

    def __init__(self, database: DuckDB, project: Project, source: Node, only: Collection[str] | None = None) -> None:
        assert source.files
        is_absent = source.ingest and not storage.located(project.root, source.files.folder).exists()
        listing = None if is_absent else list_files(project.root, source.files)
        files = [*listing.files, *listing.waiting] if listing else []
        self._database, self._source = database, source
        self._files = {file.name: file for file in files if only is None or file.name in only}
        arrivals = [Arrival(file, date.min, 0, file.version()) for file in self._files.values()]
        loader = Loader(database, layout_of(database, source, "_lg_day"), "_lg_day", project.config.timezone)
        loaded = loader.load(arrivals, lambda done: None)
        self.table, self.count = loaded.table, len(arrivals)
        self.unreadable = sorted({problem.where.path for problem in [*loaded.problems, *loaded.bad_row_problems]})

    def holders(self, key: ErasureKey, erasures: Sequence[Erasure]) -> list[Holder]:
        is_erased = key.is_erased(self._database, self._source, self.table, erasures)
        found = self._database.rows(
            "select _file, place, count_if(is_erased)::bigint, bool_and(is_erased) "
            f"from (select _file, _change.seq as place, {is_erased} as is_erased from {self.table}) "
            "group by all having bool_or(is_erased) order by all"
        )
        holders = []
        for name, group in groupby(found, itemgetter(0)):
            rows, is_ingested = list(group), bool(self._source.ingest and _INGESTED.fullmatch(name))
            places = {place for _, place, _, is_whole in rows if is_whole and is_ingested}
            holders.append(Holder(self._files[name], sum(row[2] for row in rows), places, len(places) == len(rows)))
        return holders

    def erased_keys(self, key: ErasureKey, erasures: Sequence[Erasure]) -> dict[int, list[str]]:
        """The erased values that these rows have in the source's key, by the place of their column in it."""
        assert self._source.files
        places, found = (
            {folded(name): n for n, name in enumerate(self._source.files.key)},
            defaultdict[int, list[str]](list),
        )
        for hashes in (each.values for each in erasures if folded(each.values.columns[0]) in places):
            column = self._database.columns(self.table)[hashes.columns[0]]
            holds = key.matches(self._database, [column], hashes, is_loose=False)
            texts = self._database.rows(
                f"select distinct {quote(column.name)}::varchar from {self.table} where {holds}"
            )
            found[places[folded(column.name)]] += [text for (text,) in texts]
        return found


def scrub(holder: Holder) -> None:
    """Every other row keeps its place, from which a buffer takes its `_change.seq`."""
    if holder.places:
        with storage.replacing(holder.file.path) as draft:
            (_empty_rows if holder.file.name.endswith(".parquet") else _empty_lines)(holder.file, holder.places, draft)


def scrub_ingested(
    project: Project, source: Node, names: Collection[str], key: ErasureKey, erasures: Sequence[Erasure]
) -> tuple[int, dict[int, list[str]]]:
    """Returns how many erased rows these files had, and their `erased_keys`."""
    with own_database() as database:
        landed = LandedRows(database, project, source, names)
        holders, keys = landed.holders(key, erasures), landed.erased_keys(key, erasures)
    for holder in holders:
        scrub(holder)
    return sum(holder.rows for holder in holders), keys


def _empty_lines(file: LandedFile, lines: Set[int], draft: Path) -> None:
    with file.local.open(encoding="utf-8", newline="") as old, draft.open("w", encoding="utf-8", newline="") as new:
        new.writelines("\n" if number in lines else line for number, line in enumerate(old, 1))


def _empty_rows(file: LandedFile, places: Set[int], draft: Path) -> None:
    with open_parquet(file) as old:
        erased, first = sorted({*erased_rows(old), *places}), 0
        marks = {**(old.schema_arrow.metadata or {}), ERASED_ROWS.encode(): " ".join(map(str, erased))}
        schema = pa.schema([field.with_nullable(True) for field in old.schema_arrow], marks)
        with pq.ParquetWriter(draft, schema, compression="zstd") as new:
            for batch in old.iter_batches():
                own = np.arange(len(batch))
                new.write_batch(batch.cast(schema).take(pa.array(own, mask=np.isin(own + first, erased))))
                first += len(batch)
