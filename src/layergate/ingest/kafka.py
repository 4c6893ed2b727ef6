"""Lands a Kafka topic as JSON Lines, up to where it ended when the run began."""

import base64
import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from layergate.errors import UserError
from layergate.ingest.dock import Dock
from layergate.ingest.haul import Haul
from layergate.landing.changelog import KAFKA_KEYS, parse_message
from layergate.landing.jsonlines import DECODER, as_json
from layergate.project.files import LOGS

MESSAGES_A_FILE = 100_000
PATIENCE_SECONDS = 20
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "enable.metrics.push": False,  # the client's telemetry
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
}


def pull_topic(address: str, topic: str, group: str, kind: str, dock: Dock, *, skips_lost: bool) -> Haul:
    """`address` is `kafka://host:port,host:port?setting=value`, with librdkafka's settings."""
    url, haul = urlsplit(address), Haul()
    if "@" in url.netloc:
        raise UserError("Its URL takes credentials as settings: ?security.protocol=SASL_SSL&sasl.username=...")
    silent = logging.Logger("kafka")
    silent.disabled = True
    own = (
        dict(parse_qsl(url.query.replace("+", "%2B")))
        | _SETTINGS
        | {"bootstrap.servers": url.netloc, "group.id": group}
    )
    try:
        with closing(Consumer(own | {"logger": silent})) as consumer:
            offsets, ends = _bounds(consumer, topic, dock, skips_lost)
            messages = _messages(consumer, topic, offsets, ends)
            while _land(islice(messages, MESSAGES_A_FILE), topic, kind, offsets, dock, haul):
                _commit(consumer, topic, offsets, haul)
            _commit(consumer, topic, offsets, haul)
    except KafkaException as error:
        raise UserError(f"Kafka at {url.netloc} failed: {error.args[0].str()}.") from None
    return haul


def _bounds(consumer: Any, topic: str, dock: Dock, skips_lost: bool) -> tuple[dict[int, int], dict[int, int]]:
    """Where each partition is to be read from, and up to. The folder's own record decides, as the group's can lag."""
    found = consumer.list_topics(topic, timeout=PATIENCE_SECONDS).topics[topic]
    if found.error:
        raise UserError(f"Cannot read the topic {topic}: {found.error.str()}.")
    reached = {int(partition): offset for partition, offset in dock.position.get(f"offsets of {topic}", {}).items()}
    if not dock.position and dock.has_files:  # that record was lost
        listed = [TopicPartition(topic, partition) for partition in found.partitions]
        reached = {one.partition: one.offset for one in consumer.committed(listed, PATIENCE_SECONDS) if one.offset >= 0}
    starts, ends = {}, {}
    for partition in found.partitions:
        oldest, ends[partition] = consumer.get_watermark_offsets(TopicPartition(topic, partition), PATIENCE_SECONDS)
        starts[partition] = start = reached.get(partition, oldest)
        if not oldest <= start <= ends[partition]:
            if not skips_lost:
                raise UserError(
                    f"Partition {partition} of {topic} was read up to offset {start:,}, and now holds {oldest:,} to "
                    f"{ends[partition]:,}: messages have expired unread, or the topic is a new one. "
                    "To go on from its oldest message, pass --full."
                )
            starts[partition] = oldest
    return starts, ends


def _messages(consumer: Any, topic: str, starts: dict[int, int], ends: dict[int, int]) -> Iterator[Any]:
    unfinished = {partition for partition, end in ends.items() if starts[partition] < end}
    consumer.assign([TopicPartition(topic, partition, starts[partition]) for partition in unfinished])
    while unfinished:
        until = time.monotonic() + PATIENCE_SECONDS
        while (message := consumer.poll(0.2)) is None:
            if time.monotonic() > until:
                raise UserError(f"Kafka has sent nothing of {topic} for {PATIENCE_SECONDS} s. Run this again to go on.")
        error, partition = message.error(), message.partition()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if not error and partition in unfinished:
            yield message
        if partition in unfinished and (error or message.offset() + 1 >= ends[partition]):
            unfinished.remove(partition)
            consumer.pause([TopicPartition(topic, partition)])


def _land(messages: Iterator[Any], topic: str, kind: str, offsets: dict[int, int], dock: Dock, haul: Haul) -> bool:
    """Returns whether there were any."""
    good, bad, before = dock.draft(), dock.draft(), dict(offsets)
    with good.open("w", encoding="utf-8") as lines, bad.open("w", encoding="utf-8") as set_aside:
        for message in messages:
            place = dict(zip(KAFKA_KEYS, (message.partition(), message.offset()), strict=True))
            try:
                if line := _line(message.value(), place, kind):
                    lines.write(line + "\n")
                    haul.rows += 1
            except (ValueError, RecursionError) as error:
                raw = {"key": message.key(), "value": message.value()}
                kept = {f"{name}_base64": base64.b64encode(part or b"").decode() for name, part in raw.items()}
                why = "not UTF-8 text" if isinstance(error, UnicodeError) else getattr(error, "msg", str(error))
                set_aside.write(json.dumps(place | {"why": why} | kept) + "\n")
                haul.set_aside += 1
            offsets[message.partition()] = message.offset() + 1
    name = dock.next_name("jsonl")
    drafts = {good: name, bad: name.replace("/", "/_")}  # the buffer passes over a name that starts with _
    for empty in [draft for draft in drafts if not draft.stat().st_size]:
        empty.unlink()
        del drafts[empty]
    dock.land(drafts, **{f"offsets of {topic}": offsets})
    for draft, landed in drafts.items():
        (haul.files if draft == good else haul.set_aside_files).append(landed)
    return offsets != before


def _line(value: bytes | None, place: dict[str, int], kind: str) -> str | None:
    """The message with its place in the topic. Numbers keep their digits."""
    found = DECODER.decode(value.decode("utf-8-sig")) if value else None
    if found is None and kind == "debezium":  # the tombstone that follows each delete
        return None
    if not isinstance(found, dict) or not found:
        raise ValueError("not a JSON object with members")
    if kind in LOGS:
        parse_message(found, kind)
    line = as_json(found | place)
    line.encode()  # half a surrogate pair is valid JSON, but no text
    return line


def _commit(consumer: Any, topic: str, offsets: dict[int, int], haul: Haul) -> None:
    try:
        consumer.commit(offsets=[TopicPartition(topic, *reached) for reached in offsets.items()], asynchronous=False)
    except KafkaException as error:
        haul.notes[:] = [f"The files are in place, but the group's offsets were not committed: {error.args[0].str()}."]
