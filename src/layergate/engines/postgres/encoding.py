"""Encodes PostgreSQL's values as text that no setting changes, such as `TimeZone` or `extra_float_digits`."""

from collections.abc import Iterable, Set

from layergate.warehouse.columns import Column
from layergate.warehouse.sql import quote

_FIXED_TEXT = ("SMALLINT", "INTEGER", "BIGINT", "DECIMAL", "BOOLEAN", "VARCHAR", "UUID", "JSON", "ENUM")
"""The types that are always written the same way, also in an array."""
_SENDS = {
    "FLOAT": "float4send",
    "DOUBLE": "float8send",
    "DATE": "date_send",
    "TIMESTAMP": "timestamp_send",
    "TIMESTAMP WITH TIME ZONE": "timestamptz_send",
    "BLOB": "byteasend",
}


def encoded_row(columns: Iterable[Column], text_only: Set[str]) -> str:
    """`text_only` names the types that have no binary form."""
    return f"""(row({", ".join(_encoded(column, text_only) for column in columns)})::text collate "C")"""


def _encoded(column: Column, text_only: Set[str]) -> str:
    name = quote(column.name)
    if column.type.partition("(")[0].removesuffix("[]") in _FIXED_TEXT or column.type in text_only:
        return name
    if send := _SENDS.get(column.type):
        return f"encode({send}({name}), 'hex')"
    return f"encode(substring(record_send(row({name})) from 9), 'hex')"  # the first 8 bytes hold the type's oid
