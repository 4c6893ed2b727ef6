"""What the health rules are told about a model, from the ledger."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from layergate.project.nodes import Relation


@dataclass(frozen=True)
class Health:
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    status: str | None = None
    """The status of the model's last build."""
    built_at: datetime | None = None
    """When it last published. None while it is being built."""
    updated_at: datetime | None = None
    """When it last published something new."""
    duration: timedelta | None = None
    """The duration of the last build that published, or of the running build if that is longer."""
    releases: Mapping[str, datetime | None] = field(default_factory=dict)
    """The last release of each product that it feeds, to each destination."""
    quarantine: Relation | None = None
    """Where its quarantined rows are, if it has any."""
