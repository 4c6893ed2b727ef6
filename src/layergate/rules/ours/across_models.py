"""Rules that compare a model with one of its ancestors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from great_expectations.compatibility import pydantic

from layergate.errors import UserError
from layergate.rules.metrics.aggregates import number, summed
from layergate.rules.metrics.domain import Domain, Measure, Rows, Unsupported, Value, comparable, known
from layergate.rules.metrics.row_tests import RowTest
from layergate.rules.ours.base import LayergateExpectation, Metrics, Needs, Share, listed
from layergate.rules.ours.values import ColumnRule
from layergate.text import count
from layergate.warehouse.columns import FLOATS, NUMBERS, Kind
from layergate.warehouse.sql import all_of, literal, on_days, quote, quote_all


def _other(domain: Domain, model: str) -> Domain:
    other = domain.rows.tables(model)
    columns = domain.warehouse.columns(other.sql)
    partition = columns.partition(other.partition)
    day = partition.day(domain.rows.timezone) if partition else None
    return Domain(domain.warehouse, Rows(other.sql, columns, domain.rows.timezone, day))


def _alike(ours: Value, theirs: Value) -> tuple[str, str]:
    """Keys of different types are compared as text. A cast could fail, or take '007' for 7."""
    try:
        comparable([ours, theirs])
    except Unsupported:
        return f"{ours}::varchar", f"{theirs}::varchar"
    return ours.sql, theirs.sql


class ExpectColumnValuesToExistIn(ColumnRule):
    """Keys that another model lacks. NULLs are skipped."""

    model: str
    other_column: str | None = None

    def test(self, domain: Domain) -> RowTest:
        value, other = domain.value(self.column), _other(domain, self.model)
        if (name := self.other_column or self.column) not in other.rows.columns:
            raise UserError(f"{self.model} has no column `{name}`. Name its key in `other_column`.")
        ours, theirs = _alike(value, other.value(name))
        keys = f"select {theirs} from {other.rows.source} where {theirs} is not null"
        return replace(self.on_values(domain, value, f"{ours} not in ({keys})"), is_join=True)

    def says(self, words: Mapping[str, str]) -> str:
        return f"{self.column} must exist in {self.model}.{self.other_column or self.column}"


class ExpectTotalsToMatch(LayergateExpectation):
    """A sum here, with the rows in quarantine, against a sum in another model, group by group.

    Without `column`, this side counts its rows. So does the other, if it has no such column or `other_column` is `*`.
    """

    model: str
    column: str | None = None
    other_column: str | None = None
    group_by: list[str] = []
    tolerance: Share = 0
    absolute_tolerance: float = pydantic.Field(0, ge=0)

    _listed = listed("group_by")

    def needs(self, domain: Domain) -> Needs:
        rows, other = domain.rows, _other(domain, self.model)
        if rows.day and not other.rows.day:
            raise UserError(f"{self.model} has no partition column to match these days. Add `meta: {{scope: table}}`.")
        keys = [(rows.day, other.rows.day)] if rows.day else [("null::date", "null::date")]
        keys += [_alike(domain.value(name), other.value(name)) for name in self.group_by]
        names = [quote(name) for name in ["layergate day", *self.group_by]]
        same_days = on_days(str(other.rows.day), [day for day in rows.days if day]) if rows.day else "true"

        key_list = ", ".join(names)

        def totals(side: int, where: Domain, column: str | None, condition: str) -> str:
            grouping = ", ".join(str(position) for position in range(1, len(names) + 1))
            selected = [f"{key[side]} as {name}" for key, name in zip(keys, names, strict=True)]
            selected += [f"{_total(where, column) if i == side else 'null'} as total_{i}" for i in (0, 1)]
            return f"select {', '.join(selected)} from {where.rows.source} where {condition} group by {grouping}"

        judged = on_days(rows.day, [day for day in rows.days if day]) if rows.day else "true"
        held = f"(select * from {rows.held} where {all_of(domain.within, judged)})" if rows.held else None
        if held:
            own = quote_all(rows.columns.names)
            both = f"(select {own} from {rows.source} union all select {own} from {held})"
            domain = replace(domain, rows=replace(rows, source=both))
        theirs = self.other_column or (self.column if self.column and self.column in other.rows.columns else "*")
        here = totals(0, domain, self.column, domain.within)
        there = totals(1, other, None if theirs == "*" else theirs, same_days)
        groups = domain.warehouse.cache(
            f"select {key_list}, coalesce(max(total_0), 0) as total_here, coalesce(max(total_1), 0) as total_there "
            f"from ({here} union all {there}) group by {key_list}"
        )
        gap = "abs(total_here - total_there)"
        # Sums of floats depend on the order of addition, so their last digits do not count.
        sums = [each.value(name) for each, name in ((domain, self.column), (other, theirs)) if name and name != "*"]
        noise = "1e-12 * abs(total_there)" if any(value.kind in FLOATS for value in sums) else "0"
        allowed = (literal(float(self.absolute_tolerance)), f"{literal(float(self.tolerance))} * abs(total_there)")
        differs = all_of(*(f"{gap} > {allowance} + {noise}" for allowance in allowed))
        tallies = f"select {names[0]}, count_if({differs}), count(*) from {groups} group by 1"
        shown = [*([f'{names[0]} as "day "'] if rows.day else []), *names[1:], "total_here", "total_there"]
        evidence = f"select {', '.join(shown)} from {groups} where {differs}"
        measures = {
            "groups": Measure(tallies, lambda found: found or [0, 0], is_query=True),
            "held": Measure(held and f"select {rows.day_or_null}, count(*) from {held} group by 1", is_query=True),
            "theirs": known("row count" if theirs == "*" else f"sum of {theirs}"),
        }
        return Needs(measures, evidence=evidence)

    def decide(self, metrics: Metrics) -> tuple[bool, dict[str, Any]]:
        differing, groups = metrics["groups"]
        note = f"{differing:,} of {count(groups, 'total')} differ"
        note += f" from its {metrics['theirs']}" if self.column and not self.other_column else ""
        note += f", counting {count(metrics['held'], 'quarantined row')}" if metrics["held"] else ""
        return differing == 0, {"observed_value": differing, "unexpected_count": differing, "note": note}

    def says(self, words: Mapping[str, str]) -> str:
        names = (self.column, None if self.other_column == "*" else self.other_column)
        here, there = (f"the sum of {name}" if name else "the row count" for name in names)
        there = "the total" if self.column and not self.other_column else there
        grouped = f" for each {', '.join(self.group_by)}" if self.group_by else ""
        within = f", within {self.tolerance * 100:.10g}%" if self.tolerance else ""
        within += f"{' or' if within else ', within'} {words['absolute_tolerance']}" if self.absolute_tolerance else ""
        return f"{here} must match {there} in {self.model}{grouped}{within}"


def _total(domain: Domain, column: str | None) -> str:
    if column is None:
        return "count(*)"
    value = domain.value(column)
    if value.kind not in {*NUMBERS, Kind.BOOLEAN}:
        raise UserError(f"It needs numbers, and `{column}` is {domain.rows.columns[column].type}.")
    return summed(number(domain, column))
