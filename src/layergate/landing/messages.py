"""One message of a change log, whichever tool wrote it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Image = Mapping[str, Any]


class Unsupported(ValueError):
    """A kind of message that we know and cannot read. The text follows "This is", and gives the fix."""


@dataclass(slots=True)
class Position:
    """Where a change stands in its log."""

    place: str
    """Text that sorts."""
    log: tuple[Any, ...] = ()
    """What names the log. Places in two logs cannot be compared."""
    lane: str = ""
    """The messages of one lane arrive in their true order, whatever their places say."""


@dataclass(slots=True)
class Message:
    table: str
    """As `database.table` or `schema.table`."""
    changes: Sequence[tuple[Image | None, Image | None]] = ()
    """Each row before and after. A delete has no after; the before may be partial or absent."""
    truncates: bool = False
    inserts: bool = False
    is_snapshot: bool = False
    """It is a row as it was read, and no event in the log."""
    position: Position | None = None
    stamp: str | None = None
    """With its table, time and rows, this identifies it. Buffers store a hash of them, so its form must not change."""
    clock: tuple[Any, ...] = ()
    """When it happened, and then whatever else grows from one message to the next."""
    types: Mapping[str, str | None] = field(default_factory=dict)
    """The warehouse type for each column whose type the message states."""
    key: Sequence[str] = ()
    refusal: str | None = None
    """Why it cannot be applied."""


def sortable(*numbers: Any) -> str:
    return ":".join([str(int(number or 0)).zfill(20) for number in numbers])


def decimal_type(precision: int, scale: int) -> str:
    """Beyond 38 digits no DuckDB type holds a number, so it stays text."""
    return f"decimal(38, {scale})" if 0 <= scale <= precision <= 38 else "varchar"
