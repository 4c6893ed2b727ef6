"""Finds the erased rows of one table, in the warehouse or in a release, and takes them out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from layergate.erasure.receipt import Rows
from layergate.erasure.traces import Copy, Traces
from layergate.landing.erasures import Erasure, ErasureKey, Hashes
from layergate.project.nodes import Node
from layergate.text import some
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import NUMBERS, Column, Columns, Kind
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import all_of, any_of, quote

Way = Sequence[tuple[str, Copy]]
"""Columns of a table, each with what it copies."""


@dataclass(frozen=True)
class Edit:
    """What an erasure does to one table. A row that only looks an erased one up stays, without what it took."""

    table: str
    to_delete: str
    to_blank: Mapping[tuple[str, ...], str]
    """The condition of the rows in which these columns become NULL."""
    is_complete: bool
    """Whether all such rows are known by its columns, and can be edited."""
    guarded: Sequence[str] = ()
    """The columns that should become NULL in some row, which a check that blocks may not allow."""

    @property
    def obstacle(self) -> str:
        if self.guarded:
            return f"a check that blocks may not allow NULL in {some(self.guarded)}"
        return "no column is known to hold the erased column or the source's key"

    @property
    def condition(self) -> str:
        return any_of(self.to_delete, *self.to_blank.values())

    def count(self, warehouse: Warehouse) -> Rows:
        def rows(condition: str) -> int:
            query = f"select count(*) from {self.table} where {condition}"
            return 0 if condition == "false" else warehouse.value(query)

        deleted = rows(self.to_delete)
        edited = rows(self.condition) if self.to_blank else deleted
        return Rows(deleted, edited - deleted, frozenset(name for names in self.to_blank for name in names))

    def apply(self, warehouse: Warehouse) -> None:
        if self.to_delete != "false":
            warehouse.delete(self.table, self.to_delete)
        cases: dict[str, list[str]] = {}
        for names, condition in self.to_blank.items():
            for name in map(quote, names):
                cases.setdefault(name, []).append(condition)
        if cases:  # at once, since a condition can read a column that becomes NULL
            nulls = ", ".join(f"{n} = case when {any_of(*each)} then null else {n} end" for n, each in cases.items())
            warehouse.run(f"update {self.table} set {nulls} where {any_of(*self.to_blank.values())}")


@dataclass(frozen=True)
class Finder:
    """The hashes are compared in the embedded database, so their key reaches no server."""

    warehouse: Warehouse
    embedded: DuckDB
    traces: Traces
    key: ErasureKey

    def edit(self, node: Node, table: str, erasure: Erasure) -> Edit:
        traces, columns = self.traces, self.warehouse.columns(table)
        deleting, blanking, guarded, is_known = list[str](), dict[tuple[str, ...], str](), list[str](), False
        for hashes in erasure.hashes:
            for way in ways(traces.copies(node, columns.names), hashes.columns):
                is_own = all(traces.owns(node, copy) for _, copy in way)
                names = traces.to_blank(node, columns, frozenset().union(*(copy.lookup for _, copy in way)))
                is_own_key = node.id in traces.made_of_rows and not any(copy.lookup for _, copy in way)
                if not is_own and (is_own_key or not names):  # in a row of the source, about someone else
                    continue
                is_known, found = True, self._holds(table, columns, way, hashes)
                if is_own:
                    deleting.append(found)
                elif found != "false":
                    found = all_of(found, any_of(*(f"{quote(name)} is not null" for name in names)))
                    if not traces.is_checked(node, names, columns.names):
                        blanking[tuple(names)] = any_of(blanking.get(tuple(names), "false"), found)
                    elif self.warehouse.rows(f"select 1 from {table} where {found} limit 1"):
                        guarded += names
        return Edit(table, any_of(*deleting), blanking, is_known and not guarded, sorted(set(guarded)))

    def keys(self, node: Node, table: str, values: Hashes, key: Sequence[str]) -> Iterator[Hashes]:
        """The keys of the rows that hold the values, if the table has both as the source wrote them."""
        columns = self.warehouse.columns(table)
        copies = self.traces.copies(node, columns.names) if node.id in self.traces.reading_once else []
        own = [(name, copy) for name, copy in copies if not copy.is_joined]
        exact = [(name, copy) for name, copy in own if not copy.is_respelled]
        for way, keyed in list(product(ways(own, values.columns), ways(exact, key)))[:1]:
            found = self._distinct(
                table, [columns[name] for name, _ in keyed], self._holds(table, columns, way, values)
            )
            yield self.key.hashes(self.embedded, found, key)

    def _holds(self, table: str, every: Columns, way: Way, hashes: Hashes) -> str:
        """The condition for these columns to hold one of the values."""
        columns = [every[name] for name, _ in way]
        embedded, values = self.embedded, self._distinct(table, columns, "true")
        has_lost_zeros = any(every[name].kind in NUMBERS and self.traces.is_text(copy.of) for name, copy in way)
        is_loose = has_lost_zeros or any(copy.is_respelled for _, copy in way)
        matches = self.key.matches(embedded, list(embedded.columns(values)), hashes, is_loose=is_loose)
        found = embedded.create_temp_table(f"select * from {values} where {matches}")
        if not embedded.value(f"select count(*) from {found}"):
            return "false"
        same = all_of(*(f"_lg_erased_{n} = {self._cell(each)}" for n, each in enumerate(columns)))
        return f"exists (select 1 from {self.warehouse.upload(embedded, found)} where {same})"

    def _distinct(self, table: str, columns: Sequence[Column], condition: str) -> str:
        cells = ", ".join(f"{self._cell(each)} as _lg_erased_{n}" for n, each in enumerate(columns))
        return self.warehouse.download(f"(select distinct {cells} from {table} where {condition})", self.embedded)

    def _cell(self, column: Column) -> str:
        return self.warehouse.text(column) if column.kind is Kind.TEXT else quote(column.name)


def ways(copies: Way, wanted: Sequence[str]) -> list[Way]:
    """Each choice of a table's columns that copy these columns of the source."""
    return list(product(*([(name, copy) for name, copy in copies if copy.of == each.lower()] for each in wanted)))
