"""The rows of files that nobody has declared yet, as text in a DuckDB of our own, and the questions to ask of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from layergate.landing.folder import LandedFile
from layergate.landing.reading import in_batches, read_file
from layergate.landing.sniffer import SniffedFiles, blaming
from layergate.landing.values import BLANKS, Spelling, conversion
from layergate.text import count
from layergate.warehouse.columns import Column
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal

_DAY = "_change.day"
SAMPLE = 2_000
TYPED_ROWS = 250_000
"""Files that state every type are read only this far, for hints."""


class Values:
    """One column's values, without surrounding blanks and spellings of NULL. Most questions end at the first no."""

    def __init__(self, database: DuckDB, rows: str, name: str, nulls: Sequence[str]) -> None:
        self._database, self._rows, self._name = database, rows, name
        self._answers: dict[str, str | None] = {}
        values = f"(select {name} as x from {rows} where {name} is not null)"
        if database.value(
            f"select count(distinct x) * 2 < count(*) or count(*) < {SAMPLE} from (from {values} limit 20000)"
        ):
            values = database.create_temp_table(f"select distinct x from {values}")
        spellings = ", ".join(map(literal, ["", *nulls]))
        is_odd = " or ".join(
            [f"x in ({spellings})", *(f"{end}_with(x, {literal(b)})" for end in ("starts", "ends") for b in BLANKS)]
        )
        self.nulls: set[str] = set()
        """The spellings of NULL that it holds."""
        if database.rows(f"from {values} where {is_odd} limit 1"):
            trimmed = f"(select trim(x, {literal(BLANKS)}) as x from {values})"
            self.nulls = {
                null for (null,) in database.rows(f"select distinct x from {trimmed} where x in ({spellings})")
            }
            values = database.create_temp_table(f"from {trimmed} where x not in ({spellings})")
        self._values = values

    @cached_property
    def is_full(self) -> bool:
        return not self.nulls and not self._database.rows(f"from {self._rows} where {self._name} is null limit 1")

    def sample(self) -> list[str]:
        return [x for (x,) in self._database.rows(f"select distinct x from (from {self._values} limit {SAMPLE})")]

    def example(self, pattern: str | None = None) -> str | None:
        return self._first(f"{self._values} where {_matches(pattern) if pattern else 'true'}")

    def all_match(self, pattern: str) -> bool:
        """Whether it has values, and they all match."""
        return self.example() is not None and self._first(f"{self._values} where not {_matches(pattern)}") is None

    def are_numbers(self, spelling: Spelling) -> bool:
        """By their form. Whether a type holds them is another question."""
        point, group = f"[{spelling.decimal_mark}]", f"[{spelling.thousands_mark}]".replace(" ", " \u00a0\u202f")
        plain = rf"[+-]?(\d+{point}?\d*|{point}\d+)([eE][+-]?\d+)?"
        grouped = rf"{plain}|[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+({point}\d*)?"
        return self.all_match(plain) or (bool(spelling.thousands_mark) and self.all_match(grouped))

    def scales(self, spelling: Spelling) -> tuple[int, int]:
        """The fewest and the most digits that follow a decimal mark. Words count as having none."""
        mark = literal(spelling.decimal_mark)
        scale = f"if(contains(x, {mark}) and x < ':', strlen(x) - strpos(x, {mark}), 0)"
        return self._database.rows(f"select min({scale}), max({scale}) from {self._values}")[0]

    def fit(self, kind: str, spelling: Spelling) -> bool:
        return self.misfit(kind, spelling) is None

    def misfit(self, kind: str, spelling: Spelling) -> str | None:
        return self._first(f"{self._typed(self._values, kind, spelling)} where v is null")

    def mostly_fit(self, kind: str, spelling: Spelling) -> bool:
        typed = self._typed(f"(from {self._values} limit {SAMPLE})", kind, spelling)
        return self._database.value(f"select count(v) * 2 >= count(*) from {typed}")

    def _typed(self, values: str, kind: str, spelling: Spelling) -> str:
        for step in conversion("x", Column("", self._database.type_name(kind) or "VARCHAR"), spelling):
            values = f"(select *, {step} from {values})"
        return values

    def _first(self, rows: str) -> str | None:
        if rows not in self._answers:
            self._answers[rows] = next((x for (x,) in self._database.rows(f"select x from {rows} limit 1")), None)
        return self._answers[rows]


class Rows:
    def __init__(self, database: DuckDB, names: Sequence[str]) -> None:
        self.database = database
        self._places = {name: f"c{place}" for place, name in enumerate(names)}
        columns = ", ".join(f"null::varchar as {place}" for place in self._places.values())
        self._table = database.create_temp_table(f"select {columns}, null::date as day limit 0")

    def add(self, batch: pa.Table) -> None:
        present = {place: batch[name] for name, place in self._places.items() if name in batch.column_names}
        with self.database.scratch():
            self.database.run(
                f"insert into {self._table} by name from {self.database.register(**present, day=batch[_DAY])}"
            )

    def values(self, name: str, nulls: Sequence[str]) -> Values:
        return Values(self.database, self._table, self._places[name], nulls)

    def repeat_keys(self, key: Sequence[str]) -> bool:
        """Whether each day has each key once, and, over all days, most keys of one day come again on the next."""
        if not key or self.database.value(f"select count(distinct day) from {self._table}") < 2:
            return False
        keys = ", ".join(self._places[name] for name in key)
        return bool(
            self.database.value(
                f"""select count_if(step = 0) = 0 and 3 * count_if(step = 1) >= 2 * count_if(n < last) from (
                    select n, lead(n) over (partition by key order by n) - n as step, max(n) over () as last from (
                        select hash({keys}) as key, dense_rank() over (order by day) as n
                        from {self._table} where day is not null
                    )
                )"""
            )
        )


@contextmanager
def read_rows(files: Sequence[LandedFile], found: SniffedFiles, progress: Callable[[str], None]) -> Iterator[Rows]:
    layout = found.as_text()
    is_typed = found.spec.format == "parquet" and all(len(column.stated) == 1 for column in found.columns.values())

    def tables() -> Iterator[pa.Table]:
        done = 0
        for number, file in enumerate(files, start=1):
            with blaming(file, found.spec):
                for table in read_file(file, layout):
                    yield table.append_column(_DAY, pa.repeat(pa.scalar(file.day, pa.date32()), len(table)))
                    done += len(table)
                    progress(f"read {count(done, 'row')}, in file {number:,} of {len(files):,}")
                    if is_typed and done >= TYPED_ROWS:
                        return

    with TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as connection:
        rows = Rows(DuckDB(connection), [field.name for field in layout.fields])
        for batch in in_batches(tables()):
            rows.add(batch)
        yield rows


def _matches(pattern: str) -> str:
    return f"regexp_full_match(x, {literal(pattern)})"
