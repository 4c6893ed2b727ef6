"""Turns a change log into rows: at most one for each key of each message, to upsert or to delete."""

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import pyarrow as pa

from layergate.landing.canal import parse_canal
from layergate.landing.debezium import UNAVAILABLE, decode_message, parse_debezium
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.json_lines import Renamer, as_json, objects, tables
from layergate.landing.messages import Image, Message, Unsupported, sortable
from layergate.landing.problems import BadFile
from layergate.landing.schemaless import Decoder
from layergate.project.files import CHANGE_FIELDS, Files

CHANGE_COLUMNS = [f"_change.{name}" for name in CHANGE_FIELDS]
"""The columns in which a reader gives the fields of `_change`."""
KAFKA_KEYS = ("_kafka_partition", "_kafka_offset")
KEYLESS = (
    "This delete names no row: its `before` lacks the key. On PostgreSQL, give the table a primary key or set its "
    "REPLICA IDENTITY to FULL. Then fill in the key on this line."
)
_IMAGE = (dict, type(None))
_NO_ROW, _UNKNOWN, _NEVER = "-", "", "!"
"""In place of the hash of a row before or after a change. No row hashes to `_NEVER`."""


def messages(file: LandedFile, spec: Files) -> Iterator[tuple[int, Message]]:
    """Those of the declared tables, or of all tables if none is declared."""
    is_wanted = lru_cache(lambda table: not spec.tables or any(is_table(table, pattern) for pattern in spec.tables))
    for line, found in objects(file, spec.encoding, decode_message):
        try:
            message = parse_message(found, spec.format)
        except Unsupported as error:
            raise BadFile(f"This is {error}.", line) from None
        except ValueError as error:
            raise BadFile(f"This is {error}. Check the source's `format`.", line) from None
        if message and is_wanted(message.table):
            yield line, message


def parse_message(found: dict[str, Any], kind: str) -> Message | None:
    """None for one that changes no row, such as a heartbeat."""
    own = found.copy()
    partition, _ = own.pop(KAFKA_KEYS[0], None), own.pop(KAFKA_KEYS[1], None)
    try:
        message = parse_canal(own, partition) if kind == "canal" else parse_debezium(own)
        if message:
            sortable(*message.clock)
            for before, after in message.changes:
                if not (isinstance(before, _IMAGE) and isinstance(after, _IMAGE)):
                    raise TypeError
    except Unsupported:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ValueError(f"not a {kind.title()} change message") from None
    return message


def is_table(table: str, pattern: str) -> bool:
    return fnmatchcase((table if "." in pattern else table.rpartition(".")[2]).lower(), pattern.lower())


def read_log(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    rows_of = _RowMaker(layout, Decoder(layout, lambda: (message for _, message in messages(file, layout.spec))))
    rows = (row for line, message in _in_known_order(messages(file, layout.spec)) for row in rows_of(message, line))
    return tables(rows, layout, *(pa.field(name, pa.string()) for name in CHANGE_COLUMNS))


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


class _RowMaker:
    """Makes the rows of one file's messages. Buffers store the hashes in them, so what is hashed must not change."""

    def __init__(self, layout: Layout, decode: Decoder) -> None:
        self._layout, self._decode, self._rename = layout, decode, Renamer(layout)
        self._key = [field.name for name in layout.spec.key if (field := layout.field(name))]

    def __call__(self, message: Message, line: int) -> list[dict[str, Any]]:
        if message.refusal:
            raise BadFile(message.refusal, line)
        identity = _hash((message.table, message.stamp, message.clock[:1], message.changes), 16)
        place = message.position
        position, sent = place and f"{place.place}@{_hash(place.log, 8)}@{place.lane}", sortable(*message.clock)
        rows = []
        for row, op, states in (
            [({}, "truncate", f"{_UNKNOWN}:{_NO_ROW}")] if message.truncates else self._changes(message, line)
        ):
            row["_row"], row["_change.op"], row["_change.digest"] = line, op, f"{identity}:{states}"
            row["_change.position"], row["_change.sent"], row["_change.origin"] = position, sent, message.table
            rows.append(row)
        return rows

    def _changes(self, message: Message, line: int) -> Iterator[tuple[dict[str, Any], str, str]]:
        """Yields each key's row, what to do with it, and the hashes of that key's row before and after."""
        deletes, upserts, states = {}, {}, {}
        for before, after in message.changes:
            old, left_out = self._read(before, message, line, complete=False) if before else ({}, [])
            old_key = tuple(map(old.get, self._key))
            if None not in old_key:
                has_values = any(value is not None for name, value in old.items() if name not in self._key)
                deletes[old_key], states[old_key] = old, _row_hash(old) if has_values and not left_out else _UNKNOWN
            elif after is None:
                raise BadFile(KEYLESS, line)
            if after is not None:
                new, left_out = self._read(after, message, line, complete=True)
                upserts[tuple(map(new.get, self._key))] = new, left_out
            else:
                upserts.pop(old_key, None)
        for key, row in deletes.items():
            if key not in upserts:  # or another row has taken it, as in `update t set id = id + 1`
                yield row, "delete", f"{states[key]}:{_NO_ROW}"
        unlisted = _NO_ROW if message.inserts or deletes else _UNKNOWN
        for key, (row, left_out) in upserts.items():
            was = _NEVER if message.is_snapshot else states.get(key, unlisted)
            yield row, "upsert", f"{was}:{_UNKNOWN}:{as_json(left_out)}" if left_out else f"{was}:{_row_hash(row)}"

    def _read(self, image: Image, message: Message, line: int, *, complete: bool) -> tuple[dict[str, Any], list[str]]:
        """Returns the row, and the columns whose values it leaves out."""
        if self._layout.spec.format != "debezium":
            return self._rename(image, line, complete=complete), []
        if left_out := [name for name, value in image.items() if value in UNAVAILABLE]:
            image = {**image, **dict.fromkeys(left_out)}
            left_out = [field.name for name in left_out if (field := self._layout.field(name))]
        return self._rename(image if message.types else self._decode(image, line), line, complete=complete), left_out


def _hash(value: object, digits: int) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:digits]


def _row_hash(row: dict[str, Any]) -> str:
    return _hash(sorted(row.items()), 8)
