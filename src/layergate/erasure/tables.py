"""Finds the erased rows of one table, in the warehouse or in a release, and takes them out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from layergate.erasure.traces import Copy, Traces
from layergate.landing.erasures import Erasure, ErasureKey, Hashes
from layergate.project.nodes import Node
from layergate.warehouse.base import Warehouse
from layergate.warehouse.columns import NUMBERS, Column, Kind
from layergate.warehouse.duck import DuckDB
from layergate.warehouse.sql import all_of, any_of, quote


@dataclass(frozen=True)
class Edit:
    """What an erasure does to one table. A row that only looks an erased one up stays, without what it took."""

    table: str
    to_delete: str
    to_blank: str
    blanked: Sequence[str]
    is_complete: bool
    """Whether the table has columns by which all such rows are known."""

    @property
    def condition(self) -> str:
        return any_of(self.to_delete, self.to_blank)

    def count(self, warehouse: Warehouse) -> int:
        is_idle = self.condition == "false"
        return 0 if is_idle else warehouse.value(f"select count(*) from {self.table} where {self.condition}")

    def apply(self, warehouse: Warehouse) -> None:
        if self.to_delete != "false":
            warehouse.delete(self.table, self.to_delete)
        if self.to_blank != "false":
            nulls = ", ".join(f"{quote(name)} = null" for name in self.blanked)
            warehouse.run(f"update {self.table} set {nulls} where {self.to_blank}")


@dataclass(frozen=True)
class Finder:
    """The hashes are compared in the embedded database, so their key reaches no server."""

    warehouse: Warehouse
    embedded: DuckDB
    traces: Traces
    key: ErasureKey

    def edit(self, node: Node, table: str, erasure: Erasure) -> Edit:
        columns = self.warehouse.columns(table)
        copies, blanked = self.traces.copies(node, columns.names), self.traces.to_blank(node, columns.names)
        deleting, blanking, is_complete = list[str](), list[str](), False
        for hashes in erasure.hashes:
            for names in ways(copies, hashes.columns):
                is_own = not any(copies[name].is_joined for name in names)
                deletes = is_own and (node.id in self.traces.made_of_rows or not blanked)
                if deletes or blanked:
                    found = self._holds(table, [columns[name] for name in names], copies, hashes)
                    (deleting if deletes else blanking).append(found)
                    is_complete = True
        if deleting and node.id in self.traces.made_of_rows:  # its other columns are about other people
            blanking = []
        has_values = any_of(*(f"{quote(name)} is not null" for name in blanked))
        to_blank = any_of(*blanking)
        return Edit(
            table,
            any_of(*deleting),
            all_of(to_blank, has_values) if to_blank != "false" else "false",
            blanked,
            is_complete,
        )

    def keys(self, node: Node, table: str, values: Hashes, key: Sequence[str]) -> Iterator[Hashes]:
        """The keys of the rows that hold the values, if the table has both as the source wrote them."""
        columns = self.warehouse.columns(table)
        copies = self.traces.copies(node, columns.names) if node.id in self.traces.reading_once else {}
        own = {name: copy for name, copy in copies.items() if not copy.is_joined}
        exact = {name: copy for name, copy in own.items() if not copy.is_respelled}
        for names, key_names in list(product(ways(own, values.columns), ways(exact, key)))[:1]:
            holds = self._holds(table, [columns[name] for name in names], copies, values)
            yield self.key.hashes(self.embedded, self._distinct(table, [columns[n] for n in key_names], holds), key)

    def _holds(self, table: str, columns: Sequence[Column], copies: Mapping[str, Copy], hashes: Hashes) -> str:
        """The condition for these columns to hold one of the values."""
        embedded, values = self.embedded, self._distinct(table, columns, "true")
        has_lost_zeros = any(each.kind in NUMBERS and self.traces.is_text(copies[each.name].of) for each in columns)
        is_loose = has_lost_zeros or any(copies[each.name].is_respelled for each in columns)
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


def ways(copies: Mapping[str, Copy], wanted: Sequence[str]) -> list[tuple[str, ...]]:
    """Each choice of a table's columns that copy these columns of the source."""
    return list(product(*([name for name, copy in copies.items() if copy.of == each.lower()] for each in wanted)))
