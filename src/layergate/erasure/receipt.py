"""What an erasure did, what it checked, and what it could not reach."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from layergate.text import count, some


@dataclass(frozen=True)
class Rows:
    deleted: int = 0
    blanked: int = 0
    """The rows that stay, without what they had looked up."""
    columns: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return self.deleted + self.blanked

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.deleted + other.deleted, self.blanked + other.blanked, self.columns | other.columns)

    def __str__(self) -> str:
        blanked = f"{count(self.blanked, 'row')} kept, with NULL in {some(sorted(self.columns), 10)}"
        return "; ".join(
            [f"{count(self.deleted, 'row')} deleted"] * bool(self.deleted) + [blanked] * bool(self.blanked)
        )


@dataclass
class Receipt:
    rows: dict[str, Rows] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    searched: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)

    def add(self, place: str, rows: Rows) -> None:
        if rows:
            self.rows[place] = self.rows.get(place, Rows()) + rows

    def add_summary(self, stays: str, quoting: Mapping[str, bool], cure: str) -> None:
        """A summary that is not redone can still show a person's text, which counts if the source marks it as pii."""
        text = f"{stays}. Its text in {some(list(quoting), 10)} may come from an erased row. {cure}"
        (self.unreached if any(quoting.values()) else self.notes).append(text if quoting else f"{stays}.")
