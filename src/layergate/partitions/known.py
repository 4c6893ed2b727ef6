"""What one build has found out about the warehouse, and need not ask again for each model."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from layergate.partitions.renaming import FormerNames


@dataclass
class Known:
    scans: dict[str, Any] = field(default_factory=dict)
    """The results of scans, by a digest of their query."""
    rows: dict[tuple[str, str], dict[date, int]] = field(default_factory=dict)
    """The rows per day of loaded tables, by the table and its revision."""
    not_functions: set[str] = field(default_factory=set)
    """Names under which no user has stored a function. Clear it after anything that may store one."""
    checksum_version: str = ""
    former_names: dict[str | None, FormerNames] = field(default_factory=dict)
    """By database."""
