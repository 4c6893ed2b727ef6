"""Turns a change log into rows: at most one for each key of each message, to upsert or to delete."""

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa

from layergate.landing.canal import parse_canal
from layergate.landing.debezium import UNAVAILABLE, parse_debezium
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.json_lines import Renamer, as_json, objects, tables
from layergate.landing.messages import Image, Message, Unsupported, sortable
from layergate.landing.problems import BadFile
from layergate.landing.schemaless import Decoder
from layergate.project.files import CHANGE_FIELDS, Files

KAFKA_KEYS = ("_kafka_partition", "_kafka_offset")
KEYLESS = (
    "This delete names no row: its `before` lacks the key. On PostgreSQL, give the table a primary key or set its "
    "REPLICA IDENTITY to FULL. Then fill in the key on this line."
)
_NO_ROW, _UNKNOWN, _NEVER = "-", "", "!"
"""In place of the hash of a row before or after a change. No row hashes to `_NEVER`."""


def messages(file: LandedFile, spec: Files) -> Iterator[tuple[int, Message]]:
    """Those of the declared tables, or of all tables if none is declared."""
    for line, found in objects(file, spec.encoding):
        try:
            message = parse_message(found, spec.format)
        except Unsupported as error:
            raise BadFile(f"This is {error}.", line) from None
        except ValueError as error:
            raise BadFile(f"This is {error}. Check the source's `format`.", line) from None
        if message and (not spec.tables or any(is_table(message.table, pattern) for pattern in spec.tables)):
            yield line, message


def parse_message(found: dict[str, Any], kind: str) -> Message | None:
    """None for one that changes no row, such as a heartbeat."""
    own = {key: value for key, value in found.items() if key not in KAFKA_KEYS}
    try:
        message = parse_canal(own, found.get(KAFKA_KEYS[0])) if kind == "canal" else parse_debezium(own)
        if message:
            sortable(*message.clock)
            if not all(image is None or isinstance(image, dict) for change in message.changes for image in change):
                raise TypeError
    except Unsupported:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ValueError(f"not a {kind.title()} change message") from None
    return message


def is_table(table: str, pattern: str) -> bool:
    return fnmatchcase((table if "." in pattern else table.rpartition(".")[2]).lower(), pattern.lower())


def read_log(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    rename, decode = Renamer(layout), Decoder(layout, lambda: (m for _, m in messages(file, layout.spec)))
    rows = (
        row
        for line, message in _in_known_order(messages(file, layout.spec))
        for row in _rows(message, line, layout, rename, decode)
    )
    return tables(rows, layout, *(pa.field(f"_change.{name}", pa.string()) for name in CHANGE_FIELDS))


def _in_known_order(found: Iterator[tuple[int, Message]]) -> Iterator[tuple[int, Message]]:
    """Refuses a truncate that ties with a change on another Kafka partition."""
    truncates: list[tuple[int, tuple[str, str], str]] = []
    lanes: dict[tuple[str, str], str] = {}
    for line, message in found:
        if (position := message.position) and position.lane.isdigit():
            moment = (message.table, position.place)
            if message.truncates:
                truncates.append((line, moment, position.lane))
            elif lanes.setdefault(moment, position.lane) != position.lane:
                lanes[moment] = "several"
        yield line, message
    for line in (line for line, moment, lane in truncates if lanes.get(moment, lane) != lane):
        raise BadFile(
            "This truncate has the same `es`, `ts` and `id` as a change on another partition, so their order is "
            f"unknown. Move this line to its true place, and remove its `{KAFKA_KEYS[0]}`. To keep it from happening "
            "again, set canal.instance.get.ddl.isolation to true.",
            line,
        )


def _rows(message: Message, line: int, layout: Layout, rename: Renamer, decode: Decoder) -> list[dict[str, Any]]:
    if message.refusal:
        raise BadFile(message.refusal, line)

    def read(image: Image, *, complete: bool) -> tuple[dict[str, Any], list[str]]:
        """The row, and the columns whose values it leaves out."""
        if layout.spec.format != "debezium":
            return rename(image, line, complete=complete), []
        left_out = [name for name, value in image.items() if value in UNAVAILABLE]
        image = {**image, **dict.fromkeys(left_out)}
        row = rename(image if message.types else decode(image, line), line, complete=complete)
        return row, [field.name for name in left_out if (field := layout.field(name))]

    key = [field.name for name in layout.spec.key if (field := layout.field(name))]
    deletes, upserts, states = {}, {}, {}
    for before, after in message.changes:
        old, left_out = read(before, complete=False) if before else ({}, [])
        old_key = tuple(old.get(name) for name in key)
        if None not in old_key:
            is_whole = not left_out and any(value is not None for name, value in old.items() if name not in key)
            deletes[old_key], states[old_key] = old, _hash(old, 8) if is_whole else _UNKNOWN
        elif after is None:
            raise BadFile(KEYLESS, line)
        if after is not None:
            new, left_out = read(after, complete=True)
            upserts[tuple(new.get(name) for name in key)] = new, left_out
        else:
            upserts.pop(old_key, None)
    identity = _hash((message.table, message.stamp, message.clock[:1], message.changes), 16)

    def change(op: str, *parts: str) -> dict[str, str]:
        return {"_change.op": op, "_change.digest": ":".join([identity, *parts])}

    # A key that one row leaves and another takes, as in `update t set id = id + 1`, is only upserted.
    rows = [row | change("delete", states[k], _NO_ROW) for k, row in deletes.items() if k not in upserts]
    for k, (row, left_out) in upserts.items():
        was = _NEVER if message.is_snapshot else states.get(k, _NO_ROW if message.inserts or deletes else _UNKNOWN)
        rows.append(row | change("upsert", was, *([_UNKNOWN, as_json(left_out)] if left_out else [_hash(row, 8)])))
    position = message.position
    shared = {
        "_row": line,
        "_change.position": position and f"{position.place}@{_hash(position.log, 8)}@{position.lane}",
        "_change.sent": sortable(*message.clock),
        "_change.origin": message.table,
    }
    return [row | shared for row in ([change("truncate", _UNKNOWN, _NO_ROW)] if message.truncates else rows)]


def _hash(value: object, digits: int) -> str:
    ordered = sorted(value.items()) if isinstance(value, dict) else value
    return hashlib.sha256(repr(ordered).encode()).hexdigest()[:digits]
