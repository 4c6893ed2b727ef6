"""What is known of a loaded model before its build is planned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from layergate.landing.feed import Feed
from layergate.partitions.checksums import Checksums
from layergate.partitions.fingerprints import InputDays
from layergate.partitions.model import Model
from layergate.partitions.planner import Fingerprints
from layergate.partitions.state import State


@dataclass(frozen=True)
class Survey:
    """A model's record and its inputs as they are now, before anything is planned."""

    model: Model
    checksums: Checksums
    stored: State
    state: State
    landed: Feed | None
    inputs: Sequence[InputDays]
    emptied: Sequence[date]
    current: Fingerprints
    others: Mapping[str, str]
    hook_writes: bool
