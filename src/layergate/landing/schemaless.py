"""Debezium's decimals, dates and timestamps in messages without a schema. The declared type says what each is."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from layergate.landing.debezium import UNAVAILABLE, day, decimal, moment_codec
from layergate.landing.fields import Field, Layout
from layergate.landing.json_lines import Number
from layergate.landing.messages import Image, Message
from layergate.landing.problems import BadFile
from layergate.landing.values import NUMBER
from layergate.warehouse.columns import Column, Kind

BASE64 = r"([A-Za-z0-9+/]{4}){0,5}[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)"
"""Of a number with up to 38 digits."""
_BASE64, _NUMBER, _INTEGER = map(re.compile, (BASE64, NUMBER, r"-?\d{1,20}"))
_NANOSECONDS = {"TIMESTAMP_MS": 10**6, "TIMESTAMP": 10**3, "TIMESTAMP_NS": 1}
_LAST_MILLISECOND = 253_402_300_799_999
"""Of the year 9999. A timestamp with a larger number is in a finer unit."""
_SCHEMAS = "or set the connector's `value.converter.schemas.enable` to true"


class Decoder:
    """For one file. Where a value can be read in two ways, the column's other values in that file decide."""

    def __init__(self, layout: Layout, messages: Callable[[], Iterable[Message]]) -> None:
        self._layout, self._messages = layout, messages
        self._kinds = {field.name: Column(field.name, field.type).kind for field in layout.fields}
        self._fields: dict[str, Field | None] = {}

    def __call__(self, image: Image, line: int) -> Image:
        return {
            name: self._value(field, value, line) if (field := self._field(name)) else value
            for name, value in image.items()
        }

    def _field(self, name: str) -> Field | None:
        """The declared column, if its values can be encoded."""
        if name not in self._fields:
            field = self._layout.field(name)
            kind = field and self._kinds[field.name]
            date_format = field and (field.reading.date_format or self._layout.spec.date_format)
            is_digits = re.fullmatch(r"(%\w)+", date_format or "")  # as in 20240301, which is no count of days
            is_moment = kind in (Kind.DATE, Kind.TIMESTAMP) and not is_digits
            self._fields[name] = field if kind is Kind.DECIMAL or is_moment else None
        return self._fields[name]

    def _value(self, field: Field, value: Any, line: int) -> Any:
        if self._kinds[field.name] is Kind.DECIMAL:
            return self._decimal(field, value, line)
        if not _is_integer(value):
            return value
        if field.type == "DATE":
            return day(value)
        if field.type not in _NANOSECONDS:
            return value
        if field.type != "TIMESTAMP_MS" and int(value) and not self._is_fine(field, value):
            raise BadFile(
                f"The numbers in `{field.name}` may be in a coarser unit than its type, {field.type.lower()}. "
                f"Declare it as timestamp_ms for milliseconds or as timestamp for microseconds, {_SCHEMAS}.",
                line,
            )
        return moment_codec(_NANOSECONDS[field.type], "timestamp")[1](value)

    def _is_fine(self, field: Field, value: str) -> bool:
        """Whether the column's numbers are too large to be in the next coarser unit."""
        unit = "nanoseconds" if field.type == "TIMESTAMP_NS" else "microseconds"
        return unit in _signs(value) or unit in self._signs_in_file[field.name]

    def _decimal(self, field: Field, value: Any, line: int) -> Any:
        if isinstance(value, dict) and value.keys() == {"scale", "value"}:  # a numeric without a fixed scale
            is_valid = _is_integer(value["scale"]) and len(value["scale"]) < 4 and _is_base64(value["value"])
            return decimal(value["value"], int(value["scale"])) if is_valid else value
        nulls = self._layout.spec.nulls if field.reading.nulls is None else field.reading.nulls
        if not _is_base64(value) or value in nulls:
            return value
        scale = int(re.findall(r"\d+", field.type)[-1])
        signs = _signs(value) or self._signs_in_file[field.name]
        if not signs & {"base64", "digits"} and scale:
            raise BadFile(
                f"The value of `{field.name}` reads both as digits and as base64. "
                f"Write it as a JSON number, {_SCHEMAS}.",
                line,
            )
        return decimal(value, scale) if "base64" in signs else value

    @cached_property
    def _signs_in_file(self) -> dict[str, set[str]]:
        signs: dict[str, set[str]] = defaultdict(set)
        for image in (image for message in self._messages() for change in message.changes for image in change):
            for name, value in (image or {}).items():
                if (field := self._field(name)) and value not in UNAVAILABLE:
                    signs[field.name] |= _signs(value)
        return signs


def _signs(value: Any) -> set[str]:
    """What a value shows beyond doubt about how its column is written."""
    if _is_integer(value):
        least = {"microseconds": _LAST_MILLISECOND, "nanoseconds": _LAST_MILLISECOND * 1000}
        return {unit for unit, bound in least.items() if abs(int(value)) > bound}
    is_number = type(value) is str and bool(_NUMBER.fullmatch(value))
    return set() if is_number == _is_base64(value) else {"digits" if is_number else "base64"}


def _is_integer(value: Any) -> bool:
    return isinstance(value, Number) and bool(_INTEGER.fullmatch(value))


def _is_base64(value: Any) -> bool:
    return type(value) is str and bool(_BASE64.fullmatch(value))
