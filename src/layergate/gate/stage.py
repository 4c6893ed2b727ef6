"""The seam between the gate and an engine: how a model's rows are built out of sight, and then made visible."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    """What the model's SELECT returned. The gate may take rows out of it."""

    table: str
    replaces: bool
    """It is to be the whole table, and not an addition to it."""


@dataclass(frozen=True)
class Outcome:
    """The whole table, as it would be published."""

    table: str
    """A table, or a query in brackets."""
    written: str | None = None
    """The rows that the build writes, as they are stored, if that can differ from the candidate."""
    is_altered: bool = False
    """A hook has written to it."""
    is_visible: bool = False
    """Readers see it already: a hook wrote to it after it was published."""
    is_provisional: bool = False
    """Hooks that could repair it have yet to run. It can pass, but only the outcome after them can block."""


class Stage(ABC):
    """One build of one model. The gate calls these in order, and `discard` in place of whatever it leaves out."""

    @abstractmethod
    def open(self) -> None:
        """Runs what comes before the SELECT, such as pre-hooks."""

    @abstractmethod
    def build(self, select: str | None) -> Candidate | None:
        """Runs the model's own SELECT, or this one. None where its rows exist only as the outcome, as for a seed."""

    @abstractmethod
    def apply(self) -> Outcome:
        """Works out the table with the candidate in it, where no reader can see it.

        After a provisional outcome that failed, it is called again for the next.
        """

    @abstractmethod
    def publish(self, record: Callable[[str], None]) -> Outcome | None:
        """Makes the outcome visible. Returns any later outcome, which a hook has written to.

        It calls `record` with the table that holds the rows, in the same commit or just after it.
        """

    @abstractmethod
    def discard(self) -> None:
        """Undoes whatever is not published."""
