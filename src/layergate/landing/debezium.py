"""Debezium's JSON messages, bare or with their schema. Only the schema says what a number or bytes stand for."""

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from layergate.landing.jsonlines import Number
from layergate.landing.messages import Image, Message, decimal_type, sortable

UNAVAILABLE = ("__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")
_NANOSECONDS = {"": 10**6, "Micro": 10**3, "Nano": 1}
_PLAIN = {"int": "bigint", "float": "double", "double": "double", "boolean": "boolean", "string": "varchar"}
_FULL_IDENTITY = "On PostgreSQL, set the table's REPLICA IDENTITY to FULL"


def parse_debezium(found: dict[str, Any]) -> Message | None:
    payload = found.get("payload", found)
    if payload is None or payload.get("op") == "m":  # a tombstone, or a logical message
        return None
    if "op" not in payload and (set(payload) <= {"ts_ms"} or payload.keys() & {"ddl", "tableChanges", "event_count"}):
        return None  # a heartbeat, a schema change or a transaction's boundary
    source, op = payload.get("source") or {}, payload["op"]
    table = f"{source.get('schema') or source.get('db') or ''}.{source.get('table') or ''}"
    common: dict[str, Any] = {"position": _position(source), "clock": (source.get("ts_ms"),)}
    if op == "t":
        return Message(table, truncates=True, **common)
    if op not in ("c", "r", "u", "d") or (op != "d" and not payload["after"]):
        raise ValueError(op)
    before, after = payload.get("before") or {}, None if op == "d" else payload["after"]
    if after and (left_out := [name for name, value in after.items() if value in UNAVAILABLE]):
        if any(before.get(name) in (None, *UNAVAILABLE) for name in left_out):
            return Message(table, refusal=f"This update leaves out the value of `{left_out[0]}`. {_FULL_IDENTITY}.")
        after |= {name: before[name] for name in left_out}
    envelope = (found.get("schema") or {}).get("fields", [])
    fields: list[dict[str, Any]] = next((part["fields"] for part in envelope if part["field"] == "after"), [])
    codecs = {field["field"]: _codec(field) for field in fields}

    def decoded(image: Image | None) -> Image | None:
        return image and {k: codecs[k][1](v) if k in codecs and v is not None else v for k, v in image.items()}

    return Message(table, [(decoded(before), decoded(after))], types={k: c[0] for k, c in codecs.items()}, **common)


def _position(source: dict[str, Any]) -> str | None:
    if binlog := re.search(r"\d+$", source.get("file") or ""):
        return sortable(binlog[0], source.get("pos"), source.get("row"))
    return sortable(source["lsn"]) if isinstance(source.get("lsn"), Number) else None


def _codec(field: dict[str, Any]) -> tuple[str | None, Callable[[Any], Any]]:
    """The warehouse type of a field, and how to turn its value into that type's text."""
    name, parameters = field.get("name", "").rpartition(".")[2], field.get("parameters") or {}
    if name == "Decimal":
        scale = int(parameters["scale"])
        return decimal_type(int(parameters.get("connect.decimal.precision", 38)), scale), lambda v: _decimal(v, scale)
    if name == "VariableScaleDecimal":
        return None, lambda value: _decimal(value["value"], int(value["scale"]))
    if name == "Date":
        return "date", lambda days: _or_raw(lambda: str(date(1970, 1, 1) + timedelta(int(days))), days)
    if unit := re.fullmatch(r"(Micro|Nano|)(Timestamp|Time)", name):
        return _moment_codec(_NANOSECONDS[unit[1]], unit[2].lower())
    if name == "Bits":
        return "hugeint", lambda value: str(int.from_bytes(b64decode(value, validate=True), "little"))
    if field["type"] == "bytes":
        return "blob", lambda value: "".join(f"\\x{byte:02X}" for byte in b64decode(value, validate=True))
    kind = "timestamptz" if name == "ZonedTimestamp" else _PLAIN.get(field["type"].rstrip("0123456789"), "json")
    return kind, lambda value: value


def _decimal(value: str, scale: int) -> Number:
    if isinstance(value, Number):
        return value
    unscaled = int.from_bytes(b64decode(value, validate=True), "big", signed=True)
    return Number(f"{Decimal(f'{unscaled}e{-scale}'):f}")


def _moment_codec(nanoseconds: int, kind: str) -> tuple[str, Callable[[Any], Any]]:
    def text(value: str) -> str:
        seconds, fraction = divmod(int(value) * nanoseconds, 10**9)
        whole = str(datetime(1970, 1, 1) + timedelta(seconds=seconds))
        if kind == "time":  # MySQL's TIME is also a duration
            minutes, second = divmod(abs(int(value)) * nanoseconds // 10**9, 60)
            whole = f"{'-' * (seconds < 0)}{minutes // 60:02}:{minutes % 60:02}:{second:02}"
            fraction = abs(int(value)) * nanoseconds % 10**9
        return f"{whole}.{fraction:09}".rstrip("0").rstrip(".")

    exact = "timestamp_ns" if kind == "timestamp" and nanoseconds == 1 else kind
    return exact, lambda value: _or_raw(lambda: text(value), value)


def _or_raw(convert: Callable[[], str], raw: str) -> str:
    """A moment beyond the calendar, such as PostgreSQL's infinity, is left to fail as a value of its column."""
    try:
        return convert()
    except OverflowError:
        return raw
