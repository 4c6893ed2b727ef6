"""What can be wrong with a landed file."""

from dataclasses import dataclass
from datetime import date

from layergate.errors import Location


class BadFile(Exception):
    """A reader cannot go on. The text names the cause and the fix, and quotes no data value."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


def option(name: str, value: object) -> str:
    """One setting, as a source declares it and as `layergate new` takes it."""
    return f"`{name}: {value}` (--{name.replace('_', '-')} {value} for `layergate new`)"


@dataclass(frozen=True)
class Problem:
    day: date
    where: Location
    text: str
    column: str | None = None
    value: str | None = None
    """Kept apart from the text, so that it can be withheld."""
    rows: int = 1
