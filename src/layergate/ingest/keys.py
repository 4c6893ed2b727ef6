"""Compares the keys that have been landed with those that the source holds now. Both sets stay on disk, in SQLite."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from layergate.errors import UserError
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.parquet import read_parquet
from layergate.landing.reading import blaming

KEYS_AT_ONCE = 10_000
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


class LandedKeys:
    """Nothing here is final until the writer lands the load's file."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def clear(self) -> None:
        self._database.execute("delete from keys")

    def replay(self, files: Iterable[LandedFile], layout: Layout, key: Sequence[str]) -> None:
        """Rebuilds the set of keys from the landed files. `key` has the column names as `layout` gives them."""
        self.clear()
        for file in files:
            with blaming(file, layout.spec):
                for rows in read_parquet(file, layout):
                    self._apply(rows, key)

    def _apply(self, rows: pa.RecordBatch, key: Sequence[str]) -> None:
        if all(name in rows.column_names for name in key):
            is_delete = "_change.op" in rows.column_names
            self._database.executemany(
                "delete from keys where key = ?" if is_delete else "insert or ignore into keys values (?, false)",
                zip(encoded([rows[name] for name in key])),
            )

    def compare(self, source: Iterable[tuple[str, bool]]) -> None:
        """`source` has each key of the table, and whether the cursor reaches its row."""
        self._database.execute("create temp table present (key text, is_reached integer)")
        self._database.executemany("insert into present values (?, ?)", source)
        for statement in (
            "create index present_key on present (key, is_reached)",
            """create temp table gone as
            select key, is_purged from keys where not exists (select 1 from present where present.key = keys.key)""",
            """create temp table unlanded as
            select key, min(is_reached) as is_reached from present
            where not exists (select 1 from keys where keys.key = present.key and not is_purged) group by key""",
            "create index unlanded_key on unlanded (key)",
        ):
            self._database.execute(statement)

    def forget(self, place: int, texts: Iterable[str]) -> None:
        """Deletes the keys that have one of these values in their column number `place`."""
        found = "delete from keys where json_extract(key, ?) in (select value from json_each(?))"
        self._database.execute(found, [f"$[{place}]", json.dumps(list(texts))])

    def count_gone(self) -> int:
        return int(self._database.execute("select count(*) from gone").fetchone()[0])

    def gone(self) -> Iterator[list[str]]:
        """The landed keys that the source no longer has, in batches."""
        found = self._database.execute("select key from gone")
        while batch := found.fetchmany(KEYS_AT_ONCE):
            yield [key for (key,) in batch]

    def behind_cursor(self, limit: int) -> list[str]:
        """Keys that are not landed, and whose rows the cursor does not reach."""
        found = self._database.execute("select key from unlanded where not is_reached limit ?", [limit])
        return [key for (key,) in found]

    def is_unlanded(self, key: str) -> bool:
        return bool(self._database.execute("select 1 from unlanded where key = ?", [key]).fetchone())

    def record(self, *, deletes: bool) -> None:
        """A key that is only purged is kept, so that it is deleted if the source's `deletes` becomes true."""
        change = "delete from keys" if deletes else "update keys set is_purged = true"
        self._database.execute(f"{change} where key in (select key from gone where ? or not is_purged)", [deletes])
        self._database.execute("insert or replace into keys select key, false from unlanded")


def encoded(columns: Sequence[pa.Array | pa.ChunkedArray]) -> list[str]:
    """Each row's key as text, which stays the same when a column's type is widened."""
    texts = [map(_text, column.to_pylist()) for column in columns]
    return list(map(_ENCODER.encode, zip(*texts, strict=True)))


def decoded(keys: Sequence[str], types: Sequence[pa.DataType]) -> list[pa.Array]:
    columns = zip(*map(json.loads, keys), strict=True)
    try:
        return [_parsed(texts, kind) for texts, kind in zip(columns, types, strict=True)]
    except (pa.ArrowException, ValueError):
        raise UserError("A deleted key does not fit the type that its column has now. Run this with --full.") from None


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        whole, _, fraction = f"{value:f}".partition(".")
        return f"{whole}.{fraction}".rstrip("0").rstrip(".")
    return None if value is None else str(value)


def _parsed(texts: Sequence[str | None], kind: pa.DataType) -> pa.Array:
    if pa.types.is_binary(kind) or pa.types.is_time(kind):
        parse = bytes.fromhex if pa.types.is_binary(kind) else time.fromisoformat
        return pa.array([None if text is None else parse(text) for text in texts], kind)
    return pa.array(texts, pa.string()).cast(kind)
