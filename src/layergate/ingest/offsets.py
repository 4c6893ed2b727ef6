"""Where each partition of a topic is to be read from.

An offset alone does not show that a topic is still the same one. So each partition has a bookmark, the last message
that was read from it, and that message is fetched again.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from layergate.errors import UserError
from layergate.ingest.broker import Topic
from layergate.ingest.writer import LandingWriter
from layergate.landing.folder import LandedFile
from layergate.landing.messages import KAFKA_KEYS
from layergate.landing.reading import blaming
from layergate.project.files import Files
from layergate.text import digest


class Bookmark(NamedTuple):
    offset: int
    content: str
    timestamp: int | None = None
    newest: int | None = None
    """The highest timestamp that was read. Both timestamps are None for a bookmark that comes from a landed file."""

    @classmethod
    def of(cls, message: Any, newest: int) -> "Bookmark":
        return cls(message.offset(), _content(message.value()), message.timestamp()[1], newest)

    def matches(self, message: Any) -> bool:
        return self.content == _content(message.value()) and self.timestamp in (None, message.timestamp()[1])


def starting_point(
    topic: Topic, writer: LandingWriter, files: Files, *, accepts_loss: bool, was_loaded: bool = False
) -> tuple[dict[int, int], dict[int, Bookmark]]:
    """Returns the offsets to read from, and the bookmarks.

    The landing folder's record decides, as the consumer group's offsets can lag.
    """
    reached = {int(p): offset for p, offset in writer.position.get(f"offsets of {topic.name}", {}).items()}
    if (not writer.position and writer.has_files) or (writer.is_blank and was_loaded):  # that record was lost
        reached = topic.committed()
    if (stored := writer.position.get(f"bookmarks of {topic.name}")) is not None:
        bookmarks = {int(partition): Bookmark(*bookmark) for partition, bookmark in stored.items()}
    else:
        bookmarks = _landed_bookmarks(reversed(writer.landed_files(files)), files, reached)

    is_same = _recognise(topic, reached, bookmarks)
    if replaced := [partition for partition, same in is_same.items() if not same]:
        if not accepts_loss:
            raise UserError(
                f"Partition {min(replaced)} of {topic.name} no longer holds what was read from it, up to offset "
                f"{reached[min(replaced)]:,}, so the topic is a new one. Nothing was landed. "
                "To read it from its oldest message, pass --full."
            )
        reached = {partition: offset for partition, offset in reached.items() if is_same.get(partition)}
    for partition, oldest in topic.oldest.items():
        if reached.get(partition, oldest) < oldest and not accepts_loss:
            raise UserError(
                f"Partition {partition} of {topic.name} was read up to offset {reached[partition]:,}, and now starts "
                f"at {oldest:,}: messages have expired unread. To go on from its oldest message, pass --full."
            )
    starts = {partition: max(reached.get(partition, oldest), oldest) for partition, oldest in topic.oldest.items()}
    return starts, {partition: bookmark for partition, bookmark in bookmarks.items() if partition in reached}


def _recognise(topic: Topic, reached: Mapping[int, int], bookmarks: Mapping[int, Bookmark]) -> dict[int, bool]:
    """Whether each partition is still the one that was read before. A partition is left out if that cannot be told."""
    is_same = {partition: False for partition, offset in reached.items() if offset > topic.ends.get(partition, 0)}
    held = {
        partition: bookmark
        for partition, bookmark in bookmarks.items()
        if partition not in is_same and topic.oldest[partition] <= bookmark.offset
    }
    for partition, message in topic.first_from({p: bookmark.offset for p, bookmark in held.items()}).items():
        if message.offset() == held[partition].offset:
            is_same[partition] = held[partition].matches(message)
    # Compaction can remove the bookmark. What is left before it was read too, so it cannot be newer than all that was.
    newest = {p: bookmark.newest for p, bookmark in held.items() if p not in is_same and bookmark.newest is not None}
    for partition, message in topic.first_from({partition: topic.oldest[partition] for partition in newest}).items():
        if message.offset() < reached[partition] and message.timestamp()[1] > newest[partition]:
            is_same[partition] = False
    return is_same


def _landed_bookmarks(
    newest_first: Iterable[LandedFile], spec: Files, reached: Mapping[int, int]
) -> dict[int, Bookmark]:
    """Takes bookmarks from each partition's last landed line, for a position that was recorded without any."""
    bookmarks: dict[int, Bookmark] = {}
    for file in newest_first:
        if all(partition in bookmarks for partition, offset in reached.items() if offset):
            break
        last = {}
        with blaming(file, spec), file.open() as lines:
            for line in lines:
                with suppress(ValueError, KeyError, TypeError):  # a line that was added or changed by hand
                    partition, offset = map(json.loads(line).__getitem__, KAFKA_KEYS)
                    if offset < reached[partition]:
                        last[partition] = offset, line
        bookmarks = {
            partition: Bookmark(offset, _content(line)) for partition, (offset, line) in last.items()
        } | bookmarks
    return bookmarks


def _content(value: bytes | None) -> str:
    """A digest that is the same for a message and for the line that it was landed as."""
    try:
        return digest({name: member for name, member in json.loads(value or b"").items() if name not in KAFKA_KEYS})
    except (ValueError, AttributeError, RecursionError):
        return digest(value)
