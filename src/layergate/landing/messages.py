"""One message of a change log, whichever tool wrote it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Image = Mapping[str, Any]


@dataclass(frozen=True)
class Message:
    table: str
    """As `database.table` or `schema.table`."""
    changes: Sequence[tuple[Image | None, Image | None]] = ()
    """Each row before and after. A delete has no after; the before may be partial or absent."""
    truncates: bool = False
    position: str | None = None
    """Its place in the database's log, as text that sorts."""
    clock: tuple[Any, ...] = ()
    """When it happened, and then whatever else grows from one message to the next."""
    types: Mapping[str, str | None] = field(default_factory=dict)
    """The warehouse type for each column whose type the message states."""
    key: Sequence[str] = ()
    refusal: str | None = None
    """Why it cannot be applied."""


def sortable(*numbers: Any) -> str:
    return ":".join(f"{int(number or 0):020}" for number in numbers)


def decimal_type(precision: int, scale: int) -> str:
    """Beyond 38 digits no DuckDB type holds a number, so it stays text."""
    return f"decimal(38, {scale})" if 0 <= scale <= precision <= 38 else "varchar"
