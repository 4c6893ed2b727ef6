"""Turns a change log into rows: at most one for each key of each message, to upsert or to delete."""

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa

from layergate.landing.canal import parse_canal
from layergate.landing.debezium import parse_debezium
from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.jsonlines import Renamer, objects, tables
from layergate.landing.messages import Message, sortable
from layergate.landing.problems import BadFile
from layergate.project.files import CHANGE_FIELDS, Files

KAFKA_KEYS = ("_kafka_partition", "_kafka_offset")
KEYLESS = (
    "This delete names no row: its `before` lacks the key. On PostgreSQL, give the table a primary key or set its "
    "REPLICA IDENTITY to FULL. Then fill in the key on this line."
)


def messages(file: LandedFile, spec: Files) -> Iterator[tuple[int, Message]]:
    """Those of the declared tables, or of all tables if none is declared."""
    for line, found in objects(file, spec.encoding):
        try:
            message = parse_message(found, spec.format)
        except ValueError as error:
            raise BadFile(f"This is {error}. Check the source's `format`.", line) from None
        if message and (not spec.tables or any(is_table(message.table, pattern) for pattern in spec.tables)):
            yield line, message


def parse_message(found: dict[str, Any], kind: str) -> Message | None:
    """None for one that changes no row, such as a heartbeat."""
    own = {key: value for key, value in found.items() if key not in KAFKA_KEYS}
    try:
        message = parse_canal(own) if kind == "canal" else parse_debezium(own)
        if message:
            sortable(*message.clock)
            if not all(image is None or isinstance(image, dict) for change in message.changes for image in change):
                raise TypeError
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ValueError(f"not a {kind.title()} change message") from None
    return message


def is_table(table: str, pattern: str) -> bool:
    return fnmatchcase((table if "." in pattern else table.rpartition(".")[2]).lower(), pattern.lower())


def read_log(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    rename = Renamer(layout)
    rows = (row for line, message in messages(file, layout.spec) for row in _rows(message, line, layout, rename))
    return tables(rows, layout, *(pa.field(f"_change.{name}", pa.string()) for name in CHANGE_FIELDS))


def _rows(message: Message, line: int, layout: Layout, rename: Renamer) -> list[dict[str, Any]]:
    if message.refusal:
        raise BadFile(message.refusal, line)
    key = [field.name for name in layout.spec.key if (field := layout.field(name))]
    deletes, upserts = {}, {}
    for before, after in message.changes:
        old = rename(before or {}, line, complete=False)
        old_key = tuple(old.get(name) for name in key)
        if None not in old_key:
            deletes[old_key] = old
        elif after is None:
            raise BadFile(KEYLESS, line)
        if after is not None:
            new = rename(after, line, complete=True)
            upserts[tuple(new.get(name) for name in key)] = new
        else:
            upserts.pop(old_key, None)
    # A key that one row leaves and another takes, as in `update t set id = id + 1`, is only upserted.
    rows = [row | {"_change.op": "delete"} for old_key, row in deletes.items() if old_key not in upserts]
    rows += [row | {"_change.op": "upsert"} for row in upserts.values()]
    identity = repr((message.table, message.position, message.clock[:1], message.changes)).encode()
    shared = {
        "_row": line,
        "_change.position": message.position,
        "_change.sent": sortable(*message.clock),
        "_change.digest": hashlib.sha256(identity).hexdigest()[:16],
        "_change.origin": message.table,
    }
    return [row | shared for row in ([{"_change.op": "truncate"}] if message.truncates else rows)]
