"""The cells of a CSV file or a sheet, before it is known where the table is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Mask, matches
from layergate.landing.problems import TEXT, BadFile
from layergate.landing.values import NULL_SPELLINGS
from layergate.project.files import Area, Files
from layergate.text import count

TOP_LINES = 60
"""The header must be within these, after any that are skipped."""
FOOTER_LINES = 20
"""A longer footer is not recognised, though it can be skipped."""
TOTAL = r"(?i)\b(?:sub-?|grand )?tota(?:ls?|le|al)\b|\bsum\b|summe\b|gesamt(?:betrag)?\b|итого|[合总總小][计計]"
_CLOSING = re.compile(r"(saldo|closing|end of)\b", re.I)
_VALUE = re.compile(r"[+-]?[$€£¥]?\d[\d.,:/ TZ+-]*%?")
NOTE = re.compile(
    r"[*†‡©]|[(\[]\w{1,2}[)\]] |\d\d?\) |(sources?|notes?|footnotes?|quelle|copyright|generated|printed|exported)\b"
    r"|end of |page \d|.*\w: |\S+( \S+){2,}\.$|\S+( \S+){6}|注|备注",
    re.I,
)


@dataclass(frozen=True)
class Row:
    line: int
    last_line: int
    cells: Sequence[str | None]
    text: str = ""
    is_skipped: bool = False

    @cached_property
    def texts(self) -> list[str]:
        return [(cell or "").strip() for cell in self.cells]

    @cached_property
    def names(self) -> list[str]:
        """Its cells as a header."""
        return [text.strip('"') for text in self.texts] if self.is_padded else self.texts

    @property
    def is_padded(self) -> bool:
        """As in `id, name`, where the spaces are layout and not data."""
        return any(self.cells[1:]) and all(cell.startswith(" ") for cell in self.cells[1:] if cell)

    @cached_property
    def kinds(self) -> str:
        """A letter for each cell: `v` for a number, date or time, `w` for words, and `-` for nothing."""
        return "".join("-" if not t or t in NULL_SPELLINGS else "v" if _VALUE.fullmatch(t) else "w" for t in self.texts)

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.texts))

    @cached_property
    def span(self) -> int:
        """Its width, without the empty cells at its end."""
        return max((place + 1 for place, text in enumerate(self.texts) if text), default=0)

    @property
    def label(self) -> str:
        return next(filter(None, self.texts), "")

    @property
    def says_total(self) -> bool:
        return bool(re.search(TOTAL, self.text))


@dataclass(frozen=True)
class Body:
    """Where the data is, and what each of its rows must be like."""

    names: Sequence[str]
    """One for each cell of a row. It is empty where the header gives none."""
    header_width: int
    first: int
    last: int
    is_padded: bool = False

    def misfit(self, has: int) -> str:
        """The problem of a row of this width."""
        is_header = len(self.names) in (self.header_width, has)
        others = f"the header has {self.header_width}" if is_header else f"the first rows have {len(self.names)}"
        fix = "Repair or remove the line." if has < len(self.names) else "Quote any value that holds the separator."
        return f"This line has {count(has, 'field')}, and {others}. {fix}"


class Grid(ABC):
    """Its rows are those that hold anything."""

    separator = ","
    totals: Set[int] = frozenset()
    headings: Set[int] = frozenset()
    """The lines that the file itself shows to be so."""
    tables: Mapping[int, str] = {}
    """The name of each of a sheet's tables, by the line below its data."""

    def __init__(self, spec: Files, area: Area) -> None:
        self.spec, self.area = spec, area

    @abstractmethod
    def rows(self, first: int, last: int) -> Sequence[Row]: ...

    @abstractmethod
    def bottom(self, rows: int) -> Sequence[Row]: ...

    @abstractmethod
    def batches(self, body: Body) -> Iterator[pa.RecordBatch]:
        """The body's lines, with the text of their cells in the columns 0, 1 and so on."""

    @cached_property
    def top(self) -> Sequence[Row]:
        """Where the header may be, which is also above a `range`."""
        start = max(self.spec.skip + 1, self.area.first)
        rows = self.rows(max(self.spec.skip + 1, start - TOP_LINES), min(start + TOP_LINES - 1, self.area.last))
        skipped = matching(rows, self.spec.skip_rows)
        return [replace(row, is_skipped=bool(is_skipped)) for row, is_skipped in zip(rows, skipped, strict=True)]

    def column_names(self, header: Sequence[str]) -> list[str]:
        """A column that the header leaves blank is named by its place, and one that it repeats gets a number."""
        names, taken = [], set(header)
        first = {name: place for place, name in reversed(list(enumerate(header)))}
        for place, name in enumerate(header):
            if not name or first[name] != place:
                stem = name or f"column_{place + 1}"
                name = next(n for n in (stem, *(f"{stem}_{i}" for i in range(2, 999))) if n not in taken)
                taken.add(name)
            names.append(name if self.area.left <= place <= self.area.right else "")
        return names


def matching(rows: pa.RecordBatch | Sequence[Row], pattern: str | None) -> Mask:
    """For `skip_rows` and `keep_rows`, which see a line without its quotes."""
    if pattern is None:
        return np.zeros(len(rows), bool)
    lines = rows[TEXT] if isinstance(rows, pa.RecordBatch) else pa.array([row.text for row in rows], pa.string())
    try:
        return matches(pc.ascii_rtrim(pc.replace_substring(lines, '"', ""), "\r\n"), pattern)
    except pa.ArrowInvalid as error:
        raise BadFile(f"The source's `skip_rows` or `keep_rows` cannot be used. {error}.") from None


def value_columns(data: Sequence[Row]) -> list[int]:
    columns = zip(*(row.kinds for row in data), strict=False)
    return [place for place, kinds in enumerate(columns) if set(kinds) - {"-"} == {"v"}]


def is_foreign(row: Row, data: Sequence[Row]) -> bool:
    """Whether a row reads like a caption or a footer, beside these rows of data."""
    if not data:
        return False
    typed, starts = [row.kinds[place : place + 1] for place in value_columns(data)], {other.kinds[0] for other in data}
    has_no_start = not row.texts[0] and "-" not in starts and row.filled * 2 <= len(row.cells) > 2
    has_label = row.kinds[0] == "w" and starts == {"v"}
    is_closing = bool(_CLOSING.match(row.label)) and not any(_CLOSING.match(other.label) for other in data)
    return typed.count("w") > typed.count("v") or has_no_start or has_label or is_closing


def captions(below: Sequence[Row]) -> tuple[Sequence[Row], int]:
    """The rows under a header that describe the columns, as units do, and the most words that one has for values."""
    for size in range(min(len(below) - 1, FOOTER_LINES), 0, -1):
        rest = below[size : size + 5]
        data = [row for row in rest if row.filled >= min(2, len(row.cells)) and not row.says_total]
        kinds = [[row.kinds[place : place + 1] for place in value_columns(data)] for row in below[:size]]
        words = max((each.count("w") for each in kinds if "v" not in each), default=0)
        if words and all(is_foreign(row, data) for row in below[:size]):
            return below[:size], words
    return (), 0
