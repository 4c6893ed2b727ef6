"""The seam between the gate and an engine: how a model's rows are built out of sight, and then made visible."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from layergate.partitions.handover import ReplacedRows


@dataclass(frozen=True)
class Candidate:
    """What the model's SELECT returned. The gate may take rows out of it."""

    table: str
    replaces: bool
    """Whether it replaces the whole table, instead of being added to it."""


@dataclass(frozen=True)
class Outcome:
    """The whole table, as it would be published."""

    table: str
    """A table, or a query in brackets."""
    written: str | None = None
    """The rows that the build writes, as they are stored, if that can differ from the candidate."""
    is_altered: bool = False
    """Whether something besides the candidate, such as a hook, may have changed its rows."""
    is_visible: bool = False
    """Whether readers already see the rows of an earlier outcome, as they do once a file is written."""
    is_provisional: bool = False
    """Whether hooks that could repair it have yet to run. If so, a failure does not block until they have."""


class Stage(ABC):
    """One build of one model.

    The gate calls these methods in order until one blocks, and always ends with `discard`.
    """

    @abstractmethod
    def open(self) -> None:
        """Runs what comes before the SELECT, such as pre-hooks."""

    @abstractmethod
    def build(self, select: str | None) -> Candidate | None:
        """Builds the candidate from `select`, or from the model's own SELECT.

        It returns None if the node has no separate candidate, as for a seed.
        """

    @abstractmethod
    def apply(self, replaced: ReplacedRows | None) -> Outcome:
        """Works out the table with the candidate in it, where no reader can see it.

        `replaced` is what gives way to the candidate in a loaded model, and None for any other. After a provisional
        outcome that failed, it is called again for the next.
        """

    @abstractmethod
    def publish(self, record: Callable[[str], None]) -> Outcome | None:
        """Makes the outcome visible. Returns any later outcome, which a hook has written to.

        It calls `record` with the table that holds the rows, in the same commit or just after it. After a later
        outcome it is called again, so the last record follows the last write.
        """

    @abstractmethod
    def discard(self) -> None:
        """Undoes whatever is not published."""
