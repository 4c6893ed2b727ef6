"""JSON Lines. Numbers keep their digits, so nothing is rounded on the way in.

DuckDB reads what it can (`extraction.py`). Python reads the rest, and says what is wrong with it.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import pyarrow as pa

from layergate.landing.extraction import Extractor
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.lines import TRUNCATED, Lines, open_lines
from layergate.landing.problems import BadFile

ROWS_AT_ONCE = 50_000
_NO_OBJECT = "This is not a JSON object. Write one object a line, without a list around them."


class Number(str):
    """A JSON number, as it was written."""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key is given twice")
    return found


DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_without_repeats
)


Decode = Callable[[str], Any]


def objects(file: LandedFile, encoding: str, decode: Decode = DECODER.decode) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_lines(file, encoding) as lines:
        yield from decoded(lines, lines, decode)


def decoded(part: Iterable[str], lines: Lines, decode: Decode = DECODER.decode) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Blank lines and `null` hold nothing."""
    for line in part:
        try:
            found = decode(line) if line.strip() else None
        except (ValueError, RecursionError) as error:
            if line.lstrip().startswith("{") and not line.rstrip().endswith("}") and not line.endswith("\n"):
                raise BadFile(TRUNCATED, lines.number) from None
            if line.lstrip().startswith("["):
                raise BadFile(_NO_OBJECT, lines.number) from None
            cause = getattr(error, "msg", "it is nested too deep" if isinstance(error, RecursionError) else error)
            raise BadFile(
                f"This is not valid JSON ({cause}). Each line must be one whole object.", lines.number
            ) from None
        if isinstance(found, dict):
            yield lines.number, found
        elif found is not None:
            raise BadFile(_NO_OBJECT, lines.number)


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else as_json(value)


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{as_json(key)}:{as_json(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(as_json, value))}]"
    return value if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


class Renamer:
    """Gives objects the declared names. Matching is worked out once for each set of keys."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._matches: dict[tuple[bool, tuple[str, ...]], dict[str, str]] = {}

    def __call__(self, found: Mapping[str, Any], line: int, *, complete: bool) -> dict[str, Any]:
        shape = (complete, tuple(found))
        if shape not in self._matches:
            self._matches[shape] = self._layout.match(shape[1], line, complete=complete)
        return {name: as_text(found[key]) for name, key in self._matches[shape].items()}


def tables(rows: Iterable[dict[str, Any]], layout: Layout, *more: pa.Field) -> Iterator[pa.Table]:
    schema = pa.schema([*((field.name, pa.string()) for field in layout.fields), ("_row", pa.int64()), *more])
    remaining = iter(rows)
    while part := list(islice(remaining, ROWS_AT_ONCE)):
        yield pa.Table.from_pylist(part, schema)


def read_jsonl(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    """A key that one line leaves out is NULL there. A column that the whole file lacks is missing."""
    rename, seen = Renamer(layout), set[str]()
    nested = [field for field in layout.fields if field.reading.json_path]

    def rows(part: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[dict[str, Any]]:
        for line, found in part:
            seen.update(found)
            members = {field.name: as_text(_member(found, field.reading.json_path, layout)) for field in nested}
            yield rename(found, line, complete=False) | members | {"_row": line}

    with open_lines(file, layout.spec.encoding) as lines, Extractor() as extractor:
        for block in lines.blocks():
            if extracted := extractor.columns(block, layout):
                seen.update(extracted.keys)
                yield extracted.table
            else:
                yield from tables(rows(decoded(lines.again(block), lines)), layout)
    if seen:
        layout.match(sorted({field.name if (field := layout.field(key)) else key for key in seen}))


def _member(value: Any, path: Iterable[str], layout: Layout) -> Any:
    for key in path:
        members = {str(index): each for index, each in enumerate(value)} if isinstance(value, list) else value
        if not isinstance(members, dict):
            return None
        spellings = [key] if key in members else (name for name in members if layout.path_key(name) == key)
        value = next((members[name] for name in spellings), None)
    return value
