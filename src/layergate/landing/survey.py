"""Looks through a folder of files to find how they are laid out: dialect, columns, tables."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from layergate.errors import Location, UserError
from layergate.landing.changelog import is_table, messages
from layergate.landing.debezium import UNAVAILABLE
from layergate.landing.delimited import SEPARATORS, Header, filled, top_rows
from layergate.landing.fields import folded
from layergate.landing.folder import LandedFile
from layergate.landing.jsonlines import Number, objects
from layergate.landing.parquet import open_parquet
from layergate.landing.problems import BadFile
from layergate.landing.reading import as_bad_file
from layergate.project.files import LOGS, Files
from layergate.text import some

_PERIOD = re.compile(r"(19|20)\d\d(-\d\d)?")
"""A year or a month can name a column."""


@dataclass
class Sighting:
    """One column, as far as the files have shown it."""

    name: str
    stated: list[str] = field(default_factory=list)
    """The types that the files themselves give it."""
    is_quoted: bool = False
    """JSON holds it as a string, so digits in it are text."""
    optional: bool = False


@dataclass
class Survey:
    spec: Files
    columns: dict[str, Sighting] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _shapes: int = 0
    _renamed: set[str] = field(default_factory=set)

    def see(self, names: Sequence[str], where: str) -> None:
        """One file's or one message's columns."""
        present = {folded(name): name for name in names}
        new, absent = (
            [key for key in present if key not in self.columns],
            [key for key in self.columns if key not in present],
        )
        lost = [self.columns[key] for key in absent if not self.columns[key].optional and key not in self._renamed]
        if new and lost and self.spec.format not in LOGS:
            self._renamed.update(folded(column.name) for column in lost)
            old, added = lost[0].name, present[new[0]]
            self.notes.append(
                f"{where} lacks `{old}` and has a new column `{added}`, so the build will block. If it was renamed, "
                f"remove `{added}` from the source and list it under the `meta.aliases` of `{old}`."
            )
        for key in absent:
            self.columns[key].optional = key not in self._renamed
        for key in new:
            self.columns[key] = Sighting(present[key], optional=self._shapes > 0)
        self._shapes += 1

    def state(self, name: str, kind: str | None) -> None:
        column = self.columns.get(folded(name))
        if column and kind and kind not in column.stated:
            column.stated.append(kind)


@contextmanager
def blaming(file: LandedFile, spec: Files) -> Iterator[None]:
    try:
        with as_bad_file(spec.encoding):
            yield
    except BadFile as error:
        raise UserError(str(error), Location(f"{spec.folder}/{file.name}", error.line)) from None


def survey(files: Sequence[LandedFile], spec: Files, table: str) -> Survey:
    found = Survey(_with_tables(files, spec, table) if spec.format in LOGS else spec)
    look = {"csv": _csv, "jsonl": _jsonl, "parquet": _parquet}.get(spec.format, _log)
    for file in files:
        with blaming(file, spec):
            look(found, file)
    if not spec.snapshot and (undated := [file.name for file in files if file.day is None]):
        found.notes.append(
            f"There is no YYYY-MM-DD or YYYYMMDD in the path of {some(undated, 2)}. Such a file belongs to the day on "
            "which it is first loaded, and overwriting it corrects that day. To keep each export, date its name."
        )
    if not found.columns:
        raise UserError(f"The files in {spec.folder} hold no rows to take the columns from.")
    return found


def _csv(found: Survey, file: LandedFile) -> None:
    readings = [top_rows(file, found.spec.encoding, separator) for separator in SEPARATORS]
    if not readings[0]:
        raise BadFile("The file is empty, without even a header.")
    rows = max(readings, key=_regularity)
    header = _header(rows)
    if any(_is_data(name) and not _PERIOD.fullmatch(name) for name in header.names) or all(map(_is_data, header.names)):
        raise BadFile(
            "The file has no header: this line holds values. Add a first line that names the columns.", header.line
        )
    if not found.columns:
        found.spec = found.spec.model_copy(update={"separator": header.separator})
        found.notes += (
            [f"The header is on line {header.line}; what stands above it is skipped."] if header is not rows[0] else []
        )
    names = [name for name in header.names if name]
    if repeated := [name for name, times in Counter(map(folded, names)).items() if times > 1]:
        raise BadFile(f"The column `{repeated[0]}` is there twice.", header.line)
    found.see(names, file.name)


def _regularity(rows: list[Header]) -> tuple[bool, int, int]:
    """The right separator cuts most rows into the same number of fields, under a header of that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, times = widths.most_common(1)[0] if widths else (1, 0)
    return any(filled(row) > 1 and _is_words(row) for row in rows[:10]), times, width


def _header(rows: list[Header]) -> Header:
    wide = [row for row in rows if filled(row) > 1]
    if not wide:
        return rows[0]
    usual = Counter(len(row.cells) for row in wide).most_common(1)[0][0]
    for position, row in enumerate(wide[:10]):
        above = max(map(filled, wide[:position]), default=0)
        is_title = (
            position + 1 < len(wide) and filled(row) < len(row.cells) and filled(wide[position + 1]) > filled(row)
        )
        if (
            len(row.cells) == usual
            and _is_words(row)
            and filled(row) > above
            and not (is_title and _is_words(wide[position + 1]))
        ):
            return row
    return wide[0]


def _is_words(row: Header) -> bool:
    return not any(map(_is_data, row.names))


def _is_data(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?\d[\d.,:/ TZ+-]*", cell))


def _jsonl(found: Survey, file: LandedFile) -> None:
    names: dict[str, str] = {}
    quoted, nested, shapes = set(), set(), set()
    for _, row in objects(file, found.spec.encoding):
        shapes.add(frozenset(row))
        for name, value in row.items():
            if name not in names:
                names[name] = folded(name)
            if isinstance(value, dict | list):
                nested.add(name)
            elif isinstance(value, str) and not isinstance(value, Number):
                quoted.add(name)
    if names:
        found.see(list({key: name for name, key in reversed(names.items())}.values())[::-1], file.name)
    for name in (name for name in names if any(names[name] not in map(names.get, shape) for shape in shapes)):
        found.columns[names[name]].optional = True  # some lines leave it out, so some file will
    for name in nested:
        found.state(name, "json")
    for name in quoted:
        found.columns[names[name]].is_quoted = True


def _parquet(found: Survey, file: LandedFile) -> None:
    import duckdb

    with open_parquet(file) as parquet, duckdb.connect() as connection:
        schema = parquet.schema_arrow
        found.see(schema.names, file.name)
        for name, kind in zip(schema.names, connection.from_arrow(schema.empty_table()).types, strict=True):
            found.state(name, None if str(schema.field(name).type) == "null" else str(kind).lower())


def _log(found: Survey, file: LandedFile) -> None:
    last = None
    for _, message in messages(file, found.spec):
        if message.key and not found.spec.key:
            found.spec = found.spec.model_copy(update={"key": list(message.key)})
        for after in (after for _, after in message.changes if after):
            shape = (tuple(after), message.types, [value in UNAVAILABLE or type(value) for value in after.values()])
            if shape != last:
                last = shape
                found.see(list(after), file.name)
                for name, value in after.items():
                    value = None if value in UNAVAILABLE else value
                    found.state(name, message.types.get(name) or ("json" if isinstance(value, dict | list) else None))
                    found.columns[folded(name)].is_quoted |= type(value) is str and found.spec.format == "debezium"


def _with_tables(files: Sequence[LandedFile], spec: Files, wanted: str) -> Files:
    """One topic can hold many tables. Take the one named, or its numbered shards, or the only one there is."""
    present: set[str] = set()
    for file in files:
        with blaming(file, spec):
            present.update(message.table for _, message in messages(file, spec) if message.changes)
    if spec.tables and present:
        return spec
    stems = {re.sub(r"_?\d+$", "", table) for table in present}
    shards = [table for table in present if re.fullmatch(rf"{re.escape(wanted)}_\d+", table.rpartition(".")[2], re.I)]
    chosen = (
        [table for table in present if is_table(table, wanted)] or shards or (list(present) if len(stems) == 1 else [])
    )
    if len({table.rpartition(".")[0] for table in chosen}) == 1:
        is_sharded = len(chosen) > 1 or chosen == shards  # and then shards that come later belong too
        patterns = {re.sub(r"\d+$", "[0-9]*", table) if is_sharded else table for table in chosen}
        return spec.model_copy(update={"tables": sorted(pattern.removeprefix(".") for pattern in patterns)})
    if not present:
        raise UserError(f"The files in {spec.folder} hold no changes{' to those tables' if spec.tables else ''}.")
    raise UserError(f"The log holds {', '.join(sorted(present))}. Choose with --table, once for each table to merge.")
