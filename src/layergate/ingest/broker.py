"""Reads a Kafka topic between given offsets."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from layergate.errors import UserError

TIMEOUT_SECONDS = 20
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "enable.metrics.push": False,  # the client's telemetry
    "auto.offset.reset": "error",
    "allow.auto.create.topics": False,
}


class Topic:
    def __init__(self, name: str, settings: dict[str, Any], consumer: Any) -> None:
        self.name, self._settings, self._consumer = name, settings, consumer
        found = consumer.list_topics(name, timeout=TIMEOUT_SECONDS).topics[name]
        if found.error:
            raise UserError(f"Cannot read the topic {name}: {found.error.str()}.")
        held = {p: consumer.get_watermark_offsets(TopicPartition(name, p), TIMEOUT_SECONDS) for p in found.partitions}
        self.oldest: dict[int, int] = {partition: offsets[0] for partition, offsets in held.items()}
        self.ends: dict[int, int] = {partition: offsets[1] for partition, offsets in held.items()}

    def committed(self) -> dict[int, int]:
        found = self._consumer.committed([TopicPartition(self.name, p) for p in self.ends], TIMEOUT_SECONDS)
        return {one.partition: one.offset for one in found if one.offset >= 0}

    def commit(self, offsets: Mapping[int, int]) -> None:
        self._consumer.commit(offsets=[TopicPartition(self.name, *one) for one in offsets.items()], asynchronous=False)

    def messages(self, offsets: dict[int, int]) -> Iterator[Any]:
        """Yields the messages from `offsets` to the end of each partition, and advances `offsets` past each one."""
        return self._read(self._consumer, offsets, self.ends)

    def first_from(self, offsets: Mapping[int, int]) -> dict[int, Any]:
        """Each partition's first message at or after its offset, if it has one."""
        if not offsets:
            return {}
        with closing(Consumer(self._settings)) as consumer:
            ends = {partition: offset + 1 for partition, offset in offsets.items()}
            return {message.partition(): message for message in self._read(consumer, dict(offsets), ends)}

    def _read(self, consumer: Any, offsets: dict[int, int], ends: Mapping[int, int]) -> Iterator[Any]:
        unfinished = {partition for partition, end in ends.items() if offsets[partition] < end}
        consumer.assign([TopicPartition(self.name, partition, offsets[partition]) for partition in unfinished])
        while unfinished:
            message = self._poll(consumer)
            error, partition = message.error(), message.partition()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if partition not in unfinished:
                continue
            if error:  # the end lies past any transaction markers, which take up offsets and are never delivered
                offsets[partition] = max(offsets[partition], message.offset())
            else:
                offsets[partition] = message.offset() + 1
                yield message
            if error or offsets[partition] >= ends[partition]:
                unfinished.remove(partition)
                consumer.pause([TopicPartition(self.name, partition)])

    def _poll(self, consumer: Any) -> Any:
        until = time.monotonic() + TIMEOUT_SECONDS
        while (message := consumer.poll(0.2)) is None:
            if time.monotonic() > until:
                raise UserError(
                    f"Kafka has sent nothing of {self.name} for {TIMEOUT_SECONDS} s. Run this again to go on."
                )
        return message


@contextmanager
def open_topic(address: str, name: str, group: str) -> Iterator[Topic]:
    """`address` is `kafka://host:port,host:port?setting=value`, with librdkafka's settings."""
    if "@" in address.partition("=")[0]:
        raise UserError("Its URL takes credentials as settings: ?security.protocol=SASL_SSL&sasl.username=...")
    url, silent = urlsplit(address, allow_fragments=False), logging.Logger("kafka")
    silent.disabled = True
    given = dict(parse_qsl(url.query.replace("+", "%2B")))
    settings = given | _SETTINGS | {"bootstrap.servers": url.netloc, "group.id": group, "logger": silent}
    try:
        with closing(Consumer(settings)) as consumer:
            yield Topic(name, settings, consumer)
    except KafkaException as error:
        raise UserError(f"Kafka at {url.netloc} failed: {error.args[0].str()}.") from None
