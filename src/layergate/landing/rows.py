"""The values of files that nobody has declared yet, as text in a DuckDB of our own, and the questions to ask."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layergate.landing.arrays import evaluated, joined
from layergate.landing.values import BLANKS, Spelling, conversion
from layergate.warehouse.columns import Column
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import literal

SAMPLE = 2_000
VALUES_AT_ONCE = 20_000
"""Neighbouring columns with no more values than these are asked each question together, as a query costs more."""


@dataclass
class Values:
    """One column's values, without surrounding blanks and spellings of NULL. Most questions end at the first no."""

    rows: "Rows"
    place: int
    size: int = 0
    filled: int = 0
    nulls: set[str] = field(default_factory=set)
    """The spellings of NULL that it holds."""
    sample: list[str] = field(default_factory=list)
    group: range = range(0)

    @property
    def is_full(self) -> bool:
        return self.filled == self.rows.size

    def example(self, pattern: str | None = None) -> str | None:
        return self._first(f"{{}} where {_matches(pattern)}") if pattern else next(iter(self.sample), None)

    def all_match(self, pattern: str) -> bool:
        """Whether it has values, and they all match."""
        return bool(self.sample) and self._first(f"{{}} where not {_matches(pattern)}") is None

    def are_numbers(self, spelling: Spelling) -> bool:
        """By their form. Whether a type holds them is another question."""
        point, group = f"[{spelling.decimal_mark}]", f"[{spelling.thousands_mark}]".replace(" ", " \u00a0\u202f")
        plain = rf"[+-]?(\d+{point}?\d*|{point}\d+)([eE][+-]?\d+)?"
        grouped = rf"{plain}|[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+({point}\d*)?"
        return self.all_match(grouped if spelling.thousands_mark else plain)

    def scales(self, spelling: Spelling) -> tuple[int, int]:
        """The fewest and the most digits that follow a decimal mark. Words count as having none."""
        mark = literal(spelling.decimal_mark)
        scale = f"if(contains(x, {mark}) and x < ':', strlen(x) - strpos(x, {mark}), 0)"
        return self._ask(f"select place, (min({scale}), max({scale})) from {{}} group by place")

    def fit(self, kind: str, spelling: Spelling) -> bool:
        return self.misfit(kind, spelling) is None

    def misfit(self, kind: str, spelling: Spelling) -> str | None:
        return self._first(f"{self._typed('{}', kind, spelling)} where v is null")

    def mostly_fit(self, kind: str, spelling: Spelling) -> bool:
        typed = self._typed(f"(from {{}} limit {VALUES_AT_ONCE})", kind, spelling)
        return bool(self._ask(f"select place, count(v) * 2 >= count(*) from {typed} group by place"))

    def _typed(self, values: str, kind: str, spelling: Spelling) -> str:
        for step in conversion("x", Column("", self.rows.database.type_name(kind) or "VARCHAR"), spelling):
            values = f"(select *, {step} from {values})"
        return values

    def _first(self, rows: str) -> str | None:
        is_alone = len(self.group) == 1
        return self._ask(
            f"select place, x from {rows} limit 1" if is_alone else f"select place, min(x) from {rows} group by 1"
        )

    def _ask(self, query: str) -> Any:
        values = f"(from {self.rows.table} where place between {self.group[0]} and {self.group[-1]})"
        return self.rows.answers(query.replace("from {}", f"from {values}")).get(self.place)


class Rows:
    def __init__(self, database: DuckDB, names: Sequence[str], nulls: Sequence[str], key: Sequence[str]) -> None:
        self.database, self.size, self._nulls, self._key = database, 0, pa.array(["", *nulls]), key
        self.values = {name: Values(self, place) for place, name in enumerate(names)}
        self.table = database.create_temp_table("select 0 as place, '' as x limit 0")
        self._keys = database.create_temp_table("select hash(0) as key, null::date as day limit 0")
        self._answers: dict[str, dict[int, Any]] = {}

    def fill(self, batches: Iterable[tuple[date | None, pa.RecordBatch]]) -> None:
        for texts in joined(self._noted(day, batch) for day, batch in batches):
            self._store(texts)
        group: list[Values] = []
        for values in self.values.values():
            group = [*group, values] if sum(each.size for each in group) + values.size <= VALUES_AT_ONCE else [values]
            places = range(group[0].place, values.place + 1)
            for each in group:
                each.group = places

    def _noted(self, day: date | None, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Notes the batch's keys, and gives every column as text."""
        present, nulls = set(batch.column_names), pa.nulls(len(batch), pa.string())
        if day and self._key and present.issuperset(self._key):
            self._insert(self._keys, f"hash(*columns(*)), {literal(day)}", batch.select(self._key))
        return pa.record_batch({name: _texts(batch[name]) if name in present else nulls for name in self.values})

    def _store(self, rows: pa.Table) -> None:
        parts = []
        self.size += len(rows)
        for name, values in self.values.items():
            texts = pc.utf8_trim(rows[name].combine_chunks().drop_null(), BLANKS)
            if (is_null := pc.is_in(texts, self._nulls)).true_count:
                values.nulls |= set(texts.filter(is_null).unique().to_pylist())
                texts = texts.filter(pc.invert(is_null))
            values.filled += len(texts)
            start = texts[:VALUES_AT_ONCE].unique()
            texts = texts.unique() if len(start) * 2 < min(len(texts), VALUES_AT_ONCE) else texts
            values.sample = (values.sample or start[:SAMPLE].to_pylist())[:SAMPLE]
            values.size += len(texts)
            parts.append(pa.record_batch({"place": np.full(len(texts), values.place, np.int32), "x": texts}))
        self._insert(self.table, "*", pa.Table.from_batches(parts).combine_chunks())

    def _insert(self, table: str, selected: str, rows: pa.Table) -> None:
        with self.database.scratch():
            source = self.database.register(**{f"c{place}": column for place, column in enumerate(rows.columns)})
            self.database.run(f"insert into {table} select {selected} from {source}")

    def answers(self, query: str) -> dict[int, Any]:
        if query not in self._answers:
            self._answers[query] = dict(self.database.rows(query))
        return self._answers[query]

    def repeat_keys(self) -> bool:
        """Whether each day has each key once, and, over all days, most keys of one day come again on the next."""
        return self.database.value(f"select count(distinct day) from {self._keys}") > 1 and self.database.value(
            f"""select count_if(step = 0) = 0 and 3 * count_if(step = 1) >= 2 * count_if(n < last) from (
                select n, lead(n) over (partition by key order by n) - n as step, max(n) over () as last
                from (select key, dense_rank() over (order by day) as n from {self._keys})
            )"""
        )


@contextmanager
def own_database() -> Iterator[DuckDB]:
    with TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as connection:
        yield DuckDB(connection)


def _texts(column: pa.Array) -> pa.Array:
    return column if column.type == pa.string() else evaluated("x::varchar", column)


def _matches(pattern: str) -> str:
    return f"regexp_full_match(x, {literal(pattern)})"
