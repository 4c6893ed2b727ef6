"""CSV. Arrow splits the rows. It forgives misplaced quotes, so each line that has a quote is checked first."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from layergate.landing.arrays import changed, concat, each_distinct, in_threads, listed, mask, matches
from layergate.landing.folder import LandedFile
from layergate.landing.grid import Body, Grid, Row
from layergate.landing.lines import ROW_LIMIT, TOO_LONG, as_lines, bytes_of, flagged, read_lines, with_columns
from layergate.landing.problems import LINE, PROBLEM, TEXT, TRUNCATED, BadFile, option
from layergate.project.files import Area, Files

SEPARATORS = (",", ";", "\t", "|")
COLUMN_LIMIT = 100_000
_UNPAIRED = 'The quotes do not pair up. Write a quote inside a value as "".'
_NEVER_CLOSES = "A quote opens here and never closes, so the file looks truncated."
_BACKSLASH = f""" If the file writes a quote as \\", set {option("escape", chr(39) + chr(92) + chr(39))}."""
csv.field_size_limit(max(csv.field_size_limit(), ROW_LIMIT))


def csv_grids(file: LandedFile, spec: Files) -> Iterator["Delimited"]:
    """The file under each separator, the declared one first."""
    return (Delimited(file, spec, separator) for separator in dict.fromkeys([spec.separator, *SEPARATORS]))


class Quoting:
    """Where a file's quotes may stand. Blanks may follow a closing one, and in a padded file precede an opening one."""

    def __init__(self, separator: str, escape: str | None, *, is_padded: bool = False) -> None:
        self._escape = "" if escape == '"' else escape or ""
        mark, blanks, escaping = re.escape(separator), " \t".replace(separator, ""), re.escape(self._escape)
        inside, lead = f'(?:[^"{escaping}]|""' + (f"|{escaping}.)*" if escaping else ")*"), f"[{blanks}]*" * is_padded
        bare = f'{lead}(?:[^"{mark}{blanks * is_padded}\r\n][^{mark}\r\n]*)?'
        cell, plain = f'(?:{lead}"{inside}"[{blanks}]*|{bare})', f'(?:"(?:[^"{escaping}]|"")*"|{bare})'
        self._whole, self._plain = (rf"(?s)\A{each}(?:{mark}{each})*\r?\n?\z" for each in (cell, plain))
        self._open = rf'(?s)\A(?:{cell}{mark})*{lead}"{inside}\z'
        self._quoted = re.compile(f'(^|{mark}){lead}"({inside}+)"[{blanks}]*', re.S)
        self._escaped = re.compile(f'""|{escaping}(["{escaping}])' if escaping else '""')

    def records(self, blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Joins the lines of each row whose quoted value goes on, and writes its quotes as Arrow reads them."""
        rest = None
        for block in blocks:
            whole, rest = self._joined(pa.concat_batches([rest, block]) if rest else block, is_last=False)
            yield whole
            if len(bytes_of(rest[TEXT])) > ROW_LIMIT:
                raise BadFile(f"{TOO_LONG} A quote that never closes has the same effect.", rest[LINE][0].as_py())
        if rest:
            yield self._joined(rest, is_last=True)[0]

    def _joined(self, lines: pa.RecordBatch, *, is_last: bool) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        """Also returns the lines of a last row that is still open. After a bad line, the next one starts afresh."""
        texts, size = lines[TEXT], len(lines)
        if ord('"') not in np.frombuffer(bytes_of(texts), np.uint8) or matches(texts, self._plain).all():
            return lines, lines[:0]
        opens, going_on = matches(texts, self._open), concat('"', texts)
        stops, closes = np.flatnonzero(~matches(going_on, self._open)), matches(going_on, self._whole)
        starts, problems = np.ones(size, bool), np.full(size, None)
        for place in (place for place in np.flatnonzero(~matches(texts, self._whole)) if starts[place]):
            end = next(iter(stops[np.searchsorted(stops, place, "right") :]), None) if opens[place] else None
            if end is not None and closes[end]:
                starts[place + 1 : end + 1] = False
            elif opens[place] and end is None and not is_last:
                size = int(place)
                break
            else:
                problem = _NEVER_CLOSES if opens[place] and end is None else _UNPAIRED
                problems[place] = problem + _BACKSLASH * ('\\"' in texts[place].as_py() and not self._escape)
        starts, problems = starts[:size], pa.array(problems[:size][starts[:size]], pa.string())
        texts = listed(texts[:size], starts.cumsum() - 1, len(problems), "")
        is_odd = ~matches(texts, self._plain) & mask(problems.is_null())
        found = as_lines(
            changed(texts, is_odd, partial(each_distinct, self._plainly)), lines[LINE][:size].filter(starts)
        )
        return with_columns(found, {PROBLEM: problems}), lines[size:]

    def _plainly(self, record: str) -> str:
        def unescaped(found: re.Match[str]) -> str:
            return '""' if found[0][1] == '"' else self._escape

        return self._quoted.sub(lambda cell: f'{cell[1]}"{self._escaped.sub(unescaped, cell[2])}"', record)


class Delimited(Grid):
    def __init__(self, file: LandedFile, spec: Files, separator: str) -> None:
        super().__init__(spec, Area.of(spec.range) or Area())
        self._file, self.separator = file, separator

    def rows(self, first: int, last: int) -> Sequence[Row]:
        records = Quoting(self.separator, self.spec.escape).records(self._few_lines(first, last))
        rows = [row for part in records for row in self._rows(part)]
        if rows and len(rows[0].cells) > COLUMN_LIMIT:
            raise BadFile(
                f"This line has over {COLUMN_LIMIT:,} fields. Check that the file has line ends.", rows[0].line
            )
        return rows

    def _few_lines(self, first: int, last: int) -> Iterator[pa.RecordBatch]:
        """Together they are no longer than one row may be."""
        size = 0
        for lines in _between(read_lines(self._file, self.spec.encoding, 1 << 16), first, last):
            if (size := size + len(bytes_of(lines[TEXT]))) > ROW_LIMIT:
                return
            yield lines

    def bottom(self, rows: int) -> Sequence[Row]:
        blocks = deque(_between(read_lines(self._file, self.spec.encoding), 1, self.area.last), 2)
        last = (part.filter(~matches(part[TEXT], self._nothing))[-rows:] for part in blocks)
        return [row for part in last for row in self._rows(part)][-rows:]

    def _rows(self, records: pa.RecordBatch) -> Iterator[Row]:
        """Only to look at. In a title or a footer, quotes need not pair up."""
        for text, line, problem in zip(*records.to_pydict().values(), strict=True):
            cells = (own := text.rstrip("\r\n")).split(self.separator, COLUMN_LIMIT)
            cells = next(csv.reader([own], delimiter=self.separator)) if '"' in own and not problem else cells
            if (row := Row(line, line + len(re.findall("\r\n?|\n", own)), cells, text)).filled:
                yield row

    @property
    def _nothing(self) -> str:
        return rf'^(?:[\s\pZ{re.escape(self.separator)}]|""|" ")*$'

    def batches(self, body: Body) -> Iterator[pa.RecordBatch]:
        spec = self.spec
        if self.separator == spec.decimal_mark != spec.separator and spec.thousands_mark:
            raise BadFile(
                "This file is separated by commas, so its 1.250 may not mean what the source's `decimal_mark` says."
            )
        lines = _between(read_lines(self._file, spec.encoding), body.first, body.last)
        records = Quoting(self.separator, spec.escape, is_padded=body.is_padded).records(lines)
        return in_threads(partial(self._split, body), filter(len, records))

    def _split(self, body: Body, records: pa.RecordBatch) -> pa.RecordBatch:
        texts, width, cells = records[TEXT], len(body.names), None
        with suppress(pa.ArrowInvalid):
            cells = self._cells(texts, width) if records[PROBLEM].null_count == len(records) else None
        if cells is None or len(cells[0]) != len(records):
            mark = re.escape(self.separator)
            bare = pc.replace_substring_regex(texts, f'(^|{mark})"(?:[^"]|"")*"', r"\1")
            widths = np.asarray(pc.count_substring(bare, self.separator)) + 1
            is_short, is_empty = widths < width, matches(texts, self._nothing)
            is_bad = ~is_empty & ((widths > width) | (is_short & (not self.spec.short_rows)))
            problems = each_distinct(lambda has: body.misfit(int(has)), pa.array(widths).cast(pa.string()))
            records = flagged(records, is_bad & is_short & ~matches(texts, "[\r\n]$"), TRUNCATED)
            records = flagged(records, is_bad, problems)
            is_read = ~is_empty & mask(records[PROBLEM].is_null())
            padding = pc.binary_repeat(self.separator, width - np.where(is_read, widths, 1))
            cells = self._cells(concat(pc.if_else(is_read, pc.ascii_rtrim(texts, "\r\n"), ""), padding, "\n"), width)
        if body.is_padded:
            cells = [pc.if_else(pc.equal(cell, ""), None, cell) for cell in map(pc.utf8_trim_whitespace, cells)]
        return with_columns(records, {str(place): column for place, column in enumerate(cells)})

    def _cells(self, texts: pa.Array, width: int) -> list[pa.Array]:
        if not self.separator.isascii():  # which Arrow needs it to be
            swap = partial(
                each_distinct, lambda text: text.translate({ord(self.separator): 0x1F, 0x1F: self.separator})
            )
            return list(map(swap, _parsed(swap(texts), "\x1f", width)))
        return _parsed(texts, self.separator, width)


def _parsed(texts: pa.Array, separator: str, width: int) -> list[pa.Array]:
    """The line before them keeps Arrow from dropping a byte-order mark, and the line end from reading NULL as ""."""
    names, end = [str(place) for place in range(width)], b"" if texts[-1].as_py().endswith(("\r", "\n")) else b"\n"
    data = b"".join([b"-\n", bytes_of(texts), end])
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, skip_rows=1, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _between(blocks: Iterable[pa.RecordBatch], first: int, last: int) -> Iterator[pa.RecordBatch]:
    for lines in blocks:
        start = lines[LINE][0].as_py()
        if part := lines[max(first - start, 0) : max(last - start + 1, 0)]:
            yield part
        if start + len(lines) > last:
            return
