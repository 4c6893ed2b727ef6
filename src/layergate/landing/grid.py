"""Finds the table in the cells of a CSV file or a sheet: below its title and header, and above its footer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import fsum, isclose
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.fields import Layout, folded
from layergate.landing.problems import BadFile, option
from layergate.landing.values import NULL_SPELLINGS
from layergate.text import count

TOP_LINES = 60
"""The header must be within these, after any that are skipped."""
FOOTER_LINES = 20
"""A longer footer is not recognised, though it can be skipped."""
_TOTAL = re.compile(r"(grand |sub)?totals?:?|summe|合计|总计", re.I)
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|saldo|closing|end of)\b|.*(合计|总计)", re.I)
_VALUE = re.compile(r"[+-]?[$€£¥]?\d[\d.,:/ TZ+-]*")


@dataclass(frozen=True)
class Row:
    line: int
    last_line: int
    cells: Sequence[str | None]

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

    @property
    def filled(self) -> int:
        return sum(map(bool, self.texts))

    @property
    def span(self) -> int:
        """Its width, without the empty cells at its end."""
        return max((place + 1 for place, text in enumerate(self.texts) if text), default=0)

    @property
    def label(self) -> str:
        return next(filter(None, self.texts), "")


@dataclass(frozen=True)
class Body:
    """Where the data is, and what each of its rows must be like."""

    names: Sequence[str]
    """One for each cell of a row. It is empty where the header gives none."""
    header_width: int
    after: int
    before: float
    """The rows lie between these two lines."""
    is_padded: bool = False

    def problem(self, row: Row) -> str | None:
        has, wanted = len(row.cells), len(self.names)
        if has > wanted or row.span > self.header_width:
            return f"{self._widths(has)} Quote any value that holds the separator."
        if has < wanted:
            return f"{self._widths(has)} Repair or remove the line."
        if row.texts[-1] == self.names[-1] and [text.lstrip("\ufeff") for text in row.texts] == list(self.names):
            return "The header is repeated here, as if two files were joined. Remove the line."
        return None

    def _widths(self, has: int) -> str:
        is_header = self.header_width == len(self.names) or has == len(self.names)
        others = f"the header has {self.header_width}" if is_header else f"the first rows have {len(self.names)}"
        return f"This line has {count(has, 'field')}, and {others}."


class Grid(Protocol):
    """Its rows are those that hold anything."""

    @property
    def top(self) -> Sequence[Row]: ...

    def bottom(self, rows: int) -> Sequence[Row]: ...

    def rows(self, body: Body) -> Iterator[Row]: ...

    def tables(self, body: Body) -> Iterator[pa.Table]:
        """The body's cells as text. It raises at the first row that has a problem."""


def as_table(rows: Iterable[Row], body: Body) -> pa.Table:
    columns = list(zip(*(row.cells for row in rows), strict=True)) or [()] * len(body.names)
    return pa.table({str(place): pa.array(cells, pa.string()) for place, cells in enumerate(columns)})


def is_foreign(row: Row, data: Sequence[Row]) -> bool:
    """Whether a row reads like a caption or a footer, beside these rows of data."""
    if not data:
        return False
    columns = [set(kinds) for kinds in zip(*(other.kinds for other in data), strict=False)]
    typed = [kind for kind, others in zip(row.kinds, columns, strict=False) if others - {"-"} == {"v"}]
    has_no_start = not row.texts[0] and "-" not in columns[0] and row.filled * 2 <= len(row.cells) > 2
    has_label = row.kinds[0] == "w" and columns[0] == {"v"}
    is_summary = bool(_SUMMARY.match(row.label)) and not any(_SUMMARY.match(other.label) for other in data)
    return typed.count("w") > typed.count("v") or has_no_start or has_label or is_summary


class Table:
    def __init__(self, grids: Iterable[Grid], layout: Layout) -> None:
        self._layout = layout
        self._grid, header = self._find_header(grids) if layout.spec.header else self._by_position(grids)
        below = [row for row in self._grid.top if row.line > header.last_line]
        end = self._footer_line(header)
        width = self._width(header, [row for row in below if row.line < end][:3])
        self._named = layout.match([name for name in header.names if name], header.line)
        names = [*header.names, ""][:width]
        self._body = Body(names, len(header.cells), header.last_line, end, header.is_padded)

    def read(self) -> Iterator[pa.Table]:
        names, rows, last = self._body.names, 0, list[Row]()
        for table in self._grid.tables(self._body):
            for place in (place for place, name in enumerate(names) if not name):
                if pc.any(pc.not_equal(pc.utf8_trim_whitespace(table.column(place)), "")).as_py():
                    self._layout.undeclared.add(f"(column {place + 1}, which has no name)")
            columns = {name: table.column(names.index(spelled)) for name, spelled in self._named.items()}
            yield pa.table(columns | {"_row": np.arange(rows, rows + len(table))})
            rows += len(table)
            kept = 2 * FOOTER_LINES if self._layout.is_guessed else 4
            ends = [table.column(place)[-kept:].to_pylist() for place, name in enumerate(names) if name]
            last = [*last, *(Row(0, 0, cells) for cells in zip(*ends, strict=True))][-kept:]
        self._refuse_footer(last, rows)

    def line_of(self, row: int) -> int | None:
        return next((found.line for found in islice(self._grid.rows(self._body), row, None)), None)

    def _find_header(self, grids: Iterable[Grid]) -> tuple[Grid, Row]:
        """The first row that holds the most declared names, in any of the grids. Only a title may stand above it."""
        layout, most, best = self._layout, 0, None
        for grid in grids:
            if not grid.top:
                raise BadFile("The file is empty, without even a header, so it looks truncated. Land it again.")
            for row in grid.top:
                if (known := sum(layout.field(name) is not None for name in row.names)) > most:
                    most, best = known, (grid, row)
                if is_whole := most >= len(layout.fields) - len(layout.from_folders):
                    break
            if is_whole:
                break
        if best is None:
            names = ", ".join(field.name for field in layout.fields[:4])
            fix = f"If the file has none, set {option('header', 'false')}."
            raise BadFile(f"No header names the declared columns ({names}…). {fix}", layout.spec.skip + 1)
        grid, header = best
        for row in grid.top[: grid.top.index(header)] if len(header.cells) > 1 else ():
            if row.filled >= header.filled:
                fix = f"If it is a title, set {option('skip', header.line - 1)}."
                raise BadFile(
                    f"This looks like data, but it is above the header on line {header.line}. {fix}", row.line
                )
        return best

    def _by_position(self, grids: Iterable[Grid]) -> tuple[Grid, Row]:
        """The declared columns stand in for the header. The last ones may be missing, if they are optional."""
        layout, grid = self._layout, next(iter(grids))
        names = [field.name for field in layout.fields if field.name not in layout.from_folders]
        if not grid.top:
            raise BadFile("The file is empty, so it looks truncated. Land it again.")
        if list(map(folded, grid.top[0].names)) == list(map(folded, names)):
            raise BadFile(
                "This line is a header, but the source says `header: false`. Remove either.", grid.top[0].line
            )
        return grid, Row(grid.top[0].line, layout.spec.skip, names[: len(grid.top[0].cells)])

    def _width(self, header: Row, first: Sequence[Row]) -> int:
        """Some exports end each row with a separator, and not the header, or the other way round.

        One row alone does not show it: a separator inside one of its values would look the same.
        """
        widths, own = {len(row.cells) for row in first if row.filled > 1 or row is first[0]}, len(header.cells)
        if len(widths) != 1 or not header.span <= (width := widths.pop()) <= own + 1:
            return own
        if width > own and len(first) == 1 and first[0].span <= own and not self._layout.spec.trailing_separator:
            raise BadFile(
                f"This line has {width} fields, and the header has {own}. Quote any value that holds the separator. "
                "If every row ends with one, give the source `trailing_separator: true`.",
                first[0].line,
            )
        return own if first[0].span > own else width

    def _footer_line(self, header: Row) -> float:
        """A file that comes without its footer must not lose its last rows."""
        if not (lines := self._layout.spec.skip_footer):
            return float("inf")
        last = [row for row in self._grid.bottom(lines + 1) if row.line > header.last_line]
        if len(last) < lines:
            raise BadFile(f"The file lacks its footer of {count(lines, 'line')}, so it looks truncated. Land it again.")
        start = last[-lines]
        data = [row for row in [*self._grid.top, *last] if header.last_line < row.line < start.line]
        is_specific = start.kinds.count("v") > 1 or any(map(str.isdigit, start.texts[0]))
        starts_with_value = start.kinds[0] == "v" and start.filled > 1
        is_alike = any(row.kinds == start.kinds or (starts_with_value and row.kinds[0] == "v") for row in data)
        if is_specific and is_alike and not is_foreign(start, data):
            fix = "Check that the file is whole, and the source's `skip_footer`."
            raise BadFile(f"This looks like data, but it would be skipped as the footer. {fix}", start.line)
        return start.line

    def _refuse_footer(self, last: Sequence[Row], rows: int) -> None:
        spec = self._layout.spec
        if self._layout.is_guessed and "skip_footer" not in spec.model_fields_set:
            for lines in range(min(FOOTER_LINES, len(last) - 2), 0, -1):
                if all(is_foreign(row, last[:-lines]) for row in last[-lines:]):
                    raise BadFile(
                        f"This looks like a total or a footer. Pass --skip-footer {lines} to leave it out, or "
                        "--skip-footer 0 if it is data.",
                        self.line_of(rows - lines),
                    )
        if rows < 3 or ("skip_footer" in spec.model_fields_set and not spec.skip_footer):
            return
        if _TOTAL.fullmatch(last[-1].label) or self._is_sum(last[-1], last[:-1]):
            fix = f"Remove the line, or set {option('skip_footer', spec.skip_footer + 1)}."
            fix += "" if spec.skip_footer else " If it is data, set that to 0."
            raise BadFile(f"This looks like a total, which would count every row twice. {fix}", self.line_of(rows - 1))

    def _is_sum(self, row: Row, above: Sequence[Row]) -> bool:
        """Whether a last row is unlike those above it, and holds the sum of a column."""
        if not is_foreign(row, above) and (row.texts[0] or not all(other.texts[0] for other in above)):
            return False
        places = [place for place, name in enumerate(self._body.names) if name]
        stated = {place: n for place, text in zip(places, row.texts, strict=True) if (n := self._number(text))}
        sums = dict.fromkeys(stated, 0.0)
        for table in self._grid.tables(self._body) if stated else ():
            for place in sums:
                sums[place] += fsum(map(self._number, table.column(place).drop_null().to_pylist()))
        return any(isclose(sums[place], 2 * number) for place, number in stated.items())

    def _number(self, text: str) -> float:
        """0 for anything else. Before `layergate new` knows the marks, this may miss a sum that a build then finds."""
        spec = self._layout.spec
        plain = text.strip().replace(spec.thousands_mark or "\0", "").replace(spec.decimal_mark, ".")
        return float(plain) if re.fullmatch(r"[+-]?\d{1,30}(\.\d*)?", plain) else 0.0
