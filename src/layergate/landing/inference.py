"""Chooses each column's type from every value in the files, with the very conversions that will load them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from tempfile import TemporaryDirectory

import duckdb

from layergate.engine.columns import Column
from layergate.engine.duck import DuckDB
from layergate.engine.sql import literal, quote
from layergate.engine.warehouse import Warehouse
from layergate.landing.fields import Field, Layout
from layergate.landing.folder import LandedFile
from layergate.landing.loader import check_date_format
from layergate.landing.reading import read_file
from layergate.landing.schemaless import BASE64
from layergate.landing.survey import Sighting, Survey, blaming
from layergate.landing.values import Spelling, exact, tidied
from layergate.project.files import ColumnReading, Files
from layergate.text import shown

NULL_SPELLINGS = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "Null", "None", "\\N", "NaN", "nan", "-"]
NUMBER_MARKS = [(".", None), (",", None), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'")]
DATE_FORMATS = [
    *(f"%{a}{mark}%{b}{mark}%{year}" for mark, year in product("/-", "Yy") for a, b in permutations("dm")),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%Y年%m月%d日"),
]
Ask = Callable[[str, str, Sequence[str]], str]
"""Takes a question, the option that would answer it, and the choices."""


@dataclass(frozen=True)
class Inferred:
    spec: Files
    fields: Sequence[Field]
    notes: Sequence[str]


def infer(files: Sequence[LandedFile], found: Survey, ask: Ask) -> Inferred:
    with TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as connection:
        warehouse = DuckDB(connection)
        if found.spec.date_format:
            check_date_format(warehouse, found.spec.date_format)
        return _Inference(warehouse, files, found, ask).run()


class _Inference:
    def __init__(self, warehouse: Warehouse, files: Sequence[LandedFile], found: Survey, ask: Ask) -> None:
        self._warehouse, self._ask, self._spec = warehouse, ask, found.spec
        self._sightings, self._notes = list(found.columns.values()), list(found.notes)
        self._is_csv = found.spec.format == "csv"
        self._nulls = found.spec.nulls or (NULL_SPELLINGS if self._is_csv else [])
        self._values = self._distinct_values(files)

    def run(self) -> Inferred:
        unstated = [column for column in self._sightings if not column.stated]
        self._choose_number_marks([column for column in unstated if self._is_csv])
        formats = self._choose_date_formats(unstated)
        types = {column.name: self._type(column, formats.get(column.name)) for column in self._sightings}
        shared = next(iter(formats.values()), self._spec.date_format)
        typed = [column for column in self._sightings if types[column.name] != "varchar"]
        nulls = self._spec.nulls or [null for null in self._nulls if any(self._holds(c, null) for c in typed)]
        fields = []
        for column in self._sightings:
            own_format = formats.get(column.name) if formats.get(column.name) != shared else None
            is_code = "NA" in nulls and types[column.name] == "varchar" and self._all(column, "[A-Z]{2}")  # Namibia
            own_nulls = [null for null in nulls if null != "NA"] if is_code and self._holds(column, "NA") else None
            reading = ColumnReading(optional=column.optional, date_format=own_format, nulls=own_nulls)
            fields.append(Field(column.name, types[column.name], reading))
        return Inferred(self._spec.model_copy(update={"date_format": shared, "nulls": nulls}), fields, self._notes)

    def _distinct_values(self, files: Sequence[LandedFile]) -> dict[str, str]:
        """For each column, a table of its values as text, in `v`."""
        layout = Layout(self._spec, [Field(c.name, reading=ColumnReading(optional=True)) for c in self._sightings])
        rows = self._warehouse.keep(
            f"select {', '.join(f'null::varchar as {quote(c.name)}' for c in self._sightings)} limit 0"
        )
        is_typed = self._spec.format == "parquet" and all(len(c.stated) == 1 for c in self._sightings)
        for file in () if is_typed else files:
            with blaming(file, self._spec):
                for table in read_file(file, layout):
                    with self._warehouse.scratch():
                        present = {c.name: table[c.name] for c in self._sightings if c.name in table.column_names}
                        if present:  # the row that stands for an empty full load has none
                            self._warehouse.run(f"insert into {rows} by name from {self._warehouse.hold(**present)}")
        distinct = "select distinct {0} as v from {1} where {0} is not null"
        return {c.name: self._warehouse.keep(distinct.format(quote(c.name), rows)) for c in self._sightings}

    def _spelling(self, date_format: str | None = None) -> Spelling:
        return Spelling(self._spec.decimal_mark, self._spec.thousands_mark, date_format)

    def _read(self, column: Sighting, kind: str, spelling: Spelling) -> str:
        """A query of the column's values: as they are (`v`), tidied (`t`) and typed (`typed`)."""
        typed = Column(column.name, self._warehouse.type_name(kind) or "VARCHAR")
        texts = f"select v, {tidied('v', typed, spelling, self._nulls)} as t from {self._values[column.name]}"
        return f"(select v, t, {exact('t', typed, spelling)} as typed from ({texts}) where t is not null)"

    def _fits(self, column: Sighting, kind: str, spelling: Spelling) -> bool:
        return not self._warehouse.rows(f"from {self._read(column, kind, spelling)} where typed is null limit 1")

    def _count(self, column: Sighting, condition: str) -> int:
        filled = (
            f"(select {tidied('v', Column('', 'DATE'), Spelling(), self._nulls)} as t from {self._values[column.name]})"
        )
        return self._warehouse.value(f"select count(*) from {filled} where t is not null and ({condition})")

    def _all(self, column: Sighting, pattern: str) -> bool:
        """Whether it has values, and they all match."""
        return bool(self._count(column, "true")) and not self._count(
            column, f"not regexp_full_match(t, {literal(pattern)})"
        )

    def _holds(self, column: Sighting, text: str) -> bool:
        return bool(self._warehouse.rows(f"from {self._values[column.name]} where trim(v) = {literal(text)} limit 1"))

    def _choose_number_marks(self, columns: Sequence[Sighting]) -> None:
        """The marks under which most columns are numbers. 1,234 can be two numbers, and then only the user knows."""
        marked = [
            c
            for c in columns
            if self._all(c, r"[+-]?[\d.,' \x{a0}\x{202f}]+([eE][+-]?\d+)?") and not self._all(c, r"[+-]?\d+")
        ]
        given = self._spec.decimal_mark if "decimal_mark" in self._spec.model_fields_set else None
        fitting = {
            m: [c for c in marked if self._fits(c, "double", Spelling(*m))]
            for m in NUMBER_MARKS
            if given in (None, m[0])
        }
        most = max(map(len, fitting.values()))
        best = [marks for marks, numbers in fitting.items() if len(numbers) == most]
        if most and len({mark for mark, _ in best}) > 1 and (self._spec.separator == ";" or best[0] != (".", None)):
            column = fitting[best[0]][0]
            example = self._warehouse.value(
                f"select min(v) from {self._values[column.name]} where regexp_matches(v, '[.,]')"
            )
            if example:
                question = f"`{column.name}` holds numbers such as {example}. Which is the decimal mark?"
                answer = self._ask(question, "--decimal-mark", [".", ","])
                best = [marks for marks in best if marks[0] == answer]
        self._spec = self._spec.model_copy(update={"decimal_mark": best[0][0], "thousands_mark": best[0][1]})

    def _choose_date_formats(self, columns: Sequence[Sighting]) -> dict[str, str]:
        offered = [self._spec.date_format] if self._spec.date_format else []
        fitting = {}
        for column in columns:
            looks_so = self._all(column, r"(\d{1,4}|[A-Za-z]{3,9})[-/. 年].{3,30}\d.{0,4}") or (
                offered and self._all(column, r".*\d.*")
            )
            if looks_so and not self._fits(column, "timestamptz", self._spelling()):
                given = [f for f in offered if self._fits(column, "timestamp", self._spelling(f))]
                if formats := given or [f for f in DATE_FORMATS if self._fits(column, "timestamp", self._spelling(f))]:
                    fitting[column.name] = (column, formats)
        chosen = {name: formats[0] for name, (_, formats) in fitting.items() if len(formats) == 1}
        for name, (column, formats) in fitting.items():
            settled = [date_format for date_format in formats if date_format in chosen.values()]
            if len(settled) == 1 or all("%m" not in date_format for date_format in formats):
                chosen[name] = (settled or formats)[0]
            elif name not in chosen:
                example = self._warehouse.value(
                    f"select max(t) from {self._read(column, 'timestamp', self._spelling(formats[0]))}"
                )
                question = f"`{name}` holds dates such as {example}, which can be read either way. Which format is it?"
                chosen[name] = self._ask(question, "--date-format", formats)
        return chosen

    def _type(self, column: Sighting, date_format: str | None) -> str:
        spelling = self._spelling(date_format)
        if self._spec.format == "parquet" and len(column.stated) == 1:
            return column.stated[0]
        if column.stated:
            candidates = _widest_first(column.stated)
        elif not self._count(column, "true"):
            self._notes.append(f"`{column.name}` has no values yet, so it is declared as text.")
            return "varchar"
        else:
            candidates = self._candidates(column, spelling)
        kind = next((kind for kind in candidates if self._fits(column, kind, spelling)), "varchar")
        if self._spec.format == "debezium" and not column.stated and (hint := self._encoded_type(column, kind)):
            self._notes.append(f"`{column.name}` is declared as {kind}, since the messages have no schema. {hint}")
        elif kind == "varchar" and "varchar" not in column.stated:
            self._explain_text(column, candidates, spelling)
        elif (
            kind in ("bigint", "double")
            and re.search(r"date|day|time|(^|_)at$", column.name, re.I)
            and self._all(column, r"[34]\d{4}(\.\d+)?")
        ):
            self._notes.append(
                f"`{column.name}` may hold a spreadsheet's day numbers. Export it as dates to load it as dates."
            )
        return kind

    def _encoded_type(self, column: Sighting, kind: str) -> str | None:
        """Without a schema, Debezium's decimals look like text, and its dates and timestamps like integers."""
        if (
            kind == "varchar"
            and self._all(column, BASE64)
            and self._count(column, r"regexp_matches(t, '[=+/0-9]|^A[A-Z]')")
        ):
            return "If it is a decimal, declare it with the scale that it has at the source, as in decimal(38, 2)."
        is_named_so = re.search(r"date|day|birth|(^|_)(on|dob)$", column.name, re.I)
        if kind == "bigint" and self._all(column, r"-?\d{1,7}" if is_named_so else r"[12]\d{4}"):
            return "If it is a date, declare it as date."
        if kind == "bigint" and self._all(column, r"-?\d{12,19}"):
            return (
                "If it is a timestamp, declare it by its unit: timestamp_ms, timestamp (microseconds) or timestamp_ns."
            )
        return None

    def _candidates(self, column: Sighting, spelling: Spelling) -> list[str]:
        has_clock = bool(self._count(column, "contains(t, ':')"))
        moments = ["timestamp", "timestamp_ns", "timestamptz", "time"] if has_clock else ["date"]
        if column.is_quoted or spelling.date_format or self._count(column, r"regexp_matches(t, '^[+-]?0\d|^\+\d{7}')"):
            return moments  # 00123 and +4712345678 are identifiers
        if self._all(column, "(?i)true|false"):
            return ["boolean"]
        if self._all(column, r"[+-]?\d+"):
            return ["bigint", "hugeint"]
        if self._count(column, r"regexp_full_match(t, '\d+E\d+')"):  # codes such as 1E5
            return []
        numbers = self._read(column, "double", spelling)
        scale = self._warehouse.value(rf"select max(length(regexp_extract(t, '\.(\d+)', 1))) from {numbers}") or 0
        return [*([] if scale else ["bigint"]), "double", f"decimal(38, {min(scale, 38)})", *moments]

    def _explain_text(self, column: Sighting, candidates: Sequence[str], spelling: Spelling) -> None:
        """Say so where a few values keep a column from having a type."""
        if self._all(column, r"[-+]?[\p{Sc}]? ?[-+]?[\p{Nd}][\p{Nd}.,．]* ?[\p{Sc}%]?") and self._count(
            column, r"regexp_matches(t, '[^-+0-9.,]')"
        ):
            self._notes.append(f"`{column.name}` is declared as text, since its numbers have units or unusual digits.")
            return
        for kind in candidates:
            tally = "select count(typed), count(*), min(v) filter (typed is null)"
            [(fitting, values, example)] = self._warehouse.rows(f"{tally} from {self._read(column, kind, spelling)}")
            if column.stated or fitting * 2 >= values > 0:
                self._notes.append(f"`{column.name}` is declared as text, not {kind}, since it holds {shown(example)}.")
                return


def _widest_first(stated: Sequence[str]) -> list[str]:
    """A column's type can change in mid-log. Text holds anything, and a fraction must not be cut."""
    if "varchar" in stated:
        return []

    def width(kind: str) -> tuple[int, int]:
        order = ["double", "float", "decimal", "hugeint", "bigint", "integer", "timestamp_ns", "timestamp"]
        scale = re.search(r"(\d+)\)", kind)
        return next((i for i, name in enumerate(order) if kind.partition("(")[0] == name), len(order)), -int(
            scale[1] if scale else 0
        )

    return sorted(stated, key=width)
