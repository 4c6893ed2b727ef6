"""GX's two expectations that take SQL. Both are decided from counts, so no result is too large to compare."""

from great_expectations.expectations import Expectation

from layergate.rules.metrics.domain import Rows
from layergate.rules.queries import filled
from layergate.rules.verdict import Finding
from layergate.warehouse.base import Warehouse


def judge_query(warehouse: Warehouse, rows: Rows, expectation: Expectation) -> tuple[Finding, str]:
    """The finding, and a query of the rows behind it."""
    if hasattr(expectation, "unexpected_rows_query"):
        query = f"select * from {filled(expectation.unexpected_rows_query, rows, warehouse)}"
        found = warehouse.value(f"select count(*) from ({query})")
        return Finding(found == 0, {"observed_value": found}), query

    base, other = (
        warehouse.cache(f"select * from {filled(sql, rows, warehouse)}")
        for sql in (expectation.base_query, expectation.comparison_query)
    )
    most = max(warehouse.value(f"select count(*) from {side}") for side in (base, other))
    matching = warehouse.value(f"select count(*) from (from {base} intersect all from {other})")
    percent = (1 - matching / most) * 100 if most else 0.0
    differences = (
        f"select 'base' as only_in, * from (from {base} except all from {other}) "
        f"union all select 'comparison', * from (from {other} except all from {base})"
    )
    result = {"unexpected_count": most - matching, "unexpected_percent": percent, "element_count": most}
    return Finding(100 - percent >= expectation.mostly * 100, result), differences
