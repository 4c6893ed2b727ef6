"""Compares a candidate with the published table: schema, rows by key, and each column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from math import isclose
from typing import Any

from layergate.gate.disclosure import HIDDEN, LEFT_OUT, Disclosure
from layergate.project.pii import Withheld
from layergate.warehouse.base import ForRules
from layergate.warehouse.columns import FLOATS, NUMBERS, Columns, Kind, schema_changes
from layergate.warehouse.sql import all_of, any_of, differences, literal, quote, quote_all

EXAMPLES = 3


@dataclass(frozen=True)
class ColumnDiff:
    name: str
    rows: int
    examples: Sequence[Sequence[str | None]]
    """The key, the published value and the new one."""


@dataclass(frozen=True)
class Total:
    name: str
    published: float | Decimal
    new: float | Decimal


@dataclass(frozen=True)
class Diff:
    published_rows: int | None
    """It is None if nothing is published."""
    new_rows: int
    schema: Sequence[str] = ()
    key: Sequence[str] = ()
    """It is empty where rows are compared whole, so that a changed row counts as one removed and one added."""
    added: int = 0
    removed: int = 0
    changed: int = 0
    columns: Sequence[ColumnDiff] = field(default_factory=list)
    totals: Sequence[Total] = ()
    """The sums that differ."""

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.removed or self.changed or self.schema or self.published_rows is None)


def compare(
    warehouse: ForRules, old: str | None, new: str, key: Sequence[str], disclosure: Disclosure, untotalled: Withheld
) -> Diff:
    diff = _rows(warehouse, old, new, key, disclosure)
    return replace(diff, totals=_totals(warehouse, old, new, key, untotalled)) if old and not diff.is_empty else diff


def _totals(warehouse: ForRules, old: str, new: str, key: Sequence[str], withheld: Withheld) -> list[Total]:
    sides = {source: warehouse.columns(source) for source in (old, new)}
    names = [
        name
        for name in sides[new].names
        if all(name in columns and columns[name].kind in NUMBERS for columns in sides.values())
        if not (name in key or name in withheld or name.lower().split("_")[-1] in ("id", "key"))
    ]

    def sums(source: str) -> Sequence[Any]:
        cells = (quote(name) + "::double" * (sides[source][name].kind is not Kind.DECIMAL) for name in names)
        return warehouse.rows(f"select {', '.join(f'coalesce(sum({cell}), 0)' for cell in cells)} from {source}")[0]

    found = map(Total, names, sums(old), sums(new)) if names else ()
    return [total for total in found if not isclose(total.published, total.new, rel_tol=1e-12)]


def _rows(warehouse: ForRules, old: str | None, new: str, key: Sequence[str], disclosure: Disclosure) -> Diff:
    new_rows = warehouse.value(f"select count(*) from {new}")
    if old is None:
        return Diff(None, new_rows, added=new_rows)
    before, after = warehouse.columns(old), warehouse.columns(new)
    schema = schema_changes(*({column.name: column.type for column in side} for side in (before, after)))
    if disclosure.withheld.everything and schema:  # in a pivot, even the columns' names are values
        schema = ["the columns differ"]
    diff = Diff(warehouse.value(f"select count(*) from {old}"), new_rows, schema)
    shared = [name for name in after.names if name in before]
    # A retyped column is compared in its new type, and where that cannot hold the old value, as text.
    retyped = [name for name in shared if before[name].type != after[name].type]
    lossy = [name for name in retyped if _loses(warehouse, old, name, before, after)]
    aligned = {name: "varchar" if name in lossy else after[name].type for name in retyped}
    aligned |= {name: "varchar" for name in shared if not after[name].has_equality}
    selected = ", ".join(f"{quote(n)}::{aligned[n]} as {quote(n)}" if n in aligned else quote(n) for n in shared) or "1"
    old, new = (f"(select {selected} from {side})" for side in (old, new))
    if (
        key
        and all(name in before and name in after for name in key)
        and all(_is_unique(warehouse, side, key) for side in (old, new))
    ):
        return _by_key(warehouse, replace(diff, key=key), old, new, shared, disclosure)
    added, removed = map(int, warehouse.rows(differences(new, old, shared))[0])
    exact = [name for name in shared if after[name].kind not in FLOATS]
    if added and exact and exact != shared and all(_is_unique(warehouse, side, exact) for side in (old, new)):
        near = _by_key(warehouse, replace(diff, key=exact), old, new, shared, replace(disclosure, samples="none"))
        added, removed = near.added + near.changed, near.removed + near.changed  # without the floats' noise
    return replace(diff, added=added, removed=removed)


def _loses(warehouse: ForRules, table: str, name: str, before: Columns, after: Columns) -> bool:
    if Kind.OTHER in (before[name].kind, after[name].kind):  # where even `try_cast` can be an error
        return True
    back = f"try_cast(try_cast({quote(name)} as {after[name].type}) as {before[name].type})"
    return bool(warehouse.rows(f"select 1 from {table} where {back} is distinct from {quote(name)} limit 1"))


def _is_unique(warehouse: ForRules, table: str, key: Sequence[str]) -> bool:
    return not warehouse.rows(f"select 1 from {table} group by {quote_all(key)} having count(*) > 1 limit 1")


def _by_key(warehouse: ForRules, diff: Diff, old: str, new: str, shared: list[str], disclosure: Disclosure) -> Diff:
    same_key = all_of(*(f"a.{quote(name)} is not distinct from b.{quote(name)}" for name in diff.key))
    pairs = f"from {old} as a join {new} as b on {same_key}"
    types = warehouse.columns(new)

    def differs(name: str) -> str:
        a, b = f"a.{quote(name)}", f"b.{quote(name)}"
        # A sum of floats depends on the order of addition, which differs from build to build.
        is_noise = f"isfinite({a}) and abs({a} - {b}) <= 1e-12 * abs({a})" if types[name].kind in FLOATS else "false"
        return f"{a} is distinct from {b} and not coalesce({is_noise}, false)"

    def cell(side: str, name: str) -> str:
        if name in disclosure.withheld:
            return literal(HIDDEN)
        return (
            warehouse.text(types[name], side)
            if name in diff.key or disclosure.lists(types[name])
            else literal(LEFT_OUT)
        )

    def examples(name: str) -> list[list[str | None]]:
        names = [*diff.key, name, name]
        selected = ", ".join([*(cell("a", each) for each in names[:-1]), cell("b", name)])
        first = f"order by {', '.join(f'a.{quote(each)}' for each in diff.key)} limit {EXAMPLES}"
        found = warehouse.rows(f"select {selected} {pairs} where {conditions[name]} {first}")
        rows = (
            [text and str(disclosure.cell(each, text)) for each, text in zip(names, row, strict=True)] for row in found
        )
        return [[", ".join(filter(None, key)), was, now] for *key, was, now in rows]

    conditions = {name: differs(name) for name in shared}
    tallies = ", ".join(
        f"count(*) filter ({condition})" for condition in [any_of(*conditions.values()), *conditions.values()]
    )
    [(matched, changed, *counts)] = warehouse.rows(f"select count(*), {tallies} {pairs}")
    changes = [
        ColumnDiff(name, rows, examples(name) if disclosure.samples != "none" else [])
        for name, rows in zip(shared, counts, strict=True)
        if rows and not disclosure.withheld.everything
    ]
    return replace(
        diff,
        added=diff.new_rows - matched,
        removed=(diff.published_rows or 0) - matched,
        changed=changed,
        columns=changes,
    )
