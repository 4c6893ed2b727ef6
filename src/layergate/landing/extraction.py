"""Reads a block of JSON Lines with DuckDB, as text. It gives nothing for a block that Python might read otherwise."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.fields import Layout
from layergate.landing.lines import Block
from layergate.landing.problems import BadFile
from layergate.warehouse.sql import literal

WORTH_A_QUERY = 100_000
"""Python is quicker on fewer characters than these."""
_FRACTION = r"-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][+-]?\d+)?|[eE][+-]?\d+)|-0"
_MAY_CHANGE = r"\.\d+0\D|\d[\d.]{15}|\d[eE]|0\.0000|-0[^.\d]"
"""Any other number is printed from its double just as it was written."""
_NOT_MARKABLE = ("\\u000", "\\u001", '\\\\"')
"""The mark itself, other characters that the two readers escape differently, and a key that ends in a backslash."""


@dataclass(frozen=True)
class Extracted:
    table: pa.Table
    keys: set[str]


class Extractor(AbstractContextManager["Extractor"]):
    """It has a database of its own, where a statement that fails does no harm."""

    _connection: duckdb.DuckDBPyConnection | None = None

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()

    def columns(self, block: Block, layout: Layout) -> Extracted | None:
        if ("\\" in block.text and any(part in block.text for part in _NOT_MARKABLE)) or not (db := self._with(block)):
            return None
        with suppress(duckdb.Error, BadFile):
            shapes = [keys for (keys,) in db.sql("select distinct json_keys(line) from lines").fetchall()]
            nested = [field.reading.json_path for field in layout.fields]
            objects = {_pointer(path[:depth]) for path in nested for depth in range(1, len(path))}
            inner = f"select distinct unnest(json_keys(line, [{', '.join(objects)}])) from lines"
            members = [keys or [] for (keys,) in db.sql(inner).fetchall()] if objects else []
            if any(len(set(keys)) < len(keys) for keys in [*shapes, *members]):
                return None
            if any(layout.path_key(key) != key for keys in [*shapes, *members] for key in keys):
                return None
            spellings = {pair for keys in shapes for pair in layout.match(keys, complete=False).items()}
            paths = [
                [f.reading.json_path] if f.reading.json_path else [[key] for name, key in spellings if name == f.name]
                for f in layout.fields
            ]
            table: pa.Table = db.sql(_query(paths, has_lists="[" in block.text)).to_arrow_table()
            names = [*(field.name for field in layout.fields), "_row"]
            return Extracted(table.rename_columns(names), {key for keys in shapes for key in keys})
        return None

    def shapes(self, block: Block) -> list[Mapping[str, str]] | None:
        """Each kind of line, as its keys with DuckDB's names for the types of their values."""
        query = "select json_keys(line), json_type(line, '$.*') from lines group by all order by min(_row)"
        with suppress(duckdb.Error):
            if db := self._with(block):
                return [dict(zip(keys, types, strict=True)) for keys, types in db.sql(query).fetchall()]
        return None

    def _with(self, block: Block) -> duckdb.DuckDBPyConnection | None:
        """The database, with the block's objects in `lines`."""
        if len(block.text) < WORTH_A_QUERY:
            return None
        lines = pc.split_pattern(pa.array([block.text]), "\n").flatten()
        if len(lines) - block.text.endswith("\n") != block.last - block.first + 1:  # some end in a carriage return
            return None
        is_object = pc.starts_with(lines, "{")
        if any(line.strip() for line in lines.filter(pc.invert(is_object)).to_pylist()):
            return None
        table = pa.table({"line": lines, "_row": np.arange(len(lines)) + block.first}).filter(is_object)
        self._connection = self._connection or duckdb.connect()
        return self._connection.register("lines", pa.Table.from_batches(table.to_batches(8192), table.schema))


def _pointer(path: Sequence[str]) -> str:
    return literal("".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in path))


def _query(paths: Sequence[Sequence[Sequence[str]]], *, has_lists: bool) -> str:
    """A column for each set of paths, of which a line has at most one.

    DuckDB would read 1.10 as the double 1.1. So on such a line each fraction first becomes a string that starts with a
    mark, U+0001. Where the pattern matches inside a string, the line is no longer JSON, and the query fails.
    """
    before = r'[^\\]"\s*:\s*' + (r"|[\[,]\s*" if has_lists else "")
    marked = rf"""regexp_replace(line, '({before})({_FRACTION})', '\1"\\u0001\2"', 'g')"""
    marked = f"case when regexp_matches(line, '{_MAY_CHANGE}') then {marked} else line end"
    pointers: list[str] = []
    cells: list[str] = []
    for choices in paths:
        found = [f"found[{len(pointers) + place}]" for place in range(1, len(choices) + 1)]
        pointers += map(_pointer, choices)
        cells.append(f"coalesce({', '.join(found) or 'null::varchar'}) as c{len(cells)}")
    unmarked = (
        rf"""case when starts_with(c{i}, chr(1)) then c{i}[2:] when contains(c{i}, '"\u0001') """
        rf"""then regexp_replace(c{i}, '"\\u0001([^"]*)"', '\1', 'g') else c{i} end"""
        for i in range(len(cells))
    )
    found_in_lines = f"select json_extract_string({marked}, [{', '.join(pointers)}]) as found, _row from lines"
    return f"select {', '.join(unmarked)}, _row from (select {', '.join(cells)}, _row from ({found_in_lines}))"
