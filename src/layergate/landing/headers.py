"""Finds the separator and header of a file that nobody has declared yet, and asks where it would have to guess."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from layergate.landing.delimited import Delimited
from layergate.landing.grid import Row, captions
from layergate.landing.problems import BadFile
from layergate.project.files import Area, Files

Ask = Callable[[str, str, Sequence[str]], str]
"""Takes a question, the option that would answer it, and the choices."""
_PERIOD = re.compile(r"(19|20)\d\d(-\d\d)?")
"""A year or a month can name a column."""
_USUAL_NAME = re.compile(
    r"(^|[ _.-])(id|key|code|name|type|status|title|description|email|date|city|country|category|value|text)($|[ _.-])",
    re.I,
)


def choose_separator(grids: Sequence[Delimited], spec: Files, ask: Ask) -> Delimited:
    """The right separator cuts most rows into the same number of fields, under a header of that width."""

    def regularity(grid: Delimited) -> tuple[bool, int, int]:
        widths = Counter(len(row.cells) for row in grid.top if len(row.cells) > 1)
        width, times = widths.most_common(1)[0] if widths else (1, 0)
        return spec.header and any(row.filled > 1 and _is_words(row) for row in grid.top), times, width

    best = max(grids, key=regularity)
    rivals = {grid.separator: grid for grid in grids if regularity(grid)[:2] == regularity(best)[:2] != (False, 0)}
    if len(rivals) > 1 and not regularity(best)[0] and not spec.header:
        return rivals[ask("The lines can be cut in two ways. Which is the separator?", "--separator", list(rivals))]
    return best


def choose_header(
    rows: Sequence[Row], spec: Files, area: Area, ask: Ask, known: Sequence[str]
) -> tuple[Row, dict[str, object]]:
    """The header, or without one the first row, and the settings that say so. `known` are names of columns."""
    outside, rows = [row for row in rows if row.line < area.first], [row for row in rows if row.line >= area.first]
    if not rows:
        raise BadFile("The file is empty, without even a header." if not spec.range else "The `range` holds nothing.")
    if not spec.header:
        return next((row for row in rows if not row.is_skipped), rows[0]), {}
    if outside and not _is_words(rows[0]) and any(map(_is_words, outside)):
        return _likeliest(outside), {}
    header, given = _likeliest(rows), spec.model_fields_set
    above = [row for row in rows if row.line < header.line and not row.is_skipped]
    below = [row for row in rows if row.line > header.line and not row.is_skipped]
    described = captions(below)[0] if not spec.keep_rows else []
    words = list(takewhile(_is_words, described))
    is_wide = any(row.filled >= header.filled for row in above) and len(header.cells) > 1
    if "skip" in given and is_wide:
        header, above, below = rows[0], [], rows[1:]
    elif "skip" not in given and (is_wide or words or sum("v" in r.kinds and r.filled > 1 for r in above) > 1):
        last = [header, *words][-1]
        data = replace(area, first=[header, *described][-1].last_line + 1).spelled(len(header.cells))
        question = f"Line {last.line} looks like the header, but lines above it could be part of the table. "
        question += (
            f"(If line {header.line} is the header, and units or the like follow it, pass --range {data}.) "
            * bool(words)
        )
        question += "How many lines are a title?"
        choices = dict.fromkeys(str(line - 1) for line in (last.line, header.line, 1))
        skip = int(ask(question, "--skip", list(choices)))
        rest = [row for row in rows if row.line > skip]
        header, settings = choose_header(rest, spec.model_copy(update={"skip": skip}), area, ask, known)
        return header, {"skip": skip} | settings
    if "header" not in given and not _is_surely_a_header(header, below[len(described) :], known):
        question = f"Line {header.line} may hold values, and not the columns' names. Is it a header?"
        if ask(question, "--header", ["false", "true"]) == "false":
            return header, {"header": False} | ({"skip": header.line - 1} if above else {})
        return header, {"header": True}
    return header, {}


def _likeliest(rows: Sequence[Row]) -> Row:
    """The first of the widest rows of words that the rows below them fit. A title is narrower, or has gaps."""

    def rank(place: int) -> tuple[bool, int, bool]:
        row, below = rows[place], rows[place + 1 : place + 6]
        fits = sum(row.span <= len(other.cells) <= len(row.cells) + 1 for other in below) * 2 > len(below)
        is_title = bool(below) and row.filled + 1 < below[0].filled and _is_words(below[0])
        return fits or all(other.filled == 1 for other in rows[:place]), row.span, not is_title

    best = max((place for place, row in enumerate(rows) if _is_words(row)), key=rank, default=0)
    usual = Counter(len(row.cells) for row in rows[best:]).most_common(1)[0][0]
    if usual > len(rows[best].cells) + (rows[best].span > 1):  # it is a title, above data without a header
        return next(row for row in rows if len(row.cells) == usual)
    return rows[best] if rows[best].span > 1 else rows[0]


def _is_words(row: Row) -> bool:
    values = [text for text, kind in zip(row.texts, row.kinds, strict=True) if kind == "v"]
    return len(values) < row.filled and all(map(_PERIOD.fullmatch, values))


def _is_surely_a_header(row: Row, below: Sequence[Row], known: Sequence[str]) -> bool:
    """A name is a usual or a known one, or lacks the digit or @ that most values of its column have."""
    if not _is_words(row):
        return False
    for place, name in enumerate(row.names):
        values = [o.texts[place] for o in below if place < len(o.texts) and o.kinds[place] != "-"]
        marked = sum(bool(re.search(r"[\d@]|^(true|false)$", value, re.I)) for value in values)
        is_unlike = marked * 2 >= len(values) > 0 and row.kinds[place] == "w" and not re.search(r"\d|@", name)
        is_typed = row.kinds[place] == "w" and {o.kinds[place : place + 1] for o in below} - {"-", ""} == {"v"}
        if is_unlike or is_typed or name.lower() in map(str.lower, known) or _USUAL_NAME.search(name):
            return True
    return not below
