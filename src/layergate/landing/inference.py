"""Chooses each column's type from every value in the files, with the very conversions that will load them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import permutations, product

import pyarrow as pa

from layergate.landing.fields import Field
from layergate.landing.folder import LandedFile
from layergate.landing.headers import Ask
from layergate.landing.lines import readable
from layergate.landing.loader import check_date_formats
from layergate.landing.reading import blaming, read_file
from layergate.landing.rows import Rows, Values, own_database
from layergate.landing.schemaless import BASE64
from layergate.landing.sniffer import ColumnStatistics, SniffedFiles
from layergate.landing.values import CODE, NULL_SPELLINGS, Spelling
from layergate.project.files import GRIDS, Files
from layergate.project.personal import personal_kind
from layergate.text import count, shown
from layergate.warehouse.columns import NUMBERS, Column

NUMBER_MARKS = [(".", None), (",", None), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'")]
DATE_FORMATS = [
    *(f"%{a}{mark}%{b}{mark}%{year}" for mark, year in product("/-", "Yy") for a, b in permutations("dm")),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%Y年%m月%d日"),
]
TYPED_ROWS = 250_000
"""Files that state every type are read only this far, for hints."""
MEASURED_SCALE = 9
"""Numbers with more decimals than these were calculated as floats."""
_WIDEST = ("double", "float", "decimal", "hugeint", "bigint", "integer", "timestamp_ns", "timestamp")


@dataclass(frozen=True)
class Inferred:
    spec: Files
    fields: Sequence[Field]
    notes: Sequence[str]
    pii: frozenset[str]
    business_dates: Sequence[str]
    """The columns that hold a date or timestamp in every row."""
    has_full_exports: bool
    """Each day's files repeat nearly all the keys of the day before."""


def infer(files: Sequence[LandedFile], found: SniffedFiles, ask: Ask, progress: Callable[[str], None]) -> Inferred:
    nulls = found.spec.nulls or (NULL_SPELLINGS if found.spec.format in GRIDS else [])
    with own_database() as database:
        check_date_formats(database, found.as_text())
        if amounts := {c.name: c.amounts for c in found.columns.values() if c.amounts and not c.stated}:
            typed = Rows(database, list(amounts), nulls, [])  # the sheet's own numbers are then written alike
            typed.fill((None, pa.record_batch({name: texts})) for name, texts in amounts.items())
            found.spec = _with_number_marks(found.spec, typed.values, ask)
        rows = Rows(database, [column.name for column in found.columns.values()], nulls, found.spec.key)
        rows.fill(_batches(files, found, progress))
        return _Inference(rows, found, nulls, ask).run()


def _batches(
    files: Sequence[LandedFile], found: SniffedFiles, progress: Callable[[str], None]
) -> Iterator[tuple[date | None, pa.RecordBatch]]:
    layout, done = found.as_text(), 0
    is_typed = found.spec.format == "parquet" and all(len(column.stated) == 1 for column in found.columns.values())
    for number, file in enumerate(files, start=1):
        with blaming(file, found.spec):
            for batch in map(readable, read_file(file, layout)):
                yield file.day, batch
                done += len(batch)
                progress(f"read {count(done, 'row')}, in file {number:,} of {len(files):,}")
                if is_typed and done >= TYPED_ROWS:
                    return
        found.notes += [f"{file.name} {note}" for note in layout.notes if number == 1]


def _with_number_marks(spec: Files, columns: Mapping[str, Values], ask: Ask) -> Files:
    """The marks under which most columns are numbers. 1,234 can be two numbers, and then only the user knows."""
    marked = {
        name: values
        for name, values in columns.items()
        if name not in spec.key and not values.all_match(r"[+-]?\d+")
        if values.all_match(r"[+-]?[\d.,' \x{a0}\x{202f}]+([eE][+-]?\d+)?")
    }
    given = spec.decimal_mark if "decimal_mark" in spec.model_fields_set else None
    fitting = {
        marks: [name for name, values in marked.items() if values.are_numbers(Spelling(*marks))]
        for marks in NUMBER_MARKS
        if given in (None, marks[0])
    }
    most = max(map(len, fitting.values()))
    best = [marks for marks, numbers in fitting.items() if len(numbers) == most]
    is_plain = spec.format == "csv" and spec.separator == "," and best[0] == (".", None)
    if most and len({mark for mark, _ in best}) > 1 and not is_plain:
        name = fitting[best[0]][0]
        if example := marked[name].example(".*[.,].*"):
            question = f"`{name}` holds numbers such as {example}. Which is the decimal mark?"
            answer = ask(question, "--decimal-mark", [".", ","])
            best = [marks for marks in best if marks[0] == answer]
    return spec.model_copy(update={"decimal_mark": best[0][0], "thousands_mark": best[0][1]})


class _Inference:
    def __init__(self, rows: Rows, found: SniffedFiles, nulls: Sequence[str], ask: Ask) -> None:
        self._rows, self._ask, self._spec, self._nulls, self._values = rows, ask, found.spec, nulls, rows.values
        self._statistics = [c for c in found.columns.values() if not c.is_unnamed or rows.values[c.name].sample]
        self._notes = list(found.notes)
        self._pii = self._personal_columns()

    def run(self) -> Inferred:
        pii = self._pii
        unstated = [column for column in self._statistics if not column.stated and column.name not in pii]
        if self._spec.format == "csv":
            self._spec = _with_number_marks(self._spec, {c.name: self._values[c.name] for c in unstated}, self._ask)
        formats = self._choose_date_formats(unstated)
        types = {c.name: self._type(c, formats.get(c.name)) for c in self._statistics}
        shared = next(iter(formats.values()), self._spec.date_format)
        typed = [self._values[name] for name, kind in types.items() if kind != "varchar"]
        nulls = self._spec.nulls or [null for null in self._nulls if any(null in values.nulls for values in typed)]
        fields = []
        for column in self._statistics:
            values, kind = self._values[column.name], types[column.name]
            own_format = formats.get(column.name) if formats.get(column.name) != shared else None
            is_code = "NA" in nulls and kind == "varchar" and values.all_match("[A-Z]{2}")  # Namibia
            own_nulls = [null for null in nulls if null != "NA"] if is_code else None
            fields.append(Field(column.name, kind, column.reading(date_format=own_format, nulls=own_nulls)))
        return Inferred(
            self._spec.model_copy(update={"date_format": shared, "nulls": nulls}),
            fields,
            self._notes,
            frozenset(pii),
            [name for name, kind in types.items() if re.match("date|timestamp", kind) and self._values[name].is_full],
            self._rows.repeat_keys(),
        )

    def _personal_columns(self) -> set[str]:
        """An object holds whatever its members do."""
        pii = set()
        for column in self._statistics:
            if kind := personal_kind(column.name, self._values[column.name].sample):
                self._notes.append(
                    f"`{column.name}` holds {kind}, so it is marked `pii`, and its values are not shown."
                )
                pii |= {column.name, *(c.name for c in self._statistics if [c.name] == column.json_path[:1])}
        return pii

    def _spelling(self, date_format: str | None = None) -> Spelling:
        return Spelling(self._spec.decimal_mark, self._spec.thousands_mark, date_format)

    def _choose_date_formats(self, columns: Sequence[ColumnStatistics]) -> dict[str, str]:
        offered = [self._spec.date_format] if self._spec.date_format else []
        fitting = {}
        for column in columns:
            values = self._values[column.name]
            looks_so = values.all_match(r"(\d{1,4}|[A-Za-z]{3,9})[-/. 年] ?[\dA-Za-z]+[-/., 月].{0,28}\d.{0,4}")
            if (looks_so or (offered and values.all_match(r".*\d.*"))) and not self._is_iso(values):
                given = [f for f in offered if values.fit("timestamp", self._spelling(f))]
                if formats := given or [f for f in DATE_FORMATS if values.fit("timestamp", self._spelling(f))]:
                    fitting[column.name] = formats
        chosen: dict[str, str] = {}
        for name, formats in sorted(fitting.items(), key=lambda pair: len(pair[1])):
            settled = [date_format for date_format in formats if date_format in chosen.values()]
            is_open = len(settled) != 1 and len(formats) > 1 and any("%m" in date_format for date_format in formats)
            needs_century = "%y" in formats[0] and not any("%y" in known for known in [*offered, *chosen.values()])
            chosen[name] = (settled or formats)[0]
            if is_open or needs_century:
                doubt = ", which can be read either way" if is_open else ""
                century = f" %y reads 69 to 99 as 19xx and the rest as 20xx; if that is wrong, pass --text {name!r}."
                question = (
                    f"`{name}` holds dates such as {self._values[name].example()}{doubt}.{century * needs_century}"
                )
                chosen[name] = self._ask(f"{question} Which format is it?", "--date-format", formats)
        return {name: chosen[name] for name in fitting}

    def _is_iso(self, values: Values) -> bool:
        return values.all_match(r"\d{4}-\d\d?-\d\d?([ T].*)?") and (
            values.fit("date", self._spelling()) or values.fit("timestamptz", self._spelling())
        )

    def _type(self, column: ColumnStatistics, date_format: str | None) -> str:
        is_pii = column.name in self._pii
        spelling, values = self._spelling(date_format), self._values[column.name]
        if self._spec.format == "parquet" and len(column.stated) == 1:
            return column.stated[0]
        if is_pii and not column.stated:
            return "varchar"
        if not column.stated and values.example() is None:
            self._notes.append(f"`{column.name}` has no values yet, so it is declared as text.")
            return "varchar"
        candidates = _widest_first(column.stated) if column.stated else list(self._candidates(column, spelling))
        if self._spec.format == "canal" and column.stated:
            spelling = replace(spelling, zero_padded=True)
        kind = next((kind for kind in candidates if values.fit(kind, spelling)), "varchar")
        if self._spec.format == "debezium" and not column.stated and (hint := self._encoded_type(column, kind)):
            self._notes.append(f"`{column.name}` is declared as {kind}, since the messages have no schema. {hint}")
        elif kind == "varchar" and "varchar" not in column.stated and not is_pii:
            self._explain_text(column, candidates, spelling)
        elif (
            Column("", kind.upper()).kind in NUMBERS
            and re.search(r"date|day|time|(^|_)at$", column.name, re.I)
            and values.all_match(r"[34]\d{4}(\.\d+)?")
        ):
            self._notes.append(
                f"`{column.name}` may hold a spreadsheet's day numbers. Export it as dates to load it as dates."
            )
        return kind

    def _encoded_type(self, column: ColumnStatistics, kind: str) -> str | None:
        """Without a schema, Debezium's decimals look like text, and its dates and timestamps like integers."""
        values = self._values[column.name]
        if kind == "varchar" and values.all_match(BASE64) and values.example(r".*[=+/0-9].*|A[A-Z].*"):
            return "If it is a decimal, declare it with the scale that it has at the source, as in decimal(38, 2)."
        is_named_so = re.search(r"date|day|birth|(^|_)(on|dob)$", column.name, re.I)
        if kind == "bigint" and values.all_match(r"-?\d{1,7}" if is_named_so else r"[12]\d{4}"):
            return "If it is a date, declare it as date."
        if kind == "bigint" and values.all_match(r"-?\d{12,19}"):
            return (
                "If it is a timestamp, declare it by its unit: timestamp_ms, timestamp (microseconds) or timestamp_ns."
            )
        return None

    def _candidates(self, column: ColumnStatistics, spelling: Spelling) -> Iterator[str]:
        """The types to try, best first."""
        values = self._values[column.name]
        if not column.is_quoted and not spelling.date_format:
            if values.all_match("(?i)true|false"):
                yield "boolean"
            elif values.all_match(r"[+-]?\d+"):
                yield from ("bigint", "hugeint") if values.example(CODE) is None else ()
                return
            elif column.name not in self._spec.key and values.example(CODE) is None:  # the key 1.10 is not 1.1
                yield from self._number_types(values, spelling)
        yield from ("timestamp", "timestamp_ns", "timestamptz", "time") if values.example(".*:.*") else ("date",)

    def _number_types(self, values: Values, spelling: Spelling) -> list[str]:
        """Amounts are decimals, whose sums are exact. Where trailing zeros are left out, more digits may yet come."""
        least, most = values.scales(spelling)
        if not most:
            return ["bigint", "double"]
        scale = max(most, 2) if least == most else most + 2
        if most > MEASURED_SCALE or values.example(r".*\d[eE].*"):
            return ["double", f"decimal(38, {min(most, 38)})"]
        return [f"decimal(38, {scale})", "double"]

    def _explain_text(self, column: ColumnStatistics, candidates: Sequence[str], spelling: Spelling) -> None:
        """Say so where a few values keep a column from having a type."""
        values, said = self._values[column.name], f"`{column.name}` is declared as text"
        if values.all_match(r"[-+]?[\p{Sc}]? ?[-+]?[\p{Nd}][\p{Nd}.,．]* ?[\p{Sc}%]?") and values.example(
            r".*[^-+0-9.,].*"
        ):
            self._notes.append(f"{said}, since its numbers have units or unusual digits.")
            return
        if column.is_quoted and self._spec.format == "xlsx" and values.all_match(r"[-+]?\d+"):
            self._notes.append(f"{said}, since the workbook has its digits as text, or pads them with zeros.")
            return
        for kind in candidates:
            if column.stated or values.mostly_fit(kind, spelling):
                misfit = values.misfit(kind, spelling)
                held = "a value of another kind" if self._pii or personal_kind("", [misfit or ""]) else shown(misfit)
                self._notes.append(f"{said}, not {kind}, since it holds {held}.")
                return


def _widest_first(stated: Sequence[str]) -> list[str]:
    """A column's type can change in mid-log. Text holds anything, and a fraction must not be cut."""
    if "varchar" in stated:
        return []

    def width(kind: str) -> tuple[int, int]:
        name, scale = kind.partition("(")[0], re.search(r"(\d+)\)", kind)
        return [*_WIDEST, name].index(name), -int(scale[1] if scale else 0)

    return sorted(stated, key=width)
