"""What a load and the gate hand each other. A project that loads nothing imports only this, and so never sqlglot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from layergate.warehouse.columns import Column

NEEDS_A_DAY = "This model is loaded by day, so it must select `dt`, or name its day in `meta.partition`."


@dataclass(frozen=True)
class Upserts:
    """Each key's last upsert of each day that is replayed, for the rules to judge."""

    source: str
    """Besides the row's own columns it has those that current rows and zippers add, `_lg_day` and `_lg_is_newest`."""
    own: Sequence[Column]
    key: Sequence[str]
    day: str
    first: date
    """The days from this one on are complete. Of earlier ones it holds only a few keys."""
    refused: Mapping[date, Sequence[str] | None]
    """For those earlier days, the rules whose failing changes were set aside then. None if that is not known."""


@dataclass(frozen=True)
class Replaced:
    """The published rows that make way: those that meet a condition, or else those with some keys."""

    condition: str = "false"
    keys: tuple[str, ...] = ()
    keys_from: str | None = None
    """A table of the keys. By default they are the batch's."""


@dataclass(frozen=True)
class SetAside:
    """What the gate kept out of the days that were written."""

    held: Mapping[date, int] = field(default_factory=dict)
    refused: Mapping[date, Sequence[str]] = field(default_factory=dict)
