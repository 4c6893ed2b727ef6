"""Parses many JSON objects at once, in DuckDB. Numbers keep their digits, so nothing is rounded on the way in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import (
    Mask,
    Numbers,
    changed,
    each_distinct,
    evaluated,
    listed,
    mask,
    matches,
    picked,
    query,
)
from layergate.landing.exact_json import as_json, decode
from layergate.landing.lines import flagged
from layergate.landing.problems import TEXT, TRUNCATED

# DuckDB would read 1.10 as the double 1.1. So such a number is parsed as a string that starts with a mark.
_MARK = f"n{uuid4().hex[:12]}"
_FRACTION = r"-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][+-]?\d+)?|[eE][+-]?\d+)|-0\b"
_MAY_CHANGE = r"[:,[]\s*(-0[^.\d]|-?(\d{8,}\.|0\.0000|\d+(\.\d+0\D|\.\d{9}|[.\d]*[eE])))"
_NUMBERS = rf'("\s*:\s*|[,[]\s*)({_FRACTION})'
_NUMBERS_OUTSIDE_STRINGS = re.compile(rf'("(?:[^"\\]+|\\.)*+")|(?<![\w.+-])(?:{_FRACTION})')
_VALID = "(select if(json_valid(x), x, null) as x from t)"
_OBJECTS = f"select json_keys(x), json_extract(x, '$.*') from {_VALID}"
_LISTS = f"select range(json_array_length(x)::int)::varchar[], json_extract(x, '$[*]') from {_VALID}"


@dataclass(frozen=True)
class Members:
    """The members of many objects, one object after another. The items of a list are named 0, 1 and so on."""

    is_there: Mask
    """For each object, whether it is one."""
    owners: Numbers
    """For each member, the place of its object."""
    keys: pa.DictionaryArray
    values: pa.Array
    """As JSON, or NULL for null."""

    @classmethod
    def of(cls, texts: pa.Array, *, are_lists: bool = False) -> "Members":
        texts = pc.if_else(pc.starts_with(texts, "[" if are_lists else "{"), texts, None)
        may_change = matches(texts, _MAY_CHANGE)
        marked = changed(texts, may_change, lambda some: pc.replace_substring_regex(some, _NUMBERS, rf'\1"{_MARK}\2"'))
        keys, values = query(_LISTS if are_lists else _OBJECTS, x=marked).columns
        if (is_broken := may_change & mask(keys.is_null())).any():  # perhaps only by a mark inside a string
            marked = changed(marked, is_broken, lambda _: each_distinct(_marked_with_care, texts.filter(is_broken)))
            keys, values = query(_LISTS if are_lists else _OBJECTS, x=marked).columns
        owners, values = np.asarray(pc.list_parent_indices(values)), values.flatten()
        unmark = partial(pc.replace_substring_regex, pattern=f'"{_MARK}([^"]*)"', replacement=r"\1")
        values = changed(pc.if_else(pc.equal(values, "null"), None, values), may_change[owners], unmark)
        found = cls(mask(keys.is_valid()), owners, keys.flatten().dictionary_encode(), values)
        pairs = np.sort(owners * len(found.keys.dictionary) + found.codes)
        repeats = np.append(False, pairs[1:] == pairs[:-1])[: len(pairs)]
        return found.only(~found.any(repeats)) if repeats.any() else found

    def only(self, kept: Mask) -> "Members":
        own = kept[self.owners]
        return Members(self.is_there & kept, self.owners[own], self.keys.filter(own), self.values.filter(own))

    @property
    def names(self) -> list[str]:
        return self.keys.dictionary.to_pylist()

    @property
    def codes(self) -> Numbers:
        """For each member, the place of its key in `names`."""
        return np.asarray(self.keys.indices)

    @property
    def sizes(self) -> Numbers:
        return np.bincount(self.owners, minlength=len(self.is_there))

    def named(self, *names: str) -> Mask:
        return np.array([name in names for name in self.names], bool)[self.codes]

    def any(self, members: Mask) -> Mask:
        """For each object, whether it has one of these members."""
        return np.bincount(self.owners[members], minlength=len(self.is_there)) > 0

    def has(self, *names: str) -> Mask:
        """For each object, whether it has one of these keys."""
        return self.any(self.named(*names))

    def places(self, columns: Sequence[int], width: int) -> Numbers:
        """For each column and object, the place of the member, or -1. `columns` has each name's column, or -1."""
        places = np.full((width + 1, len(self.is_there)), -1)
        places[np.array(columns, int)[self.codes], self.owners] = np.arange(len(self.owners))
        return places[:width]

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self.names:
            return pa.nulls(len(self.is_there), pa.string())
        return picked(self.values, self.places([0 if each == name else -1 for each in self.names], 1)[0])

    def texts(self, *names: str) -> dict[str, pa.Array]:
        return {name: as_text(self[name]) for name in names}

    def places_in(self, other: "Members") -> Numbers:
        """For each member, the place of the one that has its owner and key among the others, or -1."""
        codes = np.asarray(pc.index_in(other.keys.dictionary, self.keys.dictionary).fill_null(len(self.names)))
        step = len(self.names) + 1
        theirs = pa.array(other.owners * step + codes[other.codes])
        return np.asarray(pc.index_in(self.owners * step + self.codes, theirs).fill_null(-1))

    def shapes(self) -> list[list[str]]:
        """Each list of keys that an object has."""
        found = listed(self.keys.indices.cast(pa.string()), self.owners, len(self.is_there), " ").unique()
        names = self.names
        return [[names[int(code)] for code in shape.split()] for shape in found.to_pylist() if shape]

    def starts(self) -> list[tuple[str, str]]:
        """Each key, with each character that starts a value of it."""
        table = pa.table({"key": self.keys, "start": pc.utf8_slice_codeunits(self.values, 0, 1)}).drop_null()
        found = table.group_by(["key", "start"], use_threads=False).aggregate([])
        return list(zip(*found.to_pydict().values(), strict=True))


def objects(lines: pa.RecordBatch) -> tuple[pa.RecordBatch, Members]:
    """The lines that hold anything, and their members. `null` holds nothing."""
    if not mask(pc.starts_with(lines[TEXT], "{")).all():
        lines = lines.filter(~mask(pc.is_in(pc.utf8_trim_whitespace(lines[TEXT]), pa.array(["", "null"]))))
        lines = lines.set_column(0, TEXT, pc.ascii_ltrim_whitespace(lines[TEXT]))
    members = Members.of(lines[TEXT])
    if members.is_there.all():
        return lines, members
    causes = changed(lines[TEXT], ~members.is_there, partial(each_distinct, _why_no_object))
    return flagged(lines, ~members.is_there, causes), members


def as_text(values: pa.Array) -> pa.Array:
    """A string loses its quotes and escapes. Any other value stays JSON."""
    if values.null_count == len(values):
        return values
    is_string, is_escaped = mask(pc.starts_with(values, '"')), mask(pc.match_substring(values, "\\"))
    if is_string.any():
        values = pc.if_else(is_string & ~is_escaped, pc.ascii_trim(values, '"'), values)
    values = changed(values, is_string & is_escaped, partial(evaluated, "x::json ->> '$'"))
    if (is_escaped & ~is_string).any():  # DuckDB spells a control character in capitals, and buffers hold it otherwise
        is_respelled = ~is_string & mask(pc.match_substring(values, "\\u00"))
        return changed(values, is_respelled, partial(each_distinct, lambda nested: as_json(decode(nested))))
    return values


def _marked_with_care(text: str) -> str:
    return _NUMBERS_OUTSIDE_STRINGS.sub(lambda found: found[1] or f'"{_MARK}{found[0]}"', text)


def _why_no_object(line: str) -> str:
    try:
        is_object, cause = isinstance(decode(line), dict), "a string holds half of a Unicode surrogate pair"
    except (ValueError, RecursionError) as error:
        if line.startswith("{") and not line.rstrip().endswith("}") and not line.endswith("\n"):
            return TRUNCATED
        is_object = not line.startswith("[")
        cause = getattr(error, "msg", "it is nested too deep" if isinstance(error, RecursionError) else str(error))
    if is_object:
        return f"This is not valid JSON ({cause}). Each line must be one whole object."
    return "This is not a JSON object. Write one object a line, without a list around them."
