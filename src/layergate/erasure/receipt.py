"""What an erasure did, what it checked, and what it could not reach."""

from dataclasses import dataclass, field


@dataclass
class Receipt:
    rows: dict[str, int] = field(default_factory=dict)
    """How many rows go, or lose what they had looked up, by place."""
    notes: list[str] = field(default_factory=list)
    searched: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)

    def add(self, place: str, rows: int) -> None:
        if rows:
            self.rows[place] = self.rows.get(place, 0) + rows
