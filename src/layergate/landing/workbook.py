"""One sheet of an Excel workbook, read by calamine. Each cell's stored value becomes text, as in a CSV file."""

import io
import re
from collections.abc import Iterator, Sequence, Set
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from layergate.errors import did_you_mean
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile
from layergate.landing.grid import TOP_LINES, Body, Row, as_table
from layergate.landing.problems import BadFile
from layergate.warehouse.columns import FLOATS, Column

SIZE_LIMIT = 1 << 30
ROWS_AT_ONCE = 50_000
_VALUES: dict[str, Any] = {"load_merged_cells": False}
_TOO_LARGE = f"The workbook unpacks to over {SIZE_LIMIT >> 30} GB. Export the sheet as CSV."
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f[^<]*(?:</f>)?(?:<v ?/>|<v>([^<]*)</v>)?</c>')


class SeveralSheets(BadFile):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"The workbook has the sheets {', '.join(names)}. Name one as the source's `sheet`.")
        self.names = names


class Sheet:
    def __init__(self, file: LandedFile, layout: Layout) -> None:
        self._layout = layout
        with file.open() as stream:
            content = stream.read(SIZE_LIMIT + 1)
        try:
            self.name, self._cells, self._uncalculated = _read(content, layout.spec.sheet)
        except PasswordError:
            raise BadFile("The workbook has a password. Save it without one.") from None
        except (CalamineError, BadZipFile, ElementTree.ParseError, KeyError) as error:
            if "limit exceeded" in str(error):
                raise BadFile("The sheet spans too many cells. Delete any that lie far from the table.") from None
            fix = "If it is truncated, land it again. If it is text, use `format: csv`."
            raise BadFile(f"This is not a whole Excel workbook. {fix}") from None

    @cached_property
    def top(self) -> Sequence[Row]:
        skip = self._layout.spec.skip
        return list(self._rows(range(skip + 1, min(skip + TOP_LINES, len(self._cells)) + 1)))

    def bottom(self, rows: int) -> Sequence[Row]:
        return list(islice(self._rows(range(len(self._cells), 0, -1)), rows))[::-1]

    def rows(self, body: Body) -> Iterator[Row]:
        fields = [self._layout.field(name) for name in body.names]
        unread = {_letters(place) for place, field in enumerate(fields) if body.names[place] and not field}
        for letters, line in self._uncalculated:
            if body.after <= line < body.before and letters not in unread:
                fix = "Open the workbook in a spreadsheet program, recalculate it, and save it."
                raise BadFile(f"The formula in {self.name}!{letters}{line} has no stored value. {fix}", line)
        floats = {place for place, f in enumerate(fields) if f and Column(f.name, f.type).kind in FLOATS}
        for row in self._rows(range(body.after + 1, int(min(body.before, len(self._cells) + 1))), floats):
            cells = self._cells[row.line - 1]
            for place in (place for place, cell in enumerate(cells[: len(fields)]) if isinstance(cell, CellError)):
                self._refuse_error(fields[place], cells[place].value, place, row.line)
            if problem := body.problem(row):
                raise BadFile(problem if len(cells) == len(fields) else "The sheet has undeclared columns.", row.line)
            yield row

    def tables(self, body: Body) -> Iterator[pa.Table]:
        rows = self.rows(body)
        while part := list(islice(rows, ROWS_AT_ONCE)):
            yield as_table(part, body)

    def numbers(self, after: int) -> set[int]:
        """The places of the columns that hold a number, and not only text that looks like one."""
        return {
            place for row in self._cells[after:] for place, cell in enumerate(row) if type(cell) in (int, float, bool)
        }

    def _rows(self, lines: range, floats: Set[int] = frozenset()) -> Iterator[Row]:
        mark = self._layout.spec.decimal_mark
        for line in lines:
            cells = [_text(cell, mark, place in floats) for place, cell in enumerate(self._cells[line - 1])]
            if any((row := Row(line, line, cells)).texts):
                yield row

    def _refuse_error(self, field: Field | None, error: str, place: int, line: int) -> None:
        if field and error not in (self._layout.spec.nulls if field.reading.nulls is None else field.reading.nulls):
            fix = "Repair it, or list the error in the source's `nulls` (--null for `layergate new`)."
            raise BadFile(f"The cell {self.name}!{_letters(place)}{line} holds the error {error}. {fix}", line)


def _read(content: bytes, name: str | None) -> tuple[str, list[list[Any]], list[tuple[str, int]]]:
    """The named sheet, or the only visible one that holds anything: its cells from A1 on, and those not calculated."""
    package = ZipFile(io.BytesIO(content)) if is_zipfile(io.BytesIO(content)) and content[:2] == b"PK" else None
    if max(len(content), sum(part.file_size for part in package.infolist()) if package else 0) > SIZE_LIMIT:
        raise BadFile(_TOO_LARGE)
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        if name is None:
            shown = (s for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            sheets = [workbook.get_sheet_by_name(s.name, **_VALUES) for s in shown if s.typ == SheetTypeEnum.WorkSheet]
            if len(filled := [sheet for sheet in sheets if sheet.height]) > 1:
                raise SeveralSheets([sheet.name for sheet in filled])
            sheet = filled[0] if filled else workbook.get_sheet_by_index(0, **_VALUES)
        elif name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, **_VALUES)
        else:
            raise BadFile(f"The workbook has no sheet `{name}`.{did_you_mean(name, workbook.sheet_names)}")
        cells = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        return sheet.name, cells, _uncalculated(package, sheet.name) if package else []


def _uncalculated(package: ZipFile, sheet: str) -> list[tuple[str, int]]:
    """The addresses of formulas that a program wrote without their values.

    Some programs leave the cell empty. Others store 0 in every one, and ask Excel to calculate them on opening.
    """
    book, links = (
        ElementTree.fromstring(package.read(f"xl/{part}")) for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    ids = [v for s in book.iterfind(".//{*}sheet") if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")]
    for target in (link.get("Target", "") for link in links if link.get("Id") in ids):
        cells = package.read(target[1:] if target.startswith("/") else f"xl/{target}")
        formulas = _FORMULA.findall(cells) if b"<f" in cells else []
        is_put_off = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        are_zeros = is_put_off and all(value in (b"", b"0") for *_, value in formulas)
        return [
            (letters.decode(), int(line))
            for letters, line, attributes, value in formulas
            if (are_zeros or not value) and not re.search(rb't="(str|inlineStr|b)"', attributes)
        ]
    return []


def _text(cell: Any, decimal_mark: str, is_float: bool) -> str | None:
    """Excel keeps 15 digits of a number, so a formula's 0.30000000000000004 is 0.3 in any column but a float."""
    if cell is None or isinstance(cell, str):
        return cell or None
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        digits = repr(cell) if is_float or not 1e-15 < abs(cell) < 1e15 else f"{Decimal(f'{cell:.15g}'):f}"
        return digits.replace(".", decimal_mark)
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell < timedelta())}{hours:02}{str(rest)[1:]}"
    return cell.value if isinstance(cell, CellError) else str(cell).lower()


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)
