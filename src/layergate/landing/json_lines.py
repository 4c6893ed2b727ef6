"""JSON Lines. A key that one line leaves out is NULL there. A column that the whole file lacks is missing."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Numbers, in_threads, mask, picked
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.lines import flagged, read_lines, with_columns
from layergate.landing.members import Members, as_text, objects
from layergate.landing.problems import LINE, TEXT


def read_jsonl(file: LandedFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    seen: set[str] = set()
    for rows, names in in_threads(lambda lines: _rows(lines, layout), read_lines(file, layout.spec.encoding)):
        seen.update(names)
        yield rows
    if seen:
        layout.match(sorted({field.name if (field := layout.field(key)) else key for key in seen}))


def declared_places(members: Members, layout: Layout) -> tuple[Numbers, pa.Array]:
    """Where each declared column's member is in each object, and the problem of an object that has one twice."""
    numbers = {field.name: number for number, field in enumerate(layout.fields)}
    columns = [numbers[field.name] if (field := layout.field(name)) else -1 for name in members.names]
    places, own = members.places(columns, len(numbers)), np.array(columns, int)[members.codes]
    twice = np.full(len(members.is_there), -1)
    if len(set(columns) - {-1}) < sum(column >= 0 for column in columns):
        is_lost = (own >= 0) & (places[own, members.owners] != np.arange(len(own)))
        twice[members.owners[is_lost]] = own[is_lost]
    return places, picked(pa.array([f"The column `{name}` is there twice." for name in numbers], pa.string()), twice)


def _rows(lines: pa.RecordBatch, layout: Layout) -> tuple[pa.RecordBatch, Sequence[str]]:
    lines, members = objects(lines)
    places, twice = declared_places(members, layout)
    roots = {key for field in layout.fields for key in field.reading.json_path[:1]}
    has_root = members.has(*(name for name in members.names if layout.path_key(name) in roots))
    none = f"This line has none of the declared keys ({layout.some_names}). Repair or remove it."
    lines = flagged(lines, np.asarray(twice.is_valid()), twice)
    lines = flagged(lines, (places < 0).all(axis=0) & ~has_root, none)

    is_unread = [np.zeros(len(lines), bool)]

    @cache
    def inside(*path: str) -> list[Members]:
        if not path:
            return [members]
        found = Members.of(values := at(*path))
        is_unread.append(mask(pc.starts_with(values, "{")) & ~found.is_there)
        return [found, Members.of(values, are_lists=True)]

    def at(*path: str) -> pa.Array:
        found = (each[n] for each in inside(*path[:-1]) for n in each.names if layout.path_key(n) == path[-1])
        return pc.coalesce(*found, pa.nulls(len(lines), pa.string()))

    columns = {
        field.name: as_text(at(*field.reading.json_path) if field.reading.json_path else picked(members.values, place))
        for field, place in zip(layout.fields, places, strict=True)
    }
    lines = flagged(lines, np.logical_or.reduce(is_unread), "This is not valid JSON (a key is given twice).")
    return with_columns(lines.drop_columns(TEXT), columns | {"_row": lines[LINE]}), members.names
