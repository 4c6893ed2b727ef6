"""What one run brought for one source."""

from dataclasses import dataclass, field


@dataclass
class Haul:
    rows: int = 0
    files: list[str] = field(default_factory=list)
    set_aside: int = 0
    key: list[str] = field(default_factory=list)
    """The table's primary key."""
    notes: list[str] = field(default_factory=list)
