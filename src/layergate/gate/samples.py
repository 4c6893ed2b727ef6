"""A few of the rows behind a failure."""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial

from layergate.gate.disclosure import HIDDEN, Disclosure, column_names
from layergate.rules.queries import filled
from layergate.rules.verdict import Verdict
from layergate.text import shown
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.columns import Column
from layergate.warehouse.sql import any_of, literal, on_days, quote_all

SAMPLE_ROWS = 3


def sample(warehouse: Warehouse, verdict: Verdict, disclosure: Disclosure) -> list[list[str]]:
    """Returns the column names and then a few failing rows, or an empty list if nothing may be shown."""
    try:
        # The columns of an evidence query can come from any table, so it is not shown where there is pii.
        if verdict.failed and verdict.evidence and not disclosure.withheld:
            return _evidence(warehouse, verdict, disclosure)
        if verdict.offending and (verdict.failed or (verdict.rule.quarantine and verdict.unexpected)):
            return _offending_rows(warehouse, verdict, disclosure)
    except QueryError:  # another rule's error has ended the transaction
        pass
    return []


def cells(warehouse: Warehouse, columns: Sequence[Column], disclosure: Disclosure) -> str:
    """A select list of the columns as text."""
    return ", ".join(literal(HIDDEN) if c.name in disclosure.withheld else warehouse.text(c) for c in columns)


def fetched(warehouse: Warehouse, names: Sequence[str], query: str, disclosure: Disclosure) -> list[list[str]]:
    """Makes the sample from a query that selects these columns as text."""
    found = warehouse.rows(f"{query} limit {SAMPLE_ROWS}") if names else []
    rows = [
        [shown(disclosure.cell(name, _text(value)), 40) for name, value in zip(names, row, strict=True)]
        for row in found
    ]
    return [[shown(name.strip()) for name in names], *rows] if rows else []


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _evidence(warehouse: Warehouse, verdict: Verdict, disclosure: Disclosure) -> list[list[str]]:
    columns, is_users = warehouse.columns(f"({verdict.evidence})"), verdict.rule.judges == "query"
    proven = partial(_in_query, warehouse, verdict, columns.names) if is_users else lambda _: columns.types.keys()
    names = disclosure.sampled(columns.names, proven)
    order = "" if is_users else f" order by {quote_all(names)}"
    selected = cells(warehouse, [columns[name] for name in names], disclosure)
    return fetched(warehouse, names, f"select {selected} from ({verdict.evidence}){order}", disclosure)


def _in_query(warehouse: Warehouse, verdict: Verdict, outputs: Sequence[str], identifying: Set[str]) -> set[str]:
    """The outputs of a rule's own SQL that hold only the key, the day and what it checks."""
    from layergate.lineage.checked import checked_outputs, names_in  # imports sqlglot

    expectation, rows, dialect = verdict.rule.expectation, replace(verdict.rows, source="batch"), warehouse.dialect.name

    def proven(sql: str, names: Sequence[str], allowed: Set[str]) -> set[str]:
        query = warehouse.transpile(f"select * from {filled(sql, rows, warehouse)}")
        return checked_outputs(query, dialect, names, allowed)

    if hasattr(expectation, "unexpected_rows_query"):
        return proven(expectation.unexpected_rows_query, outputs, identifying)
    # A comparison checks all that it names. Its first output tells the side, and the sides line up by position.
    base, other = expectation.base_query, expectation.comparison_query
    compared = {*identifying, *names_in(base, dialect), *names_in(other, dialect)}
    side, *ours = map(str.lower, outputs)
    theirs = [name.lower() for name in warehouse.columns(filled(other, verdict.rows, warehouse)).names]
    in_base, in_other = proven(base, ours, compared), proven(other, theirs, compared)
    return {side, *(name for name, its in zip(ours, theirs, strict=False) if name in in_base and its in in_other)}


def _offending_rows(warehouse: Warehouse, verdict: Verdict, disclosure: Disclosure) -> list[list[str]]:
    """The rule's own columns come first."""
    rows, own = verdict.rows, [name.lower() for name in verdict.rule.columns]
    names = disclosure.sampled(rows.columns.names, lambda identifying: identifying | _checked(warehouse, verdict))
    names.sort(key=lambda name: own.index(name.lower()) if name.lower() in own else len(own))
    selected = {f"layergate_c{i}": cells(warehouse, [rows.columns[name]], disclosure) for i, name in enumerate(names)}
    aliases, named = ", ".join(selected), (f"{cell} as {alias}" for alias, cell in selected.items())
    failing = f"(select {', '.join([*named, rows.day_or_null])} as day {verdict.offending}) as failing"
    days = verdict.days_to_report
    on_failed_day = any_of(on_days("day", filter(None, days)), "day is null" if None in days else "false")
    order = f" order by {aliases}" if verdict.rule.judges == "unique" else ""  # This shows duplicates together.
    query = f"select {aliases} from {failing} where {on_failed_day if rows.day and days else 'true'}{order}"
    return fetched(warehouse, names, query, disclosure)


def _checked(warehouse: Warehouse, verdict: Verdict) -> Set[str]:
    own, condition = column_names(verdict.rule.columns), getattr(verdict.rule.expectation, "condition", None)
    if not isinstance(condition, str):
        return own
    from layergate.lineage.checked import names_in  # imports sqlglot

    return own | names_in(condition, warehouse.dialect.name)
