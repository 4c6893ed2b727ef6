"""Lands a Kafka topic as JSON Lines, up to where it ended when the run began."""

import base64
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaException

from layergate.errors import UserError
from layergate.ingest.broker import open_topic
from layergate.ingest.offsets import Bookmark, starting_point
from layergate.ingest.request import FetchRequest, FetchResult
from layergate.ingest.writer import LandingWriter
from layergate.landing.change_log import parse
from layergate.landing.exact_json import as_json, decode
from layergate.landing.lines import as_lines
from layergate.landing.messages import KAFKA_KEYS
from layergate.landing.problems import PROBLEM
from layergate.project.files import LOGS, Files

MESSAGES_A_FILE = 100_000
MESSAGES_AT_ONCE = 1_000
MAX_MALFORMED = 100
_BINARY_FORMATS = {
    re.compile(rb"\x00.{4}|\x03[\x00\x05].{16}", re.S): "Avro, Protobuf or JSON Schema from a schema registry",
    re.compile(rb"\xc3\x01.{8}|Obj\x01", re.S): "Avro",
}
"""The formats that ingest cannot read, by the header that each puts before a message."""
_NO_TEXT = "not UTF-8 text"
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


@dataclass
class Batch:
    """The messages that land together, written as drafts."""

    malformed: Path
    lines: dict[date, Path] = field(default_factory=dict)
    rows: int = 0
    set_aside: int = 0
    binary: int = 0
    """How many of the malformed messages are not text at all."""
    other_format: str | None = None
    last: dict[int, Any] = field(default_factory=dict)
    newest: dict[int, int] = field(default_factory=dict)
    """Each partition's last message, and its highest timestamp."""


def fetch_topic(address: str, request: FetchRequest, writer: LandingWriter) -> FetchResult:
    files, result = request.layout.spec, FetchResult()
    with open_topic(address, str(request.spec.topic), request.spec.group or request.group) as topic:
        offsets, bookmarks = starting_point(
            topic, writer, files, accepts_loss=request.full, was_loaded=request.was_loaded
        )
        messages, days = topic.messages(offsets), defaultdict[int, date](lambda: writer.days.first)
        while True:
            batch = _write(islice(messages, MESSAGES_A_FILE), files, writer, days)
            if not request.full:
                is_first = not (writer.has_files or writer.position.get("number"))
                _refuse_other_format(batch, topic.name, files.format, is_first=is_first)
            for partition, message in batch.last.items():
                earlier = bookmarks[partition].newest if partition in bookmarks else None
                bookmarks[partition] = Bookmark.of(message, max(batch.newest[partition], earlier or 0))
            position = {f"offsets of {topic.name}": offsets, f"bookmarks of {topic.name}": bookmarks}
            _land(batch, writer, result, position, appends=request.appends)
            try:
                topic.commit(offsets)
                result.notes.clear()
            except KafkaException as error:
                why = error.args[0].str()
                result.notes[:] = [f"The files are in place, but the group's offsets were not committed: {why}."]
            if not batch.last:
                return result


def _write(messages: Iterator[Any], spec: Files, writer: LandingWriter, days: dict[int, date]) -> Batch:
    """`days` has the day that each partition has reached. It never goes back, so a key's changes keep their order."""
    batch, files = Batch(writer.draft()), {}
    with ExitStack() as stack:
        malformed = stack.enter_context(batch.malformed.open("w", encoding="utf-8"))
        while some := list(islice(messages, MESSAGES_AT_ONCE)):
            for message, line, time, why in _checked(some, spec):
                partition, value = message.partition(), message.value() or b""
                batch.last[partition] = message
                batch.newest[partition] = max(batch.newest.get(partition, 0), message.timestamp()[1])
                if why:
                    raw = {"key": message.key() or b"", "value": value}
                    kept = {f"{name}_base64": base64.b64encode(part).decode() for name, part in raw.items()}
                    malformed.write(json.dumps(_place(message) | {"why": why} | kept) + "\n")
                    batch.set_aside += 1
                    batch.binary += why == _NO_TEXT or bool(_CONTROL_BYTE.search(value))
                    for name in (name for header, name in _BINARY_FORMATS.items() if header.match(value)):
                        batch.other_format = name
                elif line:
                    own = writer.days.of_epoch(time) if time else writer.days.undated
                    day = days[partition] = max(days[partition], own)
                    if day not in files:
                        draft = batch.lines[day] = writer.draft()
                        files[day] = stack.enter_context(draft.open("w", encoding="utf-8"))
                    files[day].write(line + "\n")
                    batch.rows += 1
    return batch


def _checked(messages: Sequence[Any], spec: Files) -> Iterator[tuple[Any, str | None, int | None, str | None]]:
    """Each message, with its line and time, or why it has none. A change message is read as the build will read it."""
    lines, times, whys = zip(*(_line(message, spec.format) for message in messages), strict=True)
    problems: Iterator[str | None] = iter(())
    if spec.format in LOGS and (texts := [line for line in lines if line]):
        every_table = spec.model_copy(update={"tables": []})
        problems = iter(parse(every_table, as_lines(pa.array(texts), np.arange(len(texts)))).heads[PROBLEM].to_pylist())
    for message, line, time, why in zip(messages, lines, times, whys, strict=True):
        problem = next(problems, None) if line else None
        yield (
            message,
            line,
            time,
            problem.removeprefix("This is ").removesuffix(" Check the source's `format`.").rstrip(".")
            if problem
            else why,
        )


def _refuse_other_format(batch: Batch, topic: str, kind: str, *, is_first: bool) -> None:
    """A malformed message among good ones is set aside. A topic in another format would be set aside whole."""
    is_whole_topic = is_first or batch.binary == batch.set_aside or batch.set_aside >= MAX_MALFORMED
    if batch.other_format:
        found = f"{topic} holds messages in {batch.other_format}, which ingest cannot read."
    elif batch.set_aside and not batch.rows and is_whole_topic:
        found = f"No new message of {topic} is {kind}."
    else:
        return
    raise UserError(
        f"{found} They are not landed, and their offsets have not moved. Have the producer write plain JSON, and "
        "check the source's `format`. To set them aside and go on, run `layergate ingest` with --full."
    )


def _land(batch: Batch, writer: LandingWriter, result: FetchResult, position: dict[str, Any], *, appends: bool) -> None:
    new, drafts = dict(batch.lines), {}
    if appends and new and not batch.set_aside and (last := writer.small_last_file(min(new), "jsonl")):
        with (joined := writer.draft()).open("wb") as file, new.pop(min(new)).open("rb") as lines:
            file.write(last[1].read_bytes().removesuffix(b"\n") + b"\n")
            shutil.copyfileobj(lines, file)
        drafts[joined] = last[0]
    names = writer.new_names(new or [writer.days.undated], "jsonl")
    drafts |= {draft: names[day] for day, draft in new.items()}
    result.files += sorted(drafts.values())
    if batch.set_aside:
        drafts[batch.malformed] = max(names.values()).replace("/", "/_")  # the buffer passes over such a name
        result.set_aside_files.append(drafts[batch.malformed])
    writer.land(drafts, is_last=not batch.last, **position)
    result.rows += batch.rows
    result.set_aside += batch.set_aside


def _place(message: Any) -> dict[str, int]:
    return dict(zip(KAFKA_KEYS, (message.partition(), message.offset()), strict=True))


def _line(message: Any, kind: str) -> tuple[str | None, int | None, str | None]:
    """The message as a JSON line with its partition and offset, and its time, or why it is none."""
    try:
        found = decode(message.value().decode("utf-8-sig")) if message.value() else None
        if found is None and kind == "debezium":  # the tombstone that follows each delete
            return None, None, None
        if not isinstance(found, dict) or not found:
            raise ValueError("not a JSON object with members")
        line = as_json(found | _place(message))
        line.encode()  # half a surrogate pair is valid JSON, but no text
    except (ValueError, RecursionError) as error:
        return None, None, _NO_TEXT if isinstance(error, UnicodeError) else getattr(error, "msg", str(error))
    return line, _source_time(found, kind) or max(message.timestamp()[1], 0), None


def _source_time(message: dict[str, Any], kind: str) -> int | None:
    """When the change was made in the database, in milliseconds."""
    with suppress(KeyError, TypeError, ValueError):
        if kind == "debezium":
            return int(message.get("payload", message)["source"]["ts_ms"])
        if kind == "canal":
            return int(message["es"])
    return None
