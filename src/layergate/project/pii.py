"""Which of a table's columns must not be shown. `lineage/privacy.py` works that out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_ONLY = "SHOW ONLY"
"""In a stored list, the safe columns follow this. Names are in lower case, so none can be mistaken for it."""


def without_number(name: str) -> str:
    """DuckDB tells repeated names apart by a number, as in `email_1`."""
    return re.sub(r"([_:]\d+)+$", "", name)


@dataclass(frozen=True)
class Withheld:
    """`column in withheld` says whether to hide a column. It is true as a whole if the table touches pii at all."""

    names: frozenset[str] = frozenset()
    """The columns that are known to be pii."""
    everything: bool = False
    """It is true if nothing can be shown, not even the column names, which in a pivot are values."""
    safe: frozenset[str] | None = None
    """The only columns that can be shown. None where all but `names` come unchanged from inputs that are not pii."""
    is_complete: bool = False
    """The SQL makes no columns besides `names` and `safe`."""

    def __contains__(self, column: str) -> bool:
        name = column.lower()
        if self.everything or name in self.names:
            return True
        if self.safe is not None:
            return name not in self.safe
        return name != without_number(name) and without_number(name) in map(without_number, self.names)

    def __bool__(self) -> bool:
        return self.everything or bool(self.names) or self.safe is not None

    def __or__(self, other: "Withheld") -> "Withheld":
        limited = [side for side in (self, other) if side.safe is not None]
        safe = frozenset(name for side in limited for name in side.safe or () if not (name in self or name in other))
        return Withheld(
            self.names | other.names,
            self.everything or other.everything,
            safe if limited else None,
            bool(limited) and all(side.is_complete for side in limited),
        )

    @classmethod
    def of(cls, listed: Sequence[str]) -> "Withheld":
        if _ONLY not in listed:
            return cls(frozenset(listed) - {"*"}, "*" in listed)
        position = listed.index(_ONLY)
        return cls(frozenset(listed[:position]), safe=frozenset(listed[position + 1 :]))

    @property
    def listed(self) -> list[str]:
        """The list that the ledger stores.

        Where every column is known it holds only `names`, so that a column added later can be shown.
        """
        if self.everything:
            return ["*"]
        return sorted(self.names) + ([] if self.safe is None or self.is_complete else [_ONLY, *sorted(self.safe)])
