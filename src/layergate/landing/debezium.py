"""Debezium's JSON messages, bare or with their schema. Only the schema says what a number or bytes stand for."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from hashlib import md5
from typing import Any
from uuid import UUID

from layergate.landing.json_lines import DECODER, Number, as_json
from layergate.landing.messages import Image, Message, Position, Unsupported, decimal_type, sortable

_WORD = "__debezium_unavailable_value"
_BYTES = _WORD.encode()
_SCALARS = (_WORD, b64encode(_BYTES).decode(), _BYTES.hex())
UNAVAILABLE = (
    *_SCALARS,
    *([scalar] for scalar in (*_SCALARS, str(UUID(bytes=md5(_BYTES, usedforsecurity=False).digest(), version=3)))),
    [Number(byte) for byte in _BYTES],  # an array of integers or dates
    {_WORD: _WORD},  # hstore, as a map and as JSON
    as_json({_WORD: _WORD}),
    "".join(f"\\x{byte:02X}" for byte in _BYTES),  # bytes, once their schema has decoded them
)
"""What Debezium writes, by the column's type, for a large value that an update did not change."""
_NANOSECONDS = {"": 10**6, "Micro": 10**3, "Nano": 1}
_PLAIN = {"int": "bigint", "float": "double", "double": "double", "boolean": "boolean", "string": "varchar"}
_BEFORE_SCHEMA = '{"schema":'
_OTHER_CONNECTORS = {"mongodb": "MongoDB", "cassandra": "Cassandra"}
_AS_PLAIN_JSON = "Load it as `format: jsonl`, and work out the rows in a model"

Codec = tuple[str | None, Callable[[Any], Any]]
"""The warehouse type of a field, and how to turn its value into that type's text."""


class _Schema(dict[str, Any]):
    @cached_property
    def codecs(self) -> dict[str, Codec]:
        fields = next((part["fields"] for part in self.get("fields", []) if part["field"] == "after"), ())
        return {field["field"]: _codec(field) for field in fields}

    @cached_property
    def types(self) -> dict[str, str | None]:
        return {name: kind for name, (kind, _) in self.codecs.items()}

    def decoded(self, image: Image | None) -> Image | None:
        codecs = self.codecs
        return image and {
            name: codecs[name][1](value) if name in codecs and value not in (None, _WORD) else value
            for name, value in image.items()
        }


def decode_message(line: str) -> Any:
    """Reads a line of JSON. The schema that starts each of a table's messages is most of it, and is read once."""
    if line.startswith(_BEFORE_SCHEMA):
        head, _, rest = line.partition(',"payload":')
        with suppress(ValueError):
            schema, found = _schema(head), DECODER.decode('{"payload":' + rest)
            if "schema" not in found:
                return {"schema": schema, **found}
    return DECODER.decode(line)


@lru_cache(maxsize=256)
def _schema(head: str) -> Any:
    found = DECODER.decode(head.removeprefix(_BEFORE_SCHEMA))
    return _Schema(found) if isinstance(found, dict) else found


def parse_debezium(found: dict[str, Any]) -> Message | None:
    payload = found.get("payload", found)
    if payload is None or payload.get("op") == "m":  # a tombstone, or a logical message
        return None
    if "op" not in payload and (set(payload) <= {"ts_ms"} or payload.keys() & {"ddl", "tableChanges", "event_count"}):
        return None  # a heartbeat, a schema change or a transaction's boundary
    _refuse_unsupported(payload)
    source, op = payload.get("source") or {}, payload["op"]
    table = f"{source.get('schema') or source.get('db') or ''}.{source.get('table') or ''}"
    is_snapshot = op == "r" or source.get("snapshot") not in (None, False, "false")
    position, stamp = _place_in_log(source)
    if is_snapshot and not stamp and not int(source.get("ts_ms") or 0):
        stamp = payload.get("ts_ms")  # nothing else tells one reading of a row from the next
    message = Message(table, position=None if is_snapshot else position, stamp=stamp, clock=(source.get("ts_ms"),))
    if op == "t":
        message.truncates = True
        return message
    if op not in ("c", "r", "u", "d") or (op != "d" and not payload["after"]):
        raise ValueError(op)
    before, after = payload.get("before") or {}, None if op == "d" else payload["after"]
    if before and after:
        for name, value in after.items():
            if value in UNAVAILABLE and before.get(name) not in (None, *UNAVAILABLE):
                after[name] = before[name]
    if schema := found.get("schema"):
        schema = schema if isinstance(schema, _Schema) else _Schema(**schema)
        before, after, message.types = schema.decoded(before), schema.decoded(after), schema.types
    message.changes, message.inserts, message.is_snapshot = [(before, after)], op == "c", is_snapshot
    return message


def _refuse_unsupported(payload: dict[str, Any]) -> None:
    if "specversion" in payload:
        raise Unsupported("a CloudEvents message. Set the connector's `value.converter` to JsonConverter")
    if "op" not in payload and payload.keys() & {"__deleted", "__op"}:
        raise Unsupported("a message flattened by ExtractNewRecordState. Load it as `format: jsonl`, with `is_delete`")
    source = payload.get("source") or {}
    if name := _OTHER_CONNECTORS.get(source.get("connector", "")):
        raise Unsupported(f"a message of Debezium's {name} connector, which holds no table rows. {_AS_PLAIN_JSON}")
    if (capture := source.get("value_capture_type")) in ("OLD_AND_NEW_VALUES", "NEW_VALUES"):
        raise Unsupported(
            f"from a Spanner change stream of type {capture}, whose updates leave out the unchanged columns. "
            "Set its `value_capture_type` to NEW_ROW"
        )


def _place_in_log(source: dict[str, Any]) -> tuple[Position | None, str | None]:
    """The position and the stamp. Only the stamp has MySQL's `row`, which restarts within a compressed transaction."""
    if (file := source.get("file")) and (binlog := re.search(r"\d+$", file)):
        place, log = sortable(binlog[0], source.get("pos")), file[: binlog.start()]
        stamp = f"{place}:{sortable(source.get('row'))}"
        return Position(place, (source.get("name"), source.get("server_id"), log)), stamp
    if isinstance(lsn := source.get("lsn"), Number):
        place = sortable(lsn)
        return Position(place, (source.get("name"),)), place
    return None, None


def _codec(field: dict[str, Any]) -> Codec:
    name, parameters = field.get("name", "").rpartition(".")[2], field.get("parameters") or {}
    if name == "Decimal":
        scale = int(parameters["scale"])
        return decimal_type(int(parameters.get("connect.decimal.precision", 38)), scale), lambda v: decimal(v, scale)
    if name == "VariableScaleDecimal":
        return None, lambda value: decimal(value["value"], int(value["scale"]))
    if name == "Date":
        return "date", day
    if unit := re.fullmatch(r"(Micro|Nano|)(Timestamp|Time)", name):
        return moment_codec(_NANOSECONDS[unit[1]], unit[2].lower())
    if name == "Bits":
        return "hugeint", lambda value: str(int.from_bytes(b64decode(value, validate=True), "little"))
    if field["type"] == "bytes":
        return "blob", lambda value: "".join(f"\\x{byte:02X}" for byte in b64decode(value, validate=True))
    kind = "timestamptz" if name == "ZonedTimestamp" else _PLAIN.get(field["type"].rstrip("0123456789"), "json")
    return kind, lambda value: value


@lru_cache(maxsize=50_000)
def day(days: str) -> str:
    return _or_raw(lambda: str(date(1970, 1, 1) + timedelta(int(days))), days)


def decimal(value: str, scale: int) -> Number:
    if isinstance(value, Number):
        return value
    unscaled = int.from_bytes(b64decode(value, validate=True), "big", signed=True)
    return Number(f"{Decimal(f'{unscaled}e{-scale}'):f}")


def moment_codec(nanoseconds: int, kind: str) -> tuple[str, Callable[[Any], Any]]:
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
