"""What comes of reading landed files, and what can be wrong with them."""

from dataclasses import dataclass, field
from datetime import date

from layergate.errors import Location

TEXT, LINE, PROBLEM = "_change.text", "_change.line", "_change.problem"
"""The columns in which a reader gives a row's text, its line, and why it cannot be read."""
TRUNCATED = "The file ends in the middle of a line, so it looks truncated. Land it again."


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


@dataclass
class Loaded:
    table: str = ""
    """It has the declared columns, the day, `_file` and `_change`."""
    problems: list[Problem] = field(default_factory=list)
    undeclared: dict[str, str] = field(default_factory=dict)
    """Columns that were not loaded, each with the first file that holds it."""
    notes: list[str] = field(default_factory=list)
    bad_rows: str | None = None
    """A table of the lines that `bad_rows` sets aside, with `_day`, `_file`, `_line` and `_cause`."""
    bad_row_problems: list[Problem] = field(default_factory=list)
