"""What one run brought for one source."""

from dataclasses import dataclass, field


@dataclass
class Haul:
    rows: int = 0
    files: list[str] = field(default_factory=list)
    set_aside: int = 0
    set_aside_files: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """The table's primary key."""
    notes: list[str] = field(default_factory=list)
