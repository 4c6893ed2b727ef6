"""CSV. Arrow splits each block whose quotes are plainly right. Python splits any other, and says what is wrong."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from operator import length_hint

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from layergate.landing.folder import LandedFile
from layergate.landing.grid import FOOTER_LINES, TOP_LINES, Body, Row, as_table, is_foreign
from layergate.landing.lines import ROW_LIMIT, TOO_LONG, TRUNCATED, Block, Lines, open_lines
from layergate.landing.problems import BadFile, option
from layergate.project.files import Files

SEPARATORS = (",", ";", "\t", "|")
COLUMN_LIMIT = 100_000
_SHORT_ROWS = " If rows leave out their last fields, set `short_rows: true` (--short-rows for `layergate new`)."
_BACKSLASH = "'\\'"
_BLANKS = "\ufeff" + "".join(filter(str.isspace, map(chr, range(0x3001))))


def csv_grids(file: LandedFile, spec: Files) -> Iterator["Delimited"]:
    """The file under each separator, the declared one first."""
    return (Delimited(file, spec, separator) for separator in dict.fromkeys([spec.separator, *SEPARATORS]))


class Splitter:
    """Python's own reader cannot tell `""` from nothing, nor let a tab follow a quote and still refuse a letter."""

    def __init__(self, separator: str, escape: str | None, *, is_padded: bool = False) -> None:
        self._separator, escape = separator, re.escape(escape or "").strip('"')
        blanks = " \t".replace(separator, "")
        inside = rf'[^"{escape}]+|""|{escape}.' if escape else '[^"]+|""'
        self._opening = re.compile(f'[{blanks}]*"' if is_padded else '"')
        self._closing = re.compile(f'((?:{inside})*+)"[{blanks}]*', re.S)
        self._escaped = re.compile(f'"(")|{escape}(["{escape}])' if escape else '"(")')
        self._bare = re.compile(rf"[^{re.escape(separator)}\r\n]*")

    def cells(self, line: str, more: Callable[[], str]) -> list[str | None]:
        """`more` gives the next line, for a quoted value that goes on. A ValueError says what is wrong."""
        if '"' not in line:
            return [cell or None for cell in line.rstrip("\r\n").split(self._separator, COLUMN_LIMIT)]
        cells: list[str | None] = []
        place, size = 0, len(line)
        while len(cells) <= COLUMN_LIMIT:
            if opening := self._opening.match(line, place):
                parts, place = [], opening.end()
                while not (found := self._closing.match(line, place)):
                    parts.append(line[place:])
                    line, place = more(), 0
                    if not line:
                        raise ValueError("A quote opens here and never closes, so the file looks truncated.")
                    if (size := size + len(line)) > ROW_LIMIT:
                        raise ValueError(f"{TOO_LONG} A quote that never closes has the same effect.")
                cells.append(self._escaped.sub(lambda pair: pair[0][1], "".join([*parts, found[1]])))
            elif found := self._bare.match(line, place):
                cells.append(found[0] or None)
            assert found
            after, place = line[found.end() : found.end() + 1], found.end() + 1
            if after in "\r\n":
                break
            if after != self._separator:
                raise ValueError('The quotes do not pair up. Write a quote inside a value as "".')
        return cells


class Delimited:
    def __init__(self, file: LandedFile, spec: Files, separator: str) -> None:
        self._file, self._spec, self.separator = file, spec, separator
        self._splitter = Splitter(separator, spec.escape)

    @cached_property
    def top(self) -> Sequence[Row]:
        """Together they are no longer than one row may be."""
        top, size = [], 0
        with self._lines(self._spec.skip) as lines:
            for line in islice(lines, TOP_LINES):
                if (size := size + len(line)) > ROW_LIMIT:
                    break
                top.append(line)
        rows = list(self._leniently(top, self._spec.skip + 1))
        if rows and len(rows[0].cells) > COLUMN_LIMIT:
            fix = "Check that the file has line ends."
            raise BadFile(f"This line has over {COLUMN_LIMIT:,} fields. {fix}", rows[0].line)
        return rows

    def bottom(self, rows: int) -> Sequence[Row]:
        with self._lines(0) as lines:
            blocks = deque(lines.blocks(), 2)
        numbered = [pair for block in blocks for pair in enumerate(block.lines, block.first)]
        found = (row for number, line in reversed(numbered) for row in self._leniently([line], number))
        return list(islice(found, rows))[::-1]

    def rows(self, body: Body) -> Iterator[Row]:
        with self._lines(body.after) as lines:
            yield from self._strictly(lines, lines, body)

    def tables(self, body: Body) -> Iterator[pa.Table]:
        spec = self._spec
        if self.separator == spec.decimal_mark != spec.separator and spec.thousands_mark:
            raise BadFile(
                "This file is separated by commas, so its 1.250 may not mean what the source's `decimal_mark` says."
            )
        with self._lines(body.after) as lines:
            for block in lines.blocks('"'):
                table = self._with_arrow(block, body)
                if table is None:
                    table = as_table(self._strictly(lines.again(block), lines, body), body)
                if body.is_padded:
                    trimmed = map(pc.utf8_trim_whitespace, table.columns)
                    table = pa.table([pc.if_else(pc.equal(c, ""), None, c) for c in trimmed], table.column_names)
                yield table
                if lines.number >= body.before:
                    return

    @contextmanager
    def _lines(self, after: int) -> Iterator[Lines]:
        with open_lines(self._file, self._spec.encoding) as lines:
            deque(islice(lines, after), 0)
            yield lines

    def _with_arrow(self, block: Block, body: Body) -> pa.Table | None:
        """None unless Python would give the very same rows. Arrow forgives misplaced quotes, and drops a BOM."""
        text, separator = block.text, self.separator
        if block.last >= body.before or text[0] == "\ufeff" or not separator.isascii():
            return None
        data = pa.array([text if text[-1] == "\n" else f"{text}\n"])  # or Arrow would read a last, empty field as ""
        if '"' in text:
            ends = rf"\x{ord(separator):02x}\r\n"
            bare = f'[^"{ends}]*' if body.is_padded else f'(?:[^"{ends}][^{ends}]*)?'
            cell = f'(?:"(?:[^"]|"")*"|{bare})'
            is_plain = pc.match_substring_regex(data.cast(pa.binary()), rf"\A{cell}(?:[{ends}]{cell})*\z")[0].as_py()
            if not is_plain or (self._spec.escape and self._spec.escape in text):
                return None
        names = [str(place) for place in range(len(body.names))]
        with suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                pa.BufferReader(data[0].as_buffer()),
                arrow_csv.ReadOptions(column_names=names),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
            return table if _is_all_data(table, body) else None
        return None

    def _leniently(self, lines: list[str], first: int) -> Iterator[Row]:
        """For lines that may be a title or a footer, where quotes need not pair up."""
        place = 0
        while place < len(lines):
            rest = iter(lines[place + 1 :])
            try:
                cells = self._splitter.cells(lines[place], partial(next, rest, ""))
                last = len(lines) - length_hint(rest) - 1
            except ValueError:
                cells, last = [*lines[place].rstrip("\r\n").split(self.separator, COLUMN_LIMIT)], place
            if (row := Row(first + place, first + last, cells)).filled:
                yield row
            place = last + 1

    def _strictly(self, part: Iterable[str], lines: Lines, body: Body) -> Iterator[Row]:
        splitter = Splitter(self.separator, self._spec.escape, is_padded=body.is_padded)
        more = partial(next, lines, "")
        for line in part:
            if (start := lines.number) >= body.before:
                return
            try:
                cells = splitter.cells(line, more)
            except ValueError as error:
                raise BadFile(f"{error}{self._escape_advice(line)}", start) from None
            if self._spec.short_rows:
                cells += [None] * (len(body.names) - len(cells))
            row = Row(start, start, cells)
            if not any(row.texts):
                continue
            if not (problem := body.problem(row)):
                yield row
                continue
            is_short = len(row.cells) < len(body.names)
            if is_short and not line.endswith(("\n", "\r")):
                problem = TRUNCATED
            advice, data = self._escape_advice(line), [other for other in self.top if body.after < other.line < start]
            if not advice and problem != TRUNCATED and is_short and "v" in row.kinds and not is_foreign(row, data):
                advice = _SHORT_ROWS
            elif not advice and row.kinds[0] != "v":
                advice = self._footer_advice(lines)
            raise BadFile(f"{problem}{advice}", start)

    def _escape_advice(self, line: str) -> str:
        is_likely = '\\"' in line and not self._spec.escape
        return f' If the file writes a quote as \\", set {option("escape", _BACKSLASH)}.' if is_likely else ""

    def _footer_advice(self, lines: Lines) -> str:
        rest = list(islice(lines, FOOTER_LINES))
        footer = 1 + sum(1 for line in rest for _ in self._leniently([line], 0))
        return f" If it starts a footer, set {option('skip_footer', footer)}." if len(rest) < FOOTER_LINES else ""


def _is_all_data(table: pa.Table, body: Body) -> bool:
    """Whether no row is empty or repeats the header, and none has a value beyond the header's end."""

    def texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_trim(column, _BLANKS).fill_null("")

    if any(pc.any(pc.not_equal(texts(column), "")).as_py() for column in table.columns[body.header_width :]):
        return False
    for place, name in enumerate(body.names):
        table = table.filter(pc.is_in(texts(table.column(place)), pa.array(["", name])))
        if not len(table):
            return True
    return False
