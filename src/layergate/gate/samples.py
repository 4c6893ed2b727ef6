"""A few of the rows behind a failure."""

from layergate.engine.sql import literal, quote
from layergate.engine.warehouse import QueryError, Warehouse
from layergate.gate.findings import HIDDEN
from layergate.project.pii import Withheld
from layergate.rules.verdict import Verdict
from layergate.text import shown

SAMPLE_ROWS = 3


def sample(warehouse: Warehouse, verdict: Verdict, withheld: Withheld) -> list[list[str]]:
    """Column names, then rows. Empty where there is nothing that may be shown."""
    try:
        if verdict.failed and verdict.evidence and not withheld:  # whose columns can come from anywhere
            names = warehouse.columns(f"({verdict.evidence})").names
            query = f"select [{', '.join(f'{quote(name)}::varchar' for name in names)}] from ({verdict.evidence})"
        elif (
            verdict.offending
            and (verdict.failed or (verdict.rule.quarantine and verdict.unexpected))
            and not withheld.everything
        ):
            names, query = _offending_rows(verdict, withheld)
        else:
            return []
        found = warehouse.rows(f"{query} limit {SAMPLE_ROWS}")
    except QueryError:  # another rule's error has ended the transaction
        return []
    return (
        [[shown(name.strip()) for name in names], *([shown(cell, 40) for cell in row] for (row,) in found)]
        if found
        else []
    )


def _offending_rows(verdict: Verdict, withheld: Withheld) -> tuple[list[str], str]:
    """Whole rows, with the rule's own columns first."""
    rows, own = verdict.rows, [name.lower() for name in verdict.rule.columns]
    names = sorted(rows.columns.names, key=lambda name: own.index(name.lower()) if name.lower() in own else len(own))
    cells = ", ".join(literal(HIDDEN) if name in withheld else f"{quote(name)}::varchar" for name in names)
    failing = f"select [{cells}] as cells, {rows.day_or_null} as day {verdict.offending}"
    days = f"[{', '.join(map(literal, verdict.unwaived or verdict.failed))}]::date[]"
    on_failed_day = f"list_position({days}, day) is not null" if rows.day and verdict.failed else "true"
    order = " order by cells" if verdict.rule.judges == "unique" else ""  # so that twins are shown together
    return names, f"select cells from ({failing}) where {on_failed_day}{order}"
