"""The data that a load and the gate exchange. It has its own module so that the gate need not import sqlglot."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import date

from layergate.warehouse.columns import Column

NEEDS_A_DAY = "This model is loaded by day, so it must select `dt`, or name its day in `meta.partition`."
BAD_ROWS = "bad_rows"
"""The rule under which a buffer quarantines the lines that it cannot read."""
MASS_DELETE = "mass_delete"
"""The id of the rule that a full export or load must not delete most of a table."""


@dataclass(frozen=True)
class MassDelete:
    """A day whose full export or load lacks most of the keys that the day before had."""

    day: date
    lost: int
    keys: int
    waiver: str = ""
    until: date | None = None
    """The day that brought the keys back, so that their deletes are set aside."""

    @property
    def blocks(self) -> bool:
        return not (self.waiver or self.until)


@dataclass(frozen=True)
class Upserts:
    """Each key's last upsert of each day that is replayed, for the rules to judge."""

    source: str
    """A query for the upserts.

    It has the data columns, the columns that the macro adds, `_lg_day` and `_lg_is_newest`.
    """
    own: Sequence[Column]
    key: Sequence[str]
    day: str
    first: date
    """The first day that is complete in `source`. For earlier days it holds only a few keys."""
    refused: Mapping[date, Sequence[str] | None]
    """For each earlier day, the rules whose failing changes were set aside, or None if that was not recorded."""
    notes: Sequence[str]
    mass_deletes: Sequence[MassDelete]
    """It is filled in by `KeyedLoad.with_mass_deletes`, once the rules have judged the upserts."""


@dataclass(frozen=True)
class LoadQuery:
    select: str
    """The SELECT for this build, in the engine's own dialect."""
    days: str = "false"
    """The condition on `_day` for a quarantined row to be of a day that this build writes."""
    keys: str | None = None
    """For a replay of some changes, a table of the published rows that give way."""
    bad_rows: str | None = None
    """A buffer's unreadable lines on those days, with `_day`, `_file`, `_line` and `_cause`."""


@dataclass(frozen=True)
class ReplacedRows:
    """The published rows that a build replaces, chosen either by a condition or by their keys."""

    condition: str = "false"
    keys: tuple[str, ...] = ()
    keys_from: str | None = None
    """A table that holds the keys to replace. By default they are the keys in the batch."""


@dataclass(frozen=True)
class SetAside:
    """What the gate kept out of the days that were written."""

    quarantined: Mapping[date, int] = field(default_factory=dict)
    refused: Mapping[date, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class MovedInputs:
    """The inputs that changed between the plan and the SELECT, so that the plan does not say what was read."""

    by_day: Mapping[date, Set[str]] = field(default_factory=dict)
    whole: Set[str] = frozenset()
