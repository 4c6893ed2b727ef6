"""One sheet of an Excel workbook, read by calamine. Each cell's stored value becomes text, as in a CSV file."""

import io
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from layergate.errors import did_you_mean
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile
from layergate.landing.grid import Body, Grid, Row
from layergate.landing.lines import as_lines, with_columns
from layergate.landing.problems import PROBLEM, BadFile
from layergate.landing.sheet_marks import Address, Marks, padded, read_marks
from layergate.project.files import Area, column_letters
from layergate.warehouse.columns import FLOATS, NUMBERS

SIZE_LIMIT = 1 << 30
ROWS_AT_ONCE = 50_000
AMOUNT = r"[-+]?\d[\d.,' \xa0\u202f]*"


class SeveralSheets(BadFile):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"The workbook has the sheets {', '.join(names)}. Name one as the source's `sheet`.")
        self.names = names


class Sheet(Grid):
    def __init__(self, file: LandedFile, layout: Layout) -> None:
        super().__init__(layout.spec, Area.of(layout.spec.range) or Area())
        self._layout = layout
        with file.open() as stream:
            content = stream.read(SIZE_LIMIT + 1)
        try:
            package = ZipFile(io.BytesIO(content)) if is_zipfile(io.BytesIO(content)) and content[:2] == b"PK" else None
            if max(len(content), sum(part.file_size for part in package.infolist()) if package else 0) > SIZE_LIMIT:
                raise BadFile(f"The workbook unpacks to over {SIZE_LIMIT >> 30} GB. Export the sheet as CSV.")
            has_tables = bool(package and any(name.startswith("xl/tables/") for name in package.namelist()))
            with CalamineWorkbook.from_filelike(io.BytesIO(content), load_tables=has_tables) as book:
                tables = [book.get_table_by_name(name) for name in (book.table_names or [] if has_tables else [])]
                named = self._named(tables)
                sheet = _chosen(book, named.sheet if named else self.spec.sheet)
                self.name, self._cells = sheet.name, sheet.to_python(False, preserve_errors=True, empty_as_none=True)
            self._marks = read_marks(package, self.name) if package else Marks()
        except PasswordError:
            raise BadFile("The workbook has a password. Save it without one.") from None
        except (CalamineError, BadZipFile, ElementTree.ParseError, KeyError, ValueError) as error:
            if "limit exceeded" in str(error):
                raise BadFile("The sheet spans too many cells. Delete any that lie far from the table.") from None
            fix = "If it is truncated, land it again. If it is text, use `format: csv`."
            raise BadFile(f"This is not a whole Excel workbook. {fix}") from None
        self._width, self.totals = len(self._cells[0]) if self._cells else 0, self._marks.totals
        self._use_table(named, [table for table in tables if table.sheet == self.name])
        self._repeated = self._fill(sheet.merged_cell_ranges)

    def _named(self, tables: Sequence[Any]) -> Any:
        if not self.spec.range or Area.of(self.spec.range):
            return None
        for table in (table for table in tables if table.name.lower() == self.spec.range.lower()):
            return table
        hint = did_you_mean(self.spec.range, [table.name for table in tables])
        raise BadFile(f"The `range` is neither cells, such as A5:F, nor a table of this workbook.{hint}")

    def _use_table(self, named: Any, tables: Sequence[Any]) -> None:
        """A sheet's only table is read without its row of totals, unless anything lies beside or below it."""
        self.tables = {table.end[0] + 2: table.name for table in tables if table.end and not self.spec.range}
        is_open = not self.spec.model_fields_set & {"range", "skip", "skip_footer"} and self.spec.header
        if not (table := named or (is_open and len(tables) == 1 and tables[0])) or not table.start:
            return
        (first, left), (last, right) = table.start, table.end
        has_header = first > 0 and [str(cell) for cell in self._cells[first - 1][left : right + 1]] == table.columns
        header, below = self._cells[first - 1], self.rows(last + 2, len(self._cells))
        is_alone = has_header and not any([*header[:left], *header[right + 1 :]])
        if named or (is_alone and all(row.line in self.totals for row in below) and not any(
            cell is not None for row in self._cells[first:] for cell in [*row[:left], *row[right + 1 :]]
        )):  # fmt: skip
            self.area = Area(first + 1 - has_header, last + 1, left, right)
            self._layout.uses_formatting |= bool(below)

    def _fill(self, merged: Sequence[tuple[Address, Address]]) -> set[Address]:
        """A cell that is merged downwards belongs to each of its rows. A row with nothing else in it is none."""
        lines, filled = {row.line for row in self.rows(1, len(self._cells))} if merged else (), set()
        lone = [(top, left) for (top, left), (_, right) in merged if right > left and top + 1 in lines]
        self.headings = {top + 1 for top, left in lone if [row.filled for row in self.rows(top + 1, top + 1)] == [1]}
        for (top, left), (bottom, _) in merged:
            for line in (line for line in range(top + 2, min(bottom + 1, len(self._cells)) + 1) if line in lines):
                if left < self._width and self._cells[line - 1][left] is None and self._cells[top][left] is not None:
                    self._cells[line - 1][left] = self._cells[top][left]
                    filled.add((line, left))
                    if padding := self._marks.paddings.get((top + 1, left)):
                        self._marks.paddings[line, left] = padding
        return filled

    def rows(self, first: int, last: int) -> Sequence[Row]:
        return list(self._rows(range(first, min(last, len(self._cells)) + 1)))

    def bottom(self, rows: int) -> Sequence[Row]:
        return list(islice(self._rows(range(min(self.area.last, len(self._cells)), 0, -1)), rows))[::-1]

    def batches(self, body: Body) -> Iterator[pa.RecordBatch]:
        fields = [self._layout.field(name) for name in self.column_names(body.names)]
        rows = self._rows(range(body.first, min(body.last, len(self._cells)) + 1), fields)
        for line, place in self._marks.uncalculated:
            if body.first - 1 <= line <= body.last and any(fields[place : place + 1]):
                fix = "Open the workbook in a spreadsheet program, recalculate it, and save it."
                raise BadFile(f"The formula in {self._address(line, place)} has no stored value. {fix}", line)
        while part := list(islice(rows, ROWS_AT_ONCE)):
            cells = zip(*(row.cells for row in part), strict=True)
            columns = {str(place): column for place, column in zip(range(len(fields)), cells, strict=False)}
            columns[PROBLEM] = tuple(self._problem(row, fields) for row in part)
            lines = as_lines(pa.array([row.text for row in part]), np.array([row.line for row in part]))
            yield with_columns(lines, {name: pa.array(column, pa.string()) for name, column in columns.items()})

    def amounts_as_text(self, first: int, place: int) -> list[str] | None:
        """A column's texts such as 1,250.50. It is None if the column has neither those nor a number."""
        lines = range(first, min(self.area.last, len(self._cells)) + 1)
        cells = [self._cells[line - 1][place] for line in lines if (line, place) not in self._marks.paddings]
        found = [c for c in cells if isinstance(c, str) and re.fullmatch(AMOUNT, c.strip()) and not c.strip().isdigit()]
        return found if found or any(type(cell) in (int, float, bool) for cell in cells) else None

    def _rows(self, lines: range, fields: Sequence[Field | None] = ()) -> Iterator[Row]:
        floats = {place for place, f in enumerate(fields) if f and f.column.kind in FLOATS}
        texts = {place for place, f in enumerate(fields) if f and f.type == "VARCHAR" and self._marks.paddings}
        mark, left, right = self.spec.decimal_mark, self.area.left, self.area.right
        for line in lines:
            stored = self._cells[line - 1][: right + 1]
            cells = [_text(cell, mark, p in floats) if p >= left else None for p, cell in enumerate(stored)]
            for place in texts:
                if (padding := self._marks.paddings.get((line, place))) and type(stored[place]) in (int, float):
                    shown = padded(int(stored[place]), padding) if str(cells[place]).isdigit() else cells[place]
                    self._layout.uses_formatting |= shown != cells[place]
                    cells[place] = shown
            if (row := Row(line, line, cells, ",".join(cell or "" for cell in cells) + "\n")).filled:
                yield row

    def _problem(self, row: Row, fields: Sequence[Field | None]) -> str | None:
        if row.span > len(fields):
            return "The sheet has undeclared columns."
        for place, (field, cell) in enumerate(zip(fields, self._cells[row.line - 1], strict=False)):
            if field and cell is not None and (problem := self._cell_problem(field, cell, (row.line, place))):
                return f"The cell {self._address(row.line, place)} {problem}"
        return None

    def _cell_problem(self, field: Field, cell: Any, address: Address) -> str | None:
        if type(cell) is str and address not in self._repeated:
            return None
        if isinstance(cell, CellError) and cell.value not in self._layout.nulls(field):
            fix = "Repair it, or list the error in the source's `nulls` (--null for `layergate new`)."
            return f"holds the error {cell.value}. {fix}"
        kind, is_number = field.column.kind, type(cell) in (int, float)
        if is_number and 2**53 <= abs(cell) < 1e20 and (kind not in FLOATS or field.name in self._layout.key):
            fix = "Export the column as text. If it is a measurement, declare it as double."
            return f"holds a number with more digits than a workbook keeps, so two ids can become one. {fix}"
        if address in self._repeated:
            self._layout.uses_formatting = True
            is_summed = kind in NUMBERS or field.name in (self._layout.guessed or ())
            is_amount = is_number or (isinstance(cell, str) and re.fullmatch(rf"{AMOUNT}[.,]\d*", cell))
            if is_summed and (is_amount or field.type != "VARCHAR") and address not in self._marks.paddings:
                fix = "Unmerge it. If it is a label, declare its column as varchar (--text for `layergate new`)."
                return f"is merged with the number above it, which would count twice. {fix}"
        return None

    def _address(self, line: int, place: int) -> str:
        return f"{self.name}!{column_letters(place)}{line}"


def _chosen(book: CalamineWorkbook, name: str | None) -> Any:
    """The named sheet, or the only visible one that holds anything."""
    if name is not None and name not in book.sheet_names:
        raise BadFile(f"The workbook has no sheet `{name}`.{did_you_mean(name, book.sheet_names)}")
    shown = [
        s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible and s.typ == SheetTypeEnum.WorkSheet
    ]
    sheets = [book.get_sheet_by_name(n, load_merged_cells=True) for n in ([name] if name else [s.name for s in shown])]
    if len(filled := [sheet for sheet in sheets if sheet.height]) > 1:
        raise SeveralSheets([sheet.name for sheet in filled])
    return next(iter(filled or sheets), None) or book.get_sheet_by_index(0, load_merged_cells=True)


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
