"""Looks through a folder of files to find how they are laid out: dialect, columns, tables."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

import duckdb
import pyarrow.compute as pc

from layergate.errors import UserError
from layergate.landing.arrays import in_threads
from layergate.landing.change_log import messages
from layergate.landing.debezium import UNAVAILABLE
from layergate.landing.delimited import csv_grids
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile, folder_values
from layergate.landing.grid import Grid, Row
from layergate.landing.headers import Ask, choose_header, choose_separator
from layergate.landing.lines import read_lines
from layergate.landing.members import Members, objects
from layergate.landing.messages import is_table
from layergate.landing.parquet import open_parquet
from layergate.landing.reading import blaming
from layergate.landing.workbook import SeveralSheets, Sheet
from layergate.project.files import GRIDS, LOGS, ColumnReading, Files
from layergate.text import folded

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
    is_unnamed: bool = False
    """No header names it, so it is a column only if it holds values."""
    amounts: list[str] = field(default_factory=list)
    """Of a workbook, the numbers that were typed as text."""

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
        lost = [column for column in lost if not column.is_unnamed]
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
        return next(n for n in chain([name], (f"{name}_{i}" for i in count(2))) if folded(n) not in taken)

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
        return Layout(self.spec, fields, {column.name for column in self.columns.values() if not column.stated})

    def _key(self, name: str) -> str:
        return folded(self._apart.get(name, name))

    def _name_of(self, name: str) -> str | None:
        return column.name if (column := self.columns.get(self._key(name))) else None


def kind_of_json(files: Sequence[LandedFile], spec: Files) -> str:
    """By the first line."""
    for file in files:
        with blaming(file, spec):
            for lines in read_lines(file, spec.encoding, 1 << 16):
                for keys in map(set, objects(lines)[1].shapes()):
                    is_debezium = {"op", "source", "after"} <= keys or keys == {"schema", "payload"}
                    return "canal" if {"isDdl", "type", "es"} <= keys else "debezium" if is_debezium else "jsonl"
    return "jsonl"


def sniff(files: Sequence[LandedFile], spec: Files, table: str, ask: Ask) -> SniffedFiles:
    found = SniffedFiles(_with_tables(files, spec, table) if spec.format in LOGS else spec)
    members: dict[tuple[str, ...], set[str]] = defaultdict(set)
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
        hint = " JSON Lines has one whole object on each line." * (spec.format == "jsonl")
        raise UserError(f"The files in {spec.folder} hold no rows to take the columns from.{hint}")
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
    header = _header(found, file, grid, ask)[0]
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
    header, names = _header(found, file, sheet, ask)
    first = max(header.line + found.spec.header, sheet.area.first)
    for place, column in ((place, found.column(name)) for place, name in enumerate(names) if name):
        amounts = sheet.amounts_as_text(first, place)
        column.amounts += amounts or []
        if amounts is not None or folded(column.name) not in earlier:
            column.is_quoted = amounts is None


def _header(found: SniffedFiles, file: LandedFile, grid: Grid, ask: Ask) -> tuple[Row, list[str]]:
    known = [*found.spec.key, *(column.name for column in found.columns.values())]
    header, settings = choose_header(grid.top, found.spec, grid.area, ask, known)
    found.settle(**settings)
    if not found.columns and header is not grid.top[0] and "skip" not in settings and not found.spec.range:
        found.notes.append(f"The header is on line {header.line}; what stands above it is skipped.")
    own = header.names if found.spec.header else [""] * len(header.cells)
    names = grid.column_names(own)
    found.see([name for name in names if name], file.name)
    for name, spelled in zip(names, own, strict=True):
        if name and not spelled and found.spec.header:
            found.column(name).is_unnamed = True
    return header, names


def _jsonl(found: SniffedFiles, file: LandedFile, members: dict[tuple[str, ...], set[str]]) -> None:
    """Adds to `members` each path into a nested object, with the characters that start the values there."""

    def look(lines: Any) -> tuple[list[list[str]], list[tuple[tuple[str, ...], str]]]:
        top = objects(lines)[1]
        return top.shapes(), list(_paths(top, ()))

    blocks = list(in_threads(look, read_lines(file, found.spec.encoding)))
    shapes = list(dict.fromkeys(tuple(shape) for shapes, _ in blocks for shape in shapes))
    for shape in shapes:
        found.tell_apart(shape)
    if not (names := list(dict.fromkeys(name for shape in shapes for name in shape))):
        return
    found.see(names, file.name, are_side_by_side=False)
    times = Counter(found.column(name).name for shape in shapes for name in shape)
    for column in map(found.column, names):
        column.optional |= times[column.name] < len(shapes)  # some lines leave it out, so some file will
    for path, start in (pair for _, paths in blocks for pair in paths):
        if len(path) == 1:
            found.state(path[0], "json" if start in "[{" else None)
            found.column(path[0]).is_quoted |= start == '"'
        elif start != "{" or len(path) > DEPTH_LIMIT:
            members[path].add(start)


def _paths(found: Members, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, start in found.starts():
        yield (*above, name), start if len(found.names) <= MEMBERS_LIMIT or not above else ""
        if start == "{" and len(above) < DEPTH_LIMIT and (len(found.names) <= MEMBERS_LIMIT or not above):
            yield from _paths(Members.of(found[name]), (*above, name))


def _add_members(found: SniffedFiles, members: Mapping[tuple[str, ...], set[str]]) -> None:
    """Each becomes a column of its own, beside the whole object."""
    sizes = Counter(path[0] for path in members)
    for path, kinds in members.items():
        if sizes[path[0]] <= MEMBERS_LIMIT:
            name, stated = found.unused("_".join(path)), ["json"] if kinds & {"{", "["} else []
            found.columns[folded(name)] = ColumnStatistics(name, stated, '"' in kinds, json_path=list(path))


def _parquet(found: SniffedFiles, file: LandedFile) -> None:
    with open_parquet(file) as parquet, duckdb.connect() as connection:
        schema = parquet.schema_arrow
        found.see(schema.names, file.name)
        for name, kind in zip(schema.names, connection.from_arrow(schema.empty_table()).types, strict=True):
            found.state(name, None if str(schema.field(name).type) == "null" else str(kind).lower())


def _log(found: SniffedFiles, file: LandedFile) -> None:
    for block in messages(file, found.spec):
        heads, after = block.heads.filter(block.is_wanted), block.after
        for key in filter(None, heads["key"].unique().to_pylist()) if not found.spec.key else ():
            found.settle(key=found.spec.key or json.loads(key))
        for shape in after.shapes():
            found.see(shape, file.name)
        for types in filter(None, heads["types"].unique().to_pylist()):
            for name, kind in (pair for pair in json.loads(types).items() if folded(pair[0]) in found.columns):
                found.state(name, kind)
        for name, start in replace(
            after, values=pc.if_else(pc.is_in(after.values, UNAVAILABLE), None, after.values)
        ).starts():
            found.state(name, "json" if start in "[{" and not found.column(name).stated else None)
            found.column(name).is_quoted |= start == '"' and found.spec.format == "debezium"


def _with_tables(files: Sequence[LandedFile], spec: Files, wanted: str) -> Files:
    """One topic can hold many tables. Take the one named, or its numbered shards, or the only one there is."""
    present: set[str] = set()
    for file in files:
        with blaming(file, spec):
            for block in messages(file, spec):
                present.update(block.heads["origin"].take(block.owners).unique().to_pylist())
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
