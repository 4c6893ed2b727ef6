"""The request and the result of one source's ingest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from layergate.landing.fields import Layout
from layergate.project.files import Ingest


@dataclass(frozen=True)
class FetchRequest:
    spec: Ingest
    layout: Layout
    """Only the columns that the layout declares are read, or all of them if it declares none."""
    group: str
    """The Kafka consumer group, unless the source names its own."""
    full: bool = False
    keyless_readers: Sequence[str] = ()
    """The models that would mistake a delete marker for a row of data."""
    on_schema_change: Callable[[Sequence[str]], None] = lambda changes: None
    was_loaded: bool = False
    """Whether the ledger shows that a buffer has loaded rows of this source."""
    target: str = ""
    takes_over: bool = False
    appends: bool = False
    """Whether new rows are added to the last file while that is small, so that frequent loads leave few files."""


@dataclass
class FetchResult:
    rows: int = 0
    deletes: int = 0
    files: list[str] = field(default_factory=list)
    set_aside: int = 0
    set_aside_files: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    """The table's primary key."""
    notes: list[str] = field(default_factory=list)
