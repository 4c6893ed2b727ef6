"""Finds the table in a grid, below its title and header and above its footer, and reads its rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import Mask, mask
from layergate.landing.fields import Layout
from layergate.landing.grid import NOTE, Body, Grid, Row, captions, is_foreign, matching
from layergate.landing.lines import flagged
from layergate.landing.problems import LINE, PROBLEM, TRUNCATED, BadFile, option
from layergate.landing.strays import Strays, ways_to_skip
from layergate.project.files import LAST_LINE
from layergate.text import count, folded, some

_BLANKS = "\ufeff" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_FOOTER = re.compile(r"(all|overall|average|avg|mean|count|(rows?|records?|lines?)( count)?|trailer|eof)$|.*:$", re.I)
_REPEATED = "The header is repeated here, as if two files were joined. Remove the line."
_SHORT_ROWS = " If rows leave out their last fields, set `short_rows: true` (--short-rows for `layergate new`)."


class Table:
    def __init__(self, grids: Iterable[Grid], layout: Layout) -> None:
        self._layout, self._spec = layout, layout.spec
        self._grid, header = self._find_header(grids) if layout.spec.header else self._by_position(grids)
        first = max(header.last_line + 1, self._grid.area.first)
        self._first_rows = [row for row in self._grid.top if row.line >= first and not row.is_skipped]
        last = self._last_line(first)
        self._first_rows = [row for row in self._first_rows if row.line <= last]
        names = [*header.names, ""][: self._width(header, self._first_rows[:3])]
        self._body = Body(names, len(header.cells), first, last, header.is_padded)
        self._names = self._grid.column_names(names[: len(header.cells)])
        self._named = self._match(header)
        self._refuse_title(header)
        self._refuse_cut_rows(header)
        self._skipped: list[int] = []

    def read(self) -> Iterator[pa.RecordBatch]:
        places, done = {name: place for place, name in enumerate(self._names)}, 0
        unnamed = {n: p for n, p in places.items() if n and not self._body.names[p] and not self._layout.field(n)}
        strays = Strays(self._grid, self._layout, self._body, self._first_rows)
        for rows in self._batches():
            if not self._spec.bad_rows:
                self._refuse_first_problem(rows)
            strays.watch(rows)
            self._layout.undeclared.update(n for n, place in unnamed.items() if not _is(rows[str(place)], "").all())
            columns = {name: rows[str(places[spelled])] for name, spelled in self._named.items()}
            numbers = {"_row": np.arange(done, done + len(rows)), LINE: rows[LINE], PROBLEM: rows[PROBLEM]}
            yield pa.record_batch(columns | numbers)
            done += len(rows)
        if lines := self._skipped:
            self._layout.notes.append(f"has {count(len(lines), 'line')} that `skip_rows` leaves out: {some(lines)}.")
        self._refuse_captions()
        strays.refuse(self._batches)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """The rows that hold anything, and are not to be skipped."""
        body = self._body
        for rows in self._grid.batches(body):
            is_skipped = matching(rows, self._spec.skip_rows)
            self._skipped += np.asarray(rows[LINE])[is_skipped].tolist()
            is_empty, is_header = _are(rows, [""] * len(body.names), body.names)
            if (is_left_out := is_skipped | (is_empty & mask(rows[PROBLEM].is_null()))).any():
                rows, is_header = rows.filter(~is_left_out), is_header[~is_left_out]
            for place in range(body.header_width, len(body.names)):
                rows = flagged(rows, ~_is(rows[str(place)], ""), body.misfit(len(body.names)))
            yield flagged(rows, is_header, _REPEATED)

    def _refuse_first_problem(self, rows: pa.RecordBatch) -> None:
        for found in rows.select([LINE, PROBLEM]).drop_null()[:1].to_pylist():
            problem, line = found[PROBLEM], found[LINE]
            if problem == TRUNCATED or "Repair or remove the line" in problem or "the separator" in problem:
                row = self._grid.rows(line, line + 9)[0]
                problem += self._advice(row) if problem != TRUNCATED or len(row.label.split()) > 2 else ""
            raise BadFile(problem, line)

    def _advice(self, row: Row) -> str:
        """For a line of another width."""
        data = [other for other in self._first_rows if other.line < row.line]
        if len(row.cells) < len(self._body.names) and "v" in row.kinds and not self._is_other(row, data):
            return _SHORT_ROWS
        return f" If it is no row of the table, {ways_to_skip(self._grid, [row], data)}." if row.kinds[0] != "v" else ""

    def _find_header(self, grids: Iterable[Grid]) -> tuple[Grid, Row]:
        """The first row that holds the most declared names, in any of the grids. A `range` may start below it."""
        layout, most, best = self._layout, 0, None
        for grid in grids:
            if not grid.top:
                raise BadFile("The file is empty, without even a header, so it looks truncated. Land it again.")
            above = sum(row.line < grid.area.first for row in grid.top)
            for row in [*grid.top[: above + 1][::-1], *grid.top[above + 1 :]]:
                if (known := sum(layout.field(name) is not None for name in row.names)) > most:
                    most, best = known, (grid, row)
                if best and most >= len(layout.fields) - len(layout.from_folders):
                    return best
        if best is None:
            fix = f"If the file has none, set {option('header', 'false')}."
            raise BadFile(f"No header names the declared columns ({layout.some_names}). {fix}", layout.spec.skip + 1)
        return best

    def _by_position(self, grids: Iterable[Grid]) -> tuple[Grid, Row]:
        """The declared columns stand in for the header. The last ones may be missing, if they are optional."""
        layout, grid = self._layout, next(iter(grids))
        names = [""] * grid.area.left + [field.name for field in layout.fields if field.name not in layout.from_folders]
        first = next((row for row in grid.top if row.line >= grid.area.first and not row.is_skipped), None)
        if first is None:
            raise BadFile("The file is empty, so it looks truncated. Land it again.")
        if list(map(folded, first.names)) == list(map(folded, names)):
            raise BadFile("This line is a header, but the source says `header: false`. Remove either.", first.line)
        return grid, Row(first.line, layout.spec.skip, names[: len(first.cells)])

    def _match(self, header: Row) -> dict[str, str]:
        """A name that we gave a column counts only if it is declared."""
        names = []
        for name, own in zip(self._names, header.names, strict=False):
            stand_in = name if self._layout.field(name) else own
            names += [stand_in] if name and stand_in else []
        return self._layout.match(names, header.line)

    def _width(self, header: Row, first: Sequence[Row]) -> int:
        """Some exports end each row with a separator, and not the header, or the other way round.

        One row alone does not show it: a separator inside one of its values would look the same.
        """
        widths, own = {len(row.cells) for row in first if row.filled > 1 or row is first[0]}, len(header.cells)
        if len(widths) != 1 or not header.span <= (width := widths.pop()) <= own + 1:
            return own
        if width > own and len(first) == 1 and first[0].span <= own and not self._spec.trailing_separator:
            raise BadFile(
                f"This line has {width} fields, and the header has {own}. Quote any value that holds the separator. "
                "If every row ends with one, give the source `trailing_separator: true`.",
                first[0].line,
            )
        return own if first[0].span > own else width

    def _last_line(self, first: int) -> int:
        """A file that comes without its footer must not lose its last rows."""
        if not (lines := self._spec.skip_footer):
            return self._grid.area.last
        last = [row for row in self._grid.bottom(lines + 1) if row.line >= first]
        if len(last) < lines:
            raise BadFile(f"The file lacks its footer of {count(lines, 'line')}, so it looks truncated. Land it again.")
        start = last[-lines]
        if self._is_data(start, [row for row in [*self._first_rows, *last] if row.line < start.line]):
            fix = "Check that the file is whole. If this is its footer, replace `skip_footer` with `skip_rows`."
            raise BadFile(f"This looks like data, but it would be skipped as the footer. {fix}", start.line)
        return start.line - 1

    def _is_data(self, row: Row, data: Sequence[Row]) -> bool:
        """Whether it has the shape of another row, even with gaps, and no word that a footer would have."""
        shape = re.sub("(?<=.)-", ".", row.kinds) if row.filled > 1 else row.kinds
        shape = "v.*" if row.kinds[0] == "v" and row.filled > 1 else shape
        says_so = _FOOTER.match(row.label) or NOTE.match(row.label) or (row.filled == 1 and "v" not in row.kinds)
        is_alike = any(re.fullmatch(shape, other.kinds) for other in data)
        return is_alike and not says_so and not self._is_other(row, data)

    def _is_other(self, row: Row, data: Sequence[Row]) -> bool:
        return row.says_total or row.line in self._grid.totals or is_foreign(row, data)

    def _refuse_title(self, header: Row) -> None:
        """Only a title may stand above the header."""
        fix, shapes = f"If it is a title, set {option('skip', header.line - 1)}.", list(map(_shape, self._first_rows))
        for row in self._grid.top if len(header.cells) > 1 and self._spec.header else ():
            if self._grid.area.first <= row.line < header.line and not row.is_skipped:
                is_alike = any(shape.startswith(_shape(row)) for shape in shapes) and not row.label.endswith(":")
                if row.filled >= header.filled or (is_alike and row.filled > 1 and "v" in row.kinds):
                    problem = f"This looks like data, but it is above the header on line {header.line}."
                    raise BadFile(f"{problem} {fix}", row.line)
                if is_alike and (row.filled > 1 or "v" in row.kinds):
                    self._layout.notes.append(f"may have data on line {row.line}, which is not loaded. {fix}")

    def _refuse_cut_rows(self, header: Row) -> None:
        """A `range` stays as it is when a later file is longer, or starts higher up."""
        area = self._grid.area
        edges = [area.first - 1] * (area.first - 1 > header.last_line) + [area.last + 1] * (area.last < LAST_LINE)
        for row in (row for line in edges for row in self._grid.rows(line, line)):
            is_alike = "v" in row.kinds and any(row.kinds == other.kinds for other in self._first_rows)
            is_skipped = matching([row], self._spec.skip_rows).any()
            if is_alike and not is_skipped and not self._is_other(row, self._first_rows):
                fix = "Widen that, or leave its end open. If the line is no data, match it with `skip_rows`."
                raise BadFile(f"This looks like data, but it is just outside the source's `range`. {fix}", row.line)

    def _refuse_captions(self) -> None:
        """A build has types to go by, so there one word among the numbers is only a value that may not fit."""
        layout, left = self._layout, min((row.texts.index(row.label) for row in self._first_rows), default=0)
        nulls = {null for field in layout.fields for null in layout.nulls(field)}
        rows = [replace(r, cells=[None if t in nulls else t for t in r.texts[left:]]) for r in self._first_rows]
        found, words = captions([row for row in rows if row.filled])
        is_caught = self._spec.bad_rows and any(field.type != "VARCHAR" for field in layout.fields)
        if words < 1 + (layout.guessed is None) or is_caught:
            return
        if not matching(found[:1], self._spec.keep_rows).any():
            cells = replace(self._grid.area, first=found[-1].last_line + 1).spelled(len(self._body.names))
            fix = f"Set {option('range', cells)} to leave such lines out. If it is data, match it with `keep_rows`."
            raise BadFile(f"This looks like a caption or units, and not like the rows below it. {fix}", found[0].line)


def _shape(row: Row) -> str:
    """Its kinds, with dates and times apart from numbers."""
    dates = (
        kind == "v" and bool(re.search(r"\d[-/:]\d", text)) for kind, text in zip(row.kinds, row.texts, strict=True)
    )
    return "".join("d" if is_date else kind for kind, is_date in zip(row.kinds, dates, strict=True))[: row.span]


def _is(column: pa.Array, text: str) -> Mask:
    return mask(pc.equal(pc.utf8_trim(column, _BLANKS).fill_null(""), text))


def _are(rows: pa.RecordBatch, *lines: Sequence[str]) -> Iterator[Mask]:
    """For each of these lists of cells, the rows that hold just those. The first column rules out nearly all."""
    firsts = pc.utf8_trim(rows["0"], _BLANKS).fill_null("")
    for cells in lines:
        found = np.array(pc.equal(firsts, cells[0]))
        for place in (place for place in range(1, len(cells)) if found.any()):
            found[found] = _is(rows[str(place)].filter(found), cells[place])
        yield found
