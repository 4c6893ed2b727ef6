"""A few of the rows behind a failure."""

from layergate.gate.findings import HIDDEN
from layergate.project.pii import Withheld
from layergate.rules.verdict import Verdict
from layergate.text import shown
from layergate.warehouse.base import QueryError, Warehouse
from layergate.warehouse.sql import any_of, literal, on_days, quote_all

SAMPLE_ROWS = 3


def sample(warehouse: Warehouse, verdict: Verdict, withheld: Withheld) -> list[list[str]]:
    """Returns the column names and then a few failing rows, or an empty list if nothing may be shown."""
    try:
        # The columns of an evidence query can come from any table, so it is not shown where there is pii.
        if verdict.failed and verdict.evidence and not withheld:
            columns = warehouse.columns(f"({verdict.evidence})")
            names, cells = columns.names, ", ".join(map(warehouse.text, columns))
            order = "" if verdict.rule.judges == "query" else f" order by {quote_all(names)}"
            query = f"select {cells} from ({verdict.evidence}){order}"
        elif (
            verdict.offending
            and (verdict.failed or (verdict.rule.quarantine and verdict.unexpected))
            and not withheld.everything
        ):
            names, query = _offending_rows(warehouse, verdict, withheld)
        else:
            return []
        found = warehouse.rows(f"{query} limit {SAMPLE_ROWS}")
    except QueryError:  # another rule's error has ended the transaction
        return []
    return (
        [[shown(name.strip()) for name in names], *([shown(cell, 40) for cell in row] for row in found)]
        if found
        else []
    )


def _offending_rows(warehouse: Warehouse, verdict: Verdict, withheld: Withheld) -> tuple[list[str], str]:
    """Returns the column names and a query for whole failing rows, with the rule's own columns first."""
    rows, own = verdict.rows, [name.lower() for name in verdict.rule.columns]
    names = sorted(rows.columns.names, key=lambda name: own.index(name.lower()) if name.lower() in own else len(own))
    cells = [literal(HIDDEN) if name in withheld else warehouse.text(rows.columns[name]) for name in names]
    aliases = ", ".join(f"c{i}" for i in range(len(cells)))
    failing = f"(select {', '.join(cells)}, {rows.day_or_null} {verdict.offending}) as failing ({aliases}, day)"
    days = verdict.days_to_report
    on_failed_day = any_of(on_days("day", filter(None, days)), "day is null" if None in days else "false")
    order = f" order by {aliases}" if verdict.rule.judges == "unique" else ""  # This shows duplicates together.
    return names, f"select {aliases} from {failing} where {on_failed_day if rows.day and days else 'true'}{order}"
