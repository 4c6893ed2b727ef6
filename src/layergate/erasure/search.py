"""Looks for erased values as text, wherever they may have got to."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from layergate.erasure.wording import Needles
from layergate.ledger.database import Database
from layergate.ledger.rewriting import rewrite
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import Kind
from layergate.warehouse.duck import DuckDB


def in_table(warehouse: Warehouse, embedded: DuckDB, table: str, needles: Needles) -> Iterator[str]:
    """The columns that hold one. The values travel as rows, so that no log of statements gets them."""
    if not needles.values:
        return
    kinds = {Kind.TEXT, Kind.OTHER, *([Kind.INTEGER] if any(map(str.isdecimal, needles.values)) else [])}
    with warehouse.scratch():
        wanted = warehouse.upload(embedded, embedded.register(_lg_wanted=needles.values))
        for column in (column for column in warehouse.columns(table) if column.kind in kinds):
            text = warehouse.text(column)
            is_alike = f"strpos(lower({text}), lower(_lg_wanted)) > 0"
            alike = f"select distinct {text} from {table} cross join {wanted} where {is_alike}"
            if any(needles.are_in(found) for (found,) in warehouse.rows(alike)):
                yield column.name


def in_files(files: Iterable[Path], needles: Needles) -> Iterator[Path]:
    for file in files if needles.values else ():
        with suppress(gzip.BadGzipFile, EOFError), (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
            if any(needles.are_in(line.decode(errors="replace")) for line in lines):
                yield file


def in_ledger(ledger: Database, needles: Needles) -> bool:
    found = []

    def look(text: str) -> str:
        found.append(needles.are_in(text))
        return text

    rewrite(ledger, look, lambda node_id, sample: sample)
    return any(found)
