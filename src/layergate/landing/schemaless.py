"""Debezium's decimals, dates and timestamps in messages without a schema. The declared type says what each is."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing import codecs
from layergate.landing.arrays import Mask, Numbers, changed, evaluated, mask, matches
from layergate.landing.exact_json import as_json
from layergate.landing.fields import Field, Layout
from layergate.landing.members import Members
from layergate.landing.problems import BadFile
from layergate.landing.values import NUMBER
from layergate.warehouse.columns import Kind

BASE64 = r"([A-Za-z0-9+/]{4}){0,5}[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)"
"""Of a number with up to 38 digits."""
_INTEGER = r"^-?\d{1,20}$"
_SCALE, _VALUE = r'"scale":(-\d\d?|\d{1,3})', f'"value":"{BASE64}"'
_DIGITS = {"TIMESTAMP_MS": 3, "TIMESTAMP": 6, "TIMESTAMP_NS": 9}
_LEAST = {"TIMESTAMP": 253_402_300_800e3, "TIMESTAMP_NS": 253_402_300_800e6}
"""In the next coarser unit, such a number would be after the year 9999."""
_SCHEMAS = "or set the connector's `value.converter.schemas.enable` to true"


class Decoder:
    """For one file. Where a value can be read in two ways, the column's other values in that file decide."""

    def __init__(self, layout: Layout, images: Callable[[], Iterable[Members]]) -> None:
        self._layout, self._images = layout, images

    def __call__(self, field: Field, values: pa.Array, is_bare: Mask, lines: Numbers) -> pa.Array:
        if field.column.kind is Kind.DECIMAL:
            return self._decimals(field, values, is_bare, lines)
        is_digits = re.fullmatch(r"(%\w)+", field.reading.date_format or self._layout.spec.date_format or "")
        if is_digits or field.type not in ("DATE", *_DIGITS):  # 20240301 is no count of days
            return values
        is_number = is_bare & matches(values, _INTEGER)
        if field.type in _LEAST:
            is_open = is_number & mask(pc.not_equal(values, "0")) & ~_signs(field, values)["fine"]
            if is_open.any() and "fine" not in self._signs_in_file[field.name]:
                raise BadFile(
                    f"The numbers in `{field.name}` may be in a coarser unit than its type, {field.type.lower()}. "
                    f"Declare it as timestamp_ms for milliseconds or as timestamp for microseconds, {_SCHEMAS}.",
                    int(lines[is_open][0]),
                )
        sql = codecs.DAY if field.type == "DATE" else codecs.timestamp(_DIGITS[field.type])
        return changed(values, is_number, partial(evaluated, sql))

    def _decimals(self, field: Field, values: pa.Array, is_bare: Mask, lines: Numbers) -> pa.Array:
        nulls = pa.array(map(as_json, self._layout.nulls(field)), pa.string())
        is_base64 = is_bare & matches(values, f'^"{BASE64}"$') & ~mask(pc.is_in(values, nulls))
        scale, is_open = int(re.findall(r"\d+", field.type)[-1]), is_base64 & ~_signs(field, values)["base64"]
        if is_open.any() and "base64" not in self._signs_in_file[field.name]:
            if scale and "digits" not in self._signs_in_file[field.name]:
                problem = f"The value of `{field.name}` reads both as digits and as base64."
                raise BadFile(f"{problem} Write it as a JSON number, {_SCHEMAS}.", int(lines[is_open][0]))
            is_base64 &= ~is_open
        has_own_scale = is_bare & matches(values, rf"^\{{({_SCALE},{_VALUE}|{_VALUE},{_SCALE})\}}$")
        values = changed(values, is_base64, partial(evaluated, codecs.decimal(scale)))
        return changed(values, has_own_scale, partial(evaluated, codecs.VARIABLE_SCALE))

    @cached_property
    def _signs_in_file(self) -> dict[str, Set[str]]:
        signs: dict[str, Set[str]] = defaultdict(frozenset)
        for image in self._images():
            for name, field in ((name, field) for name in image.names if (field := self._layout.field(name))):
                signs[field.name] |= {sign for sign, where in _signs(field, image[name]).items() if where.any()}
        return signs


def _signs(field: Field, values: pa.Array) -> dict[str, Mask]:
    """Where a value shows beyond doubt how its column is written."""
    if field.type in _LEAST:
        numbers = pc.if_else(matches(values, _INTEGER), values, "0").cast(pa.float64())
        return {"fine": np.abs(numbers) >= _LEAST[field.type]}
    is_number, is_base64 = matches(values, f'^"{NUMBER}"$'), matches(values, f'^"{BASE64}"$')
    return {"digits": is_number & ~is_base64, "base64": is_base64 & ~is_number}
