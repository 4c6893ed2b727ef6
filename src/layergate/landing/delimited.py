"""CSV. Arrow parses it. Python's strict reader checks the quotes, which Arrow forgives, and finds line numbers."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from layergate.landing.fields import Layout
from layergate.landing.folder import LandedFile
from layergate.landing.lines import ROW_LIMIT, TOO_LONG, lines, open_text
from layergate.landing.problems import BadFile

SEPARATORS = (",", ";", "\t", "|")
TOP_LINES = 60
"""The header must be within these."""
COLUMN_LIMIT = 100_000
TRUNCATED = "The file ends in the middle of a line, so it looks truncated. Land it again."
_TOTAL = re.compile(r"(grand |sub)?totals?:?|summe|合计|总计", re.I)
csv.field_size_limit(max(csv.field_size_limit(), ROW_LIMIT))


@dataclass(frozen=True)
class Header:
    separator: str
    line: int
    """The last line that it is on."""
    cells: list[str]

    @property
    def is_padded(self) -> bool:
        """As in `id, name`, where the spaces are layout and not data."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:] if cell)

    @property
    def names(self) -> list[str]:
        return [cell.strip().strip('"') if self.is_padded else cell.strip() for cell in self.cells]


def top_rows(file: LandedFile, encoding: str, separator: str) -> list[Header]:
    """The first rows that hold anything, each as a possible header. Together they are no longer than one row may be."""
    rows: list[Header] = []
    with open_text(file, encoding) as text:
        top, size = [], 0
        for line in islice(lines(text), TOP_LINES):
            if (size := size + len(line)) > ROW_LIMIT:
                break
            top.append(line)
    reader = csv.reader(top, delimiter=separator)
    for row in reader:
        if len(row) > COLUMN_LIMIT:
            if rows:  # perhaps only under this separator
                break
            raise BadFile(
                f"This line has over {COLUMN_LIMIT:,} fields. Check that the file has line ends.", reader.line_num
            )
        if any(cell.strip() for cell in row):
            rows.append(Header(separator, reader.line_num, row))
    return rows


def find_header(file: LandedFile, layout: Layout) -> Header:
    """The first row that holds the most declared names, under any separator. Only a title may stand above it."""
    best: tuple[int, Header, list[Header]] | None = None
    for separator in dict.fromkeys([layout.spec.separator, *SEPARATORS]):
        rows = top_rows(file, layout.spec.encoding, separator)
        if not rows:
            raise BadFile("The file is empty, without even a header, so it looks truncated. Land it again.")
        for position, row in enumerate(rows):
            known = sum(layout.field(name) is not None for name in row.names)
            if known > (best[0] if best else 0):
                best = (known, row, rows[:position])
            if known >= len(layout.fields):
                break
        if best and best[0] >= len(layout.fields):
            break
    if best is None:
        raise BadFile(f"No header names the declared columns ({', '.join(f.name for f in layout.fields[:4])}…).", 1)
    _, header, above = best
    for row in above:
        if len(header.cells) > 1 and filled(row) >= filled(header):
            raise BadFile(f"This looks like data, but it is above the header on line {header.line}.", row.line)
    return header


def filled(row: Header) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def read_csv(file: LandedFile, layout: Layout) -> Iterator[pa.Table]:
    header = find_header(file, layout)
    if header.separator == layout.spec.decimal_mark != layout.spec.separator and layout.spec.thousands_mark:
        raise BadFile(
            "This file is separated by commas, so its 1.250 may not mean what the source's `decimal_mark` says."
        )
    named = layout.match([name for name in header.names if name], header.line)
    if _has_quotes_or_long_lines(file, layout.spec.encoding):
        _check(file, layout, header)
    rows, last = 0, list[str | None]()
    try:
        for table in _parsed(file, layout, header):
            table = _without_empty_rows(table, header)
            for position in (position for position, name in enumerate(header.names) if not name):
                if pc.any(pc.not_equal(table.column(position), "")).as_py():
                    layout.undeclared.add(f"(column {position + 1}, which has no name)")
            columns = {name: table.column(header.names.index(spelled)) for name, spelled in named.items()}
            yield pa.table(columns | {"_row": pa.array(range(rows, rows + len(table)), pa.int64())})
            rows += len(table)
            last = (
                [column[-1].as_py() for column, name in zip(table.columns, header.names, strict=True) if name]
                if len(table)
                else last
            )
    except pa.ArrowInvalid:
        _check(file, layout, header)
        raise BadFile(f"A row is longer than the limit of {ROW_LIMIT >> 20} MB, or is not CSV.") from None
    if rows > 2 and _TOTAL.fullmatch(next(filter(None, last), "").strip()):
        raise BadFile(
            "This looks like a total, which would count every row twice. Remove the line.",
            line_of(file, layout, rows - 1),
        )


def line_of(file: LandedFile, layout: Layout, row: int) -> int | None:
    return next(islice(_data_lines(file, layout, find_header(file, layout)), row, None), None)


def _has_quotes_or_long_lines(file: LandedFile, encoding: str) -> bool:
    size = ROW_LIMIT // 16
    with open_text(file, encoding) as text:
        blocks = iter(lambda: text.read(size), "")
        return any('"' in block or (len(block) == size and "\n" not in block and "\r" not in block) for block in blocks)


def _parsed(file: LandedFile, layout: Layout, header: Header) -> Iterator[pa.Table]:
    if next(_data_lines(file, layout, header), None) is None:
        return
    names = [str(position) for position in range(len(header.cells))]
    with file.open() as stream:
        for batch in arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=names, skip_rows=header.line, encoding=layout.spec.encoding, block_size=ROW_LIMIT
            ),
            arrow_csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(header.separator + ' \t"') else "skip",
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        ):
            yield pa.Table.from_batches([batch])


def _without_empty_rows(table: pa.Table, header: Header) -> pa.Table:
    trimmed = [pc.fill_null(pc.utf8_trim_whitespace(column), "") for column in table.columns]
    empty = repeats_header = pa.scalar(True)
    for column, name in zip(trimmed, header.names, strict=True):
        empty = pc.and_(empty, pc.equal(column, ""))
        repeats_header = pc.and_(repeats_header, pc.equal(pc.utf8_ltrim(column, "\ufeff"), name))
    if pc.any(repeats_header).as_py() or (
        header.is_padded and any(pc.any(pc.starts_with(c, '"')).as_py() for c in trimmed)
    ):
        raise pa.ArrowInvalid  # which `_check` explains
    if header.is_padded:
        table = pa.table([pc.if_else(pc.equal(column, ""), None, column) for column in trimmed], table.column_names)
    return table.filter(pc.invert(empty))


def _check(file: LandedFile, layout: Layout, header: Header) -> None:
    for _ in _data_lines(file, layout, header):
        pass


def _data_lines(file: LandedFile, layout: Layout, header: Header) -> Iterator[int]:
    """The line that each row starts on. Raises at the first row that is malformed."""
    with open_text(file, layout.spec.encoding) as text:
        last, size, start = "", 0, header.line + 1

        def within_limit() -> Iterator[str]:
            """Quoted line ends let a row be longer than any of its lines."""
            nonlocal last, size
            for last in islice(lines(text), header.line, None):
                if (size := size + len(last)) > ROW_LIMIT:
                    raise BadFile(f"{TOO_LONG} A quote that never closes has the same effect.", start)
                yield last

        reader = csv.reader(within_limit(), delimiter=header.separator, strict=True)
        names, is_padded = header.names, header.is_padded
        try:
            for row in reader:
                if any(cell.strip() for cell in row):
                    _check_row(row, names, is_padded, start, is_cut=not last.endswith(("\n", "\r")))
                    yield start
                start, size = header.line + reader.line_num + 1, 0
        except csv.Error as error:
            if "end of data" in str(error):
                raise BadFile("A quote opens here and never closes, so the file looks truncated.", start) from None
            raise BadFile(f'The quotes do not pair up ({error}). Write a quote inside a value as "".', start) from None


def _check_row(row: list[str], names: list[str], is_padded: bool, line: int, *, is_cut: bool) -> None:
    if is_padded and any(cell.lstrip().startswith('"') for cell in row):
        raise BadFile("A space stands before a quote. Remove the spaces after the separators.", line)
    if len(row) < len(names) and is_cut:
        raise BadFile(TRUNCATED, line)
    if len(row) != len(names):
        fix = "Quote any value that holds the separator." if len(row) > len(names) else "Repair or remove the line."
        raise BadFile(
            f"This line has {len(row)} field{'s' * (len(row) > 1)}, and the header has {len(names)}. {fix}", line
        )
    if row[-1].strip() == names[-1] and [cell.strip().lstrip("\ufeff") for cell in row] == names:
        raise BadFile("The header is repeated here, as if two files were joined. Remove the line.", line)
