"""Finds the lines between a table's rows that are none of them: totals, headings and footnotes.

A word or a sum alone proves nothing. `Total Wine` is a shop, and 3 may follow 1 and 2.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isclose

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import matches
from layergate.landing.fields import Layout
from layergate.landing.grid import FOOTER_LINES, NOTE, TOTAL, Body, Grid, Row, is_foreign, matching, value_columns
from layergate.landing.lines import bytes_of, readable
from layergate.landing.problems import LINE, PROBLEM, TEXT, BadFile, option

LOOKED_AT = 2_000
"""Of a file's rows with the word, and of those with gaps. Its last rows are always looked at."""
_BARE_TOTAL = r"(?i)(grand |sub)?totals?:?|summe|[合总總小][计計]"
_SURE_TOTAL = r"(?i)sub-?total|grand total|zwischensumme|小[计計]"
_MEAN = r"(?i)average|avg|mean"
_MARGIN = rf"{_MEAN}|all|overall"
_BALANCE = re.compile(r"(opening|closing) balance|balance (brought|carried) forward", re.I)
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")
ROUNDING = 0.002
"""The share by which the total of a whole table may miss its sum."""


@dataclass(frozen=True)
class _Suspect:
    place: int
    row: Row
    above: Row | None

    @cached_property
    def label(self) -> int | None:
        """The place of the cell that says total."""
        places = (p for p, text in enumerate(self.row.texts) if len(text) < 80 and re.search(TOTAL, text))
        return next(places, 0 if re.fullmatch(_MARGIN, self.row.texts[0]) else None)

    @property
    def is_sure(self) -> bool:
        text = "" if self.label is None else self.row.texts[self.label]
        return bool(re.fullmatch(_BARE_TOTAL, text) or re.search(_SURE_TOTAL, text))

    @property
    def is_plain(self) -> bool:
        """Whether it has no id or word of its own. A total repeats those of its group, or leaves them out."""
        row, label = self.row, self.label or 0
        ids = (p for p, kind in enumerate(row.kinds) if p != self.label and (kind == "w" or p <= label))
        return all(row.kinds[p] == "-" or (self.above and row.texts[p] == self.above.texts[p]) for p in ids)

    @property
    def lacks_a_name(self) -> bool:
        pairs = enumerate(zip(self.row.kinds, self.above.kinds if self.above else "", strict=False))
        return any(own == "-" != above and (not place or above == "w") for place, (own, above) in pairs)


class Strays:
    def __init__(self, grid: Grid, layout: Layout, body: Body, first_rows: Sequence[Row]) -> None:
        self._grid, self._layout, self._spec = grid, layout, layout.spec
        used = [p for p, name in enumerate(body.names) if name or any(any(r.texts[p : p + 1]) for r in first_rows)]
        self._places = range(used[0], used[-1] + 1)
        usual = [r for r in first_rows if r.filled > 1 and len(r.cells) > used[-1] and not r.says_total]
        self._values = [place - used[0] for place in value_columns(usual)] if len(usual) > 1 else []
        self._suspects: dict[int, _Suspect] = {}
        self._last: list[_Suspect] = []
        self._gaps: set[int] = set()
        """The places of the rows that follow an empty or a skipped line."""
        self._rows, self._line, self._looked_at = 0, body.first - 1, Counter[int]()
        self._blanks, self._unreadable = np.zeros(len(self._places), int), 0

    def watch(self, rows: pa.RecordBatch) -> None:
        self._unreadable += len(rows) - rows[PROBLEM].null_count
        if not len(rows := readable(rows)):
            return
        lines, texts = np.asarray(rows[LINE]), rows[TEXT]
        blank = np.array([pc.binary_length(rows[str(place)]).fill_null(0) for place in self._places]) == 0
        words = [place for place in range(len(blank)) if not place or place not in self._values]
        at_once = pa.array([bytes_of(texts).tobytes()]).view(pa.string())  # quicker than a search of each line
        has_word = matches(texts, TOTAL) if matches(at_once, TOTAL)[0] else np.zeros(len(rows), bool)
        kinds = [has_word, blank[words].any(axis=0) | ((~blank).sum(axis=0) == 1)]
        kinds += [matches(texts, _SURE_TOTAL) if has_word.any() else has_word]
        kinds += [np.isin(lines, [*self._grid.totals, *self._grid.headings]), np.diff(lines, append=lines[-1]) > 1]
        for number, kind in enumerate(kinds):
            found = np.flatnonzero(kind)[: LOOKED_AT - self._looked_at[number]]
            self._looked_at[number] += len(found)
            self._suspects |= {suspect.place: suspect for suspect in self._at(rows, found)}
        last = self._at(rows, np.arange(len(rows))[-2 * FOOTER_LINES :])
        self._last = [*self._last, *last][-2 * FOOTER_LINES :]
        self._gaps.update((np.flatnonzero(np.diff(lines, prepend=self._line) > 1)[-LOOKED_AT:] + self._rows).tolist())
        self._blanks += blank.sum(axis=1)
        self._rows, self._line = self._rows + len(rows), lines[-1]

    def _at(self, rows: pa.RecordBatch, places: np.ndarray) -> list[_Suspect]:
        needed = np.union1d(places, places[places > 0] - 1)
        columns = rows.select([LINE, TEXT, *map(str, self._places)]).take(needed).to_pydict().values()
        found = {p: Row(line, line, cells, text) for p, line, text, *cells in zip(needed, *columns, strict=True)}
        above = self._last[-1].row if self._last else None
        return [_Suspect(self._rows + int(place), found[place], found.get(place - 1, above)) for place in places]

    def refuse(self, again: Callable[[], Iterable[pa.RecordBatch]]) -> None:
        """Call it after the last row. It reads the rows `again` only if one may be a sum."""
        is_settled = "skip_footer" in self._spec.model_fields_set
        suspects = [suspect for _, suspect in sorted((self._suspects | {s.place: s for s in self._last}).items())]
        is_kept = matching([suspect.row for suspect in suspects], self._spec.keep_rows)
        is_kept[-1:] |= is_settled and not self._spec.skip_footer
        suspects = [suspect for suspect, kept in zip(suspects, is_kept, strict=True) if not kept]
        for suspect in (suspect for suspect in suspects if _holds_rows(suspect.row, self._grid.separator)):
            problem = "A quote opens here, and the lines until the next one look like rows."
            raise BadFile(f"{problem} Repair it. If they are one value, match it with `keep_rows`.", suspect.row.line)
        totals = [*self._marked_totals(suspects), *self._sums(suspects, again)]
        footer = [] if is_settled or self._layout.guessed is None else [s for s in self._footer() if s in suspects]
        if strays := {s.place: s for s in [*totals, *self._notes(suspects), *footer]}:
            first = strays[place := min(strays)]
            what = "a total, which would count rows twice" if first in totals else "a heading, a note or a footer"
            rows, data = [strays[p].row for p in sorted(strays)], [s.row for s in suspects if s.place not in strays]
            gapped = {row.kinds for row in rows if "-" in row.kinds}
            data = [row for row in data if row.kinds not in gapped]
            way = ways_to_skip(self._grid, rows, data, self._rows - place - len(strays), self._places[0])
            keep = f"set {option('skip_footer', 0)}" if place == self._rows - 1 and not is_settled else ""
            problem = f"This looks like {what}. To leave it out, {way}. If it is data, "
            raise BadFile(f"{problem}{keep or 'match it with `keep_rows`'}.", first.row.line)

    def _marked_totals(self, suspects: Sequence[_Suspect]) -> Iterator[_Suspect]:
        """Those that need no sum to show it: by a formula, by the place of their label, or by what they leave out."""
        odd = [suspect.row for suspect in suspects if suspect.label is not None or suspect.row.filled == 1]
        always = [p for p, blanks in enumerate(self._blanks) if blanks == sum(not row.cells[p] for row in odd)]
        for suspect in suspects:
            row, is_labelled = suspect.row, suspect.label is not None and self._rows > len(odd) and suspect.is_plain
            lacks = sum(not row.texts[place] for place in always if self._blanks[place] < self._rows)
            closes = suspect.place == self._rows - 1 >= 2 and re.fullmatch(_BARE_TOTAL, row.label)
            is_bare = is_labelled and (suspect.label in self._values or lacks >= 2 - suspect.is_sure)
            if row.line in self._grid.totals or closes or is_bare:
                yield suspect

    def _sums(self, suspects: Sequence[_Suspect], again: Callable[[], Iterable[pa.RecordBatch]]) -> Iterator[_Suspect]:
        """Small numbers add up by chance, so they count only where most rows of their kind do."""
        kinds = defaultdict(list)
        for suspect in (suspect for suspect in suspects if "v" in suspect.row.kinds):
            if suspect.label is not None:
                kinds["other" if not suspect.is_plain else "sure" if suspect.is_sure else "labelled"].append(suspect)
            elif suspect.is_plain and suspect.lacks_a_name:
                kinds["unlabelled"].append(suspect)
            if suspect.place == self._rows - 1 and is_foreign(suspect.row, [each.row for each in self._last[-4:-1]]):
                kinds["last"].append(suspect)
        for mark in {self._spec.decimal_mark, *".," * (self._layout.guessed is not None)} if kinds else ():
            sums = _Sums(again(), self._places, mark, [s for found in kinds.values() for s in found], self._gaps)
            slack = ROUNDING + 3 * self._unreadable / self._rows
            for kind, found in kinds.items():
                edges = sorted({*self._gaps, *(suspect.place + after for suspect in found for after in (0, 1))})
                runs = {suspect.place: sums.run(suspect, edges, 1 if suspect.label is None else 6) for suspect in found}
                if kind in ("sure", "labelled"):
                    yield from (suspect for suspect in found if sums.is_near_all_others(suspect, slack))
                matched = [suspect for suspect in found if runs[suspect.place][0]]
                is_usual = len(matched) >= len(found) * (0.9 if kind == "unlabelled" else 0.5) and kind != "other"
                least = {"sure": 1, "labelled": 2}.get(kind, len(matched) + 1)
                if is_usual and sum(rows for rows, _ in runs.values()) >= least:
                    yield from matched
                yield from (s for s in matched if runs[s.place][0] > 1 and runs[s.place][1] > 300 * len(found))

    def _notes(self, suspects: Sequence[_Suspect]) -> list[_Suspect]:
        """Rows with one text and nothing else, where that is not how the table's rows are."""
        lone = [s for s in suspects if s.row.filled == 1 < len(self._places) and "w" in s.row.kinds]
        gaps = self._gaps if len(self._gaps) * 2 < self._rows else ()
        notes = [s for s in lone if NOTE.match(s.row.label) or (s.place in gaps and len(self._places) > 2)]
        is_unusual = len(notes) * 2 >= len(lone) < self._rows or self._head_groups(lone)
        marked = [s for s in suspects if s.row.line in self._grid.headings or _ROW_COUNT.fullmatch(s.row.label)]
        balances = [s for s in suspects if not s.row.texts[0] and _BALANCE.match(s.row.label)]
        return marked + (lone if is_unusual else []) + (balances if len(balances) == self._blanks[0] else [])

    def _head_groups(self, lone: Sequence[_Suspect]) -> bool:
        """Whether the table starts with one of these, and each is followed by rows that lack no number."""
        places = [suspect.place for suspect in lone]
        are_spaced = len(places) > 1 and not places[0] and min(np.diff([*places, self._rows])) > 2
        return are_spaced and len(self._values) > 1 and all(self._blanks[self._values] == len(lone))

    def _footer(self) -> list[_Suspect]:
        """For `layergate new`, where no declared type stands in the way of a row that is not data."""
        rows = [suspect.row for suspect in self._last]
        for lines in range(min(FOOTER_LINES, len(rows) - 2), 0, -1):
            odd = [is_foreign(row, rows[:-lines]) for row in rows[-lines:]]
            is_bare = rows[-lines].filled == 1 and all(row.filled > 3 for row in rows[:-lines])
            if all(odd[1:]) and (odd[0] or (is_bare and lines > 1)):
                return self._last[-lines:]
        return []


class _Sums:
    """Each column's running total, at the places where a group of rows may start or end."""

    def __init__(
        self, batches: Iterable[pa.RecordBatch], places: range, mark: str, suspects: Sequence[_Suspect], gaps: set[int]
    ) -> None:
        self._edges = sorted({0, *gaps, *(s.place + after for s in suspects for after in (0, 1))})
        columns = {place for s in suspects for place, text in enumerate(s.row.texts) if re.search(r"\d", text)}
        self._totals: Mapping[int, dict[int, float]] = {column: {0: 0.0} for column in columns}
        self._size = 0
        for rows in filter(len, map(readable, batches)):
            start, self._size = self._size, self._size + len(rows)
            edges = [*self._edges[bisect_right(self._edges, start) : bisect_left(self._edges, self._size)], self._size]
            for column, totals in self._totals.items():
                running = _numbers(rows[str(places[column])], mark).cumsum() + totals[start]
                totals |= {edge: running[edge - start - 1] for edge in edges}

    def run(self, suspect: _Suspect, edges: Sequence[int], reach: int) -> tuple[int, int]:
        """How many rows next to it a number of the suspect adds up, and that number's digits.

        A total with a label may be above its rows, or close a table that has subtotals and so holds each row twice.
        """
        place = suspect.place
        runs = [(start, place, 1) for start in [0, *edges[: bisect_left(edges, place)][-reach:]]]
        if suspect.label is not None:
            ends = [*edges[bisect_right(edges, place + 1) :][:reach], self._size]
            runs += [(place + 1, end, 1) for end in ends] + [(0, place, 2)] * (self._edges[1] < place > 3)
        found = [
            (end - start, int(f"{abs(stated):.2f}".replace(".", "").rstrip("0") or 0))
            for column, totals in self._totals.items()
            if column > (-1 if suspect.label is None else suspect.label) and place + 1 in totals
            if (stated := totals[place + 1] - totals[place])
            for start, end, times in runs
            if isclose(
                totals[end] - totals[start], stated * times, abs_tol=0.011 * (stated % 1 > 1e-6 and abs(stated) > 10)
            )
        ]
        return max(found, default=(0, 0))

    def is_near_all_others(self, suspect: _Suspect, slack: float) -> bool:
        """Whether a first or last row has about the sum, or if it says so the mean, of at least three others."""
        place, others = suspect.place, self._size - 1
        times = others if re.fullmatch(_MEAN, suspect.row.label) else 1
        return place in (0, others) and others > 2 and any(
            isclose(totals[self._size] - stated, stated * times, rel_tol=slack)
            for column, totals in self._totals.items()
            if column > (suspect.label or 0) and (stated := totals[place + 1] - totals[place])
        )  # fmt: skip


def _holds_rows(row: Row, separator: str) -> bool:
    """Two stray quotes make one valid row of all the lines from the first to the second."""
    lines = [Row(0, 0, line.replace('"', "").split(separator)).kinds for line in row.text.splitlines()]
    is_alike = len(lines) > 1 and len(set(lines)) == 1 and len(lines[0]) >= len(row.cells)
    return is_alike and "v" in lines[0] and '"' in row.text


def ways_to_skip(grid: Grid, rows: Sequence[Row], data: Sequence[Row], later: int | None = None, left: int = 0) -> str:
    """The option that leaves these rows out, and none of the `data`. `later` rows of data follow the first."""
    if name := grid.tables.get(rows[0].line):
        return f"set {option('range', name)}"
    footer = [row for row in grid.bottom(FOOTER_LINES + 1) if row.line >= rows[0].line] if not later else []
    if 0 < len(footer) <= FOOTER_LINES and (later == 0 or all("v" not in row.kinds for row in footer[1:])):
        return f"set {option('skip_footer', len(footer))}"
    patterns = [*dict.fromkeys(filter(None, (_pattern(row, grid.separator, left) for row in rows)))][:4]
    if not patterns or matching(data, "|".join(patterns)).any():
        return "set `skip_rows` (--skip-rows for `layergate new`) to a regular expression that matches only such lines"
    pattern = "|".join(filter(None, [grid.spec.skip_rows, *patterns]))
    return f"set {option('skip_rows', chr(39) + pattern + chr(39))}"


def _pattern(row: Row, separator: str, left: int) -> str | None:
    """It has the row's gaps and its word for a total, but none of its values, which may be personal."""
    mark = {"\t": r"\t"}.get(separator, re.escape(separator))
    parts, telling = [], len(row.cells) - 1 if row.filled == 1 else -1
    for place, cell in enumerate(text or "" for text in row.cells):
        anything = ".*" if separator in cell else f"[^{mark}]*"
        word = re.search(rf"(?i)({TOTAL[4:]})(:| -| for | of )?", cell)
        part = anything * bool(word.start()) + word[0] + anything * (word.end() < len(cell)) if word else anything
        parts.append(part if cell else "")
        telling = max(telling, place) if word or not cell else telling
    end = "$" if telling == len(parts) - 1 else mark
    return f"^{mark * left}{mark.join(parts[: telling + 1])}{end}" if telling >= 0 else None


def _numbers(column: pa.Array, decimal_mark: str) -> np.ndarray:
    """Hours such as 7:30 give their minutes, and anything else gives 0."""
    other = "." if decimal_mark == "," else ","
    plain = pc.replace_substring_regex(column, rf"[\pZ\p{{Sc}}'){other}+%]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, "(", "-"), decimal_mark, ".")
    parts = pc.extract_regex(plain, r"^(?:(?P<number>-?\d{1,30}(?:\.\d+)?)|(?P<hours>\d{1,30}):(?P<minutes>\d\d))$")
    found = (pc.if_else(matches(part, "."), part, "0").cast(pa.float64()) for part in parts.flatten())
    number, hours, minutes = map(np.asarray, found)
    return number + hours * 60 + minutes
