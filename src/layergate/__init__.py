"""A layered warehouse framework on dbt, with Great Expectations gates built in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from great_expectations.core import ExpectationSuite, ExpectationSuiteValidationResult

__version__ = "0.3.0"
__all__ = ["validate"]


def validate(connection: Any, table: str, suite: ExpectationSuite) -> ExpectationSuiteValidationResult:
    """Run a GX suite on a table or view of a DuckDB or Trino connection. Results come in the suite's order."""
    from layergate.rules.validation import validate_table  # GX takes seconds to import

    return validate_table(connection, table, suite)
