"""Looks through a folder of files to find how they are laid out: dialect, columns, tables."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from layergate.errors import Location, UserError
from layergate.landing.change_log import is_table, messages
from layergate.landing.debezium import UNAVAILABLE
from layergate.landing.delimited import csv_grids
from layergate.landing.extraction import Extractor
from layergate.landing.fields import Field, Layout, folded
from layergate.landing.folder import LandedFile, folder_values
from layergate.landing.grid import Row
from layergate.landing.headers import Ask, choose_header, choose_separator
from layergate.landing.json_lines import decoded
from layergate.landing.lines import open_lines
from layergate.landing.parquet import open_parquet
from layergate.landing.problems import BadFile
from layergate.landing.reading import as_bad_file
from layergate.landing.workbook import SeveralSheets, Sheet
from layergate.project.files import GRIDS, LOGS, ColumnReading, Files

MEMBERS_LIMIT = 100
"""An object with more members than these is a map, whose keys are data."""
DEPTH_LIMIT = 5


@dataclass
class ColumnStatistics:
    """One column, as far as the files have shown it."""

    name: str
    stated: list[str] = field(default_factory=list)
    """The types that the files themselves give it."""
    is_quoted: bool = False
    """JSON or a workbook holds it as a string, so digits in it are text."""
    optional: bool = False
    aliases: list[str] = field(default_factory=list)
    json_path: list[str] = field(default_factory=list)

    def reading(self, **more: Any) -> ColumnReading:
        own = ColumnReading(optional=self.optional, aliases=self.aliases, json_path=self.json_path)
        return own.model_copy(update=more)


@dataclass
class SniffedFiles:
    spec: Files
    columns: dict[str, ColumnStatistics] = field(default_factory=dict)
    """By their folded names."""
    notes: list[str] = field(default_factory=list)
    _shapes: int = 0
    _renamed: set[str] = field(default_factory=set)
    _apart: dict[str, str] = field(default_factory=dict)

    def see(self, names: Sequence[str], where: str, *, are_side_by_side: bool = True) -> None:
        """One file's or one message's columns."""
        self.tell_apart(names if are_side_by_side else [])
        present = {self._key(name): name for name in reversed(names)}
        new = list(dict.fromkeys(key for key in map(self._key, names) if key not in self.columns))
        absent = [key for key in self.columns if key not in present]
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
            name = self._apart.get(present[key], present[key])
            aliases = [present[key]] if name != present[key] else []
            self.columns[key] = ColumnStatistics(name, optional=self._shapes > 0, aliases=aliases)
        self._shapes += 1

    def tell_apart(self, names: Sequence[str]) -> None:
        """`userId` and `user_id` are one column, unless they stand side by side. Then one is given a number."""
        taken: Counter[str] = Counter()
        for name in sorted(names, key=lambda name: (self._name_of(name) != name, name != name.lower())):
            taken[key := self._key(name)] += 1
            if taken[key] > 1:
                self._apart[name] = self.unused(name, [*names, *self._apart.values()])

    def unused(self, name: str, others: Sequence[str] = ()) -> str:
        taken = {*self.columns, *map(folded, others)}
        return next(n for n in (name, *(f"{name}_{i}" for i in range(2, len(taken) + 3))) if folded(n) not in taken)

    def column(self, name: str) -> ColumnStatistics:
        """By the name that the files give it."""
        return self.columns[self._key(name)]

    def state(self, name: str, kind: str | None) -> None:
        if kind and kind not in (column := self.column(name)).stated:
            column.stated.append(kind)

    def settle(self, **settings: Any) -> None:
        self.spec = self.spec.model_copy(update=settings)

    def as_text(self) -> Layout:
        """To read every column of every file, before any has a type."""
        fields = [Field(column.name, reading=column.reading(optional=True)) for column in self.columns.values()]
        return Layout(self.spec, fields, is_guessed=True)

    def _key(self, name: str) -> str:
        return folded(self._apart.get(name, name))

    def _name_of(self, name: str) -> str | None:
        return column.name if (column := self.columns.get(self._key(name))) else None


@contextmanager
def blaming(file: LandedFile, spec: Files) -> Iterator[None]:
    try:
        with as_bad_file(spec.encoding):
            yield
    except BadFile as error:
        raise UserError(str(error), Location(f"{spec.folder}/{file.name}", error.line)) from None


def sniff(files: Sequence[LandedFile], spec: Files, table: str, ask: Ask) -> SniffedFiles:
    found = SniffedFiles(_with_tables(files, spec, table) if spec.format in LOGS else spec)
    members: dict[tuple[str, ...], set[str]] = {}
    for file in files:

        def ask_about_file(question: str, option: str, choices: Sequence[str], name: str = file.name) -> str:
            return ask(f"{spec.folder}/{name}: {question}", option, choices)

        with blaming(file, spec):
            if spec.format == "jsonl":
                _jsonl(found, file, members)
            elif spec.format in GRIDS:
                (_csv if spec.format == "csv" else _xlsx)(found, file, ask_about_file)
            else:
                (_log if spec.format in LOGS else _parquet)(found, file)
    if not found.columns:
        raise UserError(f"The files in {spec.folder} hold no rows to take the columns from.")
    _add_members(found, members)
    given = [{folded(key): key for key in folder_values(file.name)} for file in files]
    for key, name in {key: name for names in given for key, name in names.items()}.items():
        # As text, since hour=10 does not show that hour=09 will come.
        found.columns.setdefault(
            key, ColumnStatistics(name, ["varchar"], optional=any(key not in names for names in given))
        )
    return found


def _csv(found: SniffedFiles, file: LandedFile, ask: Ask) -> None:
    grids = list(csv_grids(file, found.spec))
    is_settled = "separator" in found.spec.model_fields_set and not (found.columns and found.spec.header)
    grid = grids[0] if is_settled else choose_separator(grids, found.spec, ask)
    if not found.columns:
        found.settle(separator=grid.separator)
    header = _header(found, file, grid.top, ask)
    first = [row for row in grid.top if row.line > header.line][:2]
    if len(first) == 2 and all(len(row.cells) == len(header.cells) + 1 > row.span for row in first):
        found.settle(trailing_separator=True)


def _xlsx(found: SniffedFiles, file: LandedFile, ask: Ask) -> None:
    try:
        sheet = Sheet(file, Layout(found.spec, []))
    except SeveralSheets as several:
        found.settle(sheet=ask("The workbook has several sheets. Which holds the table?", "--sheet", several.names))
        sheet = Sheet(file, Layout(found.spec, []))
    earlier = set(found.columns)
    header = _header(found, file, sheet.top, ask)
    numbers = sheet.numbers(header.line if found.spec.header else found.spec.skip)
    for place, name in enumerate(_names(header, found.spec)):
        if name and (place in numbers or folded(found.column(name).name) not in earlier):
            found.column(name).is_quoted = place not in numbers


def _header(found: SniffedFiles, file: LandedFile, rows: Sequence[Row], ask: Ask) -> Row:
    known = [*found.spec.key, *(column.name for column in found.columns.values())]
    header, settings = choose_header(rows, found.spec, ask, known)
    found.settle(**settings)
    if not found.columns and header is not rows[0] and "skip" not in settings:
        found.notes.append(f"The header is on line {header.line}; what stands above it is skipped.")
    names = [name for name in _names(header, found.spec) if name]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        fix = f"Rename one, or pass --no-header --skip {header.last_line} to take the columns by their places."
        raise BadFile(f"The column `{repeated[0]}` is there twice. {fix}", header.line)
    found.see(names, file.name)
    return header


def _names(header: Row, spec: Files) -> list[str]:
    return header.names if spec.header else [f"column_{place + 1}" for place in range(len(header.cells))]


def _jsonl(found: SniffedFiles, file: LandedFile, members: dict[tuple[str, ...], set[str]]) -> None:
    """Adds to `members` each path into a nested object, with the types of the values there."""
    shapes: dict[tuple[tuple[str, str], ...], None] = {}
    with open_lines(file, found.spec.encoding) as lines, Extractor() as extractor:
        for block in lines.blocks():
            quick = extractor.shapes(block)
            if quick is not None and not any("OBJECT" in shape.values() for shape in quick):
                shapes |= dict.fromkeys(tuple(shape.items()) for shape in quick)
                continue
            for _, row in decoded(lines.again(block), lines):
                shapes[tuple((name, _json_type(value)) for name, value in row.items())] = None
                _note_members(row, (), members)
    for shape in shapes:
        found.tell_apart([name for name, _ in shape])
    if not (names := list(dict.fromkeys(name for shape in shapes for name, _ in shape))):
        return
    found.see(names, file.name, are_side_by_side=False)
    every = {found.column(name).name: found.column(name) for name in names}
    for shape in shapes:
        for name in every.keys() - {found.column(name).name for name, _ in shape}:
            every[name].optional = True  # some lines leave it out, so some file will
        for name, kind in shape:
            found.state(name, "json" if kind in ("OBJECT", "ARRAY") else None)
            found.column(name).is_quoted |= kind == "VARCHAR"


def _json_type(value: object) -> str:
    names: dict[type, str] = {dict: "OBJECT", list: "ARRAY", str: "VARCHAR"}
    return names.get(type(value), "OTHER")


def _note_members(found: Mapping[str, Any], path: tuple[str, ...], members: dict[tuple[str, ...], set[str]]) -> None:
    for key, value in found.items():
        if isinstance(value, dict) and len(path) < DEPTH_LIMIT:
            _note_members(value, (*path, key), members)
        elif path and value is not None and len(members) < 100 * MEMBERS_LIMIT:
            members.setdefault((*path, key), set()).add(_json_type(value))


def _add_members(found: SniffedFiles, members: Mapping[tuple[str, ...], set[str]]) -> None:
    """Each becomes a column of its own, beside the whole object."""
    sizes = Counter(path[0] for path in members)
    for path, kinds in members.items():
        if sizes[path[0]] <= MEMBERS_LIMIT:
            name, stated = found.unused("_".join(path)), ["json"] if kinds & {"OBJECT", "ARRAY"} else []
            found.columns[folded(name)] = ColumnStatistics(name, stated, "VARCHAR" in kinds, json_path=list(path))


def _parquet(found: SniffedFiles, file: LandedFile) -> None:
    import duckdb

    with open_parquet(file) as parquet, duckdb.connect() as connection:
        schema = parquet.schema_arrow
        found.see(schema.names, file.name)
        for name, kind in zip(schema.names, connection.from_arrow(schema.empty_table()).types, strict=True):
            found.state(name, None if str(schema.field(name).type) == "null" else str(kind).lower())


def _log(found: SniffedFiles, file: LandedFile) -> None:
    last = None
    for _, message in messages(file, found.spec):
        if message.key and not found.spec.key:
            found.settle(key=list(message.key))
        for after in (after for _, after in message.changes if after):
            shape = (tuple(after), message.types, [value in UNAVAILABLE or type(value) for value in after.values()])
            if shape != last:
                last = shape
                found.see(list(after), file.name)
                for name, value in after.items():
                    value = None if value in UNAVAILABLE else value
                    found.state(name, message.types.get(name) or ("json" if isinstance(value, dict | list) else None))
                    found.column(name).is_quoted |= type(value) is str and found.spec.format == "debezium"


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
