"""GX's two expectations that take SQL. Both are decided from counts, so no result is too large to compare."""

from great_expectations.expectations import Expectation

from layergate.rules.metrics.domain import Rows
from layergate.rules.queries import filled
from layergate.rules.verdict import Finding
from layergate.warehouse.base import ForRules
from layergate.warehouse.sql import SURPLUS, differences, quote_all, surplus


def judge_query(warehouse: ForRules, rows: Rows, expectation: Expectation) -> tuple[Finding, str]:
    """The finding, and a query of the rows behind it."""
    if hasattr(expectation, "unexpected_rows_query"):
        query = f"select * from {filled(expectation.unexpected_rows_query, rows, warehouse)}"
        found = warehouse.value(f"select count(*) from ({query})")
        return Finding(found == 0, {"observed_value": found}), query

    base, other = (
        warehouse.cache(f"select * from {filled(sql, rows, warehouse)}")
        for sql in (expectation.base_query, expectation.comparison_query)
    )
    names = warehouse.columns(base).names
    most = max(warehouse.value(f"select count(*) from {side}") for side in (base, other))
    unmatched = int(max(warehouse.rows(differences(base, other, names))[0]))
    percent = (1 - (most - unmatched) / most) * 100 if most else 0.0
    side = f"case when {SURPLUS} > 0 then 'base' else 'comparison' end as only_in"
    evidence = f"select {side}, {quote_all(names)} from ({surplus(base, other, names)}) where {SURPLUS} <> 0"
    result = {"unexpected_count": unmatched, "unexpected_percent": percent, "element_count": most}
    return Finding(100 - percent >= expectation.mostly * 100, result), evidence
